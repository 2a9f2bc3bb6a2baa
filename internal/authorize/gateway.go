package authorize

import (
	"context"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// ProblemPrefix starts the type of every refusal.
const ProblemPrefix = decide.ProblemPrefix

// AuthenticateToken authenticates a caller of the gateway. It returns what a bearer token says, or the refusal for one that is
// missing, not valid for the audience, or revoked. The gateway's own delegated tokens are valid for any audience. Callers
// with no valid token are counted, not recorded one by one.
func (s *Service) AuthenticateToken(ctx context.Context, bearer, audience string) (*identity.Token, *pdpv1.Refusal, error) {
	caller := identity.Gateway(nil)
	caller.Audiences = []string{audience}
	w, err := s.identify(ctx, caller, &pdpv1.PrecheckRequest{AccessToken: bearer})
	if err != nil {
		return nil, nil, err
	}
	if w.token == nil {
		s.config.Audit.CountFailure()
		if w.denial == nil {
			w.denial = decide.Precheck(s.Policy(), &decide.Request{}, s.config.Now()).Reasons
		}
		return nil, decide.Refuse(&pdpv1.Decision{Outcome: pdpv1.Outcome_OUTCOME_DENIED, Reasons: w.denial}), nil
	}
	res, err := s.Precheck(ctx, identity.Gateway(w.token), &pdpv1.PrecheckRequest{})
	if err != nil || res.GetDecision() != nil {
		return nil, res.GetDecision().GetRefusal(), err
	}
	return w.token, nil, nil
}

// Challenge reports whether steps 1 to 4 deny a token's holder a permission. If another token would help, the denial is
// recorded and its refusal returned; any other is left for the decision that follows to give.
func (s *Service) Challenge(ctx context.Context, token *identity.Token, permission string) (refusal *pdpv1.Refusal, denied bool, err error) {
	req := decide.Request{Subject: token.Subject, Actor: token.Actor, Delegation: token.Delegation, Permission: permission}
	reasons := decide.Precheck(s.Policy(), &req, s.config.Now()).Reasons
	if reasons == nil || reasons[0].GetCode() != pdpv1.ReasonCode_REASON_CODE_INSUFFICIENT_SCOPE {
		return nil, reasons != nil, nil
	}
	res, err := s.Precheck(ctx, identity.Gateway(token), &pdpv1.PrecheckRequest{Permission: permission})
	return res.GetDecision().GetRefusal(), true, err
}

// DecideCall is Decide for a call whose objects the gateway has already held to their bounds, and has examined under the
// policy p. Its arguments may come from package jsonvalue.
func (s *Service) DecideCall(ctx context.Context, caller *identity.Caller, p *policy.Policy, req *pdpv1.DecideRequest) (*pdpv1.Decision, error) {
	res, err := s.decide(ctx, decide.Evaluate, p, caller, req)
	return res.GetDecision(), err
}

// RefuseCall records and returns the denial of a call whose arguments cannot be decided safely. The reason is a sentence
// that starts with "arguments". A caller who could not have the permission anyway is told that instead, and so learns
// nothing of what its rules read.
func (s *Service) RefuseCall(ctx context.Context, caller *identity.Caller, p *policy.Policy, permission, reason string) (*pdpv1.Decision, error) {
	w, err := s.identify(ctx, caller, &pdpv1.PrecheckRequest{})
	if err != nil {
		return nil, err
	}
	q := question{who: w, Request: w.request()}
	q.Permission = permission
	j := s.judge(decide.Precheck, p, caller, &q)
	if j.precheck = true; j.result.Reasons == nil {
		j.decision.Reasons = decide.Because(pdpv1.ReasonCode_REASON_CODE_INVALID_DATA, reason)
	}
	return s.publish(ctx, &j)
}

// Revoked reports whether a token, its subject or one of its agents has been revoked, or the key that created it has
// ended. With an error that is not known.
func (s *Service) Revoked(token *identity.Token) (bool, error) {
	if !s.revocations.Fresh() {
		return false, stale()
	}
	if s.credentials.Load().Keys.Current(token) == nil {
		return true, nil
	}
	return s.barred(&who{subject: token.Subject, actor: token.Actor, delegation: token.Delegation, token: token}) != nil, nil
}

// DescribeHolder names a token's subject and agents in an audit record.
func DescribeHolder(record *pdpv1.AuditRecord, token *identity.Token) {
	(&who{subject: token.Subject, actor: token.Actor, delegation: token.Delegation}).describe(record)
}

// RecordFor records something that has already happened to a token's holder at the gateway.
func (s *Service) RecordFor(ctx context.Context, token *identity.Token, record *pdpv1.AuditRecord) error {
	DescribeHolder(record, token)
	record.TraceId = telemetry.TraceID(ctx)
	return s.config.Audit.Force(record)
}
