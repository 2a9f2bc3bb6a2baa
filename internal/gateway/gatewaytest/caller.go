package gatewaytest

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// Binding is a way to reach the A2A front.
type Binding string

// The bindings. GRPC is on the HTTP port, and GRPCPort on grpc_listen.
const (
	JSONRPC  Binding = "jsonrpc"
	Legacy   Binding = "jsonrpc_0.3"
	REST     Binding = "http_json"
	GRPC     Binding = "grpc"
	GRPCPort Binding = "grpc_port"
)

// Bindings lists every Binding.
func Bindings() []Binding { return []Binding{JSONRPC, Legacy, REST, GRPC, GRPCPort} }

// Caller is the official A2A client with a token. Its own methods fail the test on an error.
type Caller struct {
	*a2aclient.Client
	g *Gateway
}

// Caller returns a JSON-RPC client with the token that Token gives for the claims.
func (g *Gateway) Caller(claims tokentest.Claims) *Caller { return g.Dial(JSONRPC, g.Token(claims)) }

// Dial returns a client that sends the token, or none if that is empty. The replica must not have TLS.
func (g *Gateway) Dial(binding Binding, token string) *Caller {
	g.tb.Helper()
	web, endpoint := g.HTTP(token), a2a.NewAgentInterface(g.URL+"/a2a", a2a.TransportProtocolJSONRPC)
	transport := a2aclient.WithJSONRPCTransport(web)
	switch binding {
	case JSONRPC:
	case Legacy:
		endpoint.ProtocolVersion = a2av0.Version
		transport = a2aclient.WithCompatTransport(a2av0.Version, a2a.TransportProtocolJSONRPC,
			a2av0.NewJSONRPCTransportFactory(a2av0.JSONRPCTransportConfig{Client: web}))
	case REST:
		endpoint.ProtocolBinding, transport = a2a.TransportProtocolHTTPJSON, a2aclient.WithRESTTransport(web)
	case GRPC, GRPCPort:
		address := map[Binding]string{GRPC: g.URL, GRPCPort: g.GRPCURL}[binding]
		endpoint = a2a.NewAgentInterface(strings.TrimPrefix(address, "http://"), a2a.TransportProtocolGRPC)
		transport = a2agrpc.WithGRPCTransport(grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithPerRPCCredentials(bearer{token: token}))
	}
	client, err := a2aclient.NewFromEndpoints(g.tb.Context(), []*a2a.AgentInterface{endpoint}, a2aclient.WithDefaultsDisabled(), transport)
	if err != nil {
		g.tb.Fatal(err)
	}
	g.tb.Cleanup(func() { _ = client.Destroy() })
	return &Caller{client, g}
}

// Message returns a request with one text part, for a skill or, if that is empty, naming none.
func Message(skill, text string) *a2a.SendMessageRequest {
	message := a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text))
	if skill != "" {
		message.Metadata = map[string]any{"skillId": skill}
	}
	return &a2a.SendMessageRequest{Message: message}
}

// Send returns the task that a message makes or continues.
func (c *Caller) Send(req *a2a.SendMessageRequest) *a2a.Task {
	c.g.tb.Helper()
	result, err := c.SendMessage(c.g.tb.Context(), req)
	task, ok := result.(*a2a.Task)
	if err != nil || !ok {
		c.g.tb.Fatalf("the answer is not a task: %+v, %v", result, err)
	}
	return task
}

// AwaitState returns a task once it is in a state.
func (c *Caller) AwaitState(id a2a.TaskID, state a2a.TaskState) (task *a2a.Task) {
	c.g.tb.Helper()
	testwait.For(c.g.tb, "the task to be "+string(state), func() bool {
		var err error
		if task, err = c.GetTask(c.g.tb.Context(), &a2a.GetTaskRequest{ID: id}); err != nil {
			c.g.tb.Fatal(err)
		}
		if task.Status.State != state && task.Status.State.Terminal() {
			c.g.tb.Fatalf("the task ended as %s: %+v", task.Status.State, task.Status.Message)
		}
		return task.Status.State == state
	})
	return task
}

// MCP returns the official MCP client, connected with the token.
func (g *Gateway) MCP(token string) *mcp.ClientSession {
	g.tb.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "gatewaytest", Version: "1"}, nil)
	session, err := client.Connect(g.tb.Context(), &mcp.StreamableClientTransport{Endpoint: g.URL + "/mcp", HTTPClient: g.HTTP(token)}, nil)
	if err != nil {
		g.tb.Fatal(err)
	}
	g.tb.Cleanup(func() { _ = session.Close() })
	return session
}

// HTTP returns a client that sends the token, or none if that is empty.
func (g *Gateway) HTTP(token string) *http.Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	g.tb.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: bearer{token, transport}}
}

// Do makes a request as it is written, which is a GET if it has no body. Headers are names and values in turn. If the
// request fails, the status is 0 and the answer is the error.
func (g *Gateway) Do(token, path, body string, headers ...string) (status int, header http.Header, answer string) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, _ := http.NewRequestWithContext(g.tb.Context(), method, g.URL+path, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := g.HTTP(token).Do(req)
	if err != nil {
		return 0, nil, err.Error()
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	return res.StatusCode, res.Header, string(text)
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if b.token != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+b.token)
	}
	return b.next.RoundTrip(r)
}

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if b.token == "" {
		return nil, nil
	}
	return map[string]string{"authorization": "Bearer " + b.token}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
