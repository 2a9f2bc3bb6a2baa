package upstream_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
)

var protocols = []upstreamtest.Protocol{upstreamtest.A2A, upstreamtest.A2A03, upstreamtest.MCP}

func lastAuthorization(server *upstreamtest.Server) string {
	turns := server.Turns()
	return turns[len(turns)-1].Header.Get("Authorization")
}

func TestCredentialsAndTheTraceGoWithACall(t *testing.T) {
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	for _, protocol := range protocols {
		for want, auth := range map[string]upstream.Auth{
			"":           {},
			"Bearer b":   {BearerFile: file(t, "b\r\n")},
			"Basic dTpw": {Basic: &upstream.Basic{Username: "u", PasswordFile: file(t, "p")}},
		} {
			server := upstreamtest.Start(t, options{Protocol: protocol})
			c := server.Config("up")
			c.Auth = auth
			same(t, send(trace.ContextWithSpanContext(t.Context(), span), agentOf(t, c), "hi"), completed("echo: hi"))
			for _, req := range server.Requests() {
				same(t, req.Header.Get("Authorization"), want)
			}
			same(t, strings.Contains(server.Turns()[0].Header.Get("Traceparent"), span.TraceID().String()), true)
		}
	}
}

func TestADelegatedCallNeverFallsBackOnTheGatewaysOwnCredential(t *testing.T) {
	for _, protocol := range protocols {
		server := upstreamtest.Start(t, options{Protocol: protocol})
		c := server.Config("up")
		c.Auth = upstream.Auth{Delegated: true, BearerFile: file(t, "own")}
		agent, before := agentOf(t, c), len(server.Requests())
		same(t, server.Requests()[0].Header.Get("Authorization"), "Bearer own")

		fails(t, send(t.Context(), agent, "hi").err, "cannot be delegated", false)
		refusing := upstream.WithCaller(t.Context(), upstream.Caller{Mint: func() (string, error) { return "", errors.New("no") }})
		fails(t, send(refusing, agent, "hi").err, "cannot be delegated", false)
		same(t, len(server.Requests()), before)

		same(t, send(upstream.WithCaller(t.Context(), upstream.Caller{Mint: func() (string, error) { return "minted", nil }}), agent, "hi"), completed("echo: hi"))
		for _, req := range server.Requests()[before:] {
			same(t, req.Header.Get("Authorization"), "Bearer minted")
		}
	}
}

func TestOnlyAnOperatorsCancelFallsBackOnTheGatewaysOwnCredential(t *testing.T) {
	server := upstreamtest.Start(t, options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if status := map[string]int{"Bearer revoked": 401, "Bearer forbidden": 403}[r.Header.Get("Authorization")]; status != 0 {
				w.WriteHeader(status)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}})
	c := server.Config("up")
	c.Auth = upstream.Auth{Delegated: true, BearerFile: file(t, "own")}
	agent := agentOf(t, c)
	as := func(token string) context.Context {
		return upstream.WithCaller(t.Context(), upstream.Caller{Mint: func() (string, error) { return token, map[string]error{"expired": errors.New("no")}[token] }})
	}
	last := func() string {
		requests := server.Requests()
		return requests[len(requests)-1].Header.Get("Authorization")
	}
	for token, used := range map[string]string{"good": "good", "forbidden": "own", "expired": "own", "revoked": "own"} {
		got := gather(agent.Send(as("good"), "echo", say("wait")), func(o outcome) {
			if o.state != a2a.TaskStateWorking {
				return
			}
			if token != "good" {
				same(t, []any{agent.Cancel(as(token), o.id) == nil, last() == "Bearer own"}, []any{false, false})
			}
			same(t, []any{agent.Cancel(upstream.ForOperator(as(token)), o.id), last()}, []any{nil, "Bearer " + used})
		})
		same(t, got.state, a2a.TaskStateCanceled)
	}
	same(t, errors.Is(agent.Cancel(upstream.ForOperator(as("expired")), "hidden-from-the-gateway"), a2a.ErrTaskNotFound), false)
}

func TestACredentialThatAnUpstreamQuotesIsMasked(t *testing.T) {
	const secret = "canary-canary-canary"
	quote := func(r *http.Request) string {
		_, password, _ := r.BasicAuth()
		return "bad key " + r.Header.Get("Authorization") + " " + password
	}
	// One byte at a time, so that the credential is divided every way.
	refuse := answering(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, b := range fmt.Appendf(nil, `data: {"jsonrpc": "2.0", "id": "1", "error": {"code": -32603, "message": %q}}`+"\n\n", quote(r)) {
			_, _ = w.Write([]byte{b})
			w.(http.Flusher).Flush()
		}
	})
	echo := func(turn *upstreamtest.Turn) { turn.Fail(quote(&http.Request{Header: turn.Header})) }
	for _, auth := range []upstream.Auth{{BearerFile: file(t, secret)}, {Basic: &upstream.Basic{Username: "u", PasswordFile: file(t, secret)}}} {
		for _, o := range []options{{Wrap: refuse}, {Script: echo}, {Script: echo, Protocol: upstreamtest.MCP}} {
			c := upstreamtest.Start(t, o).Config("up")
			c.Auth = auth
			got := send(t.Context(), agentOf(t, c), "hi")
			said := fmt.Sprint(got.said, got.err, errors.Unwrap(got.err))
			if !strings.Contains(said, " "+strings.Repeat("*", len(secret))) || strings.Contains(said, "canary") || strings.Contains(said, "dTpjYW5hcn") {
				t.Errorf("the upstream's answer comes through as %q", said)
			}
		}
	}
}

func TestAnAnswerThatOnlyResemblesTheCredentialIsUntouched(t *testing.T) {
	for secret, text := range map[string]string{"canary-canary-canary": "canary-canary-canar canary-c", "password": "Your password is reset"} {
		c := upstreamtest.Start(t, options{Script: func(turn *upstreamtest.Turn) { turn.Fail(text) }}).Config("up")
		c.Auth.BearerFile = file(t, secret)
		if got := send(t.Context(), agentOf(t, c), "hi"); !strings.Contains(fmt.Sprint(got.said), text) {
			t.Errorf("%q comes through as %q, %v", text, got.said, got.err)
		}
	}
}

func TestNothingGoesToAnotherOrigin(t *testing.T) {
	other := upstreamtest.Start(t, options{})
	pointing := upstreamtest.Start(t, options{Card: func(card *a2a.AgentCard) { card.SupportedInterfaces[0].URL = other.URL + "/agent" }})
	same(t, send(t.Context(), agentOf(t, pointing.Config("up")), "hi"), completed("echo: hi"))

	redirect := http.RedirectHandler(other.URL+"/agent", http.StatusTemporaryRedirect)
	redirecting := upstreamtest.Start(t, options{Wrap: answering(redirect.ServeHTTP)})
	fails(t, send(t.Context(), agentOf(t, redirecting.Config("up")), "hi").err, "redirect", false)
	for _, protocol := range protocols {
		moved := upstreamtest.Start(t, options{Protocol: protocol, Wrap: func(http.Handler) http.Handler { return redirect }})
		_, err := upstream.Discover(t.Context(), moved.Config("up"))
		same(t, strings.Contains(fmt.Sprint(err), "redirect"), true)
	}
	same(t, len(other.Requests()), 0)
}

func TestTLSNeedsTheRightAuthorityAndCertificate(t *testing.T) {
	borrowed := httptest.NewTLSServer(nil)
	defer borrowed.Close()
	pair := borrowed.TLS.Certificates[0]
	der, _ := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	cert := file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
	key := file(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))

	server := upstreamtest.Start(t, options{TLS: &tls.Config{ClientAuth: tls.RequireAnyClientCert}})
	c := server.Config("up")
	for _, c.TLS = range []upstream.TLS{{CA: server.CAFile}, {Cert: cert, Key: key}} {
		_, err := upstream.Discover(t.Context(), c)
		same(t, []any{err != nil, len(server.Requests())}, []any{true, 0})
	}
	c.TLS.CA = server.CAFile
	same(t, send(t.Context(), agentOf(t, c), "hi"), completed("echo: hi"))
}
