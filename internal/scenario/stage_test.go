package scenario

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// hastyRule gives one agent approvals that expire while a test waits.
const hastyRule = "  - {id: hasty, effect: require_approval, permissions: [post.publish], actors: [hasty-bot], approvers: {roles: [editor]}, ttl: 1s}\n"

// patience bounds one scenario, and so every call in it.
const patience = 15 * time.Second

// stage is one example agent and its PDP.
type stage struct {
	url    string
	output *apptest.Log
	issuer *tokentest.Issuer
	link   *link
	// editor approves, and guard holds the agent's own key.
	editor, guard, admin *apptest.Client
	// posts counts those handed out, and accounted the `ran` lines that have been checked.
	posts, accounted int
}

type scenario struct {
	name string
	play func(*scene)
}

func TestExampleAgents(t *testing.T) {
	t.Parallel()
	// The languages mostly wait, so they run at once however few the cores.
	var languages sync.WaitGroup
	for _, language := range []string{"go", "typescript", "python"} {
		languages.Go(func() { t.Run(language, func(t *testing.T) { newStage(t, language).runAll(t) }) })
	}
	languages.Wait()
}

func (s *stage) runAll(t *testing.T) {
	s.run(t, "http", "", httpScenarios())
	s.run(t, "a2a_1.0", "1.0", slices.Concat(taskScenarios(), approvalScenarios()))
	s.run(t, "a2a_0.3", "0.3", slices.Concat(taskScenarios(), approvalScenarios()))
	s.run(t, "mcp", "", toolScenarios())
	s.run(t, "mcp_2025", "2025-11-25", toolScenarios())
}

func agentCommand(t *testing.T, language string) []string {
	switch language {
	case "typescript":
		return []string{"node", "examples/agents/typescript/agent.js"}
	case "python":
		return []string{apptest.Path(t, "clients/python/.venv/bin/python"), "examples/agents/python/agent.py"}
	}
	binary := apptest.Path(t, ".tools/test/scenario/agent")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", binary, apptest.Path(t, "examples/agents/go"))
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the agent: %v\n%s", err, output)
	}
	return []string{binary}
}

func newStage(t *testing.T, language string) *stage {
	s := &stage{issuer: tokentest.New(t), output: new(apptest.Log)}
	replica := apptest.Start(t, apptest.Options{
		Policy: apptest.File(t, "examples/agents/policy.yaml") + hastyRule, Config: s.issuer.Config(),
		Keys: map[string]string{
			"guard": "can: [decide], audiences: [" + tokentest.Audience + "]", "dana": "person: {id: dana, tenant: acme, roles: [editor]}",
		},
	})
	s.editor, s.guard = replica.Client("dana", apptest.Proto), replica.Client("guard", apptest.Proto)
	s.admin, s.link = replica.Client(apptest.Admin, apptest.Proto), newLink(t, replica.URL)

	command, complaints := agentCommand(t, language), new(apptest.Log)
	agent := exec.CommandContext(t.Context(), command[0], command[1:]...)
	agent.Dir, agent.Stdout, agent.Stderr = apptest.Path(t, "."), s.output, complaints
	agent.Env = append(os.Environ(), "PDP_URL="+s.link.url, "PDP_KEY="+replica.Key("guard"), "ISSUER="+s.issuer.URL, "PORT=0")
	if err := agent.Start(); err != nil {
		t.Fatalf("start the agent (has `make sdks` run?): %v", err)
	}
	exited, exit := context.WithCancel(context.Background())
	go func() {
		defer exit()
		_ = agent.Wait() // It reports the signal that ends it.
	}()
	t.Cleanup(func() {
		<-exited.Done()
		said := s.output.String() + complaints.String()
		if strings.Contains(said, replica.Key("guard")) || accessToken.MatchString(said) {
			t.Error("the agent printed a credential")
		}
		if t.Failed() {
			t.Logf("the agent's standard error:\n%s", complaints)
		}
	})
	listening := regexp.MustCompile(`listening on (http://\S+)\n`)
	testwait.For(t, "the agent to listen", func() bool { return exited.Err() != nil || listening.MatchString(s.output.String()) })
	match := listening.FindStringSubmatch(s.output.String())
	if match == nil {
		t.Fatal("the agent did not start (has `make sdks` run?)")
		return nil
	}
	s.url = match[1]
	return s
}

var (
	accessToken = regexp.MustCompile(`eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+`)
	ranLine     = regexp.MustCompile(`(?m)^ran (.*)\n`)
)

// scene is one scenario being played. At its end, the handlers that ran must be exactly those it expects.
type scene struct {
	*testing.T
	*stage
	ctx context.Context
	// version is that of the protocol, or empty for its client's newest.
	version  string
	expected []string
	// optional is a line that the agent may print once, or not at all.
	optional string
}

func (s *stage) run(t *testing.T, name, version string, scenarios []scenario) {
	t.Run(name, func(t *testing.T) {
		for _, one := range scenarios {
			t.Run(one.name, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				c := &scene{T: t, stage: s, ctx: ctx, version: version}
				defer c.account()
				defer s.link.restore()
				one.play(c)
			})
		}
	})
}

// ran expects that a handler has run once since the last account.
func (c *scene) ran(name string, on any) { c.expected = append(c.expected, fmt.Sprint(name, " ", on)) }

// account compares the handlers that have run with those expected. A last call marks the end of the agent's output.
func (c *scene) account() {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	marking := &scene{T: c.T, stage: c.stage, ctx: ctx, version: "1.0"}
	marking.wantState(marking.caller(nil).send("read_post", object{"postId": "p50"}), a2a.TaskStateCompleted)
	var lines []string
	testwait.For(c, "the agent to say that it read p50", func() bool {
		lines = nil
		for _, match := range ranLine.FindAllStringSubmatch(c.output.String(), -1)[c.accounted:] {
			lines = append(lines, strings.TrimSuffix(match[1], ".0")) // Python has a number from protobuf as a float.
		}
		return slices.Contains(lines, "read_post p50")
	})
	c.accounted += len(lines)
	if lines[0] == c.optional {
		lines = lines[1:]
	}
	if want := append(c.expected, "read_post p50"); !slices.Equal(lines, want) {
		c.Errorf("these handlers ran: %q, want %q (the last is the suite's marker)", lines, want)
	}
	c.expected = nil
}

// post returns the id of one of ana's posts that no other scenario has been given.
func (c *scene) post() string {
	if c.posts++; c.posts >= 49 {
		c.Fatal("the agent has no more posts")
	}
	return fmt.Sprint("p", c.posts)
}

// untouched is a post that no scenario changes.
const untouched = "p49"

type (
	object = map[string]any
	claims = tokentest.Claims
)

const everyScope = "post:read post:update post:publish refund:create"

// token is that of ana, a member at acme who has delegated every scope, but for these claims.
func (c *scene) token(but claims) string {
	all := claims{"tenant": "acme", "roles": []string{"member"}, "scope": everyScope}
	for name, value := range but {
		all[name] = value
	}
	return c.issuer.Mint(all)
}

// agent names an agent that no other scenario uses, so that they share no approval.
func (c *scene) agent() claims { return claims{"client_id": c.Name()} }

func support() claims { return claims{"sub": "sam", "roles": []string{"support"}} }

func (c *scene) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *scene) resolve(token string, verdict pdpv1.Verdict) {
	c.Helper()
	_, err := c.editor.Approvals.ResolveApproval(c.ctx, &pdpv1.ResolveApprovalRequest{Token: token, Verdict: verdict})
	c.must(err)
}

func (c *scene) approve(token string) {
	c.Helper()
	c.resolve(token, pdpv1.Verdict_VERDICT_APPROVE)
}

func (c *scene) approval(token string) *pdpv1.Approval {
	c.Helper()
	res, err := c.editor.Approvals.GetApproval(c.ctx, &pdpv1.GetApprovalRequest{Token: token})
	c.must(err)
	return res.GetApproval()
}

func (c *scene) wantApproval(token string, want pdpv1.ApprovalState) {
	c.Helper()
	testwait.For(c, "the approval to be "+want.String(), func() bool { return c.approval(token).GetState() == want })
}
