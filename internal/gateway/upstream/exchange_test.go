package upstream_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/identity"
)

const issuedType = `"issued_token_type": "urn:ietf:params:oauth:token-type:access_token"`

// exchangeRig is an upstream that answers with the Authorization header that it got, and its token endpoint.
type exchangeRig struct {
	agent              upstream.Agent
	exchanges, elapsed atomic.Int64
}

func newExchangeRig(t *testing.T, protocol upstreamtest.Protocol, answer func(n int64, subject string) (int, string)) *exchangeRig {
	r := new(exchangeRig)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		status, body := http.StatusOK, `{"access_token": "own"}`
		if req.FormValue("grant_type") != "client_credentials" {
			status, body = answer(r.exchanges.Add(1), req.FormValue("subject_token"))
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}))
	t.Cleanup(issuer.Close)
	c := upstreamtest.Start(t, options{Protocol: protocol, Script: func(turn *upstreamtest.Turn) { turn.Fail(turn.Header.Get("Authorization")) }}).Config("up")
	c.Auth.OAuth = &upstream.OAuth{TokenURL: issuer.URL, ClientID: "gateway", ClientSecretFile: file(t, "secret"), Exchange: true}
	r.agent = agentWith(t, upstream.Options{Now: func() time.Time { return time.Unix(1000+r.elapsed.Load(), 0) }}, c)
	return r
}

func holding(t *testing.T, issuer, subject string, seconds int) context.Context {
	claims := fmt.Appendf(nil, `{"iss": %q, "sub": %q, "exp": %d}`, issuer, subject, 1000+seconds)
	return upstream.WithCaller(t.Context(), upstream.Caller{Bearer: "canary." + base64.RawURLEncoding.EncodeToString(claims) + ".x"})
}

func TestAnExchangedTokenServesOneCallerUntilEitherTokenExpires(t *testing.T) {
	for _, protocol := range []upstreamtest.Protocol{upstreamtest.A2A, upstreamtest.MCP} {
		r := newExchangeRig(t, protocol, func(n int64, _ string) (int, string) {
			return http.StatusOK, fmt.Sprintf(`{"access_token": "t%d", "token_type": "Bearer", "expires_in": 300, %s}`, n, issuedType)
		})
		ana, bob := holding(t, "idp", "ana", 3600), holding(t, "idp", "bob", 100)
		sent := func(ctx context.Context) string { o := send(ctx, r.agent, "hi"); return o.said + o.artifacts }
		same(t, []string{sent(ana), sent(bob), sent(ana), sent(bob)}, []string{"Bearer t1", "Bearer t2", "Bearer t1", "Bearer t2"})
		r.elapsed.Store(100)
		fails(t, send(bob, r.agent, "hi").err, "has expired", false)
		same(t, sent(ana), "Bearer t1")
		r.elapsed.Store(300)
		same(t, sent(ana), "Bearer t3")
		fails(t, send(t.Context(), r.agent, "hi").err, "no longer holds", false)
		fails(t, send(holding(t, identity.KeyIssuer, "ana", 3600), r.agent, "hi").err, "pdp token", false)
		same(t, r.exchanges.Load(), int64(3))
	}
}

func TestAFailedExchangeFailsTheCallAndQuotesNoToken(t *testing.T) {
	for name, c := range map[string]struct {
		status     int
		body, says string
		passing    bool
	}{
		"refused":           {400, `{"error": "invalid_request", "error_description": "SUBJECT"}`, "refused to exchange", false},
		"refused_with_200":  {200, `{"error": "access_denied"}`, "refused to exchange", false},
		"issuer_down":       {503, `SUBJECT`, "cannot get a token", true},
		"not_an_exchange":   {200, `{"access_token": "own"}`, "cannot be used", false},
		"not_a_bearer":      {200, `{"access_token": "t", "token_type": "N_A", ` + issuedType + `}`, "cannot be used", false},
		"a_refresh_token":   {200, `{"access_token": "t", "issued_token_type": "urn:ietf:params:oauth:token-type:refresh_token"}`, "cannot be used", false},
		"the_callers_token": {200, `{"access_token": "SUBJECT", ` + issuedType + `}`, "cannot be used", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newExchangeRig(t, upstreamtest.A2A, func(_ int64, subject string) (int, string) {
				return c.status, strings.ReplaceAll(c.body, "SUBJECT", subject)
			})
			err := send(holding(t, "idp", "ana", 3600), r.agent, "hi").err
			fails(t, err, c.says, c.passing)
			same(t, strings.Contains(fmt.Sprint(err, errors.Unwrap(err)), "canary"), false)
		})
	}
}
