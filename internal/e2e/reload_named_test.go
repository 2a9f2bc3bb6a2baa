package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect/v2"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestAChangeToOnlyANamedFileIsNoticed(t *testing.T) {
	t.Parallel()
	verifier, err := standardwebhooks.NewWebhook(hookSecret)
	check(t, err)
	var seen sync.Map // The paths that have been called with the new credential.
	far := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if req.Header.Get("Authorization") == "Bearer new" || verifier.Verify(body, req.Header) == nil {
			seen.Store(strings.Split(req.URL.Path, "/")[1], true)
		}
		_, _ = io.WriteString(w, "{}")
	}))
	t.Cleanup(far.Close)

	options := blog(t)
	options.Config = fmt.Sprintf(`
webhooks: [{url: %[1]s/hook, secret_file: hook}]
pipelines: {guarded: [{http: flag, url: %[1]s/detector, bearer_file: detector}]}
gateway: {audience: gateway, upstreams: {a: {mcp: %[1]s/upstream, permission: post.list, auth: {bearer_file: upstream}}}}`, far.URL)
	d := apptest.New(t, options)
	for file, text := range map[string]string{"hook": "whsec_" + strings.Repeat("A", 32), "detector": "old", "upstream": "old"} {
		apptest.Write(t, filepath.Join(d.Dir, file), text)
	}
	r := d.Start()
	for i, c := range []struct {
		file, text string
		use        func()
	}{
		{"hook", hookSecret, func() { askToPublish(r, 1) }},
		{"detector", "new", func() {
			r.Client(apptest.Agent, apptest.JSON).Post("/pdp.v1.DecisionService/Inspect", `{"value": "hello", "pipeline": "guarded"}`)
		}},
		{"upstream", "new", func() {}},
	} {
		apptest.Write(t, filepath.Join(d.Dir, c.file), c.text)
		testwait.For(t, c.file+" to be reloaded", func() bool { return strings.Count(r.Log.String(), "msg=reloaded") > i })
		c.use()
		testwait.For(t, c.file+" to be used", func() bool {
			_, ok := seen.Load(c.file)
			return ok
		})
	}
}

func TestMendingANamedFileLoadsTheConfigurationThatItHeldUp(t *testing.T) {
	for name, c := range map[string]struct{ section, text string }{
		"secret_file": {"webhooks: [{url: 'https://hooks.invalid', secret_file: late}]", hookSecret},
		"jwks_file":   {"issuers: [{issuer: login, jwks_file: late}]", string(tokentest.New(t).JWKS())},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := apptest.Start(t, apptest.Options{Policy: open})
			agent := r.Client(apptest.Agent, apptest.JSON)
			apptest.Write(t, r.ConfigFile, regexp.MustCompile(`.*"agent".*`).ReplaceAllString(apptest.File(t, r.ConfigFile), c.section))
			r.Log.Await("the last good configuration and keys stay in force")
			apptest.Write(t, filepath.Join(r.Dir, "late"), c.text)
			r.Log.Await("msg=reloaded")
			refused(t, agent, plain(), connect.CodeUnauthenticated, "not one of those")
		})
	}
}
