package edge_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

const cardPath = "/.well-known/agent-card.json"

func TestRequestsAreRefusedInTheirProtocolsTerms(t *testing.T) {
	s := start(t, "")
	good, narrow := s.Token(nil), s.Token(tokentest.Claims{"scope": "gateway:use"})
	const send = `{"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "x"}], "metadata": {"skillId": "a_ask"}}}`
	const old = `{"message": {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "x"}], "metadata": {"skillId": "a_ask"}}}`
	const scope, js = `error="insufficient_scope"`, "application/json"
	for name, c := range map[string]struct {
		token, path, body, version, media string
		status                            int
		says                              string
	}{
		"no_token":            {"", "/a2a", rpc("SendMessage", send), "1.0", js, 401, "Bearer"},
		"no_token_rest":       {"", "/a2a/tasks", "", "1.0", js, 401, "Bearer"},
		"no_token_mcp":        {"", "/mcp", rpc("tools/list", "{}"), "", js, 401, `resource_metadata="` + s.URL + `/.well-known/oauth-protected-resource/mcp"`},
		"another_audience":    {s.Token(tokentest.Claims{"aud": "other"}), "/a2a", rpc("SendMessage", send), "1.0", js, 401, "invalid_token"},
		"an_administrator":    {s.Key("admin"), "/a2a", rpc("SendMessage", send), "1.0", js, 401, "invalid_token"},
		"scope":               {narrow, "/a2a", rpc("SendMessage", send), "1.0", js, 403, scope},
		"scope_0.3":           {narrow, "/a2a", rpc("message/stream", old), "", js, 403, scope},
		"scope_rest":          {narrow, "/a2a/message:send", send, "1.0", js, 403, scope},
		"scope_mcp":           {narrow, "/mcp", rpc("tools/call", `{"name": "t_search"}`), "", js, 403, scope},
		"version":             {good, "/a2a", rpc("SendMessage", send), "9.0", js, 200, "-32009"},
		"version_left_out":    {good, "/a2a", rpc("SendMessage", send), "", js, 200, "A2A-Version: 1.0"},
		"page_size_0.3":       {good, "/a2a", rpc("tasks/list", `{"pageSize": 101}`), "", js, 200, "-32602"},
		"delete_of_no_task":   {good, "/a2a", rpc("DeleteTaskPushNotificationConfig", `{"taskId": "x", "id": "y"}`), "1.0", js, 200, "-32001"},
		"a_patch_is_ignored":  {good, "/a2a", rpc("GetTask", `{"id": "x"}`), "1.0.1", js, 200, "-32001"},
		"content_type":        {good, "/a2a", rpc("SendMessage", send), "1.0", "text/plain", 200, "-32005"},
		"content_type_unread": {good, "/a2a", "hello", "1.0", "text/plain", 200, "-32005"},
		"content_type_rest":   {good, "/a2a/message:send", send, "1.0", "text/plain", 400, "CONTENT_TYPE_NOT_SUPPORTED"},
		"proto_names":         {good, "/a2a", rpc("GetTask", `{"id": "x", "history_length": -1}`), "1.0", js, 200, "must not be negative"},
		"too_large":           {good, "/a2a", strings.Repeat(" ", 4<<20+1), "1.0", js, 413, "4 MiB"},
		"stream_of_no_task":   {good, "/a2a/tasks/x:subscribe", "", "1.0", js, 404, "TASK_NOT_FOUND"},
		"mistaken_arguments":  {good, "/mcp", rpc("tools/call", `{"name": "a_ask", "arguments": {"text": "x"}}`), "", js, 200, `"isError":true`},
		"denied_tool":         {good, "/mcp", rpc("tools/call", `{"name": "a_teaser", "arguments": {"message": "x"}}`), "", js, 200, `"status":403`},
	} {
		status, header, body := s.Do(c.token, c.path, c.body, "A2A-Version", c.version, "Content-Type", c.media)
		if said := header.Get("WWW-Authenticate") + body; status != c.status || !strings.Contains(said, c.says) {
			t.Errorf("%s: %d %s", name, status, said)
		}
	}
	for _, binding := range []gatewaytest.Binding{gatewaytest.GRPC, gatewaytest.GRPCPort} {
		for token, want := range map[string]error{"": a2a.ErrUnauthenticated, narrow: a2a.ErrUnauthorized} {
			if _, err := s.Dial(binding, token).SendMessage(t.Context(), gatewaytest.Message("a_ask", "x")); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", binding, err, want)
			}
		}
	}
	if len(s.agent.Turns()) != 0 {
		t.Error("a refused call reached the agent")
	}
}

func TestASkillOfAnUpstreamThatHasNeverAnsweredIsUnavailableAndNotUnknown(t *testing.T) {
	t.Parallel()
	absent := httptest.NewServer(http.NotFoundHandler())
	defer absent.Close()
	s := &stage{Gateway: gatewaytest.Start(t, gatewaytest.Options{Upstreams: `a: {a2a: ` + absent.URL + `, permission: agent.ask}`})}
	for skill, want := range map[string][2]string{"a_ask": {"500 try again", "200 try again"}, "b_ask": {"400 no skill", "200 unknown tool"}} {
		for i, c := range [][2]string{
			{"/a2a/message:send", `{"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "x"}], "metadata": {"skillId": "` + skill + `"}}}`},
			{"/mcp", rpc("tools/call", `{"name": "`+skill+`"}`)},
		} {
			status, _, body := s.Do(s.Token(nil), c[0], c[1], "A2A-Version", "1.0")
			if fmt.Sprint(status) != want[i][:3] || !strings.Contains(body, want[i][4:]) {
				t.Errorf("%s at %s: %d %s", skill, c[0], status, body)
			}
		}
	}
}

func TestAChallengeNamesEveryScopeThatTheCallNeeds(t *testing.T) {
	s := start(t, "permission: gateway.use")
	for _, c := range [][3]string{
		{"gateway:use", "a_ask", "agent:ask gateway:use"},
		{"agent:ask", "a_ask", "gateway:use agent:ask"},
		{"", "a_secret", "gateway:use"},
		{"gateway:use", "a_secret", "agent:spend gateway:use"},
	} {
		_, header, _ := s.Do(s.Token(tokentest.Claims{"scope": c[0]}), "/mcp", rpc("tools/call", `{"name": "`+c[1]+`"}`))
		if got := header.Get("WWW-Authenticate"); !strings.Contains(got, `scope="`+c[2]+`"`) {
			t.Errorf("%s with %q: %s", c[1], c[0], got)
		}
	}
}

func TestMethodsThatTheSDKLacksOrAnswersWronglyHaveResults(t *testing.T) {
	s := start(t, "")
	ana, bob := s.Token(nil), s.Token(tokentest.Claims{"sub": "bob"})
	id := string(s.Dial(gatewaytest.JSONRPC, ana).Send(gatewaytest.Message("a_ask", "x")).ID)
	for _, c := range [][5]string{
		{ana, "", "tasks/list", `{"status": "completed", "pageSize": 1}`, `"tasks":[{"kind":"task","id":"` + id},
		{ana, "", "tasks/list", `{"status": "working"}`, `"tasks":[]`},
		{bob, "", "tasks/list", `null`, `"tasks":[]`},
		{ana, "", "tasks/pushNotificationConfig/delete", `{"id": "` + id + `", "pushNotificationConfigId": "y"}`, `"result":null`},
		{ana, "1.0", "DeleteTaskPushNotificationConfig", `{"taskId": "` + id + `", "id": "y"}`, `"result":{}`},
	} {
		if _, _, body := s.Do(c[0], "/a2a", rpc(c[2], c[3]), "A2A-Version", c[1]); !strings.Contains(body, c[4]) {
			t.Errorf("%s %s: %s", c[2], c[3], body)
		}
	}
}

// verified returns the ids of a card's skills, once its first signature holds against the gateway's JWKS.
func (s *stage) verified(t *testing.T, src string) (ids []string) {
	t.Helper()
	var card struct {
		Skills     []struct{ ID string }
		Signatures []*a2a.AgentCardSignature
	}
	check(t, json.Unmarshal([]byte(src), &card))
	if len(card.Signatures) == 0 {
		t.Fatalf("not signed: %s", src)
	}
	verifier := a2acrypto.NewVerifier(a2acrypto.VerifierConfig{KeyResolver: a2acrypto.NewJWKSKeyResolver(s.HTTP(""), []string{s.URL + "/.well-known/jwks.json"})})
	check(t, verifier.Verify(t.Context(), []byte(src), card.Signatures[0]))
	if verifier.Verify(t.Context(), []byte(strings.Replace(src, "/a2a", "/b2b", 1)), card.Signatures[0]) == nil {
		t.Error("a card that was changed verifies")
	}
	for _, skill := range card.Skills {
		ids = append(ids, skill.ID)
	}
	return ids
}

func TestThePublicCardIsSignedOnceAndHidesWhatIsRestricted(t *testing.T) {
	s := start(t, "permission: gateway.use")
	for _, version := range []string{"1.0", "0.3", ""} {
		_, header, card := s.Do("", cardPath, "", "A2A-Version", version)
		if ids := s.verified(t, card); !slices.Equal(ids, []string{"a_ask", "a_manage", "a_quiet", "a_teaser", "t_search"}) {
			t.Errorf("%q: %v", version, ids)
		}
		if strings.Contains(card, "agent:spend") || !strings.Contains(card, `["agent:ask","gateway:use"]`) ||
			strings.Contains(card, "preferredTransport") == (version == "1.0") {
			t.Errorf("%q: %s", version, card)
		}
		// No two signatures are alike, so the same bytes were not rendered again.
		if _, _, again := s.Do("", cardPath, "", "A2A-Version", version); again != card {
			t.Errorf("%q: rendered again", version)
		}
		if status, _, _ := s.Do("", cardPath, "", "A2A-Version", version, "If-None-Match", header.Get("ETag")); status != 304 {
			t.Errorf("%q: %d for its own tag", version, status)
		}
	}
	if _, _, metadata := s.Do("", "/.well-known/oauth-protected-resource/mcp", ""); !strings.Contains(metadata, `["agent:ask","agent:manage","gateway:use"]`) ||
		!strings.Contains(metadata, s.Issuer.URL) {
		t.Errorf("the metadata: %s", metadata)
	}
}

func TestACallerIsShownTheSameOnBothFronts(t *testing.T) {
	s := start(t, "permission: gateway.use")
	for scope, want := range map[string][]string{
		"gateway:use agent:ask agent:spend agent:manage": {"a_ask", "a_secret", "a_teaser", "t_search"},
		"gateway:use agent:spend":                        {"a_secret", "a_teaser"},
		"agent:ask agent:spend":                          {"a_teaser"},
	} {
		token := s.Token(tokentest.Claims{"scope": scope})
		for version, method := range map[string]string{"1.0": "GetExtendedAgentCard", "0.3": "agent/getAuthenticatedExtendedCard"} {
			var answer struct{ Result json.RawMessage }
			_, _, body := s.Do(token, "/a2a", rpc(method, "{}"), "A2A-Version", version)
			check(t, json.Unmarshal([]byte(body), &answer))
			if ids := s.verified(t, string(answer.Result)); !slices.Equal(ids, want) {
				t.Errorf("%s, the card of %s: %v", scope, version, ids)
			}
		}
		list, err := s.MCP(token).ListTools(t.Context(), nil)
		check(t, err)
		var names []string
		for _, tool := range list.Tools {
			names = append(names, tool.Name)
		}
		if !slices.Equal(names, want) || list.CacheScope != "private" {
			t.Errorf("%s, the tools: %v, cached as %q", scope, names, list.CacheScope)
		}
	}
}

func TestAnUpstreamsToolKeepsItsSchemaAndItsResult(t *testing.T) {
	s := start(t, "")
	session := s.MCP(s.Token(nil))
	list, err := session.ListTools(t.Context(), nil)
	check(t, err)
	if tool := list.Tools[len(list.Tools)-1]; !reflect.DeepEqual(tool.InputSchema, toolSchema()) {
		t.Errorf("%+v", tool)
	}
	got, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "t_search", Arguments: map[string]any{"q": "x"}})
	check(t, err)
	if want := toolResult(); got.IsError || !reflect.DeepEqual(got.Content, want.Content) || !reflect.DeepEqual(got.StructuredContent, want.StructuredContent) {
		t.Errorf("%+v", got)
	}
}

func TestACancelledToolCallCancelsItsTask(t *testing.T) {
	s := start(t, "")
	token := s.Token(nil)
	session := s.MCP(token)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = session.CallTool(ctx, &mcp.CallToolParams{Name: "a_ask", Arguments: map[string]any{"message": "wait"}})
	}()
	testwait.For(t, "the agent to run", func() bool { return len(s.agent.Turns()) == 1 })
	cancel()
	testwait.For(t, "the agent to be told", func() bool { return s.agent.Cancelled() > 0 })

	// A client of 2025 keeps its request open, and cancels with another.
	answer := make(chan string, 1)
	go func() {
		_, _, body := s.Do(token, "/mcp", rpc("tools/call", `{"name": "a_ask", "arguments": {"message": "wait"}}`))
		answer <- body
	}()
	testwait.For(t, "the agent to run again", func() bool { return len(s.agent.Turns()) == 2 })
	s.Do(token, "/mcp", `{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}`)
	if body := <-answer; !strings.Contains(body, `"isError":true`) || !strings.Contains(body, `"state":"canceled"`) {
		t.Error(body)
	}
}

func TestStoppingEndsStreamsAndNeverReportsSuccess(t *testing.T) {
	s := start(t, "")
	ended := make(chan error, len(gatewaytest.Bindings()))
	for _, binding := range gatewaytest.Bindings() {
		events := s.Dial(binding, s.Token(nil)).SendStreamingMessage(t.Context(), gatewaytest.Message("a_ask", "wait"))
		go func() {
			var last error
			for _, err := range events {
				last = err
			}
			ended <- last
		}()
	}
	answer, token := make(chan string, 1), s.Token(nil)
	go func() {
		_, _, body := s.Do(token, "/mcp", rpc("tools/call", `{"name": "a_ask", "arguments": {"message": "wait"}}`))
		answer <- body
	}()
	testwait.For(t, "every task to run", func() bool { return len(s.agent.Turns()) == cap(ended)+1 })
	check(t, s.Stop())
	for range cap(ended) {
		if err := <-ended; err == nil || !strings.Contains(err.Error(), "the server is stopping") {
			t.Errorf("a stream ended with %v", err)
		}
	}
	if body := <-answer; !strings.Contains(body, `"isError":true`) || strings.Contains(s.Log.String(), "cut off") || s.agent.Cancelled() != 0 {
		t.Errorf("%d cancelled, and the tool says %s", s.agent.Cancelled(), body)
	}
}
