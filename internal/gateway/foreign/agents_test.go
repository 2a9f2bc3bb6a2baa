package foreign

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// script returns the command that runs a program of testdata.
func script(t *testing.T, language, name string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), apptest.Path(t, "clients/python/.venv/bin/python"), "testdata/"+name+".py")
	if language == "typescript" {
		// Node looks for modules beside the script.
		dir := t.TempDir()
		apptest.Write(t, filepath.Join(dir, name+".mjs"), apptest.File(t, "internal/gateway/foreign/testdata/"+name+".mjs"))
		if err := os.Symlink(apptest.Path(t, "clients/typescript/node_modules"), filepath.Join(dir, "node_modules")); err != nil {
			t.Fatal(err)
		}
		cmd = exec.CommandContext(t.Context(), "node", filepath.Join(dir, name+".mjs"))
	}
	return cmd
}

// start runs an agent of testdata, whose output begins with its URL.
func start(t *testing.T, language string) (url string, output *apptest.Log) {
	cmd := script(t, language, "agent")
	output, complaints := new(apptest.Log), new(apptest.Log)
	cmd.Stdout, cmd.Stderr = output, complaints
	if err := cmd.Start(); err != nil {
		t.Fatalf("start the agent (has `make sdks` run?): %v", err)
	}
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() { // It reports the signal that ends it.
			t.Logf("the agent's standard error:\n%s", complaints)
		}
	})
	testwait.For(t, "the agent to listen (has `make sdks` run?)", func() (found bool) {
		url, _, found = strings.Cut(output.String(), "\n")
		return found
	})
	return url, output
}

func TestATaskTakesTurnsStreamsAndIsCancelled(t *testing.T) {
	for _, language := range []string{"typescript", "python"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			url, output := start(t, language)
			for _, version := range []string{"1.0", "0.3"} {
				t.Run(version, func(t *testing.T) {
					g := gatewaytest.Start(t, gatewaytest.Options{Upstreams: "a: {a2a: " + url + "/" + version + ".json, permission: agent.ask}"})
					play(t, g.Caller(nil), output)
				})
			}
		})
	}
}

func play(t *testing.T, caller *gatewaytest.Caller, output *apptest.Log) {
	say := func(id a2a.TaskID, words string, want a2a.TaskState) *a2a.Task {
		t.Helper()
		req := gatewaytest.Message("a_plan", words)
		req.Message.TaskID = id
		task := caller.Send(req)
		if task.Status.State != want {
			t.Fatalf("after %q the task is %s, want %s", words, task.Status.State, want)
		}
		return task
	}
	if why := upstreamtest.Text(say("", "refuse", a2a.TaskStateFailed).Status.Message.Parts); !strings.Contains(why, "Not that.") {
		t.Errorf("a refusal comes through as %q", why)
	}

	id := say("", "Plan a trip", a2a.TaskStateInputRequired).ID
	say(id, "refuse", a2a.TaskStateInputRequired)
	if plan := say(id, "Oslo", a2a.TaskStateCompleted).Artifacts; len(plan) != 1 || upstreamtest.Text(plan[0].Parts) != "Take the train to Oslo" {
		t.Errorf("the plan is %+v", plan)
	}

	before := strings.Count(output.String(), "cancelled")
	if _, err := caller.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: say("", "Plan a trip", a2a.TaskStateInputRequired).ID}); err != nil {
		t.Fatal(err)
	}
	testwait.For(t, "the agent to cancel", func() bool { return strings.Count(output.String(), "cancelled") > before })
}
