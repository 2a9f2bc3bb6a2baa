package decide

import (
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// ApproverPasses evaluates the `when` of a rule's approvers on the request that needs approval. Under a rule that lists
// agents it must hold for each of them, so that delegating to another agent never adds an approver. A condition that errs
// does not pass.
func ApproverPasses(p *policy.Policy, when string, listed policy.Actors, approver *pdpv1.Subject, req *Request, now time.Time) bool {
	permission := p.Permission(req.Permission)
	expr, compiles := p.Condition(when)
	if permission == nil || !compiles {
		return false
	}
	e := newEvaluation(p, permission.Resource, req, now)
	e.bind(permission, req.Data, req.Arguments)
	var roles *policy.Roles
	e.vars.Approver, roles = person(p, approver)
	if roles.Miscased != "" {
		return false
	}
	passes := func() bool {
		holds, _ := expr.Holds(&e.vars)
		return holds
	}
	if len(listed) == 0 {
		return passes()
	}
	tried := false
	for _, a := range e.agents {
		if listed.Lists(a.ID) {
			e.vars.Actor, tried = a.Agent, true
			if !passes() {
				return false
			}
		}
	}
	return tried
}
