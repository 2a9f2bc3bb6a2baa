package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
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

const listing = `{"subject": {"id": "ana", "roles": ["member"]}, "permission": "post.list"}`

func TestAKeyThatHoldsItsCallsOpenStarvesOnlyItself(t *testing.T) {
	replica := withLimits(t, "{calls: 3}")
	var slow []net.Conn
	for range 3 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(replica.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST /pdp.v1.DecisionService/Decide HTTP/1.1\r\nHost: pdp\r\nAuthorization: Bearer %s\r\n"+
			"Content-Type: application/json\r\nContent-Length: 100\r\nExpect: 100-continue\r\n\r\n", replica.Key(apptest.Agent))
		// The server asks for the body once the call has been admitted.
		if _, err := conn.Read(make([]byte, 100)); err != nil {
			t.Fatal(err)
		}
		slow = append(slow, conn)
	}
	decide := func(transport apptest.Transport) error {
		_, err := replica.Client(apptest.Agent, transport).Decisions.Decide(t.Context(), apptest.Request(t, listing))
		return err
	}
	for _, transport := range apptest.Transports() {
		if err := decide(transport); connect.CodeOf(err) != connect.CodeResourceExhausted || !strings.Contains(err.Error(), "limits.calls") {
			t.Errorf("%s: got %v", transport, err)
		}
		wantDecision(t, replica.Client("other", transport).Decide(listing), "granted")
	}
	if res := replica.Client(apptest.Agent, apptest.JSON).Post(evaluationPath, "{}"); res.Status != http.StatusTooManyRequests {
		t.Errorf("AuthZEN: got %+v", res)
	}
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
		if err := watch(key); err != nil {
			t.Fatal(err)
		}
	}
	if err := watch(apptest.Agent); connect.CodeOf(err) != connect.CodeResourceExhausted {
		t.Errorf("a third stream: %v", err)
	}
	wantDecision(t, replica.Client(apptest.Agent, apptest.Proto).Decide(listing), "granted")
}
