package gateway

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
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
	// Arguments is a JSON object as the caller sent it. It may be empty.
	Arguments jsontext.Value
}

// Authorize decides the gateway's own permission and the call's. It returns the call's grant, or the first decision that
// is not a grant. It spends an approval that this same call has been given, so a repeat of an approved call succeeds
// once, with no token. Arguments that cannot be decided safely give a recorded denial whose Refusal says what to change.
// It stores nothing of its own.
func (g *Gateway) Authorize(ctx context.Context, token *identity.Token, call ProxyCall) (*pdpv1.Decision, error) {
	own := &pdpv1.DecideRequest{Permission: call.Permission, Call: &structpb.Struct{Fields: map[string]*structpb.Value{
		"upstream": structpb.NewStringValue(call.Upstream.Name), "method": structpb.NewStringValue(call.Method),
	}}}
	var err error
	own.Arguments, err = pdp.Arguments(json.RawMessage(call.Arguments))
	if skill := call.Skill; skill != nil {
		own.Permission, own.Call.Fields["skill"] = skill.Permission, structpb.NewStringValue(skill.Remote)
		if err == nil && skill.Instance != nil {
			own.Data, err = skill.Instance(own.GetArguments())
		}
	}
	if err != nil {
		g.refused(ctx, token, "", "the arguments cannot be decided")
		return &pdpv1.Decision{ //nolint:nilerr // The caller is told in the refusal.
			Permission: own.GetPermission(), Outcome: pdpv1.Outcome_OUTCOME_DENIED, Refusal: pdp.NewRefusal(http.StatusBadRequest, err.Error()),
		}, nil
	}
	questions := []*pdpv1.DecideRequest{own}
	if gate := g.config.Permission; gate != "" && gate != own.GetPermission() {
		call := &structpb.Struct{Fields: map[string]*structpb.Value{"call": structpb.NewStructValue(own.GetCall()), "arguments": structpb.NewStructValue(own.GetArguments())}}
		questions = []*pdpv1.DecideRequest{{Permission: gate, Call: call}, own}
	}
	in := inquiry{Gateway: g, caller: identity.Gateway(token)}
	return in.decide(ctx, questions)
}
