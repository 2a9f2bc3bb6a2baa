package edge_test

import (
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
)

func TestACallerWhoComesAtTheStartWaitsForASlowUpstream(t *testing.T) {
	t.Parallel()
	slow := upstreamtest.Start(t, upstreamtest.Options{Card: func(*a2a.AgentCard) { time.Sleep(500 * time.Millisecond) }})
	d := gatewaytest.New(t, gatewaytest.Options{Upstreams: "a: {a2a: " + slow.URL + ", permission: agent.ask}"})
	s := &stage{Gateway: d.StartUnready()}
	if got := s.answer(s.Token(nil), "a_echo"); got != "200 COMPLETED" {
		t.Errorf("got %s", got)
	}
}
