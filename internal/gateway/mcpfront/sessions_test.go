package mcpfront_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func twoReplicas(t *testing.T, upstream string) (a, b *gatewaytest.Gateway) {
	d := gatewaytest.New(t, gatewaytest.Options{Options: apptest.Options{Redis: storetest.StartRedis(t)}, Upstreams: "up: {" + upstream + "}"})
	return d.Start(), d.Start()
}

func TestASessionBelongsToOneCallerOnEveryReplica(t *testing.T) {
	eachRevision(t, func(t *testing.T, revision string) {
		a, b := twoReplicas(t, "mcp: "+newTools().serve(t, nil)+", permission: agent.ask")
		ana := connect(t, revision, a.Token(nil), a, b)
		for _, count := range []string{"1", "2", "3"} {
			ana.expect("up_count", count)
		}
		for _, other := range []tokentest.Claims{{"sub": "bob"}, {"tenant": "globex"}, {"act": map[string]any{"sub": "another-agent"}}} {
			connect(t, revision, a.Token(other), a, b).expect("up_count", "1")
		}
		// A client with a session of its own has its own at the upstream too. One without shares its caller's.
		connect(t, revision, a.Token(nil), b).expect("up_count", map[string]string{withSession: "1", stateless: "4"}[revision])
	})
}

func TestAClientsSessionIsRefusedToAnotherCallerAndAfterItEnds(t *testing.T) {
	t.Parallel()
	tools := newTools()
	g := start(t, "mcp: "+tools.serve(t, nil)+", permission: agent.ask")
	ana := connect(t, withSession, g.Token(nil), g)
	ana.expect("up_count", "1")
	id, open := ana.ID(), tools.sessions()
	statusFor := func(claims tokentest.Claims) int {
		status, _, _ := post(g, g.Token(claims), "tools/call", `{"name": "up_count"}`, "Mcp-Session-Id", id)
		return status
	}
	if own, other := statusFor(nil), statusFor(tokentest.Claims{"sub": "bob"}); own != http.StatusOK || other != http.StatusNotFound {
		t.Errorf("its caller got %d, and another %d", own, other)
	}
	_ = ana.Close()
	testwait.For(t, "the upstream's session to end", func() bool { return tools.sessions() == open-1 })
	if status := statusFor(nil); status != http.StatusNotFound {
		t.Errorf("a session that has ended gave %d", status)
	}
}

// badRequestFor404 answers an unknown session as many TypeScript servers do.
type badRequestFor404 struct{ http.ResponseWriter }

func (w badRequestFor404) WriteHeader(status int) {
	if status == http.StatusNotFound {
		status = http.StatusBadRequest
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w badRequestFor404) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestACallerIsToldOnceThatItsSessionWasLost(t *testing.T) {
	eachRevision(t, func(t *testing.T, revision string) {
		var handler atomic.Pointer[mcp.StreamableHTTPHandler]
		var answers400 atomic.Bool
		restart := func() *tools {
			tools := newTools()
			handler.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools.Server }, nil))
			return tools
		}
		restart()
		a, b := twoReplicas(t, "permission: agent.ask, mcp: "+serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if answers400.Load() {
				w = badRequestFor404{w}
			}
			handler.Load().ServeHTTP(w, r)
		})))
		c := connect(t, revision, a.Token(nil), a, b)
		c.expect("up_count", "1")
		c.expect("up_count", "2")
		for _, with400 := range []bool{false, true} {
			answers400.Store(with400)
			tools := restart()
			c.expect("up_count", "error: any state that earlier calls left in it is gone")
			if tools.ran.Load() != 0 {
				t.Error("the call that found its session lost was run")
			}
			c.expect("up_count", "1")
			c.expect("up_count", "2")
		}
	})
}

func TestAnIdleSessionEndsAndItsCallerIsToldBeforeAnApprovalIsSpent(t *testing.T) {
	eachRevision(t, func(t *testing.T, revision string) {
		tools := newTools()
		g := start(t, "mcp: "+tools.serve(t, nil)+", permission: agent.ask, skills: {pid: {permission: agent.spend}}, idle_timeout: 3s")
		c := connect(t, revision, g.Token(nil), g)
		g.Client(gatewaytest.Approver, apptest.JSON).Approve(approvalToken.FindStringSubmatch(c.expect("up_pid", "error: approv"))[1])
		c.expect("up_count", "1")
		open := tools.sessions()
		testwait.For(t, "the session to end", func() bool { return tools.sessions() == open-1 })
		c.expect("up_pid", "error: because it was idle")
		if got := c.call("up_pid"); strings.HasPrefix(got, "error") {
			t.Errorf("the approved call then gave %q", got)
		}
	})
}

func TestAQuestionOnTheSessionsOwnStreamReachesTheClient(t *testing.T) {
	eachRevision(t, func(t *testing.T, revision string) {
		a, b := twoReplicas(t, "mcp: "+newTools().serve(t, nil)+", permission: agent.ask")
		for _, replicas := range [][]*gatewaytest.Gateway{{a}, {b}, {a, b}} {
			c := connect(t, revision, a.Token(nil), replicas...)
			for range 3 {
				c.expect("up_askAside", "hello Ana")
			}
		}
	})
}

func TestACancellationThroughAnotherReplicaStopsTheTool(t *testing.T) {
	t.Parallel()
	tools := newTools()
	a, b := twoReplicas(t, "mcp: "+tools.serve(t, nil)+", permission: agent.ask")
	token := a.Token(nil)
	_, header, _ := post(a, token, "initialize", `{"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}`)
	session := []string{"Mcp-Session-Id", header.Get("Mcp-Session-Id")}
	for i, replica := range []*gatewaytest.Gateway{a, b} {
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			post(a, token, "tools/call", `{"name": "up_wait"}`, session...)
		}()
		testwait.For(t, "the tool to run", func() bool { return int(tools.ran.Load()) == i+1 })
		post(replica, token, "notifications/cancelled", `{"requestId": 7}`, session...)
		testwait.For(t, "the tool to be cancelled", func() bool { return int(tools.cancelled.Load()) == i+1 })
		<-ended
	}
}

func TestAListingThatFindsTheSessionLostIsAnsweredAndTheNextCallIsTold(t *testing.T) {
	eachRevision(t, func(t *testing.T, revision string) {
		tools := newTools()
		tools.AddResource(&mcp.Resource{Name: "a", URI: "doc://a"}, nil)
		g := start(t, "mcp: "+tools.serve(t, nil)+", permission: agent.ask, resources: agent.ask")
		c := connect(t, revision, g.Token(nil), g)
		c.expect("up_count", "1")
		for session := range tools.Sessions() {
			_ = session.Close()
		}
		if list, err := c.ListResources(t.Context(), nil); err != nil || len(list.Resources) != 1 {
			t.Errorf("the list is %v: %v", list, err)
		}
		c.expect("up_count", "error: is gone")
		c.expect("up_count", "1")
	})
}

func TestACallIsCancelledWhenItsConnectionBreaks(t *testing.T) {
	t.Parallel()
	tools := newTools()
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools.Server }, nil)
	upstream := httptest.NewServer(handler)
	t.Cleanup(upstream.Close)
	t.Cleanup(upstream.CloseClientConnections)
	g := start(t, "mcp: "+upstream.URL+", permission: agent.ask")
	defer close(tools.release)
	c, said := connect(t, withSession, g.Token(nil), g), make(chan string)
	go func() { said <- c.call("up_wait") }()
	testwait.For(t, "the tool to run", func() bool { return tools.ran.Load() == 1 })
	upstream.CloseClientConnections()
	if got := <-said; !strings.Contains(got, "may or may not have run") {
		t.Errorf("the call gave %q", got)
	}
	testwait.For(t, "the tool to be cancelled", func() bool { return tools.cancelled.Load() == 1 })
}
