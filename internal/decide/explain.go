package decide

import (
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// Explain evaluates every rule that covers the permission, even those that the decision never reached.
func Explain(p *policy.Policy, req *Request, now time.Time) *pdpv1.Trace {
	permission, denial := lookUp(p, req)
	if denial != nil {
		return &pdpv1.Trace{}
	}
	e := newEvaluation(p, permission.Resource, req, now)
	e.bind(permission, req.Data, req.Arguments)
	trace := &pdpv1.Trace{Roles: e.roles.Names()}
	for _, rule := range permission.Rules() {
		before := len(trace.GetRules())
		switch {
		case !rule.Selects(e.roles):
		case rule.Actors == nil:
			trace.Rules = append(trace.Rules, e.trace(rule, agent{}))
		default:
			for _, a := range e.agents {
				if rule.Actors.Lists(a.ID) {
					trace.Rules = append(trace.Rules, e.trace(rule, a))
				}
			}
		}
		if len(trace.GetRules()) == before {
			trace.Rules = append(trace.Rules, &pdpv1.RuleTrace{Rule: rule.ID, Effect: string(rule.Effect)})
		}
	}
	return trace
}

func (e *evaluation) trace(rule *policy.Rule, a agent) *pdpv1.RuleTrace {
	e.vars.Actor = a.Agent
	holds, err := rule.When.Holds(&e.vars)
	t := &pdpv1.RuleTrace{
		Rule: rule.ID, Effect: string(rule.Effect), Selected: true, Holds: holds, Actor: a.ID, Parts: rule.When.Explain(&e.vars),
	}
	if holds && rule.Budget != nil {
		t.Parts = append(t.Parts, rule.Budget.Cost.Explain(&e.vars)...)
		if _, failure := rule.Budget.Cost.Cost(&e.vars); failure != nil {
			err = costError{failure}
		}
	}
	if err != nil {
		t.Error = err.Error()
	}
	return t
}
