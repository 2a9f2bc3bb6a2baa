package sdktest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

func remaining(t *testing.T, client *pdp.Client) float64 {
	t.Helper()
	return must(client.Decide(t.Context(), refund(0))).GetLimits()[0].GetRemaining()
}

// answering is a PDP that gives this answer to everything.
func answering(t *testing.T, answer proto.Message) *pdp.Client {
	return connect(t, "http://pdp.invalid", agentKey, pdp.WithHTTPClient(network(func(req *http.Request) (*http.Response, error) {
		defer req.Body.Close()
		return &http.Response{
			StatusCode: http.StatusOK,
			Header:     http.Header{"Content-Type": {"application/proto"}},
			Body:       io.NopCloser(bytes.NewReader(must(proto.Marshal(answer)))),
		}, nil
	})))
}

func TestEachAssertIsChargedEvenWithAReusedRequest(t *testing.T) {
	client := connect(t, ownServer(t), agentKey)
	req := refund(100)
	req.RequestId = "from-a-remote-caller"
	before := proto.CloneOf(req)
	must(client.Assert(t.Context(), req))
	must(client.Assert(t.Context(), req))
	if !must(client.Can(t.Context(), req)) {
		t.Error("Can is false")
	}
	if got := remaining(t, client); got != 1800 {
		t.Errorf("%v is left, want 1800", got)
	}
	if !proto.Equal(req, before) {
		t.Errorf("the request became %v", req)
	}
}

func TestCanAndFilterOpenNoApproval(t *testing.T) {
	client := connect(t, ownServer(t), agentKey)
	if must(client.Can(t.Context(), publish("p1"))) {
		t.Error("Can is true where an approval is needed")
	}
	if kept := must(pdp.Filter(t.Context(), client, publish("p1"), []Post{{ID: "p2", OrgID: "acme"}})); len(kept) > 0 {
		t.Errorf("Filter kept %v", kept)
	}
	if list := must(client.Approvals.ListApprovals(t.Context(), &pdpv1.ListApprovalsRequest{})); len(list.GetApprovals()) > 0 {
		t.Errorf("opened %v", list)
	}
}

func TestALostAnswerIsRetriedAndChargedOnce(t *testing.T) {
	for name, lose := range map[string]func(*http.Response) (*http.Response, error){
		"before it starts": func(*http.Response) (*http.Response, error) { return nil, io.ErrClosedPipe },
		"in the middle": func(res *http.Response) (*http.Response, error) {
			body, cut := io.Pipe()
			res.Body = body
			return res, cut.CloseWithError(io.ErrUnexpectedEOF)
		},
	} {
		t.Run(name, func(t *testing.T) {
			attempts := 0
			client := connect(t, ownServer(t), agentKey, pdp.WithHTTPClient(network(func(req *http.Request) (*http.Response, error) {
				res, err := forward(req)
				if attempts++; attempts > 2 || err != nil {
					return res, err
				}
				defer res.Body.Close()
				return lose(res)
			})))
			must(client.Assert(t.Context(), refund(100)))
			tried := attempts
			if left := remaining(t, client); tried != 3 || left != 1900 {
				t.Errorf("%d attempts left %v, want 3 and 1900", tried, left)
			}
		})
	}
}

func TestAWrongKeyIsRefusedWithoutARetry(t *testing.T) {
	attempts := 0
	client := connect(t, ownServer(t), "not-the-key", pdp.WithHTTPClient(network(func(req *http.Request) (*http.Response, error) {
		attempts++
		return forward(req)
	})))
	_, err := client.Assert(t.Context(), refund(1))
	if err == nil || attempts != 1 || !strings.Contains(err.Error(), "unauthenticated") || strings.Contains(err.Error(), "not-the-key") {
		t.Errorf("got %v after %d attempts", err, attempts)
	}
}

func TestAnythingButALiveGrantIsARefusal(t *testing.T) {
	for name, d := range map[string]*pdp.Decision{
		"no decision":        nil,
		"no outcome":         {},
		"an unknown outcome": {Outcome: 99},
		"a dry run":          {Outcome: pdp.Granted, DryRun: true},
	} {
		client := answering(t, &pdpv1.DecideResponse{Decision: d})
		if got, err := client.Assert(t.Context(), refund(1)); got != nil || err == nil {
			t.Errorf("%s: Assert gave %v, %v", name, got, err)
		}
		if can, _ := client.Can(t.Context(), refund(1)); can != d.GetDryRun() {
			t.Errorf("%s: Can gave %v", name, can)
		}
	}
	// Even a server that forgets to mark it.
	client := answering(t, &pdpv1.DecideResponse{Decision: &pdp.Decision{Outcome: pdp.Granted}})
	if _, err := client.Assert(t.Context(), &pdp.Request{DryRun: new(true)}); !errors.Is(err, pdp.ErrDryRun) {
		t.Errorf("a dry run gave %v", err)
	}
}

func TestAnUnreachablePDPIsARefusal(t *testing.T) {
	attempts := 0
	client := connect(t, "http://pdp.invalid", agentKey, pdp.WithRetries(1), pdp.WithHTTPClient(network(func(*http.Request) (*http.Response, error) {
		attempts++
		return nil, io.ErrClosedPipe
	})))
	if can, err := client.Can(t.Context(), nil); can || !errors.Is(err, io.ErrClosedPipe) || attempts != 2 {
		t.Errorf("got %v, %v after %d attempts", can, err, attempts)
	}
}

func TestASilentPDPIsARefusalAtTheDeadline(t *testing.T) {
	client := connect(t, "http://pdp.invalid", agentKey, pdp.WithTimeout(10*time.Millisecond), pdp.WithHTTPClient(network(func(req *http.Request) (*http.Response, error) {
		<-req.Context().Done()
		return nil, req.Context().Err()
	})))
	if _, err := client.Assert(t.Context(), refund(1)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestTraceContextIsSentAndRedirectsAreNotFollowed(t *testing.T) {
	parents := make(chan string, 16)
	url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parents <- r.Header.Get("Traceparent")
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	if _, err := connect(t, url, agentKey).Assert(trace.ContextWithSpanContext(t.Context(), span), refund(1)); err == nil {
		t.Error("a redirect was a grant")
	}
	if got := <-parents; got != "00-01000000000000000000000000000000-0200000000000000-01" || len(parents) > 0 {
		t.Errorf("got traceparent %q, and %d more requests", got, len(parents))
	}
}

func TestNewRefusesSlipsWithoutQuotingThem(t *testing.T) {
	for _, args := range [][2]string{
		{"secret", "http://pdp.invalid"}, {"pdp.invalid:8470", "secret"}, {"https://me:secret@pdp.invalid", "k"},
		{"http://pdp.invalid?secret", "k"}, {"http://pdp.invalid", ""}, {"http://pdp.invalid", "Bearer secret"},
	} {
		if _, err := pdp.New(args[0], args[1]); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("New(%q) gave %v", args, err)
		}
	}
}

func TestObject(t *testing.T) {
	if got := pdp.MustObject(&pdp.Actor{Id: "a"}).AsMap(); got["id"] != "a" || got["kind"] != "" {
		t.Errorf("a message became %v", got)
	}
	if got := pdp.MustObject((*Post)(nil)); got != nil {
		t.Errorf("nil became %v", got)
	}
	for _, value := range []any{"text", []int{1}, map[string]float64{"n": math.NaN()}} {
		if _, err := pdp.Object(value); err == nil {
			t.Errorf("%v became an object", value)
		}
	}
	// It is rounded on the way, but never to a number that the PDP accepts as another id.
	req := refund(1)
	req.Arguments = pdp.MustObject(map[string]int64{"amount": 1, "order": 1<<53 + 1})
	if _, err := connect(t, ownServer(t), agentKey).Decide(t.Context(), req); err == nil || !strings.Contains(err.Error(), "invalid_argument") {
		t.Errorf("2^53+1 gave %v", err)
	}
}
