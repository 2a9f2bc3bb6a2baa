package e2e

import (
	"os"
	"regexp"
	"testing"

	"connectrpc.com/connect/v2"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestARemovedKeyStopsWorkingWhateverElseIsBroken(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*testing.T, *apptest.Replica)
		says  string
	}{
		"the policy": {func(t *testing.T, r *apptest.Replica) { apptest.Write(t, r.PolicyFile, "version: [") }, "last good policy"},
		"the certificate": {
			func(t *testing.T, r *apptest.Replica) { check(t, os.Remove(tlsFile(r, "cert.pem"))) }, "last good certificate",
		},
		"a policy that is held open": {func(t *testing.T, r *apptest.Replica) {
			file, err := os.Create(r.PolicyFile)
			check(t, err)
			t.Cleanup(func() { check(t, file.Close()) })
		}, "last good policy"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := apptest.Start(t, apptest.Options{Policy: closed, TLS: true, Keys: map[string]string{"leaked": "can: [decide, assert]"}})
			leaked := r.Client("leaked", apptest.GRPC)
			c.spoil(t, r)
			r.Log.Await(c.says)
			wantDecision(t, leaked.Ask(plain()), "deny_rule")

			apptest.Write(t, r.ConfigFile, regexp.MustCompile(`.*"leaked".*`).ReplaceAllString(apptest.File(t, r.ConfigFile), ""))
			testwait.For(t, "the key to be refused", func() bool {
				_, err := leaked.Decisions.Decide(t.Context(), plain())
				return connect.CodeOf(err) == connect.CodeUnauthenticated
			})
			_, err := reload(t, r)
			wantError(t, err, connect.CodeFailedPrecondition, c.says)
			wantError(t, err, connect.CodeFailedPrecondition, "keys and issuers were reloaded")
			wantDecision(t, r.Client(apptest.Agent, apptest.JSON).Ask(plain()), "deny_rule")
		})
	}
}

func TestANewDenyRuleTakesEffectWhileTheConfigurationIsBroken(t *testing.T) {
	t.Parallel()
	r := apptest.Start(t, apptest.Options{Policy: open})
	apptest.Write(t, r.ConfigFile, "keys: [")
	r.Log.Await("the last good configuration and keys stay in force")
	apptest.Write(t, r.PolicyFile, closed)
	awaitDecision(t, r, "deny_rule")
}
