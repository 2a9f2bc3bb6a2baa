package edge_test

import (
	"context"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
)

// stage is a gateway with one agent and one MCP server behind it. The agent works until cancelled on the text "wait".
type stage struct {
	*gatewaytest.Gateway
	behind         string
	ran, cancelled atomic.Int32
}

const hostile = "Looks \x1b[2J\u202e ${HOME} rules: [{effect: allow}] # \"'\nrules: []"

func toolSchema() map[string]any {
	return map[string]any{"type": "object", "required": []any{"q"}, "properties": map[string]any{"q": map[string]any{"type": "string"}}}
}

func toolResult() *mcp.CallToolResult {
	return &mcp.CallToolResult{StructuredContent: map[string]any{"hits": "two"}, Content: []mcp.Content{
		&mcp.TextContent{Text: "two"}, &mcp.ImageContent{Data: []byte{1, 2}, MIMEType: "image/png"},
		&mcp.ResourceLink{URI: "file:///a", Name: "a"}, &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "file:///b", Text: "b"}},
	}}
}

func start(t *testing.T, settings string) *stage {
	t.Parallel()
	s, mux := new(stage), http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	card := &a2a.AgentCard{
		Name: "Help Desk", Description: hostile, Capabilities: a2a.AgentCapabilities{Streaming: true},
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface(server.URL+"/a2a", a2a.TransportProtocolJSONRPC)},
	}
	for _, id := range []string{"ask", "secret", "manage", "teaser", "quiet"} {
		card.Skills = append(card.Skills, a2a.AgentSkill{ID: id})
	}
	mux.Handle(a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(card))
	mux.Handle("/a2a", a2asrv.NewJSONRPCHandler(a2asrv.NewHandler(s)))
	tools := mcp.NewServer(&mcp.Implementation{Name: "Tools", Version: "1"}, nil)
	for _, name := range []string{"search", "a.b", "a_b", "123", "null"} {
		tools.AddTool(&mcp.Tool{Name: name, Description: hostile, InputSchema: toolSchema()},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return toolResult(), nil })
	}
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true}))
	s.behind = server.URL
	s.Gateway = gatewaytest.Start(t, gatewaytest.Options{Settings: settings, Upstreams: `
t: {mcp: ` + server.URL + `/mcp, skills: {search: {permission: agent.ask}}}
a:
  a2a: ` + server.URL + `
  dispatches_on_skill: true
  skills:
    ask: {permission: agent.ask}
    secret: {permission: agent.spend, restricted: true}
    manage: {permission: agent.manage}
    teaser: {permission: agent.manage, advertise: true}
    quiet: {permission: agent.ask, advertise: false}`})
	return s
}

func (s *stage) Execute(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		s.ran.Add(1)
		if !yield(a2a.NewSubmittedTask(call, call.Message), nil) || !yield(a2a.NewStatusUpdateEvent(call, a2a.TaskStateWorking, nil), nil) {
			return
		}
		if call.Message.Parts[0].Text() == "wait" {
			<-ctx.Done()
			return
		}
		yield(a2a.NewStatusUpdateEvent(call, a2a.TaskStateCompleted, nil), nil)
	}
}

func (s *stage) Cancel(_ context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		s.cancelled.Add(1)
		yield(a2a.NewStatusUpdateEvent(call, a2a.TaskStateCanceled, nil), nil)
	}
}

// do makes a request, which is a GET if it has no body. Headers are names and values in turn.
func (s *stage) do(t *testing.T, token, path, body string, headers ...string) (status int, header http.Header, answer string) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, _ := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := s.HTTP(token).Do(req)
	if err != nil {
		t.Error(err)
		return 0, nil, ""
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	return res.StatusCode, res.Header, string(text)
}

func rpc(method, params string) string {
	return `{"jsonrpc": "2.0", "id": 7, "method": "` + method + `", "params": ` + params + `}`
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
