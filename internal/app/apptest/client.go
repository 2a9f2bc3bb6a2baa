package apptest

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/encoding/protojson"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/gen/pdp/v1/pdpv1connect"
)

// Transport is a protocol and an encoding.
type Transport string

// The transports. GRPC and GRPCPort run on HTTP/2, and the others on HTTP/1.1.
const (
	JSON    Transport = "connect_json"
	Proto   Transport = "connect_protobuf"
	GRPC    Transport = "grpc"
	GRPCWeb Transport = "grpc_web"
	// GRPCPort is gRPC on grpc_listen.
	GRPCPort Transport = "grpc_port"
)

// Transports lists every Transport.
func Transports() []Transport { return []Transport{JSON, Proto, GRPC, GRPCWeb, GRPCPort} }

// Client calls one replica with one key. Its stubs may be used from any goroutine; its own methods fail the test on an
// error, so they belong on the test's.
type Client struct {
	Decisions pdpv1connect.DecisionServiceClient
	Approvals pdpv1connect.ApprovalServiceClient
	Admin     pdpv1connect.AdminServiceClient
	Audit     pdpv1connect.AuditServiceClient
	Gateway   pdpv1connect.GatewayServiceClient
	// HTTP adds the key to each request that has no Authorization header.
	HTTP *http.Client

	tb  testing.TB
	url string
}

// Client returns a client that holds the named key, or none if the name is empty.
func (r *Replica) Client(keyName string, transport Transport, options ...connecthttp.Option) *Client {
	r.tb.Helper()
	var secure *tls.Config
	if r.Authority != nil {
		secure = r.Authority.Trusting()
	}
	return r.TLSClient(secure, keyName, transport, options...)
}

// TLSClient is Client with a TLS configuration of its own, which may hold a certificate.
func (r *Replica) TLSClient(secure *tls.Config, keyName string, transport Transport, options ...connecthttp.Option) *Client {
	r.tb.Helper()
	url := r.URL
	if transport == GRPCPort {
		url, transport = r.GRPCURL, GRPC
	}
	var protocols http.Protocols
	protocols.SetHTTP2(transport == GRPC)
	protocols.SetHTTP1(transport != GRPC)
	protocols.SetUnencryptedHTTP2(transport == GRPC)
	connections := &http.Transport{Protocols: &protocols, TLSClientConfig: secure.Clone(), MaxIdleConnsPerHost: 64}
	r.tb.Cleanup(connections.CloseIdleConnections)
	sender := bearer{next: connections}
	if keyName != "" {
		sender.key = r.Key(keyName)
	}
	options = append(map[Transport][]connecthttp.Option{
		JSON: {connecthttp.WithProtoJSON()}, GRPC: {connecthttp.WithGRPC()}, GRPCWeb: {connecthttp.WithGRPCWeb()},
	}[transport], options...)

	c := &Client{HTTP: &http.Client{Transport: sender}, tb: r.tb, url: url}
	rpc := connect.NewClient(connecthttp.NewTransport(c.HTTP, url, options...))
	c.Decisions = pdpv1connect.NewDecisionServiceClient(rpc)
	c.Approvals = pdpv1connect.NewApprovalServiceClient(rpc)
	c.Admin = pdpv1connect.NewAdminServiceClient(rpc)
	c.Audit = pdpv1connect.NewAuditServiceClient(rpc)
	c.Gateway = pdpv1connect.NewGatewayServiceClient(rpc)
	return c
}

type bearer struct {
	next http.RoundTripper
	key  string
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	if b.key != "" && req.Header["Authorization"] == nil {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+b.key)
	}
	return b.next.RoundTrip(req)
}

// Request reads a DecideRequest in its JSON form.
func Request(tb testing.TB, text string) *pdpv1.DecideRequest {
	tb.Helper()
	req := new(pdpv1.DecideRequest)
	check(tb, protojson.Unmarshal([]byte(text), req))
	return req
}

// Decide returns the decision for a request in its JSON form.
func (c *Client) Decide(text string) *pdpv1.Decision {
	c.tb.Helper()
	return c.Ask(Request(c.tb, text))
}

// Ask returns the decision for a request.
func (c *Client) Ask(req *pdpv1.DecideRequest) *pdpv1.Decision {
	c.tb.Helper()
	res, err := c.Decisions.Decide(c.tb.Context(), req)
	check(c.tb, err)
	return res.GetDecision()
}

// Approve approves as the person whose key the client holds.
func (c *Client) Approve(token string) *pdpv1.Approval {
	c.tb.Helper()
	res, err := c.Approvals.ResolveApproval(c.tb.Context(),
		&pdpv1.ResolveApprovalRequest{Token: token, Verdict: pdpv1.Verdict_VERDICT_APPROVE})
	check(c.tb, err)
	return res.GetApproval()
}

// Response is a whole HTTP response.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Post sends a body as it is. Headers are names and values in turn; the content type is JSON unless they say otherwise.
func (c *Client) Post(path, body string, headers ...string) Response {
	c.tb.Helper()
	return Send(c.tb, c.HTTP.Do, http.MethodPost, c.url+path, body, append([]string{"Content-Type", "application/json"}, headers...))
}

// Get fetches a path.
func (c *Client) Get(path string, headers ...string) Response {
	c.tb.Helper()
	return Send(c.tb, c.HTTP.Do, http.MethodGet, c.url+path, "", headers)
}

// Send makes one request through do, and reads all of the response. Headers are names and values in turn.
func Send(tb testing.TB, do func(*http.Request) (*http.Response, error), method, url, body string, headers []string) Response {
	tb.Helper()
	req, err := http.NewRequestWithContext(tb.Context(), method, url, bytes.NewBufferString(body))
	check(tb, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := do(req)
	check(tb, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	check(tb, err)
	return Response{Status: res.StatusCode, Header: res.Header, Body: string(text)}
}
