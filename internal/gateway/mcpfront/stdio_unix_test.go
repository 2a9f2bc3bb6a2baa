//go:build unix

package mcpfront_test

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func isRunning(pid string) bool {
	number, err := strconv.Atoi(pid)
	return err == nil && syscall.Kill(number, 0) == nil
}

func TestEachCallerHasAProcessUpToTheBound(t *testing.T) {
	eachRevision(t, func(t *testing.T, revision string) {
		g := start(t, stdio()+", permission: agent.ask, max_processes: 2")
		as := func(subject string) client { return connect(t, revision, g.Token(tokentest.Claims{"sub": subject}), g) }
		ana, bob, cy := as("ana"), as("bob"), as("cy")
		pids := []string{ana.call("up_pid"), bob.call("up_pid")}
		if pids[0] == pids[1] || !isRunning(pids[0]) || !isRunning(pids[1]) {
			t.Fatalf("ana and bob have the processes %q", pids)
		}
		as("ana").expect("up_pid", pids[0])
		ana.expect("up_askAside", "hello Ana")
		cy.expect("up_pid", "error: max_processes")

		bob.expect("up_exit", "error: may or may not have run")
		g.Log.Await("out of cheese")
		bob.expect("up_count", "error: is gone")
		testwait.For(t, "room for a process", func() bool { return isRunning(cy.call("up_pid")) })
		pids = append(pids, cy.call("up_pid"))
		if err := g.Stop(); err != nil || slices.ContainsFunc(pids, isRunning) {
			t.Errorf("one of %q outlived the gateway: %v", pids, err)
		}
	})
}

func TestAProcessGetsNoShellAndNoneOfPdpsEnvironment(t *testing.T) {
	t.Parallel()
	g := start(t, stdio()+", permission: agent.ask")
	said := connect(t, withSession, g.Token(nil), g).call("up_env")
	names := regexp.MustCompile(`"\w+=`).FindAllString(said, -1)
	slices.Sort(names)
	if !strings.HasPrefix(said, `["$HOME; exit"]`) || !slices.Equal(names, []string{`"API_TOKEN=`, `"PATH=`, `"SERVE_TOOLS=`}) || len(os.Environ()) < 2 {
		t.Errorf("the process has %s", said)
	}
	if strings.Contains(said, "an-upstream-credential") {
		t.Errorf("the caller learned the upstream's credential: %s", said)
	}
}

func TestASharedProcessServesAllCallersAndAsksNoneOfThem(t *testing.T) {
	eachRevision(t, func(t *testing.T, revision string) {
		g := start(t, stdio()+", permission: agent.ask, shared: true")
		ana, bob := connect(t, revision, g.Token(nil), g), connect(t, revision, g.Token(tokentest.Claims{"sub": "bob"}), g)
		bob.expect("up_pid", ana.call("up_pid"))
		if said := ana.call("up_askAside"); !strings.HasPrefix(said, "no answer") {
			t.Errorf("a shared process got %q", said)
		}
		// Both use the same progress token at the same time.
		done := make(chan string)
		go func() { done <- bob.call("up_steps") }()
		if got := ana.call("up_steps") + <-done; got != "donedone" {
			t.Fatal(got)
		}
		testwait.For(t, "each caller's own progress", func() bool { return ana.progress.Load() == 30 && bob.progress.Load() == 30 })
		ana.expect("up_exit", "error: may or may not have run")
		bob.expect("up_count", "1")
	})
}

func TestAnIdleProcessIsStopped(t *testing.T) {
	t.Parallel()
	g := start(t, stdio()+", permission: agent.ask, idle_timeout: 1s")
	early := connect(t, withSession, g.Token(nil), g)
	pid := early.call("up_pid")
	testwait.For(t, "the process to stop", func() bool { return !isRunning(pid) })
	early.expect("up_count", "error: because it was idle")
	pid = early.call("up_pid")
	testwait.For(t, "the next process to stop", func() bool { return !isRunning(pid) })
	// A client that began afterwards cannot be relying on it.
	connect(t, withSession, g.Token(nil), g).expect("up_count", "1")
}
