package realmcp

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

func TestEachCallerKeepsItsOwnBrowserPage(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport string) {
		pages := http.NewServeMux()
		for _, c := range clients {
			pages.HandleFunc("/"+c.name, func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, "<!DOCTYPE html><h1>The page of %s.</h1>", c.name)
			})
		}
		site := httptest.NewServer(pages)
		t.Cleanup(site.Close)
		s := playwright(t, transport).behindGateway(t, "")

		// Every caller navigates before any takes a snapshot, so a shared session would show the last one's page.
		connections := map[string]*connection{}
		for _, c := range clients {
			connections[c.name] = s.connectAs(t, c, c.name)
			connections[c.name].use("browser_navigate", object{"url": site.URL + "/" + c.name})
		}
		for name, conn := range connections {
			snapshot := conn.use("browser_snapshot", object{})
			wantContains(t, "the snapshot", snapshot, "The page of "+name+".")
			if strings.Count(snapshot, site.URL) != 1 {
				t.Errorf("%s sees more than its own page: %s", name, snapshot)
			}
		}
	})
}

func TestASessionIsUsedThroughTwoReplicas(t *testing.T) {
	t.Parallel()
	upstream := everything(t, "http")
	deployment := gatewaytest.New(t, gatewaytest.Options{
		Options: apptest.Options{Redis: storetest.StartRedis(t)}, Upstreams: upstream.entry(allParts),
	})
	replicas := []*gatewaytest.Gateway{deployment.Start(), deployment.Start()}
	var posts atomic.Int64
	balancer := passThrough(t, func(r *httputil.ProxyRequest) {
		turn := posts.Load()
		if r.In.Method == http.MethodPost {
			turn = posts.Add(1)
		}
		target, _ := url.Parse(replicas[turn%2].URL) // The replica wrote it.
		r.SetURL(target)
	})
	s := stage{upstream, replicas[0], balancer}

	eachClient(t, func(t *testing.T, c client) {
		conn, other := s.connect(t, c), s.connectAs(t, c, "other-"+c.name)
		// The tool starts and stops in turn within one session, and names that session.
		toggle := func(conn *connection) string { return conn.use("toggle-subscriber-updates", object{}) }
		started, stopped := toggle(conn), toggle(conn)
		wantContains(t, "the first result", started, "Started")
		_, session, found := strings.Cut(stopped, "Stopped simulated resource updates for session ")
		if !found || !strings.Contains(started, session) {
			t.Fatalf("the calls were in different sessions: %q and %q", started, stopped)
		}
		for range replicas {
			if theirs := toggle(other); strings.Contains(theirs, session) {
				t.Errorf("another caller is in the same session: %s", theirs)
			}
		}
		t.Run("cancellation", func(t *testing.T) { cancellationPasses(t, upstream, conn.in(t)) })

		// Each of the client's answers reaches the replica that did not pass the question on.
		t.Run("elicitation", func(t *testing.T) { elicitationPasses(t, upstream, conn.in(t)) })
		t.Run("sampling", func(t *testing.T) { samplingPasses(t, upstream, conn.in(t)) })
	})
}
