package e2e

import (
	"strings"
	"testing"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

func TestAuthZENTakesOnlySomeTypesOfSubjectForPeople(t *testing.T) {
	for config, people := range map[string]string{"": "user identity", "authzen: {subject_types: [employee]}": "employee"} {
		options := blog(t)
		options.Config += "\n" + config
		client := apptest.Start(t, options).Client(apptest.Agent, apptest.JSON)
		for _, kind := range []string{"user", "identity", "employee", "service", "User", ""} {
			body, want := strings.Replace(anaUpdates, `"user"`, `"`+kind+`"`, 1), kind != "" && strings.Contains(people, kind)
			batch := evaluate(t, client, evaluationsPath, "{"+body+`, "evaluations": [{}, {`+body+`}]}`).Evaluations
			found := client.Post("/access/v1/search/action", "{"+body+"}")
			if *evaluate(t, client, evaluationPath, "{"+body+"}").Decision != want || *batch[0].Decision != want || *batch[1].Decision != want ||
				found.Status != 200 || strings.Contains(found.Body, "update") != want {
				t.Errorf("with %q, the type %q is a person: want %t", config, kind, want)
			}
		}
	}
}

func TestAKeysAgentIsInItsAuthZENCalls(t *testing.T) {
	options := blog(t)
	options.Keys = map[string]string{"reader": "can: [decide, assert], actor: reader-bot"}
	client := apptest.Start(t, options).Client("reader", apptest.JSON)
	for _, context := range []string{"", `, "context": {"agent": "a", "delegation": {"scopes": ["post:update"]}}`} {
		if d := evaluate(t, client, evaluationPath, "{"+anaUpdates+context+"}").decision(t); summary(d) != "actor_not_allowed" {
			t.Errorf("%s: got %v", context, d)
		}
	}
}

func TestEntraWithBothVersionsOfToken(t *testing.T) {
	const (
		tenant, api = "11111111-2222-3333-4444-555555555555", "aaaaaaaa-2222-3333-4444-555555555555"
		v1, v2      = "https://sts.windows.net/" + tenant + "/", "https://login.microsoftonline.com/" + tenant + "/v2.0"
	)
	issuer := tokentest.New(t)
	replica := apptest.Start(t, apptest.Options{
		Policy: `
version: 1
resources: {bill: {actions: {pay: {collection: true, scope: pay}}}}
roles: {manager: {}}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
  - {id: ask, effect: require_approval, permissions: ["*"], approvers: {roles: [manager]}}`,
		Keys: map[string]string{"guard": "can: [decide], audiences: ['api://" + api + "']"},
		Config: "issuers: [{issuer: '" + v2 + "', preset: entra, jwks_file: '" + issuer.JWKSFile + "', people: {audience: pdp, clients: [ui]}}]\n" +
			"gateway: {audience: 'api://" + api + "', permission: bill.pay}",
	})
	mint := func(iss, clientClaim, client, audience, person, scope string) string {
		return issuer.MintAs("JWT", tokentest.Claims{
			"iss": iss, clientClaim: client, "aud": audience, "oid": person, "sub": client, "tid": tenant, "scp": scope, "roles": []string{"manager"},
		})
	}
	guard := replica.Client("guard", apptest.JSON)
	ask := func(scope string) *pdpv1.Decision {
		return guard.Ask(&pdpv1.DecideRequest{AccessToken: mint(v1, "appid", "bot", "api://"+api, "o1", scope), Permission: "bill.pay"})
	}
	anyone := replica.Client("", apptest.JSON)

	approval := ask("pay").GetApproval().GetToken()
	for _, c := range []struct {
		person string
		status int
	}{{"o1", 403}, {"o2", 200}} {
		res := anyone.Post("/pdp.v1.ApprovalService/ResolveApproval", `{"token": "`+approval+`", "verdict": "VERDICT_APPROVE"}`,
			"Authorization", "Bearer "+mint(v2, "azp", "ui", "pdp", c.person, "approve"))
		if res.Status != c.status {
			t.Errorf("%s approves the request of o1: %+v", c.person, res)
		}
	}

	card := guard.Post("/pdp.v1.DecisionService/RenderCard", `{"card": {"skills": [{"id": "s"}], "url": "https://agent.example"}, "skills": {"s": {"permission": "bill.pay"}}}`)
	for what, text := range map[string]string{
		"challenge": ask("other").GetRefusal().GetWwwAuthenticate(), "card": card.Body,
		"metadata": anyone.Get("/.well-known/oauth-protected-resource/mcp").Body,
	} {
		if !strings.Contains(text, `"api://`+api+`/pay"`) || strings.Contains(text, `"pay"`) {
			t.Errorf("the %s does not name the qualified scope: %s", what, text)
		}
	}
}
