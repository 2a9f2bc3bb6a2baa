package decide

import (
	"time"

	"github.com/agentpdp/agentpdp/internal/policy"
)

// Precheck makes the checks that need no instance: the subject, the permission, the roles, the delegation, and the schema
// of any arguments. With no permission it checks only that there is a subject. It never allows: a result with no reasons
// only means that the full decision is worth asking for.
func Precheck(p *policy.Policy, req *Request, now time.Time) Result {
	if req.Permission == "" && req.Subject.GetId() != "" {
		return Result{}
	}
	permission, denial := lookUp(p, req)
	if denial != nil {
		return Result{Permission: permission, Reasons: denial}
	}
	e := newEvaluation(p, permission.Resource, req, now)
	e.vars.Unknown = true
	var buffer ruleBuffer
	if e.checkRoles(permission, permission.Allow.For(e.roles, buffer[:])) && e.checkDelegation(permission) &&
		(req.Arguments == nil || e.checkArguments(permission, req.Arguments)) {
		return Result{Permission: permission}
	}
	e.vars.Unknown = false
	return Result{Permission: permission, Reasons: e.reasons, ArgumentReasons: e.argumentReasons, Alternatives: e.alternatives(permission)}
}
