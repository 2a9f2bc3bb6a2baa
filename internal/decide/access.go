package decide

import (
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// Access says of each permission whether req's subject and agents could be granted it, with the instance and the
// arguments unknown. It errs towards "conditional", so that what is hidden on its word could not have succeeded.
func Access(p *policy.Policy, req *Request, permissions []*policy.Permission, now time.Time) []*pdpv1.PermissionAccess {
	e := newEvaluation(p, nil, req, now)
	e.quiet = true
	listed := make([]*pdpv1.PermissionAccess, len(permissions))
	for i, permission := range permissions {
		a := &pdpv1.PermissionAccess{
			Name: permission.Name, Scope: permission.Scope, Description: permission.Description, Collection: permission.Collection,
			Access: pdpv1.Access_ACCESS_NEVER,
		}
		if req.Subject.GetId() != "" && e.roles.Miscased == "" {
			a.Access = e.access(permission)
		}
		a.MayNeedApproval = a.GetAccess() != pdpv1.Access_ACCESS_NEVER && e.anyHolds(&permission.Approval) != never
		listed[i] = a
	}
	return listed
}

// likelihood is how often something is so, over all instances and arguments.
type likelihood int

const (
	never likelihood = iota
	sometimes
	always
)

func (e *evaluation) access(permission *policy.Permission) pdpv1.Access {
	// With no instance in hand, only an authority that is not for one instance passes.
	e.vars.Unknown = false
	delegatedWhole := e.delegated(permission)
	e.vars.Unknown = true
	if !delegatedWhole && !e.delegated(permission) {
		return pdpv1.Access_ACCESS_NEVER
	}
	allowed, denied := e.anyHolds(&permission.Allow), e.anyHolds(&permission.Deny)
	inTenant := permission.Collection || permission.Resource.TenantField == "" || e.request.Subject.GetTenant() != ""
	switch {
	case allowed == never || denied == always:
		return pdpv1.Access_ACCESS_NEVER
	case allowed == always && denied == never && delegatedWhole && inTenant && len(e.surroundingMisfits()) == 0:
		return pdpv1.Access_ACCESS_ALWAYS
	default:
		return pdpv1.Access_ACCESS_CONDITIONAL
	}
}

// anyHolds counts a rule that errs as one that may hold: the call itself may bring what is missing.
func (e *evaluation) anyHolds(rules *policy.RuleList) likelihood {
	var room ruleRoom
	found := never
	for _, rule := range rules.For(e.roles, room[:]) {
		if holds, err := e.holds(rule); holds {
			return always
		} else if err != nil {
			found = sometimes
		}
	}
	return found
}
