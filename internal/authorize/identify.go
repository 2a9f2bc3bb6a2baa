package authorize

import (
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
)

func hasIdentity(c bounds.Claim) bool {
	return c.GetSubject() != nil || c.GetActor() != nil || c.GetDelegation() != nil || c.GetAccessToken() != ""
}

// who is the identity in a request, resolved.
type who struct {
	subject    *pdpv1.Subject
	actor      *pdpv1.Actor
	delegation *pdpv1.Delegation
	// token is the access token that all this came from, if it did.
	token *tokens.Token
	// standing is set when the call came with no delegation, and the key's agent has been added beside another actor.
	// The call is then limited to what both agents have in their standing lists.
	standing bool
	// denial is set if the token is not valid.
	denial []*pdpv1.Reason
}

// identify resolves an identity, if the caller may present it.
func (s *Service) identify(ctx context.Context, caller *identity.Caller, c bounds.Claim) (*who, error) {
	if !s.revocations.Fresh() {
		return nil, stale()
	}
	w := &who{subject: c.GetSubject(), actor: c.GetActor(), delegation: c.GetDelegation()}
	if raw := c.GetAccessToken(); raw != "" {
		verify := (*tokens.Verifier).Verify
		if caller.Key == identity.GatewayKey {
			verify = (*tokens.Verifier).VerifyAtGateway
		}
		token, err := verify(s.credentials.Load().Tokens, ctx, raw, caller.Audiences)
		if invalid, ok := errors.AsType[*tokens.Invalid](err); ok {
			return &who{denial: decide.Because(pdpv1.ReasonCode_REASON_CODE_INVALID_TOKEN, strings.TrimSuffix(invalid.Reason, ".")+".")}, nil
		} else if err != nil {
			return nil, err
		}
		*w = who{subject: token.Subject, actor: token.Actor, delegation: token.Delegation, token: token}
	} else if token := caller.For; token != nil {
		*w = who{subject: token.Subject, actor: token.Actor, delegation: token.Delegation, token: token}
		if !s.config.Now().Before(token.Expires) {
			w.denial = decide.Because(pdpv1.ReasonCode_REASON_CODE_INVALID_TOKEN, "The access token has expired.")
		}
	} else if hasIdentity(c) && !caller.Has(identity.Assert) {
		return nil, fault.PermissionDenied.Errorf("this key must present an access_token; stating a subject or an actor needs the %q capability", identity.Assert)
	}
	if w.token != nil && w.token.Key != nil {
		current := s.credentials.Load().Keys.Current(w.token)
		if current == nil {
			w.denial = decide.Because(pdpv1.ReasonCode_REASON_CODE_INVALID_TOKEN, keyEnded)
		} else {
			w.token, w.subject = current, current.Subject
		}
	}
	if w.subject.GetId() != "" && !caller.Reaches(w.subject.GetTenant()) {
		return nil, fault.PermissionDenied.Errorf("this key may not ask about the subject's tenant")
	}
	return w, w.include(caller.Actor)
}

// include puts a key's agent, if it has one, in the call. Another actor stays the actor, since guards tell their callers
// apart by it, and the key's agent joins the chain, where it can only narrow a decision.
func (w *who) include(agent string) error {
	chain := w.delegation.GetChain()
	switch {
	case agent == "" || w.actor.GetId() == agent:
	case w.actor == nil:
		w.actor = &pdpv1.Actor{Id: agent}
	case slices.ContainsFunc(chain, func(hop *pdpv1.Hop) bool { return hop.GetActor().GetId() == agent }):
	case len(chain) >= tokens.MaxChain:
		return fault.InvalidArgument.Errorf("with this key's agent, the chain would be longer than the limit of %d agents", tokens.MaxChain)
	default:
		// The delegation may belong to a cached token, so it is copied.
		if w.standing = w.delegation == nil; w.standing {
			w.delegation = new(pdpv1.Delegation)
		} else {
			w.delegation = proto.CloneOf(w.delegation)
		}
		w.delegation.Chain = append(w.delegation.Chain, &pdpv1.Hop{Actor: &pdpv1.Actor{Id: agent}})
	}
	return nil
}

// isRevoked reports whether something is revoked in a tenant or, if the tenant is unknown, in any.
func (s *Service) isRevoked(kind revocations.Kind, id, tenant string, tenantUnknown bool) bool {
	if tenantUnknown {
		return s.revocations.HasInAnyTenant(kind, id)
	}
	return s.revocations.Has(kind, id, tenant)
}

func stale() error {
	return fault.Unavailable.Errorf("this replica has not been able to read the revocation list lately, so it decides nothing; try again")
}

// barred is what step 1 finds against an identity that has a subject. It is asked for each decision, even of a batch.
func (s *Service) barred(w *who) (reasons []*pdpv1.Reason) {
	if w.denial != nil || w.subject.GetId() == "" {
		return w.denial
	}
	tenant, unknown := w.subject.GetTenant(), w.token != nil && w.token.Unknown.Tenant
	revoked := func(message string) {
		reasons = append(reasons, &pdpv1.Reason{Code: pdpv1.ReasonCode_REASON_CODE_REVOKED, Message: message})
	}
	agent := func(a *pdpv1.Actor) {
		if a != nil && s.isRevoked(revocations.Actor, a.GetId(), tenant, unknown) {
			revoked("The agent " + a.GetId() + " has been revoked.")
		}
	}
	if s.isRevoked(revocations.Subject, w.subject.GetId(), tenant, unknown) {
		revoked("The subject has been revoked.")
	}
	for _, hop := range w.delegation.GetChain() {
		agent(hop.GetActor())
	}
	agent(w.actor)
	if w.token != nil && slices.ContainsFunc(w.token.IDs, func(id string) bool { return s.isRevoked(revocations.Token, id, tenant, unknown) }) {
		revoked(decide.TokenRevoked)
	}
	return reasons
}
