package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/principal"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// The lifetimes of an agent token.
const (
	defaultTokenLifetime = 7 * 24 * time.Hour
	minTokenLifetime     = time.Minute
	maxTokenLifetime     = 90 * 24 * time.Hour
)

// CreateAgentToken returns a gateway token for an agent of the person whose key is calling.
func (s *Service) CreateAgentToken(ctx context.Context, caller *identity.Caller, req *pdpv1.CreateAgentTokenRequest) (*pdpv1.CreateAgentTokenResponse, error) {
	if caller.Person == nil || caller.Key == "" {
		return nil, fault.PermissionDenied.Errorf("only a person's own key can create a token; `pdp keygen NAME --person ID --agent AGENT` makes one")
	}
	if err := bounds.Validate(req); err != nil {
		return nil, err
	}
	lifetime := defaultTokenLifetime
	if req.GetLifetime() != nil {
		lifetime = req.GetLifetime().AsDuration()
	}
	switch {
	case !slices.Contains(caller.Agents, req.GetAgent()):
		return nil, fault.PermissionDenied.Errorf(`this key may not name that agent; add it to "agents" in the key's entry`)
	case s.config.Minter == nil:
		return nil, fault.FailedPrecondition.Errorf(`these tokens are for the gateway, which is off; add "gateway" to the configuration and restart`)
	case lifetime < minTokenLifetime || lifetime > maxTokenLifetime:
		return nil, fault.InvalidArgument.Errorf("a token lasts from a minute to 90 days")
	case s.revocations.Has(revocations.Actor, req.GetAgent(), caller.Person.Tenant):
		return nil, fault.FailedPrecondition.Errorf("that agent has been revoked")
	}
	scopes, err := expandScopes(s.config.Decisions.Policy(), req.GetScopes())
	if err != nil {
		return nil, err
	}
	raw, token, err := s.config.Minter.MintForAgent(caller, req.GetAgent(), s.config.GatewayAudience, scopes, lifetime)
	if err != nil {
		return nil, err
	}
	record := &pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_TOKEN, Event: "created", Caller: caller.Name(), TokenId: token.IDs[0], TraceId: telemetry.TraceID(ctx),
		Detail: "Token " + token.IDs[0] + ", with the key " + caller.Key + ", until " + token.Expires.Format(time.RFC3339) + ".",
	}
	principal.Of(token).Describe(record)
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
