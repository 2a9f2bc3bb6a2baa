package tokens

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

const noKey = "not signed by a current key"

func TestKeysRotateWithNoReload(t *testing.T) {
	for name, source := range map[string]func(*rig){"file": func(*rig) {}, "url": byURL, "discovery": byDiscovery} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, source)
			first := r.Mint(nil)
			r.accept(first)
			r.Rotate()
			second := r.Mint(nil)
			r.accept(second)
			r.accept(first)

			// After a quiet spell, not even the first use of a cached token passes.
			r.Retire()
			r.advance(2 * time.Minute)
			r.refuse(first, noKey)
			r.accept(second)

			// In steady use the keys are refreshed in the background.
			r.Rotate()
			r.Retire()
			r.advance(time.Minute)
			testwait.For(t, "the removed key to stop verifying", func() bool {
				_, err := r.verify(second)
				return err != nil
			})
			r.accept(r.Mint(nil))
		})
	}
}

func TestAThousandUnknownKeyIDsCauseOneFetchInAnInterval(t *testing.T) {
	r, stranger := newRig(t, byURL), tokentest.New(t).Key()
	r.accept(r.Mint(nil))
	for round := range int64(2) {
		var group sync.WaitGroup
		for worker := range 10 {
			group.Go(func() {
				key := stranger
				for i := range 100 {
					key.KeyID = fmt.Sprint(round, worker, i)
					_, err := r.verify(tokentest.Sign(t, key, "at+jwt", r.Payload(nil)))
					wantInvalid(t, err, noKey)
				}
			})
		}
		group.Wait()
		if got := r.Fetches.Load(); got != 2+round {
			t.Fatalf("after round %d there have been %d fetches", round, got)
		}
		r.advance(10 * time.Second)
	}
}

func TestKnownKeysOutliveAnOutageAndAReload(t *testing.T) {
	r := newRig(t, byDiscovery)
	r.accept(r.Mint(nil))
	r.Down.Store(true)
	r.advance(48 * time.Hour)
	r.accept(r.Mint(nil))
	r.config.SubjectPrefix = "corp:"
	r.reload()
	wantToken(t, r.accept(r.Mint(nil)), "corp:ana@ [] via corp:writer-bot")
	r.refuse(tokentest.Sign(t, tokentest.New(t).Key(), "at+jwt", r.Payload(nil)), noKey)
	if got := strings.Count(r.logged(), "status 503"); got != 1 {
		t.Errorf("the outage is logged %d times:\n%s", got, r.logged())
	}

	// Keys from one place say nothing of another.
	byURL(r)
	r.reload()
	r.wantUnavailable()
	r.Down.Store(false)
	r.advance(time.Second)
	r.accept(r.Mint(nil))
}

func (r *rig) wantUnavailable() {
	r.tb.Helper()
	if _, err := r.verify(r.Mint(nil)); fault.KindOf(err) != fault.Unavailable {
		r.tb.Errorf("got %v, want an Unavailable fault", err)
	}
}

func TestAProviderThatWasNeverUpIsNotAskedForEachToken(t *testing.T) {
	r := newRig(t, byURL, func(r *rig) { r.Down.Store(true) })
	for range 100 {
		r.wantUnavailable()
	}
	if got := r.Fetches.Load(); got != 1 {
		t.Errorf("there have been %d fetches", got)
	}
}

// serving makes the rig fetch its keys from handler.
func serving(t *testing.T, handler func(*rig, http.ResponseWriter, *http.Request)) func(*rig) {
	return func(r *rig) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { handler(r, w, req) }))
		t.Cleanup(server.Close)
		r.config.JWKSFile, r.config.JWKSURL = "", server.URL+"?secret=canary"
	}
}

func TestAProviderThatHangsStopsNeitherAStartNorKnownKeys(t *testing.T) {
	var hung atomic.Int64
	answer := make(chan struct{})
	r := newRig(t, serving(t, func(r *rig, w http.ResponseWriter, _ *http.Request) {
		hung.Add(1)
		defer hung.Add(-1)
		<-answer
		fmt.Fprintf(w, "%s", r.JWKS())
	}))
	defer close(answer)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.verifier.Verify(gone, r.Mint(nil), posts); !errors.Is(err, context.Canceled) {
		t.Errorf("a caller that has left gets %v", err)
	}
	answer <- struct{}{}
	r.accept(r.Mint(nil))

	r.advance(24 * time.Hour)
	r.accept(r.Mint(nil))
	testwait.For(t, "a refresh to hang", func() bool { return hung.Load() == 1 })
	if strings.Contains(r.logged(), "cannot be read") {
		t.Errorf("a known key waited for the fetch to time out:\n%s", r.logged())
	}
}

func TestBadAnswersGiveNoKeys(t *testing.T) {
	for logged, handler := range map[string]func(*rig, http.ResponseWriter, *http.Request){
		"limit of 1 MiB": func(r *rig, w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, string(r.JWKS()), strings.Repeat(" ", 1<<20))
		},
		"limit of 100": func(_ *rig, w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"keys": [`, strings.Repeat("{},", 100), "{}]}")
		},
		"status 302": func(r *rig, w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, r.JWKSURL, http.StatusFound)
		},
		"JWK Set": func(_ *rig, w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"error": "canary"}`) },
		"EOF":     func(*rig, http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		r := newRig(t, serving(t, handler))
		r.wantUnavailable()
		if log := r.logged(); !strings.Contains(log, logged) || strings.Contains(log, "canary") {
			t.Errorf("want %q and no secret in the log:\n%s", logged, log)
		}
	}
}

func TestDiscoveryMustNameTheIssuerAndASafePlace(t *testing.T) {
	const issuer = "https://login.example.com"
	for want, found := range map[string][2]string{
		"<nil>":           {issuer, "https://keys.example.com/jwks"},
		"calls itself":    {issuer + "/", issuer + "/jwks"},
		"an https URL":    {issuer, "http://login.example.com/jwks"},
		"no credentials":  {issuer, "https://a:b@login.example.com/jwks"},
		"jwks_uri: ":      {issuer, ""},
		"is on loopback,": {issuer, "http://127.0.0.1:1/jwks"},
	} {
		_, err := parseMetadata(issuer, fmt.Appendf(nil, `{"issuer": %q, "jwks_uri": %q}`, found[0], found[1]))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", found, err, want)
		}
	}
}

func TestABrokenKeyFileKeepsTheKeysAndAnEmptyListRemovesThem(t *testing.T) {
	r := newRig(t)
	raw := r.Mint(nil)
	check(t, os.WriteFile(r.JWKSFile, r.JWKS()[:20], 0o600))
	r.advance(time.Second)
	r.accept(raw)
	if _, err := New([]Issuer{r.config}, r.verifier, Options{}); err == nil {
		t.Error("a reload accepts the broken file")
	}
	check(t, os.WriteFile(r.JWKSFile, []byte(`{"keys": []}`), 0o600))
	r.advance(time.Second)
	r.refuse(raw, noKey)
}
