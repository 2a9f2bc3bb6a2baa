package sdktest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/clients/go/pdphttp"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

// guarded is a guard before a real PDP that has the example agents' policy and a budget for refunds.
type guarded struct {
	guard   *pdp.Guard
	replica *apptest.Replica
	issuer  *tokentest.Issuer
	actions map[string]pdp.Action
	posts   sync.Map
	// down cuts the guard off from the PDP. calls counts its RPCs, and missed those that were cut off.
	down                       atomic.Bool
	calls, missed, loads, runs atomic.Int64
}

func newGuarded(tb testing.TB) *guarded {
	g := &guarded{issuer: tokentest.New(tb)}
	budget := "  - {id: budget, effect: limit, permissions: [refund.create], max: 100, cost: arguments.amount, per: [subject], window: 24h, adjustable: true}\n"
	// Some tests send arguments that the example does not declare.
	declare := strings.NewReplacer("{amount:", "{times: {}, amount:", "{postId:", "{ask: {}, postId:")
	g.replica = apptest.Start(tb, apptest.Options{
		Policy: declare.Replace(apptest.File(tb, "examples/agents/policy.yaml")) + budget, Config: g.issuer.Config(),
		Keys: map[string]string{
			"guard": "can: [decide], audiences: [" + tokentest.Audience + "]", "dana": "person: {id: dana, tenant: acme, roles: [editor]}",
		},
	})
	transport := &http.Transport{}
	client := must(pdp.New(g.replica.URL, g.replica.Key("guard"), pdp.WithRetries(0), pdp.WithHTTPClient(network(func(req *http.Request) (*http.Response, error) {
		if g.calls.Add(1); g.down.Load() {
			g.missed.Add(1)
			return nil, io.ErrUnexpectedEOF
		}
		return transport.RoundTrip(req)
	}))))
	g.guard = &pdp.Guard{Client: client, Log: slog.New(slog.DiscardHandler)}
	tb.Cleanup(func() {
		g.guard.Flush()
		transport.CloseIdleConnections()
	})
	g.save("p1", "acme", "Draft")
	g.save("x1", "globex", "Draft")
	load := func(_ context.Context, _ pdp.Identity, arguments map[string]any) (any, error) {
		if g.loads.Add(1); arguments["postId"] == "broken" {
			return nil, errors.New("the password of the database is wrong")
		}
		post, _ := g.posts.Load(arguments["postId"])
		return post, nil
	}
	g.actions = map[string]pdp.Action{
		"read": {Permission: "post.read", Load: load}, "publish": {Permission: "post.publish", Load: load}, "refund": {Permission: "refund.create"},
	}
	return g
}

func (g *guarded) save(id, tenant, text string) {
	g.posts.Store(id, object{"id": id, "orgId": tenant, "authorId": "ana", "text": text})
}

type object = map[string]any

const allScopes = "post:read post:publish refund:create"

func (g *guarded) token(subject, role, scope string) string {
	return g.issuer.Mint(tokentest.Claims{"sub": subject, "tenant": "acme", "roles": []string{role}, "scope": scope})
}

func (g *guarded) approve(token string) { g.replica.Client("dana", apptest.JSON).Approve(token) }

func (g *guarded) wantRuns(t *testing.T, want int64) {
	t.Helper()
	if got := g.runs.Load(); got != want {
		t.Errorf("handlers ran %d times, want %d", got, want)
	}
}

// bearer sends its token with each request.
type bearer string

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(req)
}

func listen(tb testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return server.URL
}

func ask(handler http.Handler, method, path, token, body string, headers ...string) *httptest.ResponseRecorder {
	req, res := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	handler.ServeHTTP(res, req)
	return res
}

func (g *guarded) routes() http.Handler {
	mux := http.NewServeMux()
	run := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if grant := pdp.GrantFrom(r.Context()); grant.Instance == nil {
			grant.SetCost("budget", 10)
		}
		g.runs.Add(1)
	})
	mux.Handle("GET /{postId}", pdphttp.Protect(g.guard, pdphttp.Route{Action: g.actions["read"], Arguments: pdphttp.PathValues("postId")}, run))
	sixty := func(*http.Request) (any, error) { return object{"amount": 60}, nil }
	mux.Handle("POST /refund", pdphttp.Protect(g.guard, pdphttp.Route{Action: g.actions["refund"], Arguments: sixty}, run))
	return mux
}

func TestARouteAnswersWithTheRefusal(t *testing.T) {
	g := newGuarded(t)
	ana := g.token("ana", "member", allScopes)
	for name, c := range map[string]struct {
		path, token, challenge string
		status                 int
		loads                  int64
	}{
		"no token":            {"/p1", "", "Bearer", 401, 0},
		"a token of no UTF-8": {"/p1", "\xff", `Bearer error="invalid_token"`, 401, 0},
		"a missing scope":     {"/p1", g.token("ana", "member", "post:publish"), `Bearer error="insufficient_scope", scope="post:read"`, 403, 0},
		"no role":             {"/p1", g.token("sam", "support", allScopes), "", 403, 0},
		"a loader that fails": {"/broken", ana, "", 500, 1},
		"no such post":        {"/none", ana, "", 404, 1},
	} {
		g.loads.Store(0)
		res := ask(g.routes(), "GET", c.path, c.token, "")
		if res.Code != c.status || res.Header().Get("WWW-Authenticate") != c.challenge || g.loads.Load() != c.loads ||
			res.Header().Get("Content-Type") != "application/problem+json" || strings.Contains(res.Body.String(), "password") {
			t.Errorf("%s: %d %v %s after %d loads", name, res.Code, res.Header(), res.Body, g.loads.Load())
		}
	}
	if none, foreign := ask(g.routes(), "GET", "/none", ana, "").Body, ask(g.routes(), "GET", "/x1", ana, "").Body; none.String() != foreign.String() {
		t.Errorf("a missing post is %s and another tenant's is %s", none, foreign)
	}
	g.down.Store(true)
	if res := ask(g.routes(), "GET", "/p1", ana, ""); res.Code != 503 {
		t.Errorf("with no PDP the status is %d", res.Code)
	}
	g.wantRuns(t, 0)
}

func TestARoutesApprovalCoversOneBody(t *testing.T) {
	g := newGuarded(t)
	ana, mux := g.token("ana", "member", allScopes), http.NewServeMux()
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	for name, action := range g.actions {
		mux.Handle("POST /"+name+"/{postId}", pdphttp.Protect(g.guard, pdphttp.Route{Action: action, Arguments: pdphttp.PathValues("postId")}, echo))
	}
	large := strings.Repeat("x", httpwire.MaxBodyBytes+2)
	for _, body := range []string{"to friends", large} {
		var problem struct{ ApprovalToken string }
		if err := json.NewDecoder(ask(mux, "POST", "/publish/p1", ana, body).Body).Decode(&problem); err != nil {
			t.Fatal(err)
		}
		g.approve(problem.ApprovalToken)
	}
	for _, c := range []struct {
		action, body string
		runs         bool
	}{
		{"publish", "to everyone", false}, {"publish", large + "y", false}, {"publish", "to friends", true}, {"publish", "to friends", false}, {"read", large, true},
	} {
		if res := ask(mux, "POST", "/"+c.action+"/p1", ana, c.body); (res.Body.String() == c.body) != c.runs {
			t.Errorf("%s of %.20s: %d %.200s", c.action, c.body, res.Code, res.Body)
		}
	}
}

func TestAHandlersCostIsReportedAndEachDecisionIsHeard(t *testing.T) {
	g := newGuarded(t)
	var heard int
	g.guard.OnDecision = func(context.Context, *pdp.Decision) { heard++ }
	// Each is estimated at 60 of 100, and costs 10.
	for i, want := range []int{200, 200, 200, 200, 200, 429} {
		if res := ask(g.routes(), "POST", "/refund", g.token("sam", "support", allScopes), ""); res.Code != want {
			t.Errorf("refund %d: %d %s", i, res.Code, res.Body)
		}
		g.guard.Flush()
	}
	if heard != 6 {
		t.Errorf("%d decisions were heard", heard)
	}
}

func TestOwnersDifferByTenantSubjectAndActor(t *testing.T) {
	owners := map[string]bool{}
	for _, names := range [][3]string{{"a", "b", "c"}, {"x", "b", "c"}, {"a", "x", "c"}, {"a", "b", "x"}, {"a", "b", ""}, {"a b", "", "c"}, {"a", "bc", ""}} {
		owner := pdp.Identity{Subject: &pdp.Subject{Tenant: names[0], Id: names[1]}, Actor: &pdp.Actor{Id: names[2]}}.Owner()
		if owners[owner] {
			t.Errorf("%q shares an owner", names)
		}
		owners[owner] = true
	}
}

// BenchmarkGuardedCall is all that a guard adds: a precheck, a decision and, off the caller's path, a report.
func BenchmarkGuardedCall(b *testing.B) {
	g := newGuarded(b)
	routes, ana := g.routes(), g.token("ana", "member", allScopes)
	for b.Loop() {
		if res := ask(routes, "GET", "/p1", ana, ""); res.Code != 200 {
			b.Fatal(res.Body)
		}
	}
}
