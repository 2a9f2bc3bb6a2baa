package admin

import (
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// The most roles and permissions in one RoleTable.
const (
	TableRoles       = 10
	TablePermissions = 40
)

// NameFilter selects the names that contain Match, but for the first Skip of them.
type NameFilter struct {
	Match string
	Skip  int
}

// RoleTable is a part of the table of roles by permissions.
type RoleTable struct {
	Roles []string
	Rows  []PermissionRow
	// RoleCount and PermissionCount are how many match, in the table or not.
	RoleCount, PermissionCount int
}

// PermissionRow has a RoleAccess for each of its table's roles.
type PermissionRow struct {
	Name, Description string
	Access            []RoleAccess
}

// RoleAccess is what the rules give someone who has one role, with those that it inherits. Ceilings, delegations, tenants
// and limits can still deny.
type RoleAccess struct {
	// Allowed says that some request could be granted, and Conditional that this depends on a condition or on the agent.
	Allowed, Conditional bool
	// Approval says that an approval rule can apply.
	Approval bool
}

// RoleTable returns a part of the table, for `audit` or `admin`. It shows names, and never the text of a condition.
func (s *Service) RoleTable(caller *identity.Caller, roles, permissions NameFilter) (*RoleTable, error) {
	if err := requireAdminOrAudit(caller); err != nil {
		return nil, err
	}
	p, table := s.config.Decisions.Policy(), &RoleTable{}
	table.Roles, table.RoleCount = filterNames(roles, p.RoleNames(), TableRoles, func(name string) string { return name })
	held := make([]*policy.Roles, len(table.Roles))
	for i := range held {
		held[i] = p.Roles(table.Roles[i:i+1], nil)
	}
	shown, count := filterNames(permissions, p.Permissions, TablePermissions, func(p *policy.Permission) string { return p.Name })
	table.PermissionCount = count
	for _, permission := range shown {
		row := PermissionRow{Name: permission.Name, Description: permission.Description}
		for _, roles := range held {
			row.Access = append(row.Access, accessOf(permission, roles))
		}
		table.Rows = append(table.Rows, row)
	}
	return table, nil
}

func requireAdminOrAudit(caller *identity.Caller) error {
	if caller.Has(identity.Admin) {
		return nil
	}
	return caller.Require(identity.Audit)
}

func filterNames[T any](w NameFilter, all []T, size int, name func(T) string) (shown []T, count int) {
	for _, item := range all {
		if strings.Contains(name(item), w.Match) {
			count++
			if count > w.Skip && len(shown) < size {
				shown = append(shown, item)
			}
		}
	}
	return shown, count
}

func accessOf(p *policy.Permission, roles *policy.Roles) RoleAccess {
	always := func(r *policy.Rule) bool { return r.When == nil && r.Actors == nil }
	allow, deny := p.Allow.For(roles, nil), p.Deny.For(roles, nil)
	if len(allow) == 0 || slices.ContainsFunc(deny, always) {
		return RoleAccess{}
	}
	return RoleAccess{
		Allowed: true, Conditional: len(deny) > 0 || !slices.ContainsFunc(allow, always), Approval: len(p.Approval.For(roles, nil)) > 0,
	}
}
