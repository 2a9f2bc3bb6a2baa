package sdktest

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

func open(t *testing.T, client *pdp.Client) string {
	t.Helper()
	_, err := client.Assert(t.Context(), publish("p1"))
	pending, ok := errors.AsType[*pdp.ApprovalRequiredError](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	return pending.Token()
}

func resolve(t *testing.T, url, token string, verdict pdpv1.Verdict) {
	must(connect(t, url, approverKey).Approvals.ResolveApproval(t.Context(), &pdpv1.ResolveApprovalRequest{Token: token, Verdict: verdict}))
}

func TestWaitingOutlastsARestart(t *testing.T) {
	dir := t.TempDir()
	url, stop := serve(dir, "127.0.0.1:0")
	client := connect(t, url, agentKey)
	token := open(t, client)

	polled, failed, done := make(chan bool, 100), make(chan bool, 100), make(chan error, 1)
	waiter := connect(t, url, agentKey, pdp.WithRetries(0), pdp.WithHTTPClient(network(func(req *http.Request) (*http.Response, error) {
		polled <- true
		res, err := forward(req)
		if err != nil {
			failed <- true
		}
		return res, err
	})))
	go func() {
		_, err := waiter.WaitForApproval(t.Context(), token)
		done <- err
	}()
	<-polled
	stop()
	select {
	case <-failed:
	case err := <-done:
		t.Fatalf("gave up: %v", err)
	}

	_, stop = serve(dir, strings.TrimPrefix(url, "http://"))
	t.Cleanup(stop)
	resolve(t, url, token, pdpv1.Verdict_VERDICT_APPROVE)
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	req := publish("p1")
	req.ApprovalToken = token
	must(client.Assert(t.Context(), req))
	if _, err := client.Assert(t.Context(), req); !errors.As(err, new(*pdp.DeniedError)) {
		t.Errorf("a second use gave %v", err)
	}
}

func TestWaitingEndsWithoutAnApproval(t *testing.T) {
	url := ownServer(t)
	client := connect(t, url, agentKey)
	token := open(t, client)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := client.WaitForApproval(ctx, token); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the deadline gave %v", err)
	}
	if _, err := client.WaitForApproval(t.Context(), "no-such-token"); err == nil || !strings.Contains(err.Error(), "not_found") {
		t.Errorf("an unknown token gave %v", err)
	}
	resolve(t, url, token, pdpv1.Verdict_VERDICT_REJECT)
	_, err := client.WaitForApproval(t.Context(), token)
	if ended, ok := errors.AsType[*pdp.ApprovalEndedError](err); !ok || ended.Error() != "pdp: the approval is rejected" {
		t.Errorf("a rejection gave %v", err)
	}
}
