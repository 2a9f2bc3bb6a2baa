package mcpfront_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
)

// The two kinds of client: one that begins with a handshake and keeps a session, and one that does neither.
const withSession, stateless = "2025-11-25", "2026-07-28"

func eachRevision(t *testing.T, test func(t *testing.T, revision string)) {
	t.Parallel()
	for _, revision := range []string{withSession, stateless} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			test(t, revision)
		})
	}
}

// TestMain lets the test binary be a stdio server.
func TestMain(m *testing.M) {
	if os.Getenv("SERVE_TOOLS") != "" {
		fmt.Println("a banner that is not a message")
		_ = newTools().Run(context.Background(), &mcp.StdioTransport{})
		return
	}
	os.Exit(m.Run())
}

// stdio returns the keys of an upstream that is this test binary.
func stdio() string {
	self, _ := os.Executable()
	return fmt.Sprintf(`command: [%q, "$HOME; exit"], env: {SERVE_TOOLS: 1, API_TOKEN: an-upstream-credential}`, self)
}

// tools is a server on the official SDK.
type tools struct {
	*mcp.Server
	ran, cancelled atomic.Int32
	// release lets calls of the tool wait return.
	release chan struct{}
	mu      sync.Mutex
	counts  map[*mcp.ServerSession]int
}

func text(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}

func newTools() *tools {
	s := &tools{Server: mcp.NewServer(&mcp.Implementation{Name: "tools", Version: "1"}, nil), release: make(chan struct{}), counts: map[*mcp.ServerSession]int{}}
	add := func(name string, run func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult) {
		s.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			s.ran.Add(1)
			return run(ctx, req), nil
		})
	}
	add("count", func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.counts[req.Session]++
		return text("%d", s.counts[req.Session])
	})
	add("pid", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult { return text("%d", os.Getpid()) })
	add("env", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		return text("%q %q", os.Args[1:], os.Environ())
	})
	add("exit", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		fmt.Fprintln(os.Stderr, "out of cheese")
		os.Exit(3)
		return nil
	})
	add("wait", func(ctx context.Context, _ *mcp.CallToolRequest) *mcp.CallToolResult {
		select {
		case <-ctx.Done():
			s.cancelled.Add(1)
		case <-s.release:
		}
		return text("released")
	})
	add("steps", func(ctx context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		for i := range 30 {
			time.Sleep(100 * time.Millisecond)
			_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: float64(i + 1)})
		}
		return text("done")
	})
	add("ask", func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		if answer, ok := req.Params.InputResponses["name"].(*mcp.ElicitResult); ok {
			return text("hello %v", answer.Content["name"])
		}
		return &mcp.CallToolResult{RequestState: "the server's own", InputRequests: mcp.InputRequestMap{"name": nameQuestion()}}
	})
	// This asks on the session's own stream and not on the call's, as many TypeScript servers do.
	add("askAside", func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		answer, err := req.Session.Elicit(context.Background(), nameQuestion())
		if err != nil {
			return text("no answer: %v", err)
		}
		return text("hello %v", answer.Content["name"])
	})
	return s
}

func nameQuestion() *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: "Who are you?", RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{"name": map[string]any{"type": "string"}}}}
}

func (s *tools) sessions() (count int) {
	for range s.Sessions() {
		count++
	}
	return count
}

// serve returns the URL of the tools over HTTP.
func (s *tools) serve(t *testing.T, options *mcp.StreamableHTTPOptions) string {
	return serve(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server }, options))
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// client is the official client, which gives its name as Ana when it is asked.
type client struct {
	*mcp.ClientSession
	t        *testing.T
	progress *atomic.Int32
}

// connect returns a client whose requests go to the replicas in turn.
func connect(t *testing.T, revision, token string, replicas ...*gatewaytest.Gateway) client {
	t.Helper()
	c := client{t: t, progress: new(atomic.Int32)}
	var turn atomic.Int32
	next := replicas[0].HTTP(token).Transport
	web := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.URL.Host = strings.TrimPrefix(replicas[int(turn.Add(1))%len(replicas)].URL, "http://")
		return next.RoundTrip(r)
	})}
	var err error
	c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ana"}}, nil
		},
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { c.progress.Add(1) },
	}).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: replicas[0].URL + "/mcp", HTTPClient: web}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// call returns the text of a tool's result, which starts with "error: " if the call failed.
func (c client) call(tool string) string {
	params := &mcp.CallToolParams{Name: tool, Arguments: map[string]any{}}
	params.SetProgressToken("p")
	result, err := c.CallTool(c.t.Context(), params)
	if err != nil {
		return "error: " + err.Error()
	}
	said := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return "error: " + said
	}
	return said
}

// expect calls a tool, and fails the test unless the result has the text. Only a text that names an error matches one.
func (c client) expect(tool, want string) string {
	c.t.Helper()
	got := c.call(tool)
	part, wantsError := strings.CutPrefix(want, "error: ")
	if wantsError && (!strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) || !wantsError && got != want {
		c.t.Fatalf("%s gave %q, want %q", tool, got, want)
	}
	return got
}

// post sends one request as it is written. Headers are names and values in turn.
func post(g *gatewaytest.Gateway, token, method, params string, headers ...string) (status int, header http.Header, body string) {
	message := fmt.Sprintf(`{"jsonrpc": "2.0", "id": 7, "method": %q, "params": %s}`, method, params)
	if strings.HasPrefix(method, "notifications/") {
		message = strings.Replace(message, `"id": 7, `, "", 1)
	}
	return g.Do(token, "/mcp", message, headers...)
}

// postStateless is post for a tool call of the stateless revision. members is the rest of the params.
func postStateless(g *gatewaytest.Gateway, token, tool, members string, headers ...string) (status int, body string) {
	params := fmt.Sprintf(`{"name": %q, %s, "_meta": {"io.modelcontextprotocol/protocolVersion": %q,
		"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}}}`, tool, members, stateless)
	status, _, body = post(g, token, "tools/call", params, append([]string{"Mcp-Protocol-Version", stateless, "Mcp-Method", "tools/call", "Mcp-Name", tool}, headers...)...)
	return status, body
}

func start(t *testing.T, upstream string) *gatewaytest.Gateway {
	return gatewaytest.Start(t, gatewaytest.Options{Upstreams: "up: {" + upstream + "}"})
}
