package authorize

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// The lifetimes of an agent token.
const (
	defaultTokenLifetime = 7 * 24 * time.Hour
	minTokenLifetime     = time.Minute
	maxTokenLifetime     = 90 * 24 * time.Hour
)

const keyEnded = "The access token was created with a key that has been removed or changed, or that no longer lists its agent."

// IssueTokens has the service make tokens for a gateway with this audience. It must be called before anything is served.
func (s *Service) IssueTokens(minter *tokens.Minter, audience string) {
	s.minter, s.gatewayAudience = minter, audience
}

// Delegate is Minter.Mint for a token as it stands now, so that an upstream is never told of roles that a key has lost.
func (s *Service) Delegate(from *identity.Token, upstream, audience string) (string, error) {
	if from = s.credentials.Load().Keys.Current(from); from == nil {
		return "", fault.Unauthenticated.Errorf("the key that created the access token has ended, so nothing can be delegated from it")
	}
	return s.minter.Mint(from, upstream, audience)
}

// CreateAgentToken returns a gateway token for an agent of the person whose key is calling.
func (s *Service) CreateAgentToken(ctx context.Context, caller *identity.Caller, req *pdpv1.CreateAgentTokenRequest) (*pdpv1.CreateAgentTokenResponse, error) {
	if caller.Person == nil || caller.Key == "" {
		return nil, fault.PermissionDenied.Errorf("only a person's own key can create a token; `pdp keygen NAME --person ID --agent AGENT` makes one")
	}
	if err := validate(req); err != nil {
		return nil, err
	}
	lifetime := defaultTokenLifetime
	if req.GetLifetime() != nil {
		lifetime = req.GetLifetime().AsDuration()
	}
	switch {
	case !slices.Contains(caller.Agents, req.GetAgent()):
		return nil, fault.PermissionDenied.Errorf(`this key may not name that agent; add it to "agents" in the key's entry`)
	case s.minter == nil:
		return nil, fault.FailedPrecondition.Errorf(`these tokens are for the gateway, which is off; add "gateway" to the configuration and restart`)
	case lifetime < minTokenLifetime || lifetime > maxTokenLifetime:
		return nil, fault.InvalidArgument.Errorf("a token lasts from a minute to 90 days")
	case s.revocations.Has(revocations.Actor, req.GetAgent(), caller.Person.Tenant):
		return nil, fault.FailedPrecondition.Errorf("that agent has been revoked")
	}
	scopes, err := expandScopes(s.Policy(), req.GetScopes())
	if err != nil {
		return nil, err
	}
	raw, token, err := s.minter.MintForAgent(caller, req.GetAgent(), s.gatewayAudience, scopes, lifetime)
	if err != nil {
		return nil, err
	}
	record := &pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_TOKEN, Event: "created", Caller: caller.Name(), TokenId: token.IDs[0], TraceId: traceID(ctx),
		Detail: "Token " + token.IDs[0] + ", with the key " + caller.Key + ", until " + token.Expires.Format(time.RFC3339) + ".",
	}
	(&who{subject: token.Subject, actor: token.Actor, delegation: token.Delegation}).describe(record)
	// A token that is not on the trail could not be found and revoked, so it is not handed out.
	records := s.config.Audit.Begin()
	records.Add(record)
	if err := records.Write(); err != nil {
		return nil, err
	}
	return &pdpv1.CreateAgentTokenResponse{Token: raw, TokenId: token.IDs[0], Scopes: scopes, ExpiresAt: timestamppb.New(token.Expires)}, nil
}

// expandScopes returns the policy's scopes that the patterns name. They are fixed now, so that a token does not gain the
// permissions that are added to the policy later.
func expandScopes(p *policy.Policy, patterns []string) ([]string, error) {
	var known, scopes []string
	for _, resource := range p.Resources {
		for _, permission := range resource.Permissions {
			known = append(known, permission.Scope)
		}
	}
	slices.Sort(known)
	known = slices.Compact(known)
	named := make([]bool, len(known))
	for _, pattern := range patterns {
		prefix, wild := strings.CutSuffix(pattern, "*")
		first, _ := slices.BinarySearch(known, prefix)
		i := first
		for ; i < len(known) && (known[i] == prefix || wild && strings.HasPrefix(known[i], prefix)); i++ {
			named[i] = true
		}
		if i == first {
			return nil, fault.InvalidArgument.Errorf("no permission in the policy has the scope %.100q; a scope looks like resource:action or resource:*", pattern)
		}
	}
	for i, scope := range known {
		if named[i] {
			scopes = append(scopes, scope)
		}
	}
	return scopes, nil
}
