package edge_test

import (
	"fmt"
	"strings"
	"testing"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

func listNothing(t *testing.T, g *gatewaytest.Gateway, claims tokentest.Claims) {
	t.Helper()
	res, err := g.MCP(g.Token(claims)).ListTools(t.Context(), nil)
	if check(t, err); len(res.Tools) != 0 {
		t.Fatalf("%d tools were listed", len(res.Tools))
	}
}

func emptyListings(t *testing.T, g *gatewaytest.Gateway, key string) []*pdpv1.EmptyListing {
	t.Helper()
	res, err := g.Client(key, apptest.Proto).Gateway.ListUpstreams(t.Context(), &pdpv1.ListUpstreamsRequest{})
	check(t, err)
	return res.GetEmptyListings()
}

func TestTheLogAndTheStatusSayWhyAListIsEmpty(t *testing.T) {
	s := start(t, "")
	tools := func(rest string) string { return "t: {mcp: " + s.tools.URL + ", " + rest + "}" }
	usual := tools("permission: agent.ask")
	for _, c := range []struct {
		says, upstreams, settings, policy string
		claims                            tokentest.Claims
	}{
		{says: "has no upstreams"},
		{says: "The upstream t could not be read", upstreams: "t: {mcp: " + s.agent.URL + "/nowhere, permission: agent.ask}"},
		{says: "The policy has no permission agent.fly", upstreams: tools("permission: agent.fly")},
		{says: "no role that is allowed agent.manage", upstreams: tools("permission: agent.manage")},
		{says: "lacks the scope agent:ask", upstreams: usual, claims: tokentest.Claims{"scope": "other"}},
		{says: "can never have agent.ask", upstreams: usual, policy: `actors: {"*": {ceiling: [agent.spend]}}`},
		{says: "A deny rule always holds", upstreams: usual, policy: "  - {id: closed, effect: deny, permissions: [agent.ask]}"},
		{says: "own permission, gateway.use", upstreams: usual, settings: "permission: gateway.use", claims: tokentest.Claims{"scope": "agent:ask"}},
		{says: "advertise: false", upstreams: tools("skills: {search: {permission: agent.ask, advertise: false}}")},
		{says: "changed since it was pinned", upstreams: tools("skills: {search: {permission: agent.ask, pin: 'sha256:" + strings.Repeat("0", 64) + "'}}")},
	} {
		t.Run(c.says, func(t *testing.T) {
			g := gatewaytest.Start(t, gatewaytest.Options{
				Upstreams: c.upstreams, Settings: c.settings, Options: apptest.Options{Policy: gatewaytest.Policy + c.policy},
			})
			listNothing(t, g, c.claims)
			listNothing(t, g, c.claims)
			if shown := emptyListings(t, g, apptest.Admin); len(shown) != 1 || !strings.Contains(strings.Join(shown[0].GetReasons(), " "), c.says) {
				t.Errorf("the status has %v", shown)
			}
			if log := g.Log.String(); strings.Count(log, "was shown no tools") != 1 || !strings.Contains(log, c.says) {
				t.Errorf("the log has:\n%s", log)
			}
		})
	}
}

func TestEmptyListsAreBoundedAndKeptWithinTheirTenant(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, gatewaytest.Options{Options: apptest.Options{Keys: map[string]string{"local": "can: [audit], tenants: [acme]"}}})
	listNothing(t, g, nil)
	for i := range 40 {
		listNothing(t, g, tokentest.Claims{"tenant": "busy", "sub": fmt.Sprint("user", i)})
	}
	if local := emptyListings(t, g, "local"); len(local) != 1 || local[0].GetTenant() != "acme" {
		t.Errorf("an operator of acme sees %v", local)
	}
	if all := emptyListings(t, g, apptest.Admin); len(all) != 21 || all[0].GetSubject() != "user39" {
		t.Errorf("an operator of every tenant sees %v", all)
	}
}
