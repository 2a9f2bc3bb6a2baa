package upstream_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func eachToolServer(t *testing.T, test func(*testing.T, *upstreamtest.Server, upstream.Agent)) {
	for _, stateless := range []bool{false, true} {
		t.Run(fmt.Sprint("stateless=", stateless), func(t *testing.T) {
			server := upstreamtest.Start(t, options{Protocol: upstreamtest.MCP, Stateless: stateless})
			test(t, server, agentOf(t, server.Config("up")))
		})
	}
}

func TestAToolTakesTheOneDataPart(t *testing.T) {
	eachToolServer(t, func(t *testing.T, server *upstreamtest.Server, agent upstream.Agent) {
		same(t, send(t.Context(), agent, "hi"), completed("echo: hi"))
		same(t, server.Turns()[0].Data, map[string]any{"text": "hi"})
		same(t, send(t.Context(), agent, "fail broke"), outcome{state: a2a.TaskStateFailed, said: "broke"})
		fails(t, gather(agent.Send(t.Context(), "missing", say("hi"))).err, "unknown tool", false)

		two := say("hi")
		two.Message.Parts = append(two.Message.Parts, a2a.NewDataPart(map[string]any{}))
		fails(t, gather(agent.Send(t.Context(), "echo", two)).err, "one data part", false)
		same(t, len(server.Turns()), 2)
		server.Down.Store(true)
		fails(t, send(t.Context(), agent, "hi").err, "503. The call may or may not have run", false)
	})
}

func TestEveryKindOfContentBecomesAPart(t *testing.T) {
	eachToolServer(t, func(t *testing.T, server *upstreamtest.Server, agent upstream.Agent) {
		server.Tools.AddTool(&mcp.Tool{Name: "all", InputSchema: map[string]any{"type": "object"}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{StructuredContent: map[string]any{"n": 1}, Content: []mcp.Content{
					&mcp.TextContent{Text: "t"},
					&mcp.ImageContent{Data: []byte("i"), MIMEType: "image/png"},
					&mcp.AudioContent{Data: []byte("a"), MIMEType: "audio/wav"},
					&mcp.ResourceLink{URI: "doc://l", Name: "l"},
					&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "doc://e", Text: "e"}},
					&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "doc://b", Blob: []byte("b")}},
				}}, nil
			})
		var got, want any
		for event, err := range agent.Send(t.Context(), "all", say("")) {
			same(t, err, nil)
			text, _ := json.Marshal(event.(*a2a.Task).Artifacts[0].Parts)
			same(t, json.Unmarshal(text, &got), nil)
		}
		same(t, json.Unmarshal([]byte(`[{"text":"t"}, {"raw":"aQ==","mediaType":"image/png"}, {"raw":"YQ==","mediaType":"audio/wav"},
			{"url":"doc://l","filename":"l"}, {"text":"e","metadata":{"uri":"doc://e"}}, {"raw":"Yg==","metadata":{"uri":"doc://b"}},
			{"data":{"n":1}}]`), &want), nil)
		same(t, got, want)
	})
}

func TestEndingASendCancelsItsToolCall(t *testing.T) {
	eachToolServer(t, func(t *testing.T, server *upstreamtest.Server, agent upstream.Agent) {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- send(ctx, agent, "wait").err }()
		server.AwaitTurns(1)
		cancel()
		same(t, <-ended, context.Canceled)
		testwait.For(t, "the cancellation", func() bool { return server.Cancelled() == 1 })
	})
}

func TestEachCallerKeepsASessionOfItsOwn(t *testing.T) {
	server := upstreamtest.Start(t, options{Protocol: upstreamtest.MCP})
	agent := agentOf(t, server.Config("up"))
	var sessions []string
	for i, caller := range []string{"ana", "bob", "ana"} {
		send(upstream.WithCaller(t.Context(), upstream.Caller{Name: caller}), agent, "hi")
		sessions = append(sessions, server.Turns()[i].Header.Get("Mcp-Session-Id"))
	}
	if sessions[0] == "" || sessions[0] == sessions[1] || sessions[0] != sessions[2] {
		t.Errorf("ana, bob and ana had the sessions %q", sessions)
	}
}
