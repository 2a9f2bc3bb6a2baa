package edge_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
)

func TestACallerWhoComesAtTheStartWaitsForASlowUpstream(t *testing.T) {
	t.Parallel()
	agent, err := url.Parse(upstreamtest.Start(t, upstreamtest.Options{}).URL)
	check(t, err)
	slow := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(agent); r.Out.Host = r.In.Host },
		ModifyResponse: func(res *http.Response) error {
			if res.Request.Method == http.MethodGet {
				time.Sleep(500 * time.Millisecond)
			}
			return nil
		},
	})
	t.Cleanup(slow.Close)
	d := gatewaytest.New(t, gatewaytest.Options{Upstreams: "a: {a2a: " + slow.URL + ", permission: agent.ask}"})
	s := &stage{Gateway: d.StartUnready()}
	if got := s.answer(t, s.Token(nil), "a_echo"); got != "200 COMPLETED" {
		t.Errorf("got %s", got)
	}
}
