package authorize

import (
	"context"
	"errors"
	"slices"
	"strings"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
)

// claim is a request that says whom it is for.
type claim interface {
	GetSubject() *pdpv1.Subject
	GetActor() *pdpv1.Actor
	GetDelegation() *pdpv1.Delegation
	GetAccessToken() string
}

func hasIdentity(c claim) bool {
	return c.GetSubject() != nil || c.GetActor() != nil || c.GetDelegation() != nil || c.GetAccessToken() != ""
}

// who is the identity in a request, resolved.
type who struct {
	subject    *pdpv1.Subject
	actor      *pdpv1.Actor
	delegation *pdpv1.Delegation
	// token is the access token that all this came from, if it did.
	token *tokens.Token
	// denial is set if the token is not valid.
	denial []*pdpv1.Reason
}

// identify resolves an identity, if the caller may present it.
func (s *Service) identify(ctx context.Context, caller *identity.Caller, c claim) (*who, error) {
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
	return w, nil
}

func stale() error {
	return fault.Unavailable.Errorf("this replica has not been able to read the revocation list lately, so it decides nothing; try again")
}

// barred is what step 1 finds against an identity that has a subject. It is asked for each decision, even of a batch.
func (s *Service) barred(w *who) (reasons []*pdpv1.Reason) {
	if w.denial != nil || w.subject.GetId() == "" {
		return w.denial
	}
	tenant := w.subject.GetTenant()
	revoked := func(message string) {
		reasons = append(reasons, &pdpv1.Reason{Code: pdpv1.ReasonCode_REASON_CODE_REVOKED, Message: message})
	}
	agent := func(a *pdpv1.Actor) {
		if a != nil && s.revocations.Has(revocations.Actor, a.GetId(), tenant) {
			revoked("The agent " + a.GetId() + " has been revoked.")
		}
	}
	if s.revocations.Has(revocations.Subject, w.subject.GetId(), tenant) {
		revoked("The subject has been revoked.")
	}
	for _, hop := range w.delegation.GetChain() {
		agent(hop.GetActor())
	}
	agent(w.actor)
	if w.token != nil && slices.ContainsFunc(w.token.IDs, func(id string) bool { return s.revocations.Has(revocations.Token, id, tenant) }) {
		revoked(decide.TokenRevoked)
	}
	return reasons
}
