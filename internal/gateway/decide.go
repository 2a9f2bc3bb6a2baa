package gateway

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"google.golang.org/protobuf/proto"

	"github.com/agentpdp/agentpdp/clients/go/pdpa2a"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// decide asks for a task's message, and notes in t the decision and any approvals. It returns the first decision that is
// not a grant, or the skill's grant. attempt makes asking again, as after a crash, spend nothing more.
func (g *Gateway) decide(ctx context.Context, t *tasks.Task, questions []*question, attempt string) (*pdpv1.Decision, error) {
	in := inquiry{
		Gateway: g, caller: identity.Gateway(t.Claims.Token), attempt: attempt,
		approvals: maps.Clone(t.Approvals), decision: t.Decision, awaited: t.Awaited,
	}
	d, err := in.decide(ctx, questions)
	t.Approvals, t.Decision, t.Awaited = in.approvals, in.decision, in.awaited
	return d, err
}

// inquiry is the deciding of one call, which may need several permissions.
type inquiry struct {
	*Gateway
	caller *identity.Caller
	// attempt is the request id of each decision. Without one, no receipt is stored.
	attempt string
	// approvals has the token of the call's approval under each permission that has needed one.
	approvals map[string]string
	// decision is the id of the latest decision, and awaited the token of the latest approval.
	decision, awaited string
}

// decide returns the first decision that is not a grant, or the grant of the last question.
func (in *inquiry) decide(ctx context.Context, questions []*question) (d *pdpv1.Decision, err error) {
	var grants map[*question]*pdpv1.Decision
	if len(questions) > 1 && spends(questions[0]) {
		grants = map[*question]*pdpv1.Decision{}
		if d, err = in.obstacle(ctx, questions, grants); d != nil || err != nil {
			return d, err
		}
	}
	for _, q := range questions {
		if d = grants[q]; d != nil {
			continue
		}
		if d, err = in.ask(ctx, q); approved(d) {
			d, err = in.ask(ctx, q) // This time with the approval's token.
		}
		if err != nil || !granted(d) {
			return d, err
		}
	}
	in.approvals, in.decision = nil, d.GetId()
	return d, nil
}

// obstacle returns a decision that stands in a call's way, if one does, so that nothing is spent under one permission
// while the other refuses. A denial comes first: nobody is asked to approve what cannot be sent. A question that turns
// out to be granted after all is noted in grants, because asking it again could charge it twice.
func (in *inquiry) obstacle(ctx context.Context, questions []*question, grants map[*question]*pdpv1.Decision) (*pdpv1.Decision, error) {
	var doubtful []*question
	for _, q := range questions {
		if q.objection != nil {
			doubtful = slices.Insert(doubtful, 0, q)
			continue
		}
		d, err := in.send(ctx, q, true)
		switch {
		case err != nil:
			return nil, err
		case d.GetOutcome() == pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED:
			doubtful = append(doubtful, q)
		case !granted(d):
			doubtful = slices.Insert(doubtful, 0, q)
		}
	}
	for _, q := range doubtful {
		d, err := in.ask(ctx, q)
		if err != nil || !granted(d) && !approved(d) {
			return d, err
		}
		if granted(d) {
			grants[q] = d
		}
	}
	return nil, nil
}

func spends(q *question) bool {
	permission := q.policy.Permission(q.permission)
	return permission != nil && len(permission.Approval.All)+len(permission.Limit.All) > 0
}

func granted(d *pdpv1.Decision) bool { return d.GetOutcome() == pdpv1.Outcome_OUTCOME_GRANTED }

// approved reports whether a decision says that this same call has an approval, and lacked only its token.
func approved(d *pdpv1.Decision) bool {
	return d.GetOutcome() == pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED && d.GetApproval().GetState() == pdpv1.ApprovalState_APPROVAL_STATE_APPROVED
}

// ask makes one decision, and notes it and any approval that it waits for.
func (in *inquiry) ask(ctx context.Context, q *question) (*pdpv1.Decision, error) {
	d, err := in.send(ctx, q, false)
	if err != nil {
		return nil, err
	}
	if in.decision = d.GetId(); d.GetOutcome() == pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED {
		if in.approvals == nil {
			in.approvals = map[string]string{}
		}
		in.awaited = d.GetApproval().GetToken()
		in.approvals[q.permission] = in.awaited
	}
	return d, nil
}

// send puts a question to the service, with the token of any approval that the call has for it.
func (in *inquiry) send(ctx context.Context, q *question, dryRun bool) (*pdpv1.Decision, error) {
	if q.objection != nil {
		return in.config.Service.RefuseCall(ctx, in.caller, q.policy, q.permission, q.objection.Error()+".")
	}
	req := &pdpv1.DecideRequest{
		Permission: q.permission, Data: q.data, Arguments: q.arguments, Call: q.call,
		ApprovalToken: in.approvals[q.permission], DryRun: &dryRun,
	}
	if !dryRun {
		req.RequestId = in.attempt
	}
	return in.config.Service.DecideCall(ctx, in.caller, q.policy, req)
}

// Challenge returns the refusal for a skill that a token with another scope would get past, or nil. Fronts answer that
// at the level of HTTP, where clients look for it.
func (g *Gateway) Challenge(ctx context.Context, token *identity.Token, skillID string) (*pdpv1.Refusal, error) {
	skill := g.config.Catalogue().Skill(skillID)
	if skill == nil {
		return nil, nil
	}
	for _, permission := range []string{g.config.Permission, skill.Permission} {
		if permission == "" {
			continue
		}
		if refusal, denied, err := g.config.Service.Challenge(ctx, token, permission); denied || err != nil {
			return g.withEveryScope(refusal, permission, skill, token.ScopePrefix), err
		}
	}
	return nil, nil
}

// withEveryScope has the challenge for one permission name the scopes of both that a call needs. A client that asks its
// issuer for just what is named would otherwise trade one for the other for ever.
func (g *Gateway) withEveryScope(refusal *pdpv1.Refusal, refused string, skill *upstream.Skill, prefix identity.ScopePrefix) *pdpv1.Refusal {
	policy := g.config.Service.Policy()
	named, other := policy.Permission(refused), policy.Permission(g.config.Permission)
	if refused == g.config.Permission && !skill.Restricted {
		other = policy.Permission(skill.Permission)
	}
	if refusal != nil && named != nil && other != nil && other.Scope != named.Scope {
		refusal = proto.CloneOf(refusal)
		scope := prefix.Qualify(named.Scope)
		refusal.WwwAuthenticate = strings.Replace(refusal.GetWwwAuthenticate(), strconv.Quote(scope), strconv.Quote(scope+" "+prefix.Qualify(other.Scope)), 1)
	}
	return refusal
}

// applyDecision sets the phase of t from the decision on its message, and returns the status event for that.
func applyDecision(t *tasks.Task, d *pdpv1.Decision, message *a2a.SendMessageRequest, state a2a.TaskState) a2a.Event {
	switch t.Held = nil; d.GetOutcome() {
	case pdpv1.Outcome_OUTCOME_GRANTED:
		t.Phase = tasks.Sending
		return status(t, state, "")
	case pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED:
		t.Phase, t.Held = tasks.Awaiting, message
		return pdpa2a.RefusalEvent(t, a2a.TaskStateAuthRequired, d.GetRefusal())
	default:
		abandon(t)
		return pdpa2a.RefusalEvent(t, a2a.TaskStateRejected, d.GetRefusal())
	}
}

// abandon readies a task to end here, with whatever it has open elsewhere to be withdrawn.
func abandon(t *tasks.Task) {
	if t.Held = nil; t.RemoteTask != "" || len(t.Approvals) > 0 || t.Phase == tasks.Sending {
		t.Phase = tasks.Withdrawing
	} else {
		t.Phase = tasks.Idle
	}
}
