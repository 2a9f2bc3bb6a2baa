package edge_test

import (
	"context"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
)

// stage is a gateway with one agent and one MCP server behind it. The agent works until cancelled on the text "wait".
type stage struct {
	*gatewaytest.Gateway
	agent, tools *upstreamtest.Server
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
	s := new(stage)
	s.agent = upstreamtest.Start(t, upstreamtest.Options{
		Skills: []string{"ask", "secret", "manage", "teaser", "quiet"},
		Card:   func(card *a2a.AgentCard) { card.Name, card.Description = "Help Desk", hostile },
	})
	s.tools = upstreamtest.Start(t, upstreamtest.Options{Protocol: upstreamtest.MCP, Stateless: true, Skills: []string{}})
	for _, name := range []string{"search", "a.b", "a_b", "123", "null"} {
		s.tools.Tools.AddTool(&mcp.Tool{Name: name, Description: hostile, InputSchema: toolSchema()},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return toolResult(), nil })
	}
	s.Gateway = gatewaytest.Start(t, gatewaytest.Options{Settings: settings, Upstreams: `
t: {mcp: ` + s.tools.URL + `, skills: {search: {permission: agent.ask}}}
a:
  a2a: ` + s.agent.URL + `
  dispatches_on_skill: true
  skills:
    ask: {permission: agent.ask}
    secret: {permission: agent.spend, restricted: true}
    manage: {permission: agent.manage}
    teaser: {permission: agent.manage, advertise: true}
    quiet: {permission: agent.ask, advertise: false}`})
	return s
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
