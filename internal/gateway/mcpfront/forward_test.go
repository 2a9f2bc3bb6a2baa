package mcpfront_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestAGrantedCallAndItsResultPassByteForByte(t *testing.T) {
	t.Parallel()
	const (
		tool = `"inputSchema":{"type":"object","properties":{"archived":{"type":"boolean","default":true},"id":{"type":"integer","maximum":9223372036854775807},` +
			`"keys":{"type":"array"}}},"future":[1.0]}`
		arguments = `{"keys": [{"key": "ctrl+shift+down"}], "id": 9223372036854775807}`
		result    = `{"content":[{"type":"resource_link","uri":"file:///a","name":"a","title":"A","size":12,"annotations":{"priority":1.0}},` +
			`{"type":"text","text":"cut \ud83d"}],"structuredContent":{"z":9007199254740993,"a":1e400},"_meta":{"x/y":1}}`
	)
	upstream := upstreamtest.StartFixed(t, map[string]string{"tools/list": `{"tools": [{"name":"edit",` + tool + `]}`, "tools/call": result})
	g := start(t, "mcp: "+upstream.URL+", permission: agent.ask")
	if _, _, body := post(g, g.Token(nil), "tools/list", "{}"); !strings.Contains(body, `{"name":"up_edit",`+tool) {
		t.Errorf("the list is %s", body)
	}
	handshakes := len(upstream.Got("initialize"))
	_, _, body := post(g, g.Token(nil), "tools/call", `{"name": "up_edit", "arguments": `+arguments+`, "Arguments": {"archived": false}, "_meta": {"a/b": 1}}`)
	if want := `{"jsonrpc":"2.0","id":7,"result":` + result + "}\n"; body != want {
		t.Errorf("the caller got %s\nwant %s", body, want)
	}
	if got, want := upstream.Got("tools/call"), `{"name":"edit","arguments":`+arguments+`,"_meta":{"a/b":1}}`; !slices.Equal(got, []string{want}) {
		t.Errorf("the upstream got %s\nwant %s", got, want)
	}
	for _, params := range []string{`{"name": "up_edit", "arguments": {"id": 1, "id": 2}}`, `{"name": "up_edit", "arguments": {}, "arguments": {"id": 2}}`} {
		if _, _, body := post(g, g.Token(nil), "tools/call", params); !strings.Contains(body, "repeated") {
			t.Errorf("%s gave %s", params, body)
		}
	}
	if len(upstream.Got("tools/call")) != 1 || len(upstream.Got("initialize")) != handshakes {
		t.Errorf("one granted call made the calls %v and the handshakes %v", upstream.Got("tools/call"), upstream.Got("initialize"))
	}
}

func TestAForeignOriginAndHeadersThatDisagreeWithTheBodyAreRefused(t *testing.T) {
	t.Parallel()
	upstream := upstreamtest.StartFixed(t, map[string]string{"tools/call": `{"content": []}`,
		"tools/list": `{"tools": [{"name": "q", "inputSchema": {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}}]}`})
	g := start(t, "mcp: "+upstream.URL+", permission: agent.ask")
	granted := 0
	for name, c := range map[string]struct {
		headers []string
		status  int
	}{
		"matching":       {[]string{"Mcp-Param-Region", "eu"}, 200},
		"encoded":        {[]string{"Mcp-Param-Region", "=?base64?ZXU=?="}, 200},
		"own_origin":     {[]string{"Mcp-Param-Region", "eu", "Origin", g.URL}, 200},
		"foreign_origin": {[]string{"Mcp-Param-Region", "eu", "Origin", "https://elsewhere.example"}, 403},
		"null_origin":    {[]string{"Mcp-Param-Region", "eu", "Origin", "null"}, 403},
		"other_value":    {[]string{"Mcp-Param-Region", "us"}, 400},
		"missing":        {nil, 400},
		"other_name":     {[]string{"Mcp-Param-Region", "eu", "Mcp-Name", "up_other"}, 400},
		"other_method":   {[]string{"Mcp-Param-Region", "eu", "Mcp-Method", "tools/list"}, 400},
		"other_revision": {[]string{"Mcp-Param-Region", "eu", "Mcp-Protocol-Version", withSession}, 400},
	} {
		status, body := postStateless(g, g.Token(nil), "up_q", `"arguments": {"region": "eu"}`, c.headers...)
		if status != c.status || status == 400 && !strings.Contains(body, "-32020") {
			t.Errorf("%s: %d %s", name, status, body)
		}
		if c.status == 200 {
			granted++
		}
	}
	if got := len(upstream.Got("tools/call")); got != granted {
		t.Errorf("the upstream got %d calls, want %d", got, granted)
	}
}

func TestAListThatNeverAdvancesGivesTheToolsSoFar(t *testing.T) {
	t.Parallel()
	upstream := upstreamtest.StartFixed(t, map[string]string{"tools/list": `{"tools": [{"name": "q", "inputSchema": {"type": "object"}}], "nextCursor": "again"}`})
	g := start(t, "mcp: "+upstream.URL+", permission: agent.ask")
	_, _, list := post(g, g.Token(nil), "tools/list", "{}")
	status := g.Client("admin", apptest.JSON).Post("/pdp.v1.GatewayService/ListUpstreams", "{}").Body
	if strings.Count(list, "up_q") != 1 || !strings.Contains(status, "does not advance") || len(upstream.Got("tools/list")) != 2 {
		t.Errorf("after %d requests the list is %s and the status %s", len(upstream.Got("tools/list")), list, status)
	}
}

func TestMoreThanTenThousandToolsAreListedInPages(t *testing.T) {
	t.Parallel()
	var definitions, upstreams []string
	for i := range 1000 {
		definitions = append(definitions, fmt.Sprintf(`{"name": "t%d", "inputSchema": {"type": "object"}}`, i))
	}
	url := upstreamtest.StartFixed(t, map[string]string{"tools/list": `{"tools": [` + strings.Join(definitions, ",") + `]}`}).URL
	for i := range 11 {
		upstreams = append(upstreams, fmt.Sprintf("u%d: {mcp: %s, permission: agent.ask}", i, url))
	}
	g := gatewaytest.Start(t, gatewaytest.Options{Upstreams: strings.Join(upstreams, "\n")})
	c, names := connect(t, withSession, g.Token(nil), g), map[string]bool{}
	for tool, err := range c.Tools(t.Context(), nil) {
		if err != nil || names[tool.Name] {
			t.Fatal(tool, err)
		}
		names[tool.Name] = true
	}
	first, err := c.ListTools(t.Context(), nil)
	if err != nil || len(names) != 11_000 || len(first.Tools) != 1000 {
		t.Errorf("%d tools in all: %v", len(names), err)
	}
}

func TestACallTimesOutOnlyWithoutProgress(t *testing.T) {
	eachRevision(t, func(t *testing.T, revision string) {
		tools := newTools()
		g := start(t, "mcp: "+tools.serve(t, nil)+", permission: agent.ask, timeout: 2s")
		c := connect(t, revision, g.Token(nil), g)
		c.expect("up_steps", "done")
		testwait.For(t, "each step's progress", func() bool { return c.progress.Load() == 30 })
		c.expect("up_wait", "error: no progress for 2s")
		testwait.For(t, "the tool to be cancelled", func() bool { return tools.cancelled.Load() == 1 })
	})
}

func TestStoppingDrainsACallAndAnswersOneThatTakesTooLong(t *testing.T) {
	t.Parallel()
	quick, slow := newTools(), newTools()
	g := gatewaytest.Start(t, gatewaytest.Options{Upstreams: "quick: {mcp: " + quick.serve(t, nil) + ", permission: agent.ask}\n" +
		"slow: {mcp: " + slow.serve(t, nil) + ", permission: agent.ask}"})
	answers := map[string]chan string{"quick_wait": make(chan string, 1), "slow_wait": make(chan string, 1)}
	for tool, answer := range answers {
		go func() {
			_, _, body := post(g, g.Token(nil), "tools/call", `{"name": "`+tool+`"}`)
			answer <- body
		}()
	}
	testwait.For(t, "both calls to run", func() bool { return quick.ran.Load()+slow.ran.Load() == 2 })
	g.Interrupt()
	testwait.For(t, "the port to close", func() bool {
		status, _, _ := post(g, g.Token(nil), "ping", "{}")
		return status == 0
	})
	close(quick.release)
	if body := <-answers["quick_wait"]; !strings.Contains(body, "released") || strings.Contains(body, "isError") {
		t.Errorf("the call that finished got %s", body)
	}
	if body := <-answers["slow_wait"]; !strings.Contains(body, "may or may not have run") {
		t.Errorf("the call that did not finish got %s", body)
	}
	close(slow.release)
}

func TestACallThatWasRefusedForAnAbsentRedisReplicaNeverRuns(t *testing.T) {
	t.Parallel()
	redis, tools := storetest.StartSentinel(t), newTools()
	g := gatewaytest.Start(t, gatewaytest.Options{
		Options: apptest.Options{Redis: redis, Policy: gatewaytest.Policy +
			"  - {id: budget, effect: limit, permissions: [agent.ask], max: 1000, per: [subject], window: 24h}\n"},
		Upstreams: "up: {mcp: " + tools.serve(t, nil) + ", permission: agent.ask}",
	})
	c := connect(t, withSession, g.Token(nil), g)
	c.expect("up_count", "1")
	redis.Replicas[0].Kill()
	c.expect("up_count", "error: try again")
	redis.Replicas[0].Restart()
	testwait.For(t, "a call to be granted", func() bool { return !strings.HasPrefix(c.call("up_count"), "error") })
	if err := g.Stop(); err != nil || tools.ran.Load() != 2 {
		t.Errorf("two calls were granted, and the tool ran %d times: %v", tools.ran.Load(), err)
	}
}

var approvalToken = regexp.MustCompile(`/approvals/([\w-]+)`)

func TestACallThatAsksForInputSpendsOneApprovalAndCannotBeReplayed(t *testing.T) {
	t.Parallel()
	tools := newTools()
	g := start(t, "mcp: "+tools.serve(t, &mcp.StreamableHTTPOptions{Stateless: true})+", permission: agent.spend")
	token := g.Token(nil)
	_, asked := postStateless(g, token, "up_ask", `"arguments": {"n": 1}`)
	g.Client(gatewaytest.Approver, apptest.JSON).Approve(approvalToken.FindStringSubmatch(asked)[1])
	var first struct{ Result struct{ RequestState string } }
	if _, body := postStateless(g, token, "up_ask", `"arguments": {"n": 1}`); json.Unmarshal([]byte(body), &first) != nil || !strings.Contains(body, "Who are you?") {
		t.Fatalf("the approved call gave %s", body)
	}
	answer := `"inputResponses": {"name": {"action": "accept", "content": {"name": "Ana"}}}, "requestState": "` + first.Result.RequestState + `"`
	for _, c := range [][3]string{
		{token, `"arguments": {"n": 2}, ` + answer, "not one that the gateway gave"},
		{g.Token(tokentest.Claims{"sub": "bob"}), `"arguments": {"n": 1}, ` + answer, "not one that the gateway gave"},
		{token, `"arguments": {"n": 1}, "requestState": "the server's own"`, "not one that the gateway gave"},
		{token, `"arguments": {"n": 1}, ` + answer, "hello Ana"},
		{token, `"arguments": {"n": 1}, ` + answer, "has been used"},
	} {
		if status, body := postStateless(g, c[0], "up_ask", c[1]); status != http.StatusOK || !strings.Contains(body, c[2]) {
			t.Errorf("%s gave %d %s, want %q", c[1], status, body, c[2])
		}
	}
	if tools.ran.Load() != 2 {
		t.Errorf("the upstream got %d requests, want the two rounds", tools.ran.Load())
	}
}

func TestAResourceIsReadOnlyFromTheUpstreamThatHasIt(t *testing.T) {
	t.Parallel()
	having := func(uris, template string) *upstreamtest.Fixed {
		return upstreamtest.StartFixed(t, map[string]string{
			"tools/list": `{"tools": []}`, "resources/read": `{"contents": []}`, "resources/list": `{"resources": [` + uris + `, {"name": "", "uri": "both://x"}]}`,
			"resources/templates/list": `{"resourceTemplates": [{"name": "t", "uriTemplate": "` + template + `"}]}`,
		})
	}
	a, b, closed := having(`{"name": "a", "uri": "doc://b/listed"}`, "a://{id}"), having(`{"name": "b", "uri": "b://1"}`, "doc://b/{id}"), having(`{"name": "c", "uri": "c://1"}`, "c://{id}")
	g := gatewaytest.Start(t, gatewaytest.Options{Upstreams: "a: {mcp: " + a.URL + ", resources: agent.ask}\nb: {mcp: " + b.URL + ", resources: agent.ask}\n" +
		"c: {mcp: " + closed.URL + ", resources: agent.manage}"})
	for _, uri := range []string{"doc://b/listed", "doc://b/7", "b://2", "both://x", "c://1"} {
		post(g, g.Token(nil), "resources/read", `{"uri": "`+uri+`"}`)
	}
	got := fmt.Sprint(a.Got("resources/read"), b.Got("resources/read"), closed.Got("resources/read"), closed.Got("resources/list"))
	if want := `[{"uri":"doc://b/listed"}] [{"uri":"doc://b/7"} {"uri":"b://2"}] [] []`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, _, list := post(g, g.Token(nil), "resources/list", "{}"); !strings.Contains(list, "doc://b/listed") || !strings.Contains(list, "b://1") || strings.Contains(list, "c://1") {
		t.Errorf("the list is %s", list)
	}
}

func TestARepeatIsDecidedAgainIfTheCallersAuthorityHasChanged(t *testing.T) {
	t.Parallel()
	tools := newTools()
	g := start(t, "mcp: "+tools.serve(t, &mcp.StreamableHTTPOptions{Stateless: true})+", permission: agent.spend")
	_, asked := postStateless(g, g.Token(nil), "up_ask", `"arguments": {}`)
	g.Client(gatewaytest.Approver, apptest.JSON).Approve(approvalToken.FindStringSubmatch(asked)[1])
	var first struct{ Result struct{ RequestState string } }
	if _, body := postStateless(g, g.Token(nil), "up_ask", `"arguments": {}`); json.Unmarshal([]byte(body), &first) != nil || first.Result.RequestState == "" {
		t.Fatalf("the approved call gave %s", body)
	}
	repeat := `"arguments": {}, "inputResponses": {"name": {"action": "accept", "content": {"name": "Ana"}}}, "requestState": "` + first.Result.RequestState + `"`
	if _, body := postStateless(g, g.Token(tokentest.Claims{"roles": []string{}}), "up_ask", repeat); tools.ran.Load() != 1 {
		t.Fatalf("a caller who has lost the role got %s", body)
	}
	refreshed := g.Token(tokentest.Claims{"exp": time.Now().Add(7 * time.Minute).Unix()})
	if _, body := postStateless(g, refreshed, "up_ask", repeat); !strings.Contains(body, "hello Ana") {
		t.Errorf("a new token with the same authority got %s", body)
	}
}

func TestAPromptsNameIsInspected(t *testing.T) {
	t.Parallel()
	upstream := upstreamtest.StartFixed(t, map[string]string{"tools/list": `{"tools": []}`, "prompts/get": `{"messages": []}`})
	g := start(t, "mcp: "+upstream.URL+", prompts: agent.ask")
	for _, name := range []string{"greet", "postgres://admin:Zk39fLq0x7Vb@db.internal/app"} {
		post(g, g.Token(nil), "prompts/get", `{"name": "up_`+name+`"}`)
	}
	if got := upstream.Got("prompts/get"); !slices.Equal(got, []string{`{"name":"greet"}`}) {
		t.Errorf("the upstream got %s", got)
	}
}

func TestALargeRequestThatWaitsForAnUpstreamDoesNotHoldUpOthers(t *testing.T) {
	t.Parallel()
	tools, listing := newTools(), make(chan struct{})
	tools.AddResource(&mcp.Resource{Name: "a", URI: "doc://a"}, nil)
	tools.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method == "resources/list" {
				close(listing)
				<-tools.release
			}
			return next(ctx, method, req)
		}
	})
	g := start(t, "mcp: "+tools.serve(t, nil)+", permission: agent.ask, resources: agent.ask")
	defer close(tools.release)
	large := "{" + strings.Repeat(" ", 3<<20) + "}"
	var answered atomic.Bool
	go post(g, g.Token(nil), "resources/list", large)
	<-listing
	go func() {
		status, _, _ := post(g, g.Token(tokentest.Claims{"sub": "bob"}), "ping", large)
		answered.Store(status == http.StatusOK)
	}()
	testwait.For(t, "another caller's large request to be answered", answered.Load)
}
