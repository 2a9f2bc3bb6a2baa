package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// closed is the policy open with a last line that denies everything.
const closed = open + "\n  - {id: none, effect: deny, permissions: [doc.list]}"

func reload(t *testing.T, replica *apptest.Replica) (string, error) {
	res, err := replica.Client(apptest.Admin, apptest.JSON).Admin.ReloadPolicy(t.Context(), new(pdpv1.ReloadPolicyRequest))
	return res.GetPolicyRevision(), err
}

func awaitDecision(t *testing.T, replica *apptest.Replica, want string) {
	t.Helper()
	awaitSummary(t, replica.Client(apptest.Agent, apptest.JSON), plain(), want)
}

func TestReloadPolicyIsInForceOnReturn(t *testing.T) {
	replica := apptest.Start(t, apptest.Options{Policy: open})
	client := replica.Client(apptest.Agent, apptest.JSON)
	before := client.Ask(plain()).GetPolicyRevision()
	apptest.Write(t, replica.PolicyFile, closed)
	revision, err := reload(t, replica)
	if d := client.Ask(plain()); err != nil || revision == before || d.GetPolicyRevision() != revision || summary(d) != "deny_rule" {
		t.Errorf("after a reload to %q (%v), got %v", revision, err, d)
	}
}

func TestABrokenEditLeavesTheLastGoodPolicy(t *testing.T) {
	t.Parallel()
	replica := apptest.Start(t, apptest.Options{Policy: closed})
	client := replica.Client(apptest.Agent, apptest.JSON)
	revision := client.Ask(plain()).GetPolicyRevision()
	apptest.Write(t, replica.PolicyFile, strings.Replace(closed, "deny", "deyn", 1))
	replica.Log.Await("the last good policy stays in force")
	replica.Log.Await("policy.yaml:5:")
	_, err := reload(t, replica)
	wantError(t, err, connect.CodeFailedPrecondition, "policy.yaml:5:")
	wantError(t, err, connect.CodeFailedPrecondition, revision)
	wantDecision(t, client.Ask(plain()), "deny_rule")

	check(t, os.RemoveAll(filepath.Dir(replica.PolicyFile)))
	_, err = reload(t, replica)
	wantError(t, err, connect.CodeFailedPrecondition, revision)
	wantDecision(t, client.Ask(plain()), "deny_rule")

	apptest.Write(t, replica.PolicyFile, open)
	awaitDecision(t, replica, "granted")
}

func TestChangesAreNoticedHoweverTheyAreMade(t *testing.T) {
	for name, save := range map[string]func(t *testing.T, file, text string){
		"in place": func(t *testing.T, file, text string) { apptest.Write(t, file, text) },
		"by rename": func(t *testing.T, file, text string) {
			apptest.Write(t, file+"~", text)
			rename(t, file+"~", file)
		},
		"by a swap of links, as Kubernetes does": func(t *testing.T, file, text string) {
			dir := filepath.Dir(file)
			version, err := os.MkdirTemp(dir, "..version")
			check(t, err)
			apptest.Write(t, filepath.Join(version, filepath.Base(file)), text)
			check(t, os.Symlink(filepath.Base(version), filepath.Join(dir, "..next")))
			rename(t, filepath.Join(dir, "..next"), filepath.Join(dir, "..data"))
			if _, err := os.Readlink(file); err != nil {
				check(t, os.Remove(file))
				check(t, os.Symlink(filepath.Join("..data", filepath.Base(file)), file))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			deployment := apptest.New(t, apptest.Options{})
			save(t, deployment.PolicyFile, open)
			replica := deployment.Start()
			save(t, replica.PolicyFile, closed)
			awaitDecision(t, replica, "deny_rule")
			save(t, replica.PolicyFile, open)
			awaitDecision(t, replica, "granted")
		})
	}
}

func TestANewFileInThePolicysFolderIsNoticed(t *testing.T) {
	t.Parallel()
	replica := apptest.Start(t, apptest.Options{Policy: open})
	apptest.Write(t, filepath.Join(filepath.Dir(replica.PolicyFile), "stop.yaml"),
		"version: 1\nrules: [{id: none, effect: deny, permissions: [doc.list]}]")
	awaitDecision(t, replica, "deny_rule")
}

func TestARemovedKeyStopsWorkingOnAnOpenConnection(t *testing.T) {
	t.Parallel()
	replica := apptest.Start(t, apptest.Options{Policy: open})
	client := replica.Client(apptest.Agent, apptest.GRPC)
	wantDecision(t, client.Ask(plain()), "granted")
	edited := regexp.MustCompile(`.*"agent".*`).ReplaceAllString(apptest.File(t, replica.ConfigFile), "public_url: https://pdp.example.com")
	apptest.Write(t, replica.ConfigFile, edited)
	replica.Log.Await("msg=reloaded")
	replica.Log.Await(`need a restart" settings=[public_url]`)
	refused(t, client, plain(), connect.CodeUnauthenticated, "not one of those")
}

// editUnseen turns the policy closed into one that grants. It keeps the file's size and time, so watching cannot see it.
func editUnseen(t *testing.T, file string) {
	info, err := os.Stat(file)
	check(t, err)
	apptest.Write(t, file, strings.Replace(closed, "effect: deny, ", "effect: allow,", 1))
	check(t, os.Chtimes(file, info.ModTime(), info.ModTime()))
}

func TestReloadPolicyTellsTheOtherReplicas(t *testing.T) {
	deployment := apptest.New(t, apptest.Options{Policy: closed, Redis: storetest.StartRedis(t)})
	a, b := deployment.Start(), deployment.Start()
	// The second round is past any reload that a new subscription causes.
	for range 2 {
		seen := strings.Count(b.Log.String(), "msg=reloaded")
		_, err := reload(t, a)
		check(t, err)
		testwait.For(t, "the other to reload", func() bool { return strings.Count(b.Log.String(), "msg=reloaded") > seen })
	}
	editUnseen(t, a.PolicyFile)
	_, err := reload(t, a)
	check(t, err)
	awaitDecision(t, b, "granted")
}

func TestSIGHUPReloads(t *testing.T) {
	replica := apptest.New(t, apptest.Options{Policy: closed}).Launch()
	editUnseen(t, replica.PolicyFile)
	check(t, replica.Process.Signal(syscall.SIGHUP))
	awaitDecision(t, replica, "granted")
}
