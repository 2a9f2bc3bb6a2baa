package edge_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

func TestCardsListMoreSkillsThanARequestMayName(t *testing.T) {
	const agents, each = 11, 1000
	var ids []string
	for i := range each {
		ids = append(ids, fmt.Sprint("s", i))
	}
	agent := upstreamtest.Start(t, upstreamtest.Options{Skills: ids})
	var policy, upstreams strings.Builder
	policy.WriteString("version: 1\nroles: {member: {}}\nrules: [{id: all, effect: allow, permissions: ['*']}]\nresources:\n")
	for n := range agents {
		fmt.Fprintf(&policy, "  r%d:\n    actions:\n", n)
		fmt.Fprintf(&upstreams, "a%d:\n  a2a: %s\n  dispatches_on_skill: true\n  skills:\n", n, agent.URL)
		for _, id := range ids {
			fmt.Fprintf(&policy, "      %s: {collection: true}\n", id)
			fmt.Fprintf(&upstreams, "    %s: {permission: r%d.%s}\n", id, n, id)
		}
	}
	g := gatewaytest.Start(t, gatewaytest.Options{Options: apptest.Options{Policy: policy.String()}, Upstreams: upstreams.String()})

	var public struct{ Skills []struct{} }
	res := g.Client("", apptest.JSON).Get("/.well-known/agent-card.json")
	if err := json.Unmarshal([]byte(res.Body), &public); err != nil || len(public.Skills) != agents*each {
		t.Errorf("the public card has the status %d and %d skills: %v", res.Status, len(public.Skills), err)
	}
	extended, err := g.Caller(tokentest.Claims{"scope": "r0:s0 r9:s999"}).GetExtendedAgentCard(t.Context(), &a2a.GetExtendedAgentCardRequest{})
	if err != nil {
		t.Fatal(err)
	}
	if len(extended.Skills) != 2 {
		t.Errorf("the extended card has %d skills, want the two in the scope", len(extended.Skills))
	}
}

func TestAnAgentThatRequiresAnExtensionIsWithheld(t *testing.T) {
	agent := func(required bool) string {
		return upstreamtest.Start(t, upstreamtest.Options{Card: func(card *a2a.AgentCard) {
			card.Capabilities.Extensions = []a2a.AgentExtension{{URI: "urn:example:payments", Required: required}}
		}}).URL
	}
	g := gatewaytest.Start(t, gatewaytest.Options{
		Upstreams: "a: {a2a: " + agent(true) + ", permission: agent.ask}\nb: {a2a: " + agent(false) + ", permission: agent.ask}",
	})
	card, err := g.Caller(nil).GetExtendedAgentCard(t.Context(), &a2a.GetExtendedAgentCardRequest{})
	if err != nil || len(card.Skills) != 1 || card.Skills[0].ID != "b_echo" {
		t.Errorf("the card is %+v: %v", card, err)
	}
	status, err := g.Client(apptest.Admin, apptest.JSON).Gateway.ListUpstreams(t.Context(), &pdpv1.ListUpstreamsRequest{})
	if err != nil || !strings.Contains(status.GetUpstreams()[0].GetProblem(), `requires "urn:example:payments"`) {
		t.Errorf("the status is %v: %v", status, err)
	}
}
