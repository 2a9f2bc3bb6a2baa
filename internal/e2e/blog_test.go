package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/audit/report"
	"github.com/agentpdp/agentpdp/internal/policytest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

const (
	granted          = pdpv1.Outcome_OUTCOME_GRANTED
	approvalRequired = pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED

	decidePath = "/pdp.v1.DecisionService/Decide"

	// list needs no store, and publish needs an editor's approval.
	list    = `{"subject": {"id": "ana", "tenant": "acme", "roles": ["member"]}, "permission": "post.list"}`
	publish = `{"subject": {"id": "eli", "tenant": "acme", "roles": ["editor"]}, "actor": {"id": "writer-bot"},
		"delegation": {"scopes": ["post:publish"]}, "permission": "post.publish",
		"data": {"id": "p1", "orgId": "acme", "authorId": "ana"}}`
	// refund takes 300 from a budget of 2,000.
	refund = `{"subject": {"id": "sam", "tenant": "acme", "roles": ["support"]}, "permission": "refund.create",
		"arguments": {"amount": 300}}`
)

// blog is the example policy, with a key for dana, who is an editor.
func blog(t *testing.T) apptest.Options {
	return apptest.Options{
		Policy: apptest.File(t, "examples/blog/policy.yaml"),
		Keys:   map[string]string{"dana": "person: {id: dana, tenant: acme}"},
	}
}

// blogOn is a deployment of blog on a Redis or, given nil, on the embedded store.
func blogOn(t *testing.T, redis *storetest.Redis) *apptest.Deployment {
	options := blog(t)
	options.Redis = redis
	return apptest.New(t, options)
}

// redeem is publish with an approval's token.
func redeem(t *testing.T, token string) *pdpv1.DecideRequest {
	req := apptest.Request(t, publish)
	req.ApprovalToken = token
	return req
}

// summary is a decision's first reason or else its outcome, as policy tests spell them.
func summary(d *pdpv1.Decision) string {
	if len(d.GetReasons()) > 0 {
		return report.ReasonName(d.GetReasons()[0].GetCode())
	}
	return report.OutcomeName(d.GetOutcome())
}

func wantDecision(t *testing.T, d *pdpv1.Decision, want string) {
	t.Helper()
	if summary(d) != want {
		t.Fatalf("want %s, got %v", want, d)
	}
}

func wantError(t *testing.T, err error, code connect.Code, text string) {
	t.Helper()
	if err == nil || connect.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("want %v that says %q, got %v", code, text, err)
	}
}

func wantResponse(t *testing.T, res apptest.Response, status int, text string) {
	t.Helper()
	if res.Status != status || !strings.Contains(res.Body, text) {
		t.Errorf("want %d that says %q, got %d: %.500s", status, text, res.Status, res.Body)
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func rename(t *testing.T, from, to string) {
	t.Helper()
	check(t, os.Rename(from, to))
}

func TestBlogCasesOnEveryTransport(t *testing.T) {
	cases, err := policytest.Load(apptest.Path(t, "examples/blog/policy_test.yaml"))
	if err != nil || len(cases) < 40 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	for _, transport := range apptest.Transports() {
		t.Run(string(transport), func(t *testing.T) {
			present := time.Now()
			clock := apptest.NewClock(present)
			replica := apptest.Start(t, apptest.Options{Policy: apptest.File(t, "examples/blog/policy.yaml"), Clock: clock})
			client := replica.Client(apptest.Agent, transport)
			for _, c := range cases {
				if clock.Set(present); !c.Now.IsZero() {
					clock.Set(c.Now)
				}
				for _, difference := range c.Check(client.Ask(c.Request)) {
					t.Errorf("%s: %s", c.Name, difference)
				}
			}
		})
	}
}

func TestAnApprovalsRoundTripOnEveryTransport(t *testing.T) {
	options := blog(t)
	options.Config = "public_url: https://pdp.example.com"
	replica := apptest.Start(t, options)
	for _, transport := range apptest.Transports() {
		agent, dana := replica.Client(apptest.Agent, transport), replica.Client("dana", transport)
		asked := agent.Decide(publish)
		token := asked.GetApproval().GetToken()
		if asked.GetOutcome() != approvalRequired || !strings.HasPrefix(asked.GetApproval().GetUrl(), "https://pdp.example.com/") {
			t.Fatalf("%s: got %v", transport, asked)
		}
		page, err := dana.Approvals.ListApprovals(t.Context(), &pdpv1.ListApprovalsRequest{State: pdpv1.ApprovalState_APPROVAL_STATE_PENDING})
		if err != nil || len(page.GetApprovals()) != 1 || page.GetApprovals()[0].GetToken() != token {
			t.Fatalf("%s: the pending approvals are %v, %v", transport, page, err)
		}
		dana.Approve(token)
		wantDecision(t, agent.Ask(redeem(t, token)), "granted")
		wantDecision(t, agent.Ask(redeem(t, token)), "approval_used")

		token = agent.Decide(publish).GetApproval().GetToken()
		_, err = agent.Approvals.CancelApproval(t.Context(), &pdpv1.CancelApprovalRequest{Token: token})
		check(t, err)
		wantDecision(t, agent.Ask(redeem(t, token)), "approval_cancelled")
	}
}
