package pdpa2a

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
)

// Interfaces returns what a card says of an [Agent.Handler] at url.
func Interfaces(url string) []*a2a.AgentInterface {
	return []*a2a.AgentInterface{
		a2a.NewAgentInterface(url, a2a.TransportProtocolJSONRPC),
		{URL: url, ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: a2av0.Version},
	}
}

// Card returns the public card: the skills that are not restricted, each with its scope.
func (a *Agent) Card(ctx context.Context) (*a2a.AgentCard, error) {
	return a.signedCard(ctx, &pdp.CardRequest{})
}

// ExtendedCard returns the card with the skills that the token's holder could use. [Agent.Handler] serves it.
func (a *Agent) ExtendedCard(ctx context.Context, accessToken string) (*a2a.AgentCard, error) {
	return a.signedCard(ctx, &pdp.CardRequest{Extended: true, AccessToken: accessToken})
}

func (a *Agent) extendedCardOfCaller(ctx context.Context, _ *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	in, _ := admittedFrom(ctx)
	card, err := a.ExtendedCard(ctx, in.token)
	if err != nil {
		return nil, a2awire.RefusalError(a.guard.Failed(ctx, err))
	}
	if call, ok := a2asrv.CallContextFrom(ctx); ok && call.ProtocolVersion == a2av0.Version {
		// The card is about to be converted, after which no signature would verify.
		card.Signatures = nil
	}
	return card, nil
}

// CardHandler serves the public card. If that offers 0.3, a request that does not ask for 1.0 gets a card that clients
// of both versions can read. A signed card is 1.0 alone unless 0.3 is asked for by name: clients of 1.0 often name no
// version, and some drop the members that they do not know before they verify.
func (a *Agent) CardHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		named := r.Header.Get(a2a.SvcParamVersion) != ""
		src, err := a.cardJSON(r.Context(), a.legacy && a2awire.IsLegacy(r) && (named || a.signer == nil))
		if err != nil {
			httpwire.WriteRefusal(w, a.guard.Failed(r.Context(), err), "")
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Vary", a2a.SvcParamVersion)
		_, _ = w.Write(src) // It fails only if the caller has gone.
	})
}

// cardJSON keeps the PDP's own JSON for 1.0. The SDK's would add empty values, on which verifiers disagree.
func (a *Agent) cardJSON(ctx context.Context, legacy bool) ([]byte, error) {
	src, card, err := a.render(ctx, &pdp.CardRequest{})
	if err == nil && legacy {
		src, err = a2awire.LegacyCardJSON(ctx, card)
	}
	if err != nil {
		return nil, err
	}
	return a2awire.SignCard(ctx, a.signer, src)
}

func (a *Agent) signedCard(ctx context.Context, req *pdp.CardRequest) (*a2a.AgentCard, error) {
	_, card, err := a.render(ctx, req)
	if err != nil || a.signer == nil {
		return card, err
	}
	return a2awire.SignedCard(ctx, a.signer, card)
}

func (a *Agent) render(ctx context.Context, req *pdp.CardRequest) ([]byte, *a2a.AgentCard, error) {
	req.Card, req.Skills = a.card, a.guards
	rendered, err := a.guard.Client.RenderCard(ctx, req)
	if err != nil {
		return nil, nil, err
	}
	card := &a2a.AgentCard{Skills: []a2a.AgentSkill{}}
	src, err := json.Marshal(rendered.AsMap())
	if err == nil {
		err = json.Unmarshal(src, card)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("pdpa2a: reading the rendered card: %w", err)
	}
	return src, card, nil
}

func isLegacyInterface(offered *a2a.AgentInterface) bool {
	return offered != nil && offered.ProtocolVersion == a2av0.Version
}
