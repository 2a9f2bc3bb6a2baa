package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// staff is a deployment in which dana and eli approve, ida audits, sam audits and administers, and gus does all that in
// another tenant.
func staff(tb testing.TB) apptest.Options {
	return apptest.Options{Policy: apptest.File(tb, "internal/console/testdata/policy.yaml"), Keys: map[string]string{
		"dana": "person: {id: dana, tenant: acme, roles: [finance]}",
		"eli":  "person: {id: eli, tenant: acme, roles: [finance]}",
		"ida":  "can: [audit], person: {id: ida, tenant: acme}",
		"sam":  "can: [audit, admin], person: {id: sam, tenant: acme}",
		"gus":  "can: [audit, admin], person: {id: gus, tenant: globex, roles: [finance]}",
	}}
}

func refund(tb testing.TB, amount int) *pdpv1.DecideRequest {
	return apptest.Request(tb, fmt.Sprintf(`{"subject": {"id": "ana", "tenant": "acme", "roles": ["member"]}, "actor": {"id": "billing-bot"},
		"delegation": {"scopes": ["refund:create"], "chain": [{"actor": {"id": "helpdesk"}}]},
		"permission": "refund.create", "arguments": {"amount": %d, "card": "4111-secret"}}`, amount))
}

func agentOf(replica *apptest.Replica) *apptest.Client {
	return replica.Client(apptest.Agent, apptest.Proto)
}

// fill asks for decisions in batches, and returns the first.
func fill(tb testing.TB, agent *apptest.Client, count int, next func(i int) *pdpv1.DecideRequest) (first *pdpv1.Decision) {
	for done := 0; done < count; {
		batch := &pdpv1.DecideBatchRequest{}
		for ; done < count && len(batch.GetRequests()) < 500; done++ {
			batch.Requests = append(batch.Requests, next(done))
		}
		res, err := agent.Decisions.DecideBatch(tb.Context(), batch)
		if check(tb, err); first == nil {
			first = res.GetDecisions()[0]
		}
	}
	return first
}

// gatewayed is a replica with a gateway, behind which one tool works until it is cancelled.
type gatewayed struct {
	*apptest.Replica
	issuer *tokentest.Issuer
}

func startGatewayed(tb testing.TB, description string) gatewayed {
	server := mcp.NewServer(&mcp.Implementation{Name: "research", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "dig", Description: description, InputSchema: map[string]any{"type": "object"}},
		func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			select {
			case <-ctx.Done():
			case <-tb.Context().Done():
			}
			return nil, context.Canceled
		})
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	tb.Cleanup(upstream.Close)
	issuer, options := tokentest.New(tb), staff(tb)
	options.Config = issuer.Config() + fmt.Sprintf("gateway: {audience: %q, upstreams: {research: {mcp: %q, permission: research.ask}}}",
		tokentest.Audience, upstream.URL)
	replica := apptest.Start(tb, options)
	anyone := replica.Client("", apptest.JSON)
	testwait.For(tb, "the gateway", func() bool { return anyone.Get("/readyz").Status == http.StatusOK })
	return gatewayed{replica, issuer}
}

// startTask returns the id of a new task of this agent's.
func (g gatewayed) startTask(tb testing.TB, agent string) string {
	token := g.issuer.Mint(tokentest.Claims{"tenant": "acme", "roles": []string{"member"}, "scope": "research:ask", "client_id": agent})
	res := g.Client("", apptest.JSON).Post("/a2a", `{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {
		"message": {"messageId": "m1", "role": "ROLE_USER", "parts": [{"data": {}}]}, "configuration": {"returnImmediately": true}}}`,
		"Authorization", "Bearer "+token, "A2A-Version", "1.0")
	var answer struct {
		Result struct{ Task struct{ ID string } }
	}
	if json.Unmarshal([]byte(res.Body), &answer) != nil || answer.Result.Task.ID == "" {
		tb.Fatalf("no task: %s", res.Body)
	}
	return answer.Result.Task.ID
}

// visitor is a person without a browser. It follows no redirect, and keeps the first cookie that it is given.
type visitor struct {
	tb           testing.TB
	url          string
	cookie, csrf string
}

func signedIn(tb testing.TB, replica *apptest.Replica, key string) *visitor {
	tb.Helper()
	v := &visitor{tb: tb, url: replica.URL}
	v.want(v.post("/sign-in", url.Values{"key": {key}}), http.StatusSeeOther)
	v.csrf = regexp.MustCompile(`name="csrf" value="(\w+)"`).FindStringSubmatch(v.get("/").Body)[1]
	return v
}

func (v *visitor) get(path string) apptest.Response { return v.send(http.MethodGet, path, "") }

func (v *visitor) post(path string, form url.Values, headers ...string) apptest.Response {
	return v.send(http.MethodPost, path, form.Encode()+"&csrf="+v.csrf, append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func (v *visitor) send(method, path, body string, headers ...string) apptest.Response {
	v.tb.Helper()
	res := apptest.Send(v.tb, http.DefaultTransport.RoundTrip, method, v.url+"/console"+path, body, append(headers, "Cookie", v.cookie))
	if v.cookie == "" {
		v.cookie, _, _ = strings.Cut(res.Header.Get("Set-Cookie"), ";")
	}
	return res
}

// want checks a status, and that the body has each text, or lacks it if that starts with "!".
func (v *visitor) want(res apptest.Response, status int, texts ...string) {
	v.tb.Helper()
	if res.Status != status {
		v.tb.Fatalf("the status is %d, want %d:\n%s", res.Status, status, res.Body)
	}
	for _, text := range texts {
		if text, unwanted := strings.CutPrefix(text, "!"); strings.Contains(res.Body, text) == unwanted {
			v.tb.Fatalf("%q is there: %t\n%s", text, unwanted, res.Body)
		}
	}
}

func (v *visitor) isSignedOut() bool {
	return strings.HasPrefix(v.get("/").Header.Get("Location"), "/console/sign-in")
}
