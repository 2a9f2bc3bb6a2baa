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

// Window chooses names: those that contain Match, after skipping some.
type Window struct {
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

// PermissionRow has a Holding for each of its table's roles.
type PermissionRow struct {
	Name, Description string
	Holdings          []Holding
}

// Holding is what the rules give someone who has one role, with those that it inherits. Ceilings, delegations, tenants
// and limits can still deny.
type Holding struct {
	// Allowed says that some request could be granted, and Conditional that a condition or the agent settles which.
	Allowed, Conditional bool
	// Approval says that an approval rule can apply.
	Approval bool
}

// RoleTable returns a part of the table, for `audit` or `admin`. It has names, and nothing of any condition.
func (s *Service) RoleTable(caller *identity.Caller, roles, permissions Window) (*RoleTable, error) {
	if err := oversees(caller); err != nil {
		return nil, err
	}
	p, table := s.config.Decisions.Policy(), &RoleTable{}
	table.Roles, table.RoleCount = through(roles, p.RoleNames(), TableRoles, func(name string) string { return name })
	held := make([]*policy.Roles, len(table.Roles))
	for i := range held {
		held[i] = p.Roles(table.Roles[i:i+1], nil)
	}
	shown, count := through(permissions, p.Permissions, TablePermissions, func(p *policy.Permission) string { return p.Name })
	table.PermissionCount = count
	for _, permission := range shown {
		row := PermissionRow{Name: permission.Name, Description: permission.Description}
		for _, roles := range held {
			row.Holdings = append(row.Holdings, holding(permission, roles))
		}
		table.Rows = append(table.Rows, row)
	}
	return table, nil
}

func oversees(caller *identity.Caller) error {
	if caller.Has(identity.Admin) {
		return nil
	}
	return caller.Require(identity.Audit)
}

func through[T any](w Window, all []T, size int, name func(T) string) (shown []T, count int) {
	for _, item := range all {
		if strings.Contains(name(item), w.Match) {
			if count++; count > w.Skip && len(shown) < size {
				shown = append(shown, item)
			}
		}
	}
	return shown, count
}

func holding(p *policy.Permission, roles *policy.Roles) Holding {
	always := func(r *policy.Rule) bool { return r.When == nil && r.Actors == nil }
	allow, deny := p.Allow.For(roles, nil), p.Deny.For(roles, nil)
	if len(allow) == 0 || slices.ContainsFunc(deny, always) {
		return Holding{}
	}
	return Holding{
		Allowed: true, Conditional: len(deny) > 0 || !slices.ContainsFunc(allow, always), Approval: len(p.Approval.For(roles, nil)) > 0,
	}
}
