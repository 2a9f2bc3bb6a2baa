package gateway

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// ProxyCall is one proxied request that needs a decision.
type ProxyCall struct {
	Upstream *upstream.Upstream
	// Skill is the tool of a tools/call. It is nil for a resource, a prompt or sampling, which have a Permission instead.
	Skill      *upstream.Skill
	Permission string
	// Method, such as "resources/read", is shown to approvers.
	Method string
	// Arguments is a JSON object as the caller sent it. It may be empty, and must not change until Authorize returns.
	Arguments jsontext.Value
}

// Authorize decides the gateway's own permission and the call's. It returns the call's grant, or the first decision that
// is not a grant. It spends an approval that this same call has been given, so a repeat of an approved call succeeds
// once, with no token. Arguments that cannot be decided safely give a recorded denial whose Refusal says what to change.
// It stores nothing of its own.
func (g *Gateway) Authorize(ctx context.Context, token *identity.Token, call ProxyCall) (*pdpv1.Decision, error) {
	prepared := g.prepareProxyCall(call)
	return g.config.Service.DecideCall(ctx, token, prepared.policy, "", prepared.needs)
}
