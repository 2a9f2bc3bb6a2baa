package e2e

import (
	"net"
	"net/http"
	"testing"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func withLimits(t *testing.T, limits string) *apptest.Replica {
	return apptest.Start(t, apptest.Options{
		Policy: apptest.File(t, "examples/blog/policy.yaml"), Config: "limits: " + limits, Keys: map[string]string{"other": "can: [decide, assert]"},
	})
}

func TestAKeyThatHoldsItsCallsOpenStarvesOnlyItself(t *testing.T) {
	replica := withLimits(t, "{calls: 3}")
	var slow []net.Conn
	for range 3 {
		conn, _ := begin(t, replica, decidePath, list)
		slow = append(slow, conn)
	}
	decide := func(transport apptest.Transport) error {
		_, err := replica.Client(apptest.Agent, transport).Decisions.Decide(t.Context(), apptest.Request(t, list))
		return err
	}
	for _, transport := range apptest.Transports() {
		wantError(t, decide(transport), connect.CodeResourceExhausted, "limits.calls")
		wantDecision(t, replica.Client("other", transport).Decide(list), "granted")
	}
	wantResponse(t, replica.Client(apptest.Agent, apptest.JSON).Post(evaluationPath, "{}"), http.StatusTooManyRequests, "")
	_ = slow[0].Close()
	testwait.For(t, "the key to be served again", func() bool { return decide(apptest.JSON) == nil })
}

func TestStreamsHaveALimitOfTheirOwn(t *testing.T) {
	replica := withLimits(t, "{calls: 1, streams: 2}")
	watch := func(key string) error {
		stream, err := replica.Client(key, apptest.GRPCPort).Approvals.WatchApprovals(t.Context(), &pdpv1.WatchApprovalsRequest{})
		if err == nil {
			_, err = stream.Receive()
		}
		return err
	}
	for _, key := range []string{apptest.Agent, apptest.Agent, "other"} {
		check(t, watch(key))
	}
	wantError(t, watch(apptest.Agent), connect.CodeResourceExhausted, "")
	wantDecision(t, replica.Client(apptest.Agent, apptest.Proto).Decide(list), "granted")
}
