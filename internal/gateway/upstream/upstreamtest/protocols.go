package upstreamtest

import (
	"context"
	"encoding/json"
	"iter"
	"log/slog"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const agentPath = "/agent"

func (s *Server) agent() http.Handler {
	old := s.options.Protocol == A2A03
	capabilities := a2a.AgentCapabilities{Streaming: !s.options.NoStreaming}
	enforcer, err := a2asrv.NewAgentCardEnforcer(&a2a.AgentCard{Capabilities: capabilities})
	if err != nil {
		s.tb.Fatal(err)
	}
	handler := a2asrv.NewHandler(executor{s}, a2asrv.WithCallInterceptors(enforcer), a2asrv.WithLogger(slog.New(slog.DiscardHandler)))
	rpc, rest, version, binding := a2asrv.NewJSONRPCHandler, a2asrv.NewRESTHandler, a2a.Version, a2a.TransportProtocolJSONRPC
	if old {
		rpc, rest, version = a2av0.NewJSONRPCHandler, a2av0.NewRESTHandler, a2av0.Version
	}
	mux := http.NewServeMux()
	if s.options.REST {
		binding = a2a.TransportProtocolHTTPJSON
		mux.Handle(agentPath+"/", http.StripPrefix(agentPath, rest(handler)))
	} else {
		mux.Handle(agentPath, rpc(handler))
	}
	mux.HandleFunc("GET "+a2asrv.WellKnownAgentCardPath, func(w http.ResponseWriter, _ *http.Request) {
		card := &a2a.AgentCard{
			Name: "Test agent", Description: "Does as it is told.", Version: "1", Capabilities: capabilities,
			DefaultInputModes: []string{"text/plain"}, DefaultOutputModes: []string{"text/plain"},
			SupportedInterfaces: []*a2a.AgentInterface{{URL: s.URL + agentPath, ProtocolBinding: binding, ProtocolVersion: version}},
		}
		for _, id := range s.options.Skills {
			card.Skills = append(card.Skills, a2a.AgentSkill{ID: id, Name: id, Description: "Does " + id + ".", Tags: []string{"test"}})
		}
		if s.options.Card != nil {
			s.options.Card(card)
		}
		var served any = card
		if old {
			served = a2av0.FromV1AgentCard(card)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(served)
	})
	return mux
}

type executor struct{ *Server }

func (e executor) Execute(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		heard := true
		t := &Turn{
			Message: call.Message, TaskID: call.TaskID, ContextID: call.ContextID, FollowUp: call.StoredTask != nil, Header: http.Header{},
			ctx: ctx, server: e.Server, emit: func(event a2a.Event) { heard = heard && yield(event, nil) },
		}
		for name, values := range call.ServiceParams.List() {
			t.Header[http.CanonicalHeaderKey(name)] = values
		}
		t.Text = Text(call.Message.Parts)
		for _, part := range call.Message.Parts {
			if data, ok := part.Data().(map[string]any); ok {
				t.Data = data
			}
		}
		e.play(t)
	}
}

func (e executor) Cancel(_ context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		e.countCancel()
		yield(a2a.NewStatusUpdateEvent(call, a2a.TaskStateCanceled, nil), nil)
	}
}

func (s *Server) tools() http.Handler {
	s.Tools = mcp.NewServer(&mcp.Implementation{Name: "Test tools", Version: "1"}, nil)
	for _, id := range s.options.Skills {
		schema := map[string]any{"type": "object", "properties": map[string]any{"text": map[string]any{"type": "string"}}}
		s.Tools.AddTool(&mcp.Tool{Name: id, Description: "Does " + id + ".", InputSchema: schema}, s.callTool)
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Tools },
		&mcp.StreamableHTTPOptions{Stateless: s.options.Stateless, PropagateRequestCancellation: true})
}

func (s *Server) callTool(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	result := &mcp.CallToolResult{Content: []mcp.Content{}}
	t := &Turn{Header: req.Extra.Header, ctx: ctx, server: s, emit: func(event a2a.Event) {
		var parts a2a.ContentParts
		switch e := event.(type) {
		case *a2a.TaskArtifactUpdateEvent:
			parts = e.Artifact.Parts
		case *a2a.TaskStatusUpdateEvent:
			result.IsError = e.Status.State != a2a.TaskStateCompleted
			if e.Status.Message != nil {
				parts = e.Status.Message.Parts
			}
		}
		for _, part := range parts {
			if data := part.Data(); data != nil {
				result.StructuredContent = data
			} else {
				result.Content = append(result.Content, &mcp.TextContent{Text: part.Text()})
			}
		}
	}}
	_ = json.Unmarshal(req.Params.Arguments, &t.Data) // There may be none.
	t.Text, _ = t.Data["text"].(string)
	s.play(t)
	return result, nil
}
