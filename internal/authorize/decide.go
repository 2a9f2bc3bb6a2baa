package authorize

import (
	"context"
	"slices"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/budgets"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decisionid"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// Decide judges one request.
func (s *Service) Decide(ctx context.Context, caller *identity.Caller, req *pdpv1.DecideRequest) (*pdpv1.DecideResponse, error) {
	if err := CheckRequest(caller, req, identity.Decide); err != nil {
		return nil, err
	}
	if err := bounds.CheckDecideRequest(req); err != nil {
		return nil, err
	}
	return s.decide(ctx, decide.Evaluate, s.Policy(), caller, req)
}

// decide judges and records a well-formed request.
func (s *Service) decide(ctx context.Context, evaluate engine, p *policy.Policy, caller *identity.Caller, req *pdpv1.DecideRequest) (*pdpv1.DecideResponse, error) {
	w, err := s.identify(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	q, err := ask(caller, w, req, nil)
	if err != nil {
		return nil, err
	}
	j := s.judge(evaluate, p, caller, &q)
	if j.needsStore() {
		if err := j.settle(ctx); err != nil {
			return nil, err
		}
	}
	d, err := s.publish(ctx, &j)
	if err != nil {
		return nil, err
	}
	return &pdpv1.DecideResponse{Decision: d}, nil
}

// publish completes a judgement's decision, and returns it once it is on record.
func (s *Service) publish(ctx context.Context, j *judgement) (*pdpv1.Decision, error) {
	records := s.recorder(ctx)
	d := records.conclude(ctx, j)
	if err := records.write(); err != nil {
		return nil, err
	}
	s.config.Telemetry.Decided(ctx, d)
	return d, nil
}

// judgement is one question on its way to a decision.
type judgement struct {
	*Service
	*question
	policy   *policy.Policy
	caller   *identity.Caller
	now      time.Time
	result   decide.Result
	decision *pdpv1.Decision

	// The rest is for the record. approval is the one that the decision concerns, and change what it did to that.
	approval        *approvals.Record
	change          approvals.Change
	charged         budgets.Bill
	retry, precheck bool
}

// engine is one of the ways in which package decide judges a request.
type engine func(*policy.Policy, *decide.Request, time.Time) decide.Result

// judge runs step 1 and the engine. Unless they settle the matter, the decision is left denied for settle to change.
func (s *Service) judge(evaluate engine, p *policy.Policy, caller *identity.Caller, q *question) judgement {
	q.Delegation = q.who.delegationUnder(p)
	j := judgement{Service: s, question: q, policy: p, caller: caller, now: s.config.Now()}
	if j.result.Reasons = s.barred(q.who); j.result.Reasons == nil {
		j.result = evaluate(p, &q.Request, j.now)
	}
	if j.result.Rule != nil {
		if reasons := q.who.missingClaim(p, j.result.Permission, j.result.Rule); reasons != nil {
			j.result = decide.Result{Permission: j.result.Permission, Instance: j.result.Instance, Reasons: reasons}
		}
	}
	j.decision = &pdpv1.Decision{
		Permission: q.Permission, PolicyRevision: p.Revision, Outcome: pdpv1.Outcome_OUTCOME_DENIED,
		Reasons: j.result.Reasons, Alternatives: j.result.Alternatives, DryRun: q.dryRun,
	}
	if j.result.Rule != nil && !j.needsStore() {
		j.allow(pdpv1.Outcome_OUTCOME_GRANTED)
	}
	return j
}

func (j *judgement) needsStore() bool {
	if j.result.Rule != nil {
		return j.approvalToken != "" || len(j.result.Approvals) > 0 || len(j.result.Charges) > 0
	}
	// A retry stands even if the policy would now deny it, as long as it passes step 1.
	permission := j.result.Permission
	return j.requestID != "" && !j.dryRun && permission != nil && j.Subject.GetId() != "" &&
		(j.approvalToken != "" || len(permission.Limit.All) > 0)
}

func (j *judgement) allow(outcome pdpv1.Outcome) {
	j.decision.Outcome, j.decision.Rule = outcome, j.result.Rule.ID
}

// deny ends a decision at a step after the engine's.
func (j *judgement) deny(reasons []*pdpv1.Reason) {
	d := j.decision
	d.Outcome, d.Rule, d.Reasons = pdpv1.Outcome_OUTCOME_DENIED, "", reasons
	d.Alternatives = decide.Alternatives(j.policy, &j.Request, j.now)
}

// conclude returns the decision, complete.
func (j *judgement) conclude() *pdpv1.Decision {
	d, w := j.decision, decisionid.NotGranted
	if d.GetOutcome() != pdpv1.Outcome_OUTCOME_GRANTED {
		if j.caller.Permissions != nil {
			d.Alternatives = slices.DeleteFunc(d.GetAlternatives(), func(name string) bool { return !j.caller.MayAsk(name) })
		}
		if len(d.GetReasons()) > 0 && d.GetReasons()[0].GetCode() == pdpv1.ReasonCode_REASON_CODE_INSUFFICIENT_SCOPE {
			if d.RequiredScope = j.result.Permission.Scope; j.who.token != nil {
				d.RequiredScope = j.who.token.ScopePrefix.Qualify(d.GetRequiredScope())
			}
		}
		d.Refusal = decide.Refuse(d)
	} else if !j.dryRun {
		w = decisionid.Granted
	}
	if d.GetId() == "" {
		d.Id = j.ids.New(j.caller.Key, w, j.now)
	}
	if j.who.token != nil {
		d.Subject, d.Actor = j.Subject, j.Actor
	}
	if j.explain {
		d.Trace = decide.Explain(j.policy, &j.Request, j.now)
	}
	return d
}
