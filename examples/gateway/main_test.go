package main

import (
	"crypto/sha256"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/clients/go/pdpmcp"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

// start runs the example's upstreams, gateway section and policy, on ports of the test's own.
func start(t *testing.T) (g *gatewaytest.Gateway, token string) {
	behind := httptest.NewUnstartedServer(nil)
	behind.Config.Handler = upstreams("http://" + behind.Listener.Addr().String())
	behind.Start()
	t.Cleanup(behind.Close)
	_, section, _ := strings.Cut(apptest.File(t, "examples/gateway/pdp.yaml"), "  upstreams:\n")
	section, _, _ = strings.Cut(section, "\nkeys:")
	g = gatewaytest.Start(t, gatewaytest.Options{
		Upstreams: strings.ReplaceAll(section, "http://127.0.0.1:8480", behind.URL),
		Options: apptest.Options{
			Policy: apptest.File(t, "examples/gateway/policy.yaml"),
			Keys:   map[string]string{"dana": "person: {id: dana, tenant: acme, roles: [finance]}"},
		},
	})
	return g, g.Token(tokentest.Claims{"scope": "trip:plan refund:create"})
}

func TestTheConfigurationLoadsAndIsTheOneInTheGuide(t *testing.T) {
	t.Setenv("ISSUER", "https://login.example.com")
	t.Setenv("DANA_KEY_SHA256", fmt.Sprintf("%x", sha256.Sum256([]byte("key"))))
	c, err := config.Load("pdp.yaml")
	if err != nil || len(c.Gateway.Upstreams) != 2 {
		t.Fatalf("%+v, %v", c, err)
	}
	_, block, found := strings.Cut(apptest.File(t, "docs/gateway.md"), "```yaml\n")
	if block, _, _ = strings.Cut(block, "```"); !found || !strings.Contains(apptest.File(t, "examples/gateway/pdp.yaml"), block) {
		t.Errorf("the guide's first section is not the example's:\n%s", block)
	}
}

func TestTheOfficialClientsOfOtherLanguagesVerifyTheCardsAndPlanATrip(t *testing.T) {
	t.Parallel()
	g, token := start(t)
	// Node looks for modules beside the script.
	dir := t.TempDir()
	apptest.Write(t, filepath.Join(dir, "client.mjs"), apptest.File(t, "examples/gateway/client.mjs"))
	if err := os.Symlink(apptest.Path(t, "clients/typescript/node_modules"), filepath.Join(dir, "node_modules")); err != nil {
		t.Fatal(err)
	}
	const want = "skills: billing_refund travel_plan\nTASK_STATE_INPUT_REQUIRED\n" +
		"chunk: Take the train to Oslo.\nchunk: Stay two nights.\nTASK_STATE_COMPLETED\n"
	for language, command := range map[string][]string{
		"typescript": {"node", filepath.Join(dir, "client.mjs")},
		"python":     {apptest.Path(t, "clients/python/.venv/bin/python"), "client.py"},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			var complaints strings.Builder
			cmd := exec.CommandContext(t.Context(), command[0], command[1], g.URL)
			cmd.Env, cmd.Stderr = append(os.Environ(), "TOKEN="+token, "no_proxy=127.0.0.1"), &complaints
			if out, err := cmd.Output(); err != nil || string(out) != want {
				t.Errorf("%v (has `make sdks` run?)\n%s%s", err, out, &complaints)
			}
		})
	}
}

func TestTheGoClientPlansATripOverEveryBinding(t *testing.T) {
	t.Parallel()
	g, token := start(t)
	for _, binding := range gatewaytest.Bindings() {
		t.Run(string(binding), func(t *testing.T) {
			caller := g.Dial(binding, token)
			task := caller.Send(gatewaytest.Message("travel_plan", "Plan a trip"))
			if task.Status.State != a2a.TaskStateInputRequired || task.Status.Message.Parts[0].Text() != "Where to?" {
				t.Fatalf("%+v", task.Status)
			}
			answer := gatewaytest.Message("", "Oslo")
			answer.Message.TaskID = task.ID
			var chunks []string
			for event, err := range caller.SendStreamingMessage(t.Context(), answer) {
				if err != nil {
					t.Fatal(err)
				}
				if update, ok := event.(*a2a.TaskArtifactUpdateEvent); ok {
					chunks = append(chunks, update.Artifact.Parts[0].Text())
				}
			}
			if !slices.Equal(chunks, []string{"Take the train to Oslo. ", "Stay two nights."}) {
				t.Errorf("chunks: %q", chunks)
			}
			if done := caller.AwaitState(task.ID, a2a.TaskStateCompleted); len(done.Artifacts) != 1 {
				t.Errorf("artifacts: %+v", done.Artifacts)
			}
		})
	}
}

func TestTheMCPClientPlansATripAndRefundsOnceApproved(t *testing.T) {
	t.Parallel()
	g, token := start(t)
	session := g.MCP(token)
	call := func(tool string, arguments map[string]any) (failed bool, text string, structured map[string]any) {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			t.Fatal(err)
		}
		for _, content := range result.Content {
			text += content.(*mcp.TextContent).Text
		}
		structured, _ = result.StructuredContent.(map[string]any)
		if problem, refused := result.Meta[pdpmcp.ProblemKey].(map[string]any); refused {
			structured = problem
		}
		return result.IsError, text, structured
	}

	failed, text, asked := call("travel_plan", map[string]any{"message": "Plan a trip"})
	if !failed || asked["state"] != "input_required" || !strings.Contains(text, fmt.Sprint(asked["taskId"])) || !strings.HasSuffix(text, "Where to?") {
		t.Fatalf("the question: %v, %q, %v", failed, text, asked)
	}
	if failed, text, _ := call("travel_plan", map[string]any{"message": "Oslo", "taskId": asked["taskId"]}); failed || text != "Take the train to Oslo. Stay two nights." {
		t.Errorf("the plan: %v, %q", failed, text)
	}

	big := map[string]any{"amount": 500}
	failed, text, refusal := call("billing_refund", big)
	if !failed || !strings.Contains(text, fmt.Sprint(refusal["approvalUrl"])) {
		t.Fatalf("a big refund: %v, %q, %v", failed, text, refusal)
	}
	g.Client("dana", apptest.Proto).Approve(fmt.Sprint(refusal["approvalToken"]))
	if failed, text, structured := call("billing_refund", big); failed || text != "Refunded 500." || fmt.Sprint(structured["amount"]) != "500" {
		t.Errorf("once approved: %v, %q, %v", failed, text, structured)
	}
	if failed, text, _ := call("billing_refund", big); !failed {
		t.Errorf("the approval was used twice: %q", text)
	}
}
