package upstream_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

var eager = upstream.Options{Refresh: 5 * time.Millisecond}

func TestOnlyMappedSkillsWithValidIDsArePublished(t *testing.T) {
	whole := upstreamtest.Start(t, options{Skills: []string{"b", "a", "a", "no spaces", ""}}).Config("whole")
	whole.Data = map[string]string{"id": "arguments.postId", "note": "arguments.?note"}
	whole.Skills = map[string]upstream.Mapping{"b": {Permission: "other.do", Restricted: true}}
	part := upstreamtest.Start(t, options{Protocol: upstreamtest.MCP, Skills: []string{"read", "drop"}}).Config("part")
	part.Permission, part.Skills = "", map[string]upstream.Mapping{"read": {Permission: "db.read"}, "gone": {Permission: "db.read"}}
	pool := ready(t, upstream.Options{}, whole, part)
	same(t, published(pool), "part_read whole_a whole_b")

	read, a, b := pool.Catalogue().Skill("part_read"), pool.Catalogue().Skill("whole_a"), pool.Catalogue().Skill("whole_b")
	same(t, []any{read.Tool.Name, read.Card.ID, read.Permission, read.Upstream.Pipeline}, []any{"read", "part_read", "db.read", "default"})
	same(t, []any{b.Permission, b.Restricted, b.Instance == nil, a.Permission}, []any{"other.do", true, true, upstreamtest.Permission})
	data, err := a.Instance.Build(map[string]any{"postId": 7.0})
	same(t, []any{data.AsMap(), err}, []any{map[string]any{"id": 7.0}, nil})
	_, err = a.Instance.Build(nil)
	same(t, fmt.Sprint(err), "arguments must give the instance's id, as arguments.postId")
}

func TestTheCatalogueChangesOnlyWithItsUpstreams(t *testing.T) {
	var grown atomic.Bool
	server := upstreamtest.Start(t, options{Card: func(card *a2a.AgentCard) {
		if grown.Load() {
			card.Skills = append(card.Skills, a2a.AgentSkill{ID: "more"})
		}
	}})
	pool := ready(t, eager, server.Config("up"))
	first := pool.Catalogue()
	same(t, pool.Set(t.Context(), []upstream.Config{server.Config("up")}), nil)
	testwait.For(t, "a refresh", func() bool { return pool.Checked("up").After(first.Upstreams["up"].Checked) })
	same(t, pool.Catalogue() == first, true)

	server.Down.Store(true)
	testwait.For(t, "the problem", func() bool { return strings.Contains(pool.Catalogue().Upstreams["up"].Problem, "503") })
	same(t, published(pool), "up_echo")
	grown.Store(true)
	server.Down.Store(false)
	testwait.For(t, "the new skill", func() bool { return published(pool) == "up_echo up_more" })
	same(t, pool.Set(t.Context(), nil), nil)
	same(t, published(pool), "")
}

func TestSetAppliesAtOnceOrNotAtAll(t *testing.T) {
	server := upstreamtest.Start(t, options{})
	c := server.Config("up")
	c.Auth.BearerFile = file(t, "one")
	pool := ready(t, upstream.Options{}, c)
	c.Permission = "other.do"
	same(t, os.WriteFile(c.Auth.BearerFile, []byte("two\n"), 0o600), nil)
	same(t, pool.Set(t.Context(), []upstream.Config{c}), nil)
	skill := pool.Catalogue().Skill("up_echo")
	same(t, send(t.Context(), skill.Upstream.Agent, "hi"), completed("echo: hi"))
	same(t, []string{skill.Permission, server.Turns()[0].Header.Get("Authorization")}, []string{"other.do", "Bearer two"})

	for says, change := range map[string]func(*upstream.Config){
		"cannot be read": func(c *upstream.Config) { c.Auth.BearerFile = c.Auth.BearerFile + "canary" },
		"one line":       func(c *upstream.Config) { c.Auth.BearerFile = file(t, "canary\ncanary") },
		"no certificate": func(c *upstream.Config) { c.TLS.CA = file(t, "canary") },
		"public key":     func(c *upstream.Config) { c.CardKey = file(t, "canary") },
	} {
		bad := server.Config("bad")
		change(&bad)
		if text := fmt.Sprint(pool.Set(t.Context(), []upstream.Config{bad})); !strings.Contains(text, says) || strings.Contains(text, "canary") {
			t.Errorf("want %q, got %s", says, text)
		}
		same(t, published(pool), "up_echo")
	}
}

func TestASilentUpstreamHoldsUpNoOther(t *testing.T) {
	hang := func(http.Handler) http.Handler {
		return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	}
	silent := upstreamtest.Start(t, options{Wrap: hang}).Config("silent")
	pool := running(t, upstream.Options{Timeout: time.Hour}, silent, upstreamtest.Start(t, options{}).Config("up"))
	testwait.For(t, "the other", func() bool { return published(pool) == "up_echo" })
	same(t, pool.Ready(), false)
	same(t, send(t.Context(), pool.Catalogue().Upstreams["up"].Agent, "hi"), completed("echo: hi"))
	fails(t, send(t.Context(), pool.Catalogue().Upstreams["silent"].Agent, "hi").err, "not been read", true)

	tools := upstreamtest.Start(t, options{Protocol: upstreamtest.MCP, Wrap: hang}).Config("tools")
	for _, u := range ready(t, upstream.Options{Timeout: 20 * time.Millisecond}, silent, tools).Catalogue().Upstreams {
		same(t, strings.Contains(u.Problem, "in time"), true)
	}
}

func TestScreenRewritesOrWithholdsASkill(t *testing.T) {
	var screened atomic.Int64
	o := eager
	o.Screen = func(pipeline string, s *upstream.Skill) error {
		if screened.Add(1); s.Remote == "bad" {
			return errors.New("withheld")
		}
		s.Tool.Description += pipeline
		return nil
	}
	pool := ready(t, o, upstreamtest.Start(t, options{Protocol: upstreamtest.MCP, Skills: []string{"good", "bad"}}).Config("up"))
	testwait.For(t, "a refresh", func() bool { return screened.Load() > 4 })
	same(t, published(pool), "up_good")
	same(t, pool.Catalogue().Skills[0].Tool.Description, "Does good.default")
}

func TestACardIsFoundFromABaseOrItsOwnURL(t *testing.T) {
	server := upstreamtest.Start(t, options{Wrap: func(http.Handler) http.Handler {
		mux := http.NewServeMux()
		for _, path := range []string{"/team/.well-known/agent-card.json", "/card.json", "/card"} {
			mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, `{"url": "/rpc", "protocolVersion": "0.3.0", "securitySchemes": {"x": {"type": "new"}}}`)
			})
		}
		return mux
	}})
	for _, path := range []string{"/team", "/team/", "/card.json", "/card"} {
		offer, err := upstream.Discover(t.Context(), upstream.Config{URL: server.URL + path})
		same(t, err, nil)
		same(t, *offer.Endpoint, a2a.AgentInterface{URL: server.URL + "/rpc", ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: "0.3"})
	}
	_, err := upstream.Discover(t.Context(), upstream.Config{URL: server.URL})
	same(t, strings.Contains(fmt.Sprint(err), "404"), true)
}

func TestAPinnedKeyMustHaveSignedTheCard(t *testing.T) {
	ring := secret.NewRing(secret.Secret{})
	key, other := tokens.NewSigningKey(ring, "a"), tokens.NewSigningKey(ring, "b")
	signer, err := a2acrypto.NewSigner(a2acrypto.SignerConfig{PrivateKey: key.Private, KeyID: key.ID})
	same(t, err, nil)
	signing := func(after func(*a2a.AgentCard)) string {
		return upstreamtest.Start(t, options{Card: func(card *a2a.AgentCard) {
			raw, _ := json.Marshal(card)
			signature, _ := signer.Sign(t.Context(), raw)
			card.Signatures = append(card.Signatures, *signature)
			after(card)
		}}).URL
	}
	der, _ := x509.MarshalPKIXPublicKey(key.Private.Public())
	asPEM, good := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), signing(func(*a2a.AgentCard) {})
	for i, c := range []struct {
		url  string
		key  []byte
		says string
	}{
		{good, asPEM, "<nil>"},
		{good, tokens.JWKS(other, key), "<nil>"},
		{good, tokens.JWKS(other), "not signed"},
		{signing(func(card *a2a.AgentCard) { card.Skills[0].ID = "changed" }), asPEM, "not signed"},
		{signing(func(card *a2a.AgentCard) { card.Signatures = nil }), asPEM, "not signed"},
	} {
		if _, err := upstream.Discover(t.Context(), upstream.Config{URL: c.url, CardKey: file(t, string(c.key))}); !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("card %d: want %q, got %v", i, c.says, err)
		}
	}
}
