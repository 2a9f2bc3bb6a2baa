package authorize

import (
	"context"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/principal"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// ProblemPrefix starts the type of every refusal.
const ProblemPrefix = decide.ProblemPrefix

// AuthenticateToken returns what a gateway caller's bearer token says. It returns a refusal if the token is missing,
// is not valid for the audience, or is revoked. The gateway's own delegated tokens are valid for any audience. Callers
// with no valid token are only counted, so that they cannot fill the trail.
func (s *Service) AuthenticateToken(ctx context.Context, bearer, audience string) (*identity.Token, *pdpv1.Refusal, error) {
	caller := identity.Gateway(nil)
	caller.Audiences = []string{audience}
	who, err := s.Identify(ctx, caller, &pdpv1.PrecheckRequest{AccessToken: bearer})
	if err != nil {
		return nil, nil, err
	}
	d := evaluate(s.readState(s.Policy(), who), &request{caller: caller, principal: who, input: who.Request(""), isPrecheck: true})
	switch {
	case d.result.Reasons == nil:
		return who.Token, nil, nil
	case who.Token == nil:
		s.config.Audit.CountFailure()
		addRefusal(&d)
		return nil, d.decision.GetRefusal(), nil
	default:
		denial, err := s.record(ctx, []*draft{&d})
		return nil, denial.GetRefusal(), err
	}
}

// Challenge reports whether a token's holder would be denied a permission whatever the instance. If a token with another
// scope would help, the denial is recorded and its refusal is returned, with otherScope in its challenge too. Any other
// denial is left for the decision that follows.
func (s *Service) Challenge(ctx context.Context, token *identity.Token, permission, otherScope string) (refusal *pdpv1.Refusal, denied bool, err error) {
	req, err := s.gatewayRequest(ctx, token)
	if err != nil {
		return nil, false, err
	}
	req.input.Permission, req.otherScope, req.isPrecheck = permission, otherScope, true
	d := evaluate(s.readState(s.Policy(), req.principal), &req)
	if reasons := d.result.Reasons; reasons == nil || reasons[0].GetCode() != pdpv1.ReasonCode_REASON_CODE_INSUFFICIENT_SCOPE {
		return nil, reasons != nil, nil
	}
	denial, err := s.record(ctx, []*draft{&d})
	return denial.GetRefusal(), true, err
}

// Need is one permission that a gateway call needs. The gateway has already checked its objects against their bounds.
type Need struct {
	Permission            string
	Data, Arguments, Call *structpb.Struct
	// ApprovalToken names the approval that the call has waited for, if it has.
	ApprovalToken string
	// BadArguments, unless nil, says why the arguments cannot be decided safely. A caller who would be denied the
	// permission anyway gets that denial instead, and so does not learn which arguments the rules read.
	BadArguments error
}

// DecideCall grants a token's holder all of a call's permissions in one commit, or none. It returns the grant of the last
// need, or else the decision of a need that was not granted. An approval that the same call has been given is spent even
// without its token. p is the policy under which the gateway examined the arguments, and requestID may be empty.
func (s *Service) DecideCall(ctx context.Context, token *identity.Token, p *policy.Policy, requestID string, needs []Need) (*pdpv1.Decision, error) {
	common, err := s.gatewayRequest(ctx, token)
	if err != nil {
		return nil, err
	}
	common.requestID, common.redeemsWithoutToken = requestID, true
	requests := make([]*request, len(needs))
	for i, need := range needs {
		req := common
		req.input.Permission = need.Permission
		if need.BadArguments != nil {
			req.isPrecheck, req.badArguments, req.requestID = true, need.BadArguments.Error()+".", ""
		} else {
			req.input.Data, req.input.Arguments, req.call, req.approvalToken = need.Data, need.Arguments, need.Call, need.ApprovalToken
		}
		requests[i] = &req
	}
	return s.decide(ctx, p, requests...)
}

func (s *Service) gatewayRequest(ctx context.Context, token *identity.Token) (request, error) {
	caller := identity.Gateway(token)
	who, err := s.Identify(ctx, caller, (*pdpv1.PrecheckRequest)(nil))
	if err != nil {
		return request{}, err
	}
	return request{caller: caller, principal: who, input: who.Request("")}, nil
}

// Revoked reports whether a token, its subject or one of its agents has been revoked, or the key that created it has
// been removed or changed. It gives an error if this replica's copy of the revocations is too old to tell.
func (s *Service) Revoked(token *identity.Token) (bool, error) {
	if !s.revocations.Fresh() {
		return false, errStale()
	}
	return s.credentials.Load().Keys.Current(token) == nil || s.CheckPrincipal(principal.Of(token)).Reasons != nil, nil
}

// RecordFor records something that has already happened to a token's holder at the gateway.
func (s *Service) RecordFor(ctx context.Context, token *identity.Token, record *pdpv1.AuditRecord) error {
	principal.Of(token).Describe(record)
	record.TraceId = telemetry.TraceID(ctx)
	return s.config.Audit.Force(record)
}
