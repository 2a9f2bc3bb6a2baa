package console_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestAnAuditorFindsADecisionReadsItsStoryAndRevokesItsAgent(t *testing.T) {
	replica := apptest.Start(t, staff(t))
	agent, req := agentOf(replica), refund(t, 900)
	req.ApprovalToken = agent.Ask(req).GetApproval().GetToken()
	replica.Client("dana", apptest.JSON).Approve(req.GetApprovalToken())
	granted := agent.Ask(req)

	sam := as(t, replica, "sam", "/decisions").click("Follow live").sees("Nothing was denied")
	agent.Ask(refund(t, 0))
	sam.sees("Granted 1 Needed approval 1 Denied 1", "A rule forbids this tiny").fill("agent", "nobody").click("Search").sees("No records match").
		open("/decisions?agent=helpdesk&outcome=granted").click(`\d\d:\d\d:\d\d`).
		sees("Approval asked", "Approved by dana", "900 against daily", granted.GetId()).lacks("4111-secret")
	sam.open("/verify").click("Verify now").sees("The trail is intact").lacks("Some records")

	sam.click("Agents").sees("billing-bot 1 1 1", "900 of 100000").click("Revoke…").fill("reason", "Looping").click("Revoke now").
		sees("Revoked agent billing-bot", "Looping")
	if d := agent.Ask(refund(t, 5)); d.GetOutcome() != pdpv1.Outcome_OUTCOME_DENIED {
		t.Fatal(d)
	}
	sam.click("Restore").lacks("Revoked")
	if d := agent.Ask(refund(t, 5)); d.GetOutcome() != pdpv1.Outcome_OUTCOME_GRANTED {
		t.Fatal(d)
	}
}

func TestASearchThatHasFoundNothingGoesOnByItselfOrByItsLink(t *testing.T) {
	options := staff(t)
	options.Clock = apptest.NewClock(time.Now())
	replica := apptest.Start(t, options)
	agent, scriptless := agentOf(replica), signedIn(t, replica, replica.Key("ida"))
	agent.Ask(refund(t, 900))
	read := apptest.Request(t, `{"subject": {"id": "bo", "tenant": "acme"}, "permission": "post.read", "data": {"id": "p1"}}`)
	for range 3 { // Each search puts the records before it on the chain, where they make a span.
		fill(t, agent, 2100, func(int) *pdpv1.DecideRequest { return read })
		scriptless.get("/decisions")
	}
	options.Clock.Hurry(time.Second)

	as(t, replica, "ida", "/decisions?subject=ana").sees("Held by").lacks("Nothing found so far", "Back to the start").
		until("an address that a reload searches afresh", `() => location.search === '?subject=ana'`).
		open("/decisions?subject=nobody").sees("No records match")
	// Going on would lead away from the newest records.
	scriptless.want(scriptless.get("/decisions?subject=ana&follow=1"), http.StatusOK, "Search on", "!onward")

	onward, presses := regexp.MustCompile(`href="([^"]+)">Search on`), 0
	page := scriptless.get("/decisions?subject=ana")
	for ; onward.MatchString(page.Body) && presses < 10; presses++ {
		page = scriptless.get("/decisions" + html.UnescapeString(onward.FindStringSubmatch(page.Body)[1]))
	}
	if scriptless.want(page, http.StatusOK, "Held by"); presses < 2 {
		t.Errorf("the search took %d more pages", presses)
	}
}

func TestThePlaygroundExplainsOpensNothingAndTellsNothingOfAnotherTenant(t *testing.T) {
	replica := apptest.Start(t, staff(t))
	as(t, replica, "ida", "/policy").sees("Refund a customer No Sometimes Approval", "Read a post No Yes", "this one").click("refund.create").
		fill("subject", "ana", "roles", "member", "agents", "bot", "scopes", "refund:create", "arguments", `{"amount": 900`).click("Explain").
		sees("Arguments must be one JSON object").fill("arguments", `{"amount": 900}`).click("Explain").
		sees("Needs approval", "arguments.amount > 500 true", `subject.id in ["…"] false`, "100000 is left under daily").
		lacks("globex", "77777", "left under everyone-together").
		click("Inbox").sees("Nothing is waiting").click("Decisions").sees("(dry run)")
}

func TestAnAdministratorCancelsATask(t *testing.T) {
	g := startGatewayed(t, "Digs")
	sam := as(t, g.Replica, "sam", "/gateway").sees("research_dig", "Healthy", "No tasks")
	task := "/gateway/tasks/" + g.startTask(t, "planner")
	ida, gus := signedIn(t, g.Replica, g.Key("ida")), signedIn(t, g.Replica, g.Key("gus"))
	ida.want(ida.post(task, nil), http.StatusForbidden, "!Cancel this task")
	gus.want(gus.post(task, nil), http.StatusNotFound)
	gus.want(gus.get("/gateway"), http.StatusOK, "!planner")
	sam.click("Ask the research agent").sees("planner", "Submitted").click("Cancel this task").sees("Cancelled", "By sam").lacks("Cancel this task")
}

func TestAPersonSeesOnlyWhatTheirCapabilitiesAndTenantAllow(t *testing.T) {
	replica := apptest.Start(t, staff(t))
	agent := agentOf(replica)
	agent.Ask(refund(t, 5))
	asked := agent.Ask(refund(t, 900))
	story, revoke := "/decisions/"+asked.GetId(), "/agents/revoke?kind=agent&id=billing-bot"

	dana := signedIn(t, replica, replica.Key("dana"))
	for _, path := range []string{"/decisions", story, "/export", "/verify", "/live/trail", "/agents", revoke, "/policy", "/policy/playground", "/gateway"} {
		dana.want(dana.get(path), http.StatusForbidden)
	}
	for _, path := range []string{"/verify", revoke, "/policy/playground"} {
		dana.want(dana.post(path, url.Values{"subject": {"ana"}}), http.StatusForbidden)
	}

	ida := signedIn(t, replica, replica.Key("ida"))
	ida.want(ida.get(linkOf(asked)), http.StatusOK, "not one of its approvers", "!4111-secret")
	ida.want(ida.post(linkOf(asked), url.Values{"verdict": {"approve"}}), http.StatusForbidden, "0 of 1 approved")
	ida.want(ida.post(revoke, nil), http.StatusForbidden)
	ida.want(ida.get("/export?outcome=granted"), http.StatusOK, "time,kind,", "helpdesk -> billing-bot", "!"+asked.GetId())
	ida.want(ida.get("/export?format=jsonl"), http.StatusOK, `"decisionId":"`+asked.GetId())

	gus := signedIn(t, replica, replica.Key("gus"))
	for _, path := range []string{"/?state=all", "/decisions?kind=all&period=all", "/decisions?tenant=acme", "/export?kind=all", "/agents"} {
		gus.want(gus.get(path), http.StatusOK, "!billing-bot", "!refund.create", "!>ana<")
	}
	gus.want(gus.get(story), http.StatusNotFound)
	gus.want(gus.get(linkOf(asked)), http.StatusNotFound)
	gus.want(gus.post(revoke, nil), http.StatusSeeOther)
	if d := agent.Ask(refund(t, 5)); d.GetOutcome() != pdpv1.Outcome_OUTCOME_GRANTED {
		t.Errorf("another tenant's administrator stopped the agent: %v", d)
	}
}

func TestRevokingByNameSaysWhenItWouldStopNothing(t *testing.T) {
	replica := apptest.Start(t, staff(t))
	agentOf(replica).Ask(refund(t, 5))
	sam := signedIn(t, replica, replica.Key("sam"))
	for target, want := range map[string]string{
		"agent&id=billing-bot": "!stop nothing", "agent&id=helpdesk": "!stop nothing", "person&id=ana": "!stop nothing",
		"agent&id=Billing-bot": "stop nothing", "person&id=billing-bot": "stop nothing",
	} {
		sam.want(sam.get("/agents/revoke?kind="+target), http.StatusOK, want)
	}
	sam.want(sam.post("/agents/revoke?kind=agent&id=billing-bot+", url.Values{"reason": {"It loops."}}), http.StatusBadRequest, "white space", "It loops.")
}

func TestABadAddressGetsASentence(t *testing.T) {
	replica := apptest.Start(t, staff(t))
	sam := signedIn(t, replica, replica.Key("sam"))
	for _, path := range []string{
		"/?state=x", "/?page=x", "/decisions?outcome=x", "/decisions?period=x", "/decisions?until=x", "/decisions?page=x",
		"/decisions?agent=%ff", "/agents?budgets=x", "/agents/revoke?kind=x&id=y", "/export?kind=x",
	} {
		sam.want(sam.get(path), http.StatusBadRequest, "That cannot be used")
	}
	sam.want(sam.get("/nowhere"), http.StatusNotFound, "no page at this address")
	sam.want(sam.post("/policy/playground", url.Values{"data": {strings.Repeat("x", 300<<10)}}), http.StatusBadRequest, "256 KiB")
}

func TestTheRoleTableIsPagedForThousandsOfRolesAndPermissions(t *testing.T) {
	var resources, roles strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&resources, "  t%04d: {actions: {use: {collection: true}}}\n", i)
		fmt.Fprintf(&roles, "  r%04d: {}\n", i)
	}
	options := staff(t)
	options.Policy = fmt.Sprintf("version: 1\nresources:\n%sroles:\n%srules: [{id: last, effect: allow, permissions: ['*'], roles: [r1999]}]", &resources, &roles)
	replica := apptest.Start(t, options)
	ida := signedIn(t, replica, replica.Key("ida"))
	ida.want(ida.get("/policy"), http.StatusOK, "1 to 10 of 2000 roles", "1 to 40 of 2000 permissions", "!r0010", "!t0040", "!>Yes<")
	ida.want(ida.get("/policy?role_skip=1990&permission=t1234"), http.StatusOK, "r1999", "t1234.use", ">Yes<", "!More roles")
}

func TestPagesSayWhenAuditBlocksAreHeld(t *testing.T) {
	options := staff(t)
	options.Config = "audit: {max_store_bytes: 1KiB}"
	replica := apptest.Start(t, options)
	ida, agent := signedIn(t, replica, replica.Key("ida")), agentOf(replica)
	testwait.For(t, "the warning", func() bool {
		agent.Ask(refund(t, 5))
		return strings.Contains(ida.get("/decisions").Body, "The newest records are not shown")
	})
}

func TestVerifyingFindsARemovedBlock(t *testing.T) {
	options := staff(t)
	options.Redis = storetest.StartRedis(t)
	replica := apptest.Start(t, options)
	ida := signedIn(t, replica, replica.Key("ida"))
	for range 2 {
		agentOf(replica).Ask(refund(t, 5))
		ida.want(ida.post("/verify", nil), http.StatusOK, "The trail is intact")
	}
	_, err := options.Redis.Open(t).Commit(t.Context(), audit.Space, store.Tx{Trims: []store.Trim{{Log: "blocks", Through: 1}}})
	check(t, err)
	ida.want(ida.post("/verify", nil), http.StatusOK, "The trail does not verify", "!is intact")
}
