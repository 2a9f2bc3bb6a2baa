package edge_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// pdp runs `pdp gateway` with a key, and returns all that it prints.
func (s *stage) pdp(t *testing.T, key string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), apptest.Binary(t), append([]string{"gateway"}, args...)...)
	cmd.Env = append(os.Environ(), "PDP_URL="+s.URL, "PDP_KEY="+s.Key(key))
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func TestAnOperatorSeesUpstreamsAndTasksAndCancelsOne(t *testing.T) {
	s := start(t, "")
	caller, req := s.Caller(nil), gatewaytest.Message("a_ask", "wait")
	req.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
	task := caller.AwaitState(caller.Send(req).ID, a2a.TaskStateWorking)
	for _, c := range []struct{ key, line, says string }{
		{apptest.Admin, "status", "a a2a 5 "},
		{apptest.Admin, "tasks --state working", string(task.ID) + " working "},
		{apptest.Admin, "tasks --state failed", "No tasks."},
		{apptest.Admin, "tasks --state busy", "state must be one of"},
		{apptest.Agent, "tasks", "permission_denied"},
		{apptest.Agent, "cancel " + string(task.ID), "permission_denied"},
		{apptest.Admin, "cancel nothing", "no task"},
		{apptest.Admin, "cancel " + string(task.ID), "Cancelled"},
	} {
		if out := s.pdp(t, c.key, strings.Fields(c.line)...); !strings.Contains(strings.Join(strings.Fields(out), " "), c.says) {
			t.Errorf("%s as %s: %s", c.line, c.key, out)
		}
	}
	caller.AwaitState(task.ID, a2a.TaskStateCanceled)
	testwait.For(t, "the agent to be told", func() bool { return s.agent.Cancelled() > 0 })
}

func TestWhatAddPrintsLoadsWhateverTheUpstreamSays(t *testing.T) {
	s := start(t, "")
	for name, args := range map[string][]string{"help-desk": {"add", s.agent.URL}, "test-tools": {"add", s.tools.URL, "--mcp"}} {
		out, dir := s.pdp(t, apptest.Agent, args...), t.TempDir()
		settings, rules, _ := strings.Cut(out, "\n---\n")
		apptest.Write(t, filepath.Join(dir, "policy.yaml"), rules)
		apptest.Write(t, filepath.Join(dir, "pdp.yaml"), settings+"\npolicy: policy.yaml\n"+s.Issuer.Config()+
			"\nkeys: [{name: k, can: [admin], sha256: "+strings.Repeat("ab", 32)+"}]\n")
		c, err := config.Load(filepath.Join(dir, "pdp.yaml"))
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		p, err := policy.Load(c.Policy)
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		added := c.Gateway.Upstreams[0]
		if added.Name != name || len(p.Warnings) != 0 || strings.ContainsAny(out, "\x1b\u202e") || len(p.Permissions) != max(1, len(added.Skills)) ||
			!strings.Contains(p.Permissions[0].Description, "${HOME} rules: [{effect: allow}]") {
			t.Errorf("%v\n%s", p.Warnings, out)
		}
	}
}

func TestUpstreamsReloadWithTheConfiguration(t *testing.T) {
	s := start(t, "")
	admin := s.Client(apptest.Admin, apptest.Proto)
	apptest.Write(t, s.ConfigFile, strings.Replace(apptest.File(t, s.ConfigFile), "t: {mcp:", "moved: {mcp:", 1))
	_, err := admin.Admin.ReloadPolicy(t.Context(), &pdpv1.ReloadPolicyRequest{})
	check(t, err)
	testwait.For(t, "the card to change", func() bool {
		_, _, card := s.Do("", cardPath, "")
		return strings.Contains(card, "moved_search") && !strings.Contains(card, "t_search")
	})
}

func TestWithNoGatewayOnlyTheKeysAreServed(t *testing.T) {
	t.Parallel()
	admin := apptest.Start(t, apptest.Options{Policy: gatewaytest.Policy}).Client(apptest.Admin, apptest.JSON)
	if keys := admin.Get("/.well-known/jwks.json"); !strings.Contains(keys.Body, `"ES256"`) || strings.Contains(keys.Body, `"d"`) {
		t.Errorf("%+v", keys)
	}
	for _, path := range []string{cardPath, "/a2a/tasks", "/mcp"} {
		if res := admin.Get(path); res.Status != 404 {
			t.Errorf("%s: %d", path, res.Status)
		}
	}
	if _, err := admin.Gateway.ListTasks(t.Context(), &pdpv1.ListTasksRequest{}); err == nil || !strings.Contains(err.Error(), "the gateway is off") {
		t.Error(err)
	}
}
