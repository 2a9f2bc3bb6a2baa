package sdktest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/clients/go/pdpmcp"
)

const resourceMetadata = "https://posts.example.com/.well-known/oauth-protected-resource/mcp"

// tools answer with their arguments. The one named forgotten has no action.
func (g *guarded) tools(stateless bool) (withMiddleware, without http.Handler) {
	server := mcp.NewServer(&mcp.Implementation{Name: "blog"}, nil)
	for _, name := range []string{"read", "publish", "refund", "forgotten"} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: object{"type": "object"}}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			g.runs.Add(1)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(req.Params.Arguments)}}}, nil
		})
	}
	without = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
	return pdpmcp.Protect(g.guard, server, g.actions).Middleware(resourceMetadata, without), without
}

func mcpSession(t testing.TB, handler http.Handler, token string) *mcp.ClientSession {
	transport := &mcp.StreamableClientTransport{Endpoint: listen(t, handler), HTTPClient: &http.Client{Transport: bearer(token)}}
	session := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil))
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func callTool(t *testing.T, session *mcp.ClientSession, name, arguments string, refused bool) *mcp.CallToolResult {
	t.Helper()
	res, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments)})
	if err != nil || res.IsError != refused {
		t.Fatalf("%s %s: %s, %v", name, arguments, must(json.Marshal(res)), err)
	}
	return res
}

func TestToolsAreListedAndRunByThePolicy(t *testing.T) {
	for _, stateless := range []bool{true, false} {
		t.Run(fmt.Sprint("stateless=", stateless), func(t *testing.T) {
			g := newGuarded(t)
			handler, bare := g.tools(stateless)
			ana, sam := mcpSession(t, handler, g.token("ana", "member", allScopes)), mcpSession(t, bare, g.token("sam", "support", allScopes))
			if list := must(sam.ListTools(t.Context(), nil)); len(list.Tools) != 1 || list.Tools[0].Name != "refund" || list.CacheScope != "private" {
				t.Errorf("the list is %s", must(json.Marshal(list)))
			}
			if _, err := ana.CallTool(t.Context(), &mcp.CallToolParams{Name: "forgotten"}); err == nil {
				t.Error("a tool with no action was found")
			}
			callTool(t, ana, "refund", `{"amount":1}`, true)
			for _, arguments := range []string{`{"amount":500}`, `{"amount":500,"amount":1}`, `{"amount":1,"Amount":500}`, `{"amount":1,"n":1e300}`} {
				callTool(t, sam, "refund", arguments, true)
			}
			g.approve(callTool(t, ana, "publish", `{"postId":"p1"}`, true).Meta[pdpmcp.ProblemKey].(object)["approvalToken"].(string))
			callTool(t, ana, "publish", `{"postId":"p1","pinned":true}`, true)
			g.wantRuns(t, 0)

			callTool(t, ana, "publish", `{"postId":"p1"}`, false)
			callTool(t, ana, "publish", `{"postId":"p1"}`, true)
			if seen := callTool(t, sam, "refund", `{"amount":50.00000000000000000001}`, false).Content[0].(*mcp.TextContent).Text; seen != `{"amount":50}` {
				t.Errorf("the tool was given %s", seen)
			}
			g.wantRuns(t, 2)
		})
	}
}

func TestToolsChallengeInHTTPAndASessionIsItsCallers(t *testing.T) {
	g := newGuarded(t)
	handler, _ := g.tools(false)
	reader, metadata := g.token("ana", "member", "post:read"), `resource_metadata="`+resourceMetadata+`"`
	publish := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"publish","arguments":{"postId":"p1"}}}`
	for token, want := range map[string]string{"": "Bearer " + metadata, reader: `Bearer error="insufficient_scope", scope="post:publish", ` + metadata} {
		if got := ask(handler, "POST", "/", token, publish).Header().Get("WWW-Authenticate"); got != want {
			t.Errorf("the challenge is %s, want %s", got, want)
		}
	}
	id := mcpSession(t, handler, reader).ID()
	if res := ask(handler, "DELETE", "/", g.token("bob", "member", allScopes), "", "Mcp-Session-Id", id); res.Code != 403 || !strings.Contains(res.Body.String(), "session") {
		t.Errorf("a stranger who ends the session %q gets %d %s", id, res.Code, res.Body)
	}
}

func TestToolIsDecidedOnWithItsDefaults(t *testing.T) {
	g := newGuarded(t)
	server := mcp.NewServer(&mcp.Implementation{Name: "blog"}, &mcp.ServerOptions{PageSize: 1})
	transport := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	sam := mcpSession(t, pdpmcp.Protect(g.guard, server, g.actions).Middleware(resourceMetadata, transport), g.token("sam", "support", allScopes))
	if _, err := sam.CallTool(t.Context(), &mcp.CallToolParams{Name: "refund", Arguments: object{"amount": 99}}); err == nil {
		t.Error("a tool that the server lacks was found")
	}
	for _, times := range []float64{2, 3} {
		schema := object{"type": "object", "properties": object{"amount": object{}, "times": object{"default": times}}}
		for _, name := range []string{"publish", "refund"} {
			mcp.AddTool(server, &mcp.Tool{Name: name, InputSchema: schema}, func(ctx context.Context, _ *mcp.CallToolRequest, in object) (*mcp.CallToolResult, any, error) {
				if g.runs.Add(1); pdp.GrantFrom(ctx).Arguments["times"] != times || fmt.Sprint(in["times"]) != fmt.Sprint(times) {
					t.Errorf("the tool got %v, and the decision was on %v", in, pdp.GrantFrom(ctx).Arguments)
				}
				return nil, nil, nil
			})
		}
		callTool(t, sam, "refund", `{"amount":10}`, false)
		callTool(t, sam, "refund", `{"amount":10,"dryRun":true}`, true)
	}
	g.wantRuns(t, 2)
}

// BenchmarkMCPTool calls one of 200 tools.
func BenchmarkMCPTool(b *testing.B) {
	g := newGuarded(b)
	for _, name := range []string{"bare", "guarded"} {
		b.Run(name, func(b *testing.B) {
			server := mcp.NewServer(&mcp.Implementation{Name: "blog"}, nil)
			for i := range 200 {
				tool := &mcp.Tool{Name: strings.TrimSuffix(fmt.Sprint("read-", i), "-0"), InputSchema: object{"type": "object", "properties": object{"postId": object{}}}}
				server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					return new(mcp.CallToolResult), nil
				})
			}
			var handler http.Handler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
			if name == "guarded" {
				handler = pdpmcp.Protect(g.guard, server, g.actions).Middleware(resourceMetadata, handler)
			}
			ana := mcpSession(b, handler, g.token("ana", "member", allScopes))
			for b.Loop() {
				if res := must(ana.CallTool(b.Context(), &mcp.CallToolParams{Name: "read", Arguments: object{"postId": "p1"}})); res.IsError {
					b.Fatal(res.Meta)
				}
			}
		})
	}
}
