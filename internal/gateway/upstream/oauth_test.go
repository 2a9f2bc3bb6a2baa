package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// issuer numbers its tokens, which last an hour, and takes each refresh token once.
type issuer struct {
	issued, refused atomic.Int64
	down            atomic.Bool
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, password, _ := r.BasicAuth()
	fresh := r.FormValue("refresh_token") == fmt.Sprint("r", i.issued.Load())
	if own := r.FormValue("grant_type") == "client_credentials" && r.FormValue("scope") == "s"; i.down.Load() || password != "canary" || !fresh && !own {
		i.refused.Add(1)
		http.Error(w, `{"error": "invalid_grant", "error_description": "canary"}`, http.StatusBadRequest)
		return
	}
	_, _ = fmt.Fprintf(w, `{"access_token": "t%d", "refresh_token": "r%[1]d", "token_type": "bearer", "expires_in": 3600}`, i.issued.Add(1))
}

// guard starts an upstream that takes the issuer's tokens from the oldest on.
func (i *issuer) guard(t *testing.T, oauth upstream.OAuth, oldest *atomic.Int64) (*upstreamtest.Server, upstream.Config) {
	endpoint := httptest.NewServer(i)
	t.Cleanup(endpoint.Close)
	server := upstreamtest.Start(t, options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") < fmt.Sprint("Bearer t", oldest.Load()) {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	}})
	c := server.Config("up")
	oauth.TokenURL, oauth.ClientID, oauth.ClientSecretFile = endpoint.URL, "gateway", file(t, "canary")
	c.Auth.OAuth = &oauth
	return server, c
}

func TestOAuthTokensAreRenewedBeforeExpiryAndAfterARefusal(t *testing.T) {
	for _, oauth := range []upstream.OAuth{{Scopes: []string{"s"}}, {RefreshTokenFile: file(t, "r0")}} {
		var idp issuer
		var elapsed, oldest atomic.Int64
		server, c := idp.guard(t, oauth, &oldest)
		pool := ready(t, upstream.Options{Now: func() time.Time { return time.Now().Add(time.Duration(elapsed.Load())) }}, c)
		c.Permission = "other.do"
		same(t, pool.Set(t.Context(), []upstream.Config{c}), nil)
		agent := pool.Catalogue().Upstreams["up"].Agent
		send(t.Context(), agent, "hi")
		same(t, lastAuthorization(server), "Bearer t1")

		oldest.Store(2)
		var sending sync.WaitGroup
		for range 10 {
			sending.Go(func() { send(t.Context(), agent, "hi") })
		}
		sending.Wait()
		same(t, []any{len(server.Turns()), idp.issued.Load()}, []any{11, int64(2)})

		elapsed.Add(int64(time.Hour - 50*time.Second))
		testwait.For(t, "the next token", func() bool {
			return send(t.Context(), agent, "hi").err == nil && lastAuthorization(server) == "Bearer t3"
		})

		oldest.Store(9)
		fails(t, send(t.Context(), agent, "hi").err, "refused the gateway's credentials", false)
		same(t, idp.issued.Load(), int64(4))
		idp.down.Store(true)
		err := send(t.Context(), agent, "hi").err
		fails(t, err, "cannot get a token", true)
		same(t, strings.Contains(errors.Unwrap(err).Error(), "canary"), false)
	}
}

// spy notes what is stored, and fails the commit that is next but for skip.
type spy struct {
	store.Store
	stored sync.Map
	skip   atomic.Int64
}

func (s *spy) Commit(ctx context.Context, space store.Space, tx store.Tx) (store.Result, error) {
	if s.skip.Add(-1) == 0 {
		return store.Result{}, store.ErrUnavailable
	}
	s.stored.Store(tx.Puts[0].Key+string(tx.Puts[0].Value), nil)
	return s.Store.Commit(ctx, space, tx)
}

func TestReplicasAndRestartsPresentEachRefreshTokenOnce(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		var idp issuer
		var oldest atomic.Int64
		server, c := idp.guard(t, upstream.OAuth{RefreshTokenFile: file(t, "r0")}, &oldest)
		watched := &spy{Store: a}
		replica := func(s store.Store) upstream.Agent {
			return agentWith(t, upstream.Options{Store: s, Secrets: secret.NewRing(secret.Secret{1})}, c)
		}
		works := func(token int64, agents ...upstream.Agent) {
			t.Helper()
			oldest.Store(token)
			var sending sync.WaitGroup
			for _, agent := range agents {
				sending.Go(func() {
					if err := send(t.Context(), agent, "hi").err; err != nil {
						t.Errorf("with token %d: %v", token, errors.Unwrap(err))
					}
				})
			}
			sending.Wait()
			same(t, []any{lastAuthorization(server), idp.issued.Load(), idp.refused.Load()}, []any{fmt.Sprint("Bearer t", token), token, int64(0)})
		}
		first, second := replica(watched), replica(b)
		for token := range int64(4) {
			works(token+1, first, second, first, second)
		}
		works(4, replica(b))

		watched.skip.Store(2) // The turn is taken, and then the store is away for a moment.
		works(5, first)
		works(6, second)

		oldest.Store(7)
		idp.down.Store(true)
		fails(t, send(t.Context(), first, "hi").err, "cannot get a token", true)
		idp.down.Store(false)
		idp.refused.Store(0)
		works(7, second, first)

		for stored := range watched.stored.Range {
			same(t, regexp.MustCompile(`Bearer|"r\d"|:r0`).MatchString(stored.(string)), false)
		}
	})
}

func TestATurnThatAReplicaDiedInRunsOut(t *testing.T) {
	var idp issuer
	var oldest, elapsed atomic.Int64
	_, c := idp.guard(t, upstream.OAuth{RefreshTokenFile: file(t, "r0")}, &oldest)
	dying := &spy{Store: storetest.Embedded(t)}
	o := upstream.Options{Store: dying, Secrets: secret.NewRing(secret.Secret{1}), Now: func() time.Time { return time.Now().Add(time.Duration(elapsed.Load())) }}
	first, second := agentWith(t, o, c), agentWith(t, o, c)
	oldest.Store(2)
	idp.down.Store(true)
	dying.skip.Store(2) // It never gives its turn back.
	fails(t, send(t.Context(), first, "hi").err, "cannot get a token", true)
	idp.down.Store(false)

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	same(t, []any{send(ctx, second, "hi").err != nil, idp.issued.Load()}, []any{true, int64(1)})
	elapsed.Add(int64(time.Minute))
	same(t, send(t.Context(), second, "hi"), completed("echo: hi"))
}
