package edge_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/types/known/durationpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// startWith runs a gateway that trusts only the issuers in config, if any.
func startWith(t *testing.T, config, upstreams string) *stage {
	return &stage{Gateway: gatewaytest.Start(t, gatewaytest.Options{Upstreams: upstreams, NoIssuer: true, Options: apptest.Options{
		Policy: gatewaytest.Policy + "actors: {helper: {standing: [agent.ask]}}\n",
		Keys: map[string]string{
			"ana": "person: {id: ana, tenant: acme, roles: [member, manager]}, agents: [helper]",
			"ben": "person: {id: ben, tenant: acme}", "namesake": "person: {id: ana, tenant: elsewhere}",
		},
		Config: config,
	}})}
}

func (s *stage) agentToken(t *testing.T, scopes ...string) *pdpv1.CreateAgentTokenResponse {
	t.Helper()
	res, err := s.Client("ana", apptest.JSON).Admin.CreateAgentToken(t.Context(), &pdpv1.CreateAgentTokenRequest{Agent: "helper", Scopes: scopes})
	check(t, err)
	return res
}

// answer is the HTTP status of a call to a skill, and the state of its task.
func (s *stage) answer(token, skill string) string {
	status, _, body := s.Do(token, "/a2a/message:send",
		`{"message": {"messageId": "`+a2a.NewMessageID()+`", "role": "ROLE_USER", "parts": [{"text": "x"}], "metadata": {"skillId": "`+skill+`"}}}`, "A2A-Version", "1.0")
	return fmt.Sprint(status, " ", strings.TrimPrefix(regexp.MustCompile(`TASK_STATE_\w+`).FindString(body), "TASK_STATE_"))
}

func lastBearer(server *upstreamtest.Server) string {
	turns := server.Turns()
	return strings.TrimPrefix(turns[len(turns)-1].Header.Get("Authorization"), "Bearer ")
}

func TestAnAgentTokenAndThoseDelegatedFromItFollowTheKey(t *testing.T) {
	t.Parallel()
	agent := upstreamtest.Start(t, upstreamtest.Options{})
	s := startWith(t, "", "a: {a2a: "+agent.URL+", permission: agent.ask, auth: {delegated: true}}\nm: {a2a: "+agent.URL+", permission: agent.manage}")
	made, admin := s.agentToken(t, "agent:*"), s.Client(apptest.Admin, apptest.JSON)
	want := func(token, skill, answer string) {
		t.Helper()
		if got := s.answer(token, skill); got != answer {
			t.Errorf("%s: got %q, want %q", skill, got, answer)
		}
	}
	if !slices.Equal(made.GetScopes(), []string{"agent:ask", "agent:manage", "agent:spend"}) {
		t.Errorf("the scopes: %v", made.GetScopes())
	}
	want(s.agentToken(t).GetToken(), "a_echo", "200 COMPLETED")
	want(s.agentToken(t).GetToken(), "m_echo", "403 ")
	want(s.agentToken(t, "agent:manage").GetToken(), "a_echo", "403 ")
	want(made.GetToken(), "a_echo", "200 COMPLETED")
	both := []string{made.GetToken(), lastBearer(agent)}
	for _, token := range both {
		for _, method := range []string{"AdminService/CreateAgentToken", "ApprovalService/ResolveApproval", "ApprovalService/ListApprovals"} {
			if status, _, body := s.Do(token, "/pdp.v1."+method, `{}`); status != http.StatusUnauthorized {
				t.Errorf("%s: %d %s", method, status, body)
			}
		}
	}
	original, err := os.ReadFile(s.ConfigFile)
	check(t, err)
	for _, c := range [][3]string{
		{"member, manager", "member", "200 REJECTED"},
		{"helper", "other", "401 "},
		{"id: ana", "id: bob", "401 "},
		{"id: ana, tenant: acme", "id: ana, tenant: other", "401 "},
		{`name: "ana", sha256: "\w+"`, `name: "ana", sha256: "` + strings.Repeat("ab", 32) + `"`, "401 "},
		{`  - {name: "ana".*\n`, "", "401 "},
		{"id: ana", "id: ana", "200 COMPLETED"},
	} {
		apptest.Write(t, s.ConfigFile, regexp.MustCompile(c[0]).ReplaceAllString(string(original), c[1]))
		_, err := admin.Admin.ReloadPolicy(t.Context(), &pdpv1.ReloadPolicyRequest{})
		check(t, err)
		for _, token := range both {
			want(token, "m_echo", c[2])
		}
	}
	_, err = admin.Admin.Revoke(t.Context(), &pdpv1.RevokeRequest{TokenId: made.GetTokenId()})
	check(t, err)
	for _, token := range both {
		if got := s.answer(token, "m_echo"); got != "401 " && got != "403 " {
			t.Errorf("a revoked token got %s", got)
		}
	}
	testwait.For(t, "the token's record", func() bool {
		found, err := admin.Audit.QueryAudit(t.Context(), &pdpv1.QueryAuditRequest{Kind: pdpv1.AuditKind_AUDIT_KIND_TOKEN, Subject: "ana", Actor: "helper"})
		check(t, err)
		return slices.ContainsFunc(found.GetRecords(), func(r *pdpv1.AuditRecord) bool { return r.GetTokenId() == made.GetTokenId() })
	})
	for path, says := range map[string]string{cardPath: `"Bearer"`, "/.well-known/oauth-protected-resource/mcp": `"resource"`} {
		if status, _, body := s.Do("", path, ""); status != http.StatusOK || !strings.Contains(body, says) || strings.Contains(body, "null") {
			t.Errorf("%s with no issuer: %d %s", path, status, body)
		}
	}
}

func TestAPersonRevokesTheirOwnTokensAndNothingElse(t *testing.T) {
	t.Parallel()
	agent := upstreamtest.Start(t, upstreamtest.Options{})
	s := startWith(t, "", "a: {a2a: "+agent.URL+", permission: agent.ask}")
	ended, kept, ana := s.agentToken(t), s.agentToken(t), s.Client("ana", apptest.JSON).Admin
	random, _, _ := strings.Cut(kept.GetTokenId(), "-")
	_, otherMark, _ := strings.Cut(ended.GetTokenId(), "-")
	for _, c := range []struct {
		key string
		req *pdpv1.RevokeRequest
	}{
		{"ben", &pdpv1.RevokeRequest{TokenId: kept.GetTokenId()}},
		{"namesake", &pdpv1.RevokeRequest{TokenId: kept.GetTokenId()}},
		{"ana", &pdpv1.RevokeRequest{TokenId: random}},
		{"ana", &pdpv1.RevokeRequest{TokenId: random + "-" + otherMark}},
		{"ana", &pdpv1.RevokeRequest{Actor: "helper"}},
		{"ana", &pdpv1.RevokeRequest{Actor: "helper", TokenId: kept.GetTokenId()}},
		{"ana", &pdpv1.RevokeRequest{TokenId: kept.GetTokenId(), Tenant: "other"}},
	} {
		if _, err := s.Client(c.key, apptest.JSON).Admin.Revoke(t.Context(), c.req); err == nil {
			t.Errorf("%s revoked %v", c.key, c.req)
		}
	}
	_, err := ana.Revoke(t.Context(), &pdpv1.RevokeRequest{TokenId: ended.GetTokenId()})
	check(t, err)
	if _, err := ana.LiftRevocation(t.Context(), &pdpv1.LiftRevocationRequest{TokenId: ended.GetTokenId()}); err == nil {
		t.Error("a person lifted a revocation")
	}
	if got := s.answer(ended.GetToken(), "a_echo"); got != "401 " && got != "403 " {
		t.Errorf("the revoked token got %s", got)
	}
	if got := s.answer(kept.GetToken(), "a_echo"); got != "200 COMPLETED" {
		t.Errorf("the other token got %s", got)
	}
}

func TestATokenIsCreatedOnlyWithinWhatTheKeyAllows(t *testing.T) {
	t.Parallel()
	s := startWith(t, "", "")
	for _, c := range []struct {
		key, says string
		req       *pdpv1.CreateAgentTokenRequest
	}{
		{apptest.Admin, "person's own key", &pdpv1.CreateAgentTokenRequest{Agent: "helper"}},
		{gatewaytest.Approver, "may not name", &pdpv1.CreateAgentTokenRequest{Agent: "helper"}},
		{"ana", "may not name", &pdpv1.CreateAgentTokenRequest{Agent: "other"}},
		{"ana", "no permission", &pdpv1.CreateAgentTokenRequest{Agent: "helper", Scopes: []string{"agent:ask", "agent:"}}},
		{"ana", "90 days", &pdpv1.CreateAgentTokenRequest{Agent: "helper", Lifetime: durationpb.New(91 * 24 * time.Hour)}},
		{"ana", "90 days", &pdpv1.CreateAgentTokenRequest{Agent: "helper", Lifetime: durationpb.New(0)}},
	} {
		if _, err := s.Client(c.key, apptest.JSON).Admin.CreateAgentToken(t.Context(), c.req); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s, %v: %v", c.key, c.req, err)
		}
	}
}

func TestAnAgentTokenExpiresWhileItsKeyStands(t *testing.T) {
	t.Parallel()
	clock := apptest.NewClock(time.Now())
	s := &stage{Gateway: gatewaytest.Start(t, gatewaytest.Options{Options: apptest.Options{
		Clock: clock, Keys: map[string]string{"ana": "person: {id: ana}, agents: [helper]"},
	}})}
	token := s.agentToken(t).GetToken()
	for _, want := range []int{http.StatusOK, http.StatusUnauthorized} {
		clock.Advance(7*12*time.Hour + time.Second)
		if status, _, body := s.Do(token, "/a2a/tasks", "", "A2A-Version", "1.0"); status != want {
			t.Errorf("got %d %s, want %d", status, body, want)
		}
	}
}

func TestATokenWithOnlyOpenIDScopesHasItsAgentsStandingAndNoMore(t *testing.T) {
	t.Parallel()
	agent, issuer := upstreamtest.Start(t, upstreamtest.Options{}), tokentest.New(t)
	s := startWith(t, issuer.Config(), "a: {a2a: "+agent.URL+", permission: agent.ask}\nm: {a2a: "+agent.URL+", permission: agent.manage}")
	for _, c := range []struct {
		claims      tokentest.Claims
		skill, want string
	}{
		{tokentest.Claims{}, "a_echo", "200 COMPLETED"},
		{tokentest.Claims{}, "m_echo", "403 "},
		{tokentest.Claims{"client_id": "other"}, "a_echo", "403 "},
		{tokentest.Claims{"scope": ""}, "a_echo", "403 "},
		{tokentest.Claims{"scope": "openid phone"}, "a_echo", "403 "},
		{tokentest.Claims{"authorization_details": []any{}}, "a_echo", "403 "},
		{tokentest.Claims{"act": map[string]any{"sub": "other"}}, "a_echo", "403 "},
	} {
		claims := tokentest.Claims{
			"aud": gatewaytest.Audience, "roles": []string{"member", "manager"}, "client_id": "helper", "scope": "openid profile email offline_access",
		}
		maps.Copy(claims, c.claims)
		token := issuer.Mint(claims)
		if got := s.answer(token, c.skill); got != c.want {
			t.Errorf("%v, %s: %s", c.claims, c.skill, got)
		}
		if status, _, _ := s.Do(token, "/pdp.v1.ApprovalService/ListApprovals", `{}`); status != http.StatusUnauthorized {
			t.Errorf("%v passed for a person: %d", c.claims, status)
		}
	}
}

func TestEachUsersTokenIsExchangedAtARealProvider(t *testing.T) {
	t.Parallel()
	member := tokentest.Claims{"tenant": "acme", "roles": []string{"member"}}
	app := tokentest.ProviderClient{ID: "helper", RedirectURL: "http://127.0.0.1/back", Audience: gatewaytest.Audience}
	provider := tokentest.StartProvider(t, tokentest.ProviderOptions{
		Users: map[string]tokentest.Claims{"ana": member, "bob": member}, Scope: "agent:ask agent:spend",
		Clients: []tokentest.ProviderClient{
			app,
			{ID: "gateway", Secret: "secret", Grants: []string{"client_credentials", tokentest.ExchangeGrant}},
			{ID: "exchange-only", Secret: "secret", Grants: []string{tokentest.ExchangeGrant}},
		},
	})
	secret := filepath.Join(t.TempDir(), "secret")
	apptest.Write(t, secret, "secret")
	auth := func(client string) string {
		return fmt.Sprintf(", auth: {oauth: {exchange: true, token_url: %s/token, client_id: %s, client_secret_file: %q, "+
			"params: {resource: 'https://up.example'}}}}\n", provider.URL, client, secret)
	}
	agent, tools := upstreamtest.Start(t, upstreamtest.Options{}), upstreamtest.Start(t, upstreamtest.Options{Protocol: upstreamtest.MCP})
	s := startWith(t, provider.Config(), "a: {a2a: "+agent.URL+", permission: agent.spend"+auth("gateway")+
		"t: {mcp: "+tools.URL+", permission: agent.ask"+auth("gateway")+"u: {mcp: "+tools.URL+", permission: agent.ask"+auth("exchange-only"))
	s.Log.Await("allow that grant to the same client")
	wantUser := func(server *upstreamtest.Server, user string) {
		t.Helper()
		payload, err := base64.RawURLEncoding.DecodeString(strings.Split(lastBearer(server), ".")[1])
		check(t, err)
		var claims struct{ Sub, Aud string }
		if check(t, json.Unmarshal(payload, &claims)); claims.Sub != user || claims.Aud != "https://up.example" {
			t.Errorf("for %s the upstream got %s", user, payload)
		}
	}
	for _, user := range []string{"ana", "bob"} {
		token, _ := provider.SignIn(app, user, "agent:ask", "agent:spend")
		_, err := s.MCP(token).CallTool(t.Context(), &mcp.CallToolParams{Name: "t_echo", Arguments: map[string]any{"text": "x"}})
		check(t, err)
		wantUser(tools, user)

		task := s.Dial(gatewaytest.JSONRPC, token).Send(gatewaytest.Message("a_echo", "x"))
		if user == "bob" {
			s.Restart() // The token was only in memory, so the approved task must ask for it again.
			s.AwaitReady()
		}
		approver, caller := s.Client(gatewaytest.Approver, apptest.JSON), s.Dial(gatewaytest.JSONRPC, token)
		pending, err := approver.Approvals.ListApprovals(t.Context(), &pdpv1.ListApprovalsRequest{State: pdpv1.ApprovalState_APPROVAL_STATE_PENDING})
		check(t, err)
		approver.Approve(pending.GetApprovals()[0].GetToken())
		if user == "bob" {
			testwait.For(t, "the request for a token", func() bool {
				return strings.Contains(caller.AwaitState(task.ID, a2a.TaskStateAuthRequired).Status.Message.Parts[0].Text(), "does not store")
			})
			again := gatewaytest.Message("a_echo", "go on")
			again.Message.TaskID = task.ID
			caller.Send(again)
		}
		caller.AwaitState(task.ID, a2a.TaskStateCompleted)
		wantUser(agent, user)
		if strings.Contains(s.Log.String(), token) {
			t.Error("the caller's token is in the log")
		}
	}
}
