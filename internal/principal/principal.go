// Package principal owns whom a request is for: the subject, the agents that act for them, and the authority that those
// agents hold. It does no I/O. Package authorize makes a Principal from a request, and checks it against the revocations.
package principal

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
)

// IsStated reports whether a request says anything of whom it is for.
func IsStated(c bounds.Claim) bool {
	return c.GetSubject() != nil || c.GetActor() != nil || c.GetDelegation() != nil || c.GetAccessToken() != ""
}

// Principal is whom a request is for.
type Principal struct {
	Subject    *pdpv1.Subject
	Actor      *pdpv1.Actor
	Delegation *pdpv1.Delegation
	// Token is the access token that the rest came from, if it did.
	Token *identity.Token
	// TokenProblem, unless empty, says why the access token is not valid.
	TokenProblem string

	// limitedToBothStandingLists is set when the call came with no delegation, and the key's agent has been added beside
	// another actor. The call is then limited to what both agents have in their standing lists.
	limitedToBothStandingLists bool
}

// Rejection says why a principal is refused everything. The zero value refuses nothing.
type Rejection struct {
	Reasons []*pdpv1.Reason
	// OnlyTokenRevoked says that the subject and the agents are not revoked, so a new token would be accepted.
	OnlyTokenRevoked bool
}

// Of returns the holder of a token.
func Of(token *identity.Token) *Principal {
	return &Principal{Subject: token.Subject, Actor: token.Actor, Delegation: token.Delegation, Token: token}
}

// Request returns the principal's request for a permission, with no objects yet.
func (p *Principal) Request(permission string) decide.Request {
	return decide.Request{Subject: p.Subject, Actor: p.Actor, Delegation: p.Delegation, Permission: permission}
}

// QualifyScope returns a scope as the principal's client must ask its issuer for it.
func (p *Principal) QualifyScope(scope string) string {
	if p.Token == nil {
		return scope
	}
	return p.Token.ScopePrefix.Qualify(scope)
}

// AddAgent adds the agent that an API key belongs to, unless id is empty. If the call has another actor, that stays the
// actor, because the service that asks uses the actor to identify its own caller. The key's agent then joins the chain,
// where it can only narrow a decision.
func (p *Principal) AddAgent(id string) error {
	chain := p.Delegation.GetChain()
	switch {
	case id == "" || p.Actor.GetId() == id:
	case p.Actor == nil:
		p.Actor = &pdpv1.Actor{Id: id}
	case slices.ContainsFunc(chain, func(hop *pdpv1.Hop) bool { return hop.GetActor().GetId() == id }):
	case len(chain) >= tokens.MaxChain:
		return fault.InvalidArgument.Errorf("with this key's agent, the chain would be longer than the limit of %d agents", tokens.MaxChain)
	default:
		p.limitedToBothStandingLists = p.Delegation == nil
		// The delegation may belong to a cached token, so it is copied.
		p.Delegation = proto.CloneOf(cmp.Or(p.Delegation, &pdpv1.Delegation{}))
		p.Delegation.Chain = append(p.Delegation.Chain, &pdpv1.Hop{Actor: &pdpv1.Actor{Id: id}})
	}
	return nil
}

// Describe writes the subject and the agents into an audit record, without roles, attributes or scopes.
func (p *Principal) Describe(record *pdpv1.AuditRecord) {
	record.Actor = p.Actor
	if p.Subject != nil {
		record.Subject = &pdpv1.Subject{Id: p.Subject.GetId(), Tenant: p.Subject.GetTenant()}
	}
	for _, hop := range p.Delegation.GetChain() {
		record.Delegation = cmp.Or(record.GetDelegation(), &pdpv1.Delegation{})
		record.Delegation.Chain = append(record.Delegation.Chain, &pdpv1.Hop{Actor: hop.GetActor()})
	}
}
