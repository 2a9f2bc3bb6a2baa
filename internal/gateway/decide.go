package gateway

import (
	"context"
	"maps"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// decide decides a task's message, and notes in t the decision and any approval that it waits for. It returns the skill's
// grant, or else the decision that refused the message. Deciding again with the same requestID, as after a crash, spends
// nothing more.
func (g *Gateway) decide(ctx context.Context, t *tasks.Task, call *preparedCall, requestID string) (*pdpv1.Decision, error) {
	for i := range call.needs {
		call.needs[i].ApprovalToken = t.Approvals[call.needs[i].Permission]
	}
	d, err := g.config.Service.DecideCall(ctx, t.Claims.Token, call.policy, requestID, call.needs)
	if err != nil {
		return nil, err
	}
	t.Decision = d.GetId()
	if granted(d) {
		t.Approvals = nil
	} else if d.GetOutcome() == pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED {
		// The map is replaced and not changed, because an earlier copy of the task shares it.
		approvals := map[string]string{}
		maps.Copy(approvals, t.Approvals)
		approvals[d.GetPermission()] = d.GetApproval().GetToken()
		t.Approvals, t.Awaited = approvals, d.GetApproval().GetToken()
	}
	return d, nil
}

func granted(d *pdpv1.Decision) bool { return d.GetOutcome() == pdpv1.Outcome_OUTCOME_GRANTED }

// Challenge returns the refusal for a skill if a token with another scope would help, and otherwise nil. Fronts answer
// that in HTTP, where clients look for it.
//
// If the gateway has a permission of its own, the challenge names both scopes. A client that asks its issuer for just
// what is named would otherwise lose one scope each time that it gains the other. A restricted skill's scope is named
// only to a caller who has the gateway's scope.
func (g *Gateway) Challenge(ctx context.Context, token *identity.Token, skillID string) (*pdpv1.Refusal, error) {
	skill, service, gate := g.config.Catalogue().Skill(skillID), g.config.Service, g.config.Permission
	if skill == nil {
		return nil, nil
	}
	scopeOf := func(name string) string {
		if permission := service.Policy().Permission(name); permission != nil {
			return permission.Scope
		}
		return ""
	}
	if gate != "" {
		var skillScope string
		if !skill.Restricted {
			skillScope = scopeOf(skill.Permission)
		}
		if refusal, denied, err := service.Challenge(ctx, token, gate, skillScope); denied || err != nil {
			return refusal, err
		}
	}
	refusal, _, err := service.Challenge(ctx, token, skill.Permission, scopeOf(gate))
	return refusal, err
}

// applyDecision moves a task to the state that the decision on its message calls for, and returns the event that says so.
func applyDecision(t *tasks.Task, d *pdpv1.Decision, message *a2a.SendMessageRequest, state a2a.TaskState) a2a.Event {
	t.Held = nil
	switch d.GetOutcome() {
	case pdpv1.Outcome_OUTCOME_GRANTED:
		t.Phase = tasks.Sending
		return status(t, state, "")
	case pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED:
		t.Phase, t.Held = tasks.Awaiting, message
		return a2awire.RefusalEvent(t, a2a.TaskStateAuthRequired, d.GetRefusal())
	default:
		prepareToEnd(t)
		return a2awire.RefusalEvent(t, a2a.TaskStateRejected, d.GetRefusal())
	}
}

// prepareToEnd prepares a task to end. If it has an upstream task or an approval open, its runner then withdraws them.
func prepareToEnd(t *tasks.Task) {
	t.Held = nil
	if t.RemoteTask != "" || len(t.Approvals) > 0 || t.Phase == tasks.Sending {
		t.Phase = tasks.Withdrawing
	} else {
		t.Phase = tasks.Idle
	}
}
