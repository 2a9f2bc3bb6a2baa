// Package decide is the engine: a policy, a request and a time go in, and a result comes out. It does no I/O and has no
// clock. Approvals and limits need the store, so the result only says which of them apply, and package authorize
// enforces them.
package decide

import (
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// Request is a well-formed request for a decision. The engine never modifies it.
type Request struct {
	Subject                  *pdpv1.Subject
	Actor                    *pdpv1.Actor
	Delegation               *pdpv1.Delegation
	Permission               string
	Data, Arguments, Context *structpb.Struct
}

// Agents returns the agents in the call, earliest first.
func (r *Request) Agents() []*pdpv1.Actor {
	if r.Actor == nil {
		return nil
	}
	agents := make([]*pdpv1.Actor, 0, len(r.Delegation.GetChain())+1)
	for _, hop := range r.Delegation.GetChain() {
		agents = append(agents, hop.GetActor())
	}
	return append(agents, r.Actor)
}

// Result is what the policy says of a request. The zero value denies.
type Result struct {
	// Permission is nil if the policy has none of that name.
	Permission *policy.Permission
	// Instance is the id in the request's data, if it has one.
	Instance string
	// Rule is the first allow rule that holds. It is nil in a denial.
	Rule *policy.Rule

	// Reasons and Alternatives go with a denial.
	Reasons      []*pdpv1.Reason
	Alternatives []string
	// ArgumentReasons are those of Reasons that say how the arguments do not fit their schema.
	ArgumentReasons []*pdpv1.Reason

	// Approvals are the approval rules that hold, and Charges what the limit rules that hold would count. Both are in
	// policy order, and both must be satisfied before anything is granted.
	Approvals []*policy.Rule
	Charges   []Charge
}

// Charge is a cost to be counted under a limit rule.
type Charge struct {
	Rule *policy.Rule
	// Actor is the agent that pays, under a rule that counts per actor.
	Actor string
	Cost  policy.Amount
}

// Evaluate decides req against p at the given time.
func Evaluate(p *policy.Policy, req *Request, now time.Time) Result {
	permission, denial := lookUp(p, req)
	if denial != nil {
		return Result{Permission: permission, Reasons: denial}
	}
	e := newEvaluation(p, permission.Resource, req, now)
	result := e.run(permission)
	if result.Rule == nil {
		result.Alternatives = e.alternatives(permission)
	}
	e.release()
	return result
}

// run makes every check of a permission that exists, for a request that has a subject.
func (e *evaluation) run(permission *policy.Permission) Result {
	result := Result{Permission: permission}
	if !permission.Collection {
		result.Instance = e.instance
	}
	rule := e.findAllowRule(permission, e.request.Data, e.request.Arguments)
	if rule != nil && e.collectObligations(permission, &result) {
		result.Rule = rule
		return result
	}
	return Result{Permission: permission, Instance: result.Instance, Reasons: e.reasons, ArgumentReasons: e.argumentReasons}
}

// Alternatives returns the alternatives for a request that Evaluate allowed, but that a limit or an approval then denied.
func Alternatives(p *policy.Policy, req *Request, now time.Time) []string {
	permission, denial := lookUp(p, req)
	if denial != nil {
		return nil
	}
	return newEvaluation(p, permission.Resource, req, now).alternatives(permission)
}

// lookUp returns the permission that a request asks for. It denies a request that has no subject or no known permission.
func lookUp(p *policy.Policy, req *Request) (*policy.Permission, []*pdpv1.Reason) {
	permission := p.Permission(req.Permission)
	switch {
	case req.Subject.GetId() == "":
		return permission, Because(pdpv1.ReasonCode_REASON_CODE_ANONYMOUS, "The request does not say whom it is for.")
	case permission == nil:
		return nil, Because(pdpv1.ReasonCode_REASON_CODE_UNKNOWN_PERMISSION, "The policy has no such permission.")
	}
	return permission, nil
}

// Because returns the reasons of a denial that has one reason, which concerns no rule.
func Because(code pdpv1.ReasonCode, message string) []*pdpv1.Reason {
	return []*pdpv1.Reason{{Code: code, Message: message}}
}

// alternatives returns the other permissions of the resource that the same request would be allowed, with no arguments.
func (e *evaluation) alternatives(asked *policy.Permission) []string {
	e.skipReasons = true
	var names []string
	for i, other := range asked.Resource.Permissions {
		data := e.request.Data
		if other.Collection {
			data = nil
		}
		if other != asked && e.findAllowRule(other, data, nil) != nil {
			if names == nil {
				names = make([]string, 0, min(len(asked.Resource.Permissions)-i, 8))
			}
			names = append(names, other.Name)
		}
	}
	return names
}
