package authorize

import (
	"context"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/budgets"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/principal"
)

// Decide decides one request.
func (s *Service) Decide(ctx context.Context, caller *identity.Caller, message *pdpv1.DecideRequest) (*pdpv1.DecideResponse, error) {
	if err := CheckRequest(caller, message, identity.Decide); err != nil {
		return nil, err
	}
	if err := bounds.CheckDecideRequest(message); err != nil {
		return nil, err
	}
	who, err := s.Identify(ctx, caller, message)
	if err != nil {
		return nil, err
	}
	req, err := newRequest(caller, who, message, nil)
	if err != nil {
		return nil, err
	}
	d, err := s.decide(ctx, s.Policy(), &req)
	if err != nil {
		return nil, err
	}
	return &pdpv1.DecideResponse{Decision: d}, nil
}

// decide runs the four stages of a decision: read state, evaluate, commit and record. The requests are for one principal,
// and are granted together or not at all. It returns the last request's grant, or else the decision of a request that was
// not granted.
func (s *Service) decide(ctx context.Context, p *policy.Policy, requests ...*request) (*pdpv1.Decision, error) {
	state := s.readState(p, requests[0].principal)
	drafts := make([]*draft, len(requests))
	for i, req := range requests {
		drafts[i] = new(evaluate(state, req))
	}
	drafts, err := s.commit(ctx, drafts)
	if err != nil {
		return nil, err
	}
	return s.record(ctx, drafts)
}

// state is what a decision depends on besides its request. Reading it never waits for the store.
type state struct {
	policy *policy.Policy
	now    time.Time
	// rejection says why the principal is refused everything, if it is: its token is not valid, or it has been revoked.
	rejection principal.Rejection
}

func (s *Service) readState(p *policy.Policy, who *principal.Principal) state {
	return state{policy: p, now: s.config.Now(), rejection: s.CheckPrincipal(who)}
}

// draft is a decision that has not been recorded yet, and so must not be given to anyone.
type draft struct {
	request  *request
	state    state
	result   decide.Result
	decision *pdpv1.Decision

	// The commit stage fills in the rest for the record. approval is the one that the decision concerns, and
	// approvalChange is what the decision did to it.
	approval       *approvals.Record
	approvalChange approvals.Change
	charged        budgets.Bill
	isRetry        bool
}

// evaluate applies the policy to a request, with no I/O. The decision that it returns is a denial until commit grants it.
func evaluate(state state, req *request) draft {
	req.input.Delegation = req.principal.DelegationUnder(state.policy)
	var result decide.Result
	switch {
	case state.rejection.Reasons != nil:
		result.Reasons = state.rejection.Reasons
	case req.isPrecheck:
		result = decide.Precheck(state.policy, &req.input, state.now)
	default:
		result = decide.Evaluate(state.policy, &req.input, state.now)
	}
	if result.Reasons == nil && req.badArguments != "" {
		reasons := decide.Because(pdpv1.ReasonCode_REASON_CODE_INVALID_DATA, req.badArguments)
		result = decide.Result{Permission: result.Permission, Reasons: reasons, ArgumentReasons: reasons}
	}
	if result.Rule != nil {
		if reasons := req.principal.MissingClaim(state.policy, result.Permission, result.Rule); reasons != nil {
			result = decide.Result{Permission: result.Permission, Instance: result.Instance, Reasons: reasons}
		}
	}
	return draft{request: req, state: state, result: result, decision: &pdpv1.Decision{
		Permission: req.input.Permission, PolicyRevision: state.policy.Revision, Outcome: pdpv1.Outcome_OUTCOME_DENIED,
		Reasons: result.Reasons, Alternatives: result.Alternatives, DryRun: req.dryRun,
	}}
}

// allowed reports whether an allow rule holds and nothing in the policy denies. Approvals and limits may still apply.
func (d *draft) allowed() bool { return d.result.Rule != nil }

// needsStore reports whether an allowed request involves an approval or a limit.
func (d *draft) needsStore() bool {
	return d.request.approvalToken != "" || len(d.result.Approvals) > 0 || len(d.result.Charges) > 0
}

func (d *draft) grant() {
	d.decision.Outcome, d.decision.Rule = pdpv1.Outcome_OUTCOME_GRANTED, d.result.Rule.ID
}

func (d *draft) requireApproval(approval *pdpv1.Approval) {
	d.decision.Outcome, d.decision.Rule, d.decision.Approval = pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED, d.result.Rule.ID, approval
}

// deny refuses a request that the policy allowed.
func (d *draft) deny(reasons []*pdpv1.Reason) {
	d.decision.Outcome, d.decision.Rule, d.decision.Reasons = pdpv1.Outcome_OUTCOME_DENIED, "", reasons
	d.decision.Alternatives = decide.Alternatives(d.state.policy, &d.request.input, d.state.now)
}
