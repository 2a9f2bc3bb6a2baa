package e2e

import (
	"testing"

	"connectrpc.com/connect/v2"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

func TestAskApproveAndRedeemWithARealProvidersTokens(t *testing.T) {
	const callback = "http://127.0.0.1/callback"
	agent := tokentest.ProviderClient{ID: tokentest.Client, Secret: "example", RedirectURL: callback, Audience: tokentest.Audience}
	ui := tokentest.ProviderClient{ID: tokentest.PeopleClient, RedirectURL: callback, Audience: tokentest.PeopleAudience}
	editor := tokentest.Claims{"tenant": "acme", "roles": []string{"editor"}}
	provider := tokentest.StartProvider(t, tokentest.ProviderOptions{
		Users: map[string]tokentest.Claims{"eli": editor, "fay": editor}, Clients: []tokentest.ProviderClient{agent, ui},
		Scope: "post:list post:publish",
	})
	options := trusting(t, provider.Config())
	// With the client's id as an audience, only its kind stands between an ID token and a decision.
	options.Keys["guard"] = "can: [decide], audiences: [" + tokentest.Audience + ", " + agent.ID + "]"
	replica := apptest.Start(t, options)
	guard := replica.Client("guard", apptest.JSON)

	eli, eliID := provider.SignIn(agent, "eli", "post:publish")
	wantDecision(t, guard.Ask(publishWithToken(t, eliID, "")), "invalid_token")
	wantDecision(t, guard.Ask(listWithToken(eli)), "insufficient_scope")
	asked := guard.Ask(publishWithToken(t, eli, ""))
	wantDecision(t, asked, "approval_required")
	if asked.GetSubject().GetId() != "eli" || asked.GetActor().GetId() != agent.ID {
		t.Errorf("the decision is %v", asked)
	}
	approval := asked.GetApproval().GetToken()

	faysAgent, _ := provider.SignIn(agent, "fay", "post:publish")
	ui.RedirectURL = replica.URL + "/callback"
	fay, fayID := provider.SignIn(ui, "fay")
	for _, token := range []string{faysAgent, fayID} {
		_, err := approveAs(t.Context(), holding(t, replica, token), approval)
		wantError(t, err, connect.CodeUnauthenticated, "token")
	}

	provider.Stop()
	_, err := approveAs(t.Context(), holding(t, replica, fay), approval)
	check(t, err)
	wantDecision(t, guard.Ask(publishWithToken(t, eli, approval)), "granted")
	wantDecision(t, guard.Ask(publishWithToken(t, eli, approval)), "approval_used")
}
