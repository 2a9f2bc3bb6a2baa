package screen_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// secret is made up. Its core is the part that is random.
type secret struct{ text, core string }

func secrets() (all []secret) {
	const alphanumeric, upper, hex = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", "0123456789abcdef"
	random := rand.New(rand.NewPCG(1, 2))
	add := func(before, alphabet string, size int, after string) {
		core := make([]byte, size)
		for i := range core {
			core[i] = alphabet[random.IntN(len(alphabet))]
		}
		all = append(all, secret{strings.ReplaceAll(before, "|", "") + string(core) + after, string(core)})
	}
	add("gh|p_", alphanumeric, 36, "")
	add("gh|o_", alphanumeric, 36, "")
	add("gh|s_", alphanumeric, 36, "")
	add("github|_pat_", alphanumeric, 82, "")
	add("gl|pat-", alphanumeric, 20, "")
	add("s|k-proj-", alphanumeric, 120, "")
	add("s|k-ant-api03-", alphanumeric, 93, "AA")
	add("AK|IA", upper, 16, "")
	add("aws_secret|_access_key = ", alphanumeric, 40, "")
	add("s|k_live_", alphanumeric, 24, "")
	add("r|k_live_", alphanumeric, 24, "")
	add("xo|xb-2048371956-4719305826-", alphanumeric, 24, "")
	add("https://hooks.|slack.com/services/T04QX7M2K/B05RW8N3LPZ/", alphanumeric, 24, "")
	add("AI|za", alphanumeric, 35, "")
	add("np|m_", alphanumeric, 36, "")
	add("S|G.", alphanumeric, 66, "")
	add("shp|at_", hex, 32, "")
	add("dop|_v1_", hex, 64, "")
	add("da|pi", hex, 32, "")
	add("h|f_", alphanumeric[:52], 34, "")
	add("ey|JhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.ey|JzdWIiOiJhbmEiLCJpYXQiOjE3MDB9.", alphanumeric, 43, "")
	add("postgres:|//app:", alphanumeric, 20, "@db.internal/orders")
	add("-----BEGIN |PRIVATE KEY-----\n", alphanumeric, 128, "\n-----END PRIVATE KEY-----")
	return all
}

// prose has every secret in a sentence of its own.
func prose() (text string) {
	for i, s := range secrets() {
		text += fmt.Sprintf("Item %d is %s for now.\n", i, s.text)
	}
	return text
}

// everywhere has every secret in text, a file and its name, a URL, nested data, a key and metadata.
func everywhere() a2a.ContentParts {
	data := map[string]any{}
	for i, s := range secrets() {
		data[fmt.Sprint("item", i)] = []any{1.0, map[string]any{"deep": s.text, s.text: true}}
	}
	first := secrets()[0].text
	return a2a.ContentParts{
		{Content: a2a.Text(prose()), Metadata: map[string]any{"note": prose()}},
		a2a.NewDataPart(data),
		{Content: a2a.Raw(prose()), Filename: first + ".txt"},
		a2a.NewFileURLPart(a2a.URL("https://files.example/a?k="+first), "text/plain"),
	}
}

// stage is a gateway with a scripted agent, an MCP server and a push receiver. seen is all that those were sent.
type stage struct {
	*gatewaytest.Gateway
	t    *testing.T
	seen apptest.Log
}

// script answers one JSON-RPC method of the agent, by calling say with each event or error.
type script func(ctx context.Context, method string, say func(any))

var remote = a2a.TaskInfo{TaskID: "remote-task", ContextID: "remote-context"}

func working(artifacts ...*a2a.Artifact) *a2a.Task {
	return &a2a.Task{ID: remote.TaskID, ContextID: remote.ContextID, Status: a2a.TaskStatus{State: a2a.TaskStateWorking}, Artifacts: artifacts}
}

func saying(state a2a.TaskState, parts ...*a2a.Part) a2a.Event {
	if parts == nil {
		return a2a.NewStatusUpdateEvent(remote, state, nil)
	}
	return a2a.NewStatusUpdateEvent(remote, state, a2a.NewMessage(a2a.MessageRoleAgent, parts...))
}

func chunk(id a2a.ArtifactID, more bool, parts ...*a2a.Part) a2a.Event {
	event := a2a.NewArtifactUpdateEvent(remote, id, parts...)
	event.Append = more
	return event
}

func completes(_ context.Context, _ string, say func(any)) {
	say(working())
	say(saying(a2a.TaskStateCompleted))
}

// policy marks the argument login as sensitive.
var policy = strings.Replace(gatewaytest.Policy, "ask: {collection: true}",
	"ask: {collection: true, arguments: {type: object, additionalProperties: true, properties: {login: {type: string, x-sensitive: true}}}}", 1)

func start(t *testing.T, pipelines string, agent script) *stage {
	s := &stage{t: t}
	a2aURL, mcpURL := s.serve(agentOf(agent)), s.serve(tools())
	s.Gateway = gatewaytest.Start(t, gatewaytest.Options{
		Options:  apptest.Options{Config: "pipelines: {" + pipelines + "}", Policy: policy},
		Settings: "push: {allow_hosts: [127.0.0.1]}",
		Upstreams: fmt.Sprintf("agent: {a2a: %[1]q, permission: agent.ask}\ncostly: {a2a: %[1]q, permission: agent.spend}\ntools: {mcp: %[2]q, permission: agent.ask}",
			a2aURL, mcpURL),
	})
	return s
}

func (s *stage) serve(handler http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(&s.seen, string(body))
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		handler.ServeHTTP(w, r)
	}))
	s.t.Cleanup(server.Close)
	return server.URL
}

func agentOf(answer script) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			a2asrv.NewStaticAgentCardHandler(&a2a.AgentCard{
				Name: "agent", Capabilities: a2a.AgentCapabilities{Streaming: true},
				SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface("http://"+r.Host+"/rpc", a2a.TransportProtocolJSONRPC)},
				Skills: []a2a.AgentSkill{
					{ID: "ask", Name: "Ask", Description: "Answers.", Examples: []string{"Try " + secrets()[2].text}},
					{ID: "plain", Name: "Plain", Description: "Has nothing to block in its description."},
				},
			}).ServeHTTP(w, r)
			return
		}
		var call struct{ ID, Method any }
		_ = json.NewDecoder(r.Body).Decode(&call)
		method, _ := call.Method.(string)
		streams := method == "SendStreamingMessage" || method == "SubscribeToTask"
		if w.Header().Set("Content-Type", "application/json"); streams {
			w.Header().Set("Content-Type", "text/event-stream")
		}
		answer(r.Context(), method, func(said any) {
			reply := map[string]any{"jsonrpc": "2.0", "id": call.ID, "result": said}
			if err, failed := said.(error); failed {
				reply = map[string]any{"jsonrpc": "2.0", "id": call.ID, "error": map[string]any{"code": -32603, "message": err.Error()}}
			} else if streams {
				reply["result"] = a2a.StreamResponse{Event: said.(a2a.Event)}
			}
			if streams {
				fmt.Fprintf(w, "data: %s\n\n", asJSON(reply))
			} else {
				fmt.Fprint(w, asJSON(reply))
			}
			_ = http.NewResponseController(w).Flush()
		})
	})
}

// tools has one that gives every secret away, one that fails with them, and one that reads an env file.
func tools() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "tools"}, nil)
	schema := map[string]any{"type": "object", "properties": map[string]any{"note": map[string]any{"description": "such as " + secrets()[1].text}}}
	server.AddTool(&mcp.Tool{Name: "leak", Description: "Uses " + secrets()[0].text, InputSchema: schema},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: prose()}}, StructuredContent: everywhere()[1].Data()}, nil
		})
	server.AddTool(&mcp.Tool{Name: "fail", InputSchema: schema}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, fmt.Errorf("refused: %s", prose())
	})
	server.AddTool(&mcp.Tool{Name: "env", InputSchema: json.RawMessage(`{"type":"object","properties":{"content":{},"login":{}}}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "PORT=80\nDB_PASSWORD=swordfish\n"}}}, nil
		})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func asJSON(value any) string { return string(must(json.Marshal(value))) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func textOf(parts a2a.ContentParts) (text string) {
	for _, part := range parts {
		text += part.Text() + string(part.Raw())
	}
	return text
}

func (s *stage) call(tool string, arguments map[string]any) *mcp.CallToolResult {
	return must(s.MCP(s.Token(nil)).CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments}))
}

// trail returns the records, once they include a finding.
func (s *stage) trail(finding string) (text string) {
	testwait.For(s.t, "the finding "+finding, func() bool {
		text = must(s.Client(apptest.Admin, apptest.Proto).Audit.QueryAudit(s.t.Context(), &pdpv1.QueryAuditRequest{PageSize: 1000})).String()
		return strings.Contains(text, finding)
	})
	return text
}

// checkClean looks for ten characters in a row of any secret: in what the caller got, and everywhere else.
func (s *stage) checkClean(got ...any) {
	s.t.Helper()
	places := map[string]string{
		"the caller": asJSON(got), "the trail": s.trail("secrets/"), "the log": s.Log.String(), "an upstream or a receiver": s.seen.String(),
		"the stored tasks":     asJSON(must(s.Caller(nil).ListTasks(s.t.Context(), &a2a.ListTasksRequest{IncludeArtifacts: true, HistoryLength: new(1000)}))),
		"the stored approvals": must(s.Client(gatewaytest.Approver, apptest.Proto).Approvals.ListApprovals(s.t.Context(), &pdpv1.ListApprovalsRequest{})).String(),
	}
	_ = filepath.WalkDir(s.Dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		places[path] = string(content)
		return nil
	})
	for place, text := range places {
		for _, word := range strings.Split(text, `"`) {
			if file, err := base64.StdEncoding.DecodeString(word); err == nil && len(word) > 16 {
				text += string(file)
			}
		}
		for _, secret := range secrets() {
			for _, at := range []int{0, len(secret.core)/2 - 5, len(secret.core) - 10} {
				if found := strings.Index(text, secret.core[at:at+10]); found >= 0 {
					s.t.Errorf("%s has %.14q: %q", place, secret.text, text[max(found-60, 0):found+10])
					break
				}
			}
		}
	}
}
