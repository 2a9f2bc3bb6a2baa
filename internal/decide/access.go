package decide

import (
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// Access says of each permission whether req's subject and agents could be granted it, with the instance and the
// arguments unknown. It errs towards "conditional", so a permission that is hidden because of its answer could never have been granted.
func Access(p *policy.Policy, req *Request, permissions []*policy.Permission, now time.Time) []*pdpv1.PermissionAccess {
	e := newEvaluation(p, nil, req, now)
	e.skipReasons = true
	listed := make([]*pdpv1.PermissionAccess, len(permissions))
	for i, permission := range permissions {
		a := &pdpv1.PermissionAccess{
			Name: permission.Name, Scope: permission.Scope, Description: permission.Description, Collection: permission.Collection,
			Access: pdpv1.Access_ACCESS_NEVER,
		}
		if req.Subject.GetId() != "" && e.roles.Miscased == "" {
			a.Access = e.access(permission)
		}
		a.MayNeedApproval = a.GetAccess() != pdpv1.Access_ACCESS_NEVER && e.likelihoodOf(&permission.Approval) != never
		listed[i] = a
	}
	return listed
}

// likelihood says for how many instances and arguments a rule holds.
type likelihood int

const (
	never likelihood = iota
	sometimes
	always
)

func (e *evaluation) access(permission *policy.Permission) pdpv1.Access {
	// The first check passes only if the delegation covers every instance. The second also passes if it covers just one.
	e.vars.Unknown = false
	coversEveryInstance := e.checkDelegation(permission)
	e.vars.Unknown = true
	if !coversEveryInstance && !e.checkDelegation(permission) {
		return pdpv1.Access_ACCESS_NEVER
	}
	allowed, denied := e.likelihoodOf(&permission.Allow), e.likelihoodOf(&permission.Deny)
	inTenant := permission.Collection || permission.Resource.TenantField == "" || e.request.Subject.GetTenant() != ""
	switch {
	case allowed == never || denied == always:
		return pdpv1.Access_ACCESS_NEVER
	case allowed == always && denied == never && coversEveryInstance && inTenant && len(e.contextMisfits()) == 0:
		return pdpv1.Access_ACCESS_ALWAYS
	default:
		return pdpv1.Access_ACCESS_CONDITIONAL
	}
}

// likelihoodOf says whether one of the rules holds. A rule that errs may hold, because the call itself may bring the
// field that is missing.
func (e *evaluation) likelihoodOf(rules *policy.RuleList) likelihood {
	var buffer ruleBuffer
	found := never
	for _, rule := range rules.For(e.roles, buffer[:]) {
		if holds, err := e.holds(rule); holds {
			return always
		} else if err != nil {
			found = sometimes
		}
	}
	return found
}
