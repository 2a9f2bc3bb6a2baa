package authorize

import (
	"context"
	"errors"
	"slices"
	"strings"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/principal"
)

// Identify returns whom a request is for, or an error if the caller may not ask about them. An invalid token gives a
// principal that CheckPrincipal rejects.
func (s *Service) Identify(ctx context.Context, caller *identity.Caller, claim bounds.Claim) (*principal.Principal, error) {
	if !s.revocations.Fresh() {
		return nil, errStale()
	}
	var who *principal.Principal
	switch {
	case claim.GetAccessToken() != "":
		verify := (*tokens.Verifier).Verify
		if caller.Key == identity.GatewayKey {
			verify = (*tokens.Verifier).VerifyAtGateway
		}
		token, err := verify(s.credentials.Load().Tokens, ctx, claim.GetAccessToken(), caller.Audiences)
		if invalid, ok := errors.AsType[*tokens.Invalid](err); ok {
			return &principal.Principal{TokenProblem: strings.TrimSuffix(invalid.Reason, ".") + "."}, nil
		} else if err != nil {
			return nil, err
		}
		who = s.holderOf(token)
	case caller.For != nil:
		who = s.holderOf(caller.For)
		if who.TokenProblem == "" && !s.config.Now().Before(caller.For.Expires) {
			who.TokenProblem = "The access token has expired."
		}
	case principal.IsStated(claim) && !caller.Has(identity.Assert):
		return nil, fault.PermissionDenied.Errorf("this key must present an access_token; stating a subject or an actor needs the %q capability", identity.Assert)
	default:
		who = &principal.Principal{Subject: claim.GetSubject(), Actor: claim.GetActor(), Delegation: claim.GetDelegation()}
	}
	if who.Subject.GetId() != "" && !caller.Reaches(who.Subject.GetTenant()) {
		return nil, fault.PermissionDenied.Errorf("this key may not ask about the subject's tenant")
	}
	return who, who.AddAgent(caller.Actor)
}

// holderOf returns a token's principal. A token that was created with a person's key has that key's current roles,
// and stops being valid when the key is removed or changed.
func (s *Service) holderOf(token *identity.Token) *principal.Principal {
	if current := s.credentials.Load().Keys.Current(token); current != nil {
		return principal.Of(current)
	}
	who := principal.Of(token)
	who.TokenProblem = "The access token was created with a key that has been removed or changed, or that no longer lists its agent."
	return who
}

// CheckPrincipal says why a principal is refused everything, if it is. It is called for each decision, even in a batch,
// so that a revocation takes effect at once.
func (s *Service) CheckPrincipal(who *principal.Principal) (rejection principal.Rejection) {
	if who.TokenProblem != "" {
		return principal.Rejection{Reasons: decide.Because(pdpv1.ReasonCode_REASON_CODE_INVALID_TOKEN, who.TokenProblem)}
	}
	if who.Subject.GetId() == "" {
		return rejection
	}
	isRevoked := func(kind revocations.Kind, id string) bool {
		return s.isRevoked(kind, id, who.Subject.GetTenant(), who.Token != nil && who.Token.Unknown.Tenant)
	}
	reject := func(message string) {
		rejection.Reasons = append(rejection.Reasons, &pdpv1.Reason{Code: pdpv1.ReasonCode_REASON_CODE_REVOKED, Message: message})
	}
	checkAgent := func(agent *pdpv1.Actor) {
		if agent != nil && isRevoked(revocations.Actor, agent.GetId()) {
			reject("The agent " + agent.GetId() + " has been revoked.")
		}
	}
	if isRevoked(revocations.Subject, who.Subject.GetId()) {
		reject("The subject has been revoked.")
	}
	for _, hop := range who.Delegation.GetChain() {
		checkAgent(hop.GetActor())
	}
	checkAgent(who.Actor)
	if who.Token != nil && slices.ContainsFunc(who.Token.IDs, func(id string) bool { return isRevoked(revocations.Token, id) }) {
		rejection.OnlyTokenRevoked = rejection.Reasons == nil
		reject("The access token has been revoked.")
	}
	return rejection
}

// isRevoked reports whether something is revoked in a tenant or, if the tenant is unknown, in any.
func (s *Service) isRevoked(kind revocations.Kind, id, tenant string, tenantUnknown bool) bool {
	if tenantUnknown {
		return s.revocations.HasInAnyTenant(kind, id)
	}
	return s.revocations.Has(kind, id, tenant)
}

func errStale() error {
	return fault.Unavailable.Errorf("this replica has not been able to read the revocation list lately, so it decides nothing; try again")
}
