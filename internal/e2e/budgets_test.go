package e2e

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

// prompt takes 5,000 tokens from the 100,000 that the models example allows in a day.
const prompt = `{"subject": {"id": "ana", "tenant": "acme", "roles": ["member"]}, "permission": "model.invoke", "data": {"id": "small"},
	"arguments": {"promptTokens": 1000, "maxOutputTokens": 4000}}`

// models is the example policy at noon.
func models(t *testing.T, redis *storetest.Redis) apptest.Options {
	return apptest.Options{
		Policy: apptest.File(t, "examples/models/policy.yaml"), Redis: redis, Clock: apptest.NewClock(time.Date(2031, 3, 4, 12, 0, 0, 0, time.UTC)),
		Keys: map[string]string{"other": "can: [decide, assert]", "acme-admin": "can: [admin], tenants: [acme]"},
	}
}

func reportTokens(t *testing.T, client *apptest.Client, d *pdpv1.Decision, tokens float64) error {
	_, err := client.Decisions.ReportOutcome(t.Context(), &pdpv1.ReportOutcomeRequest{DecisionId: d.GetId(), Costs: map[string]float64{"daily-tokens": tokens}})
	return err
}

func TestTheModelsExamplePassesItsTests(t *testing.T) {
	for _, args := range [][]string{{"check", "--strict"}, {"test"}} {
		wantCommand(t, nil, append(args, apptest.Path(t, "examples/models"))...)
	}
}

func TestATokenBudgetCountsWhatWasReallyUsed(t *testing.T) {
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		options := models(t, redis)
		replica := apptest.Start(t, options)
		agent := replica.Client(apptest.Agent, apptest.GRPC)
		first := agent.Decide(prompt)
		wantRemaining(t, first, 95000)

		// None of these uses up the one report.
		wantError(t, reportTokens(t, replica.Client("other", apptest.JSON), first, 0), connect.CodeNotFound, "no decision")
		for _, cost := range []float64{-1, math.NaN(), math.Inf(1)} {
			wantError(t, reportTokens(t, agent, first, cost), connect.CodeInvalidArgument, "costs")
		}
		client := holding(t, replica, replica.Key(apptest.Agent))
		_, err := client.ReportOutcome(t.Context(), first.GetId(), true, map[string]float64{"daily-token": 1})
		wantError(t, err, connect.CodeInvalidArgument, "daily-token")
		_, err = client.ReportOutcome(t.Context(), first.GetId(), false, nil)
		check(t, err)

		check(t, reportTokens(t, agent, first, 1200))
		wantError(t, reportTokens(t, agent, first, 0), connect.CodeFailedPrecondition, "already")
		second, late, forgotten := agent.Decide(prompt), agent.Decide(prompt), agent.Decide(prompt)
		wantRemaining(t, second, 93800)

		check(t, reportTokens(t, agent, second, 200000))
		denied := agent.Decide(prompt)
		wantDecision(t, denied, "limit_exceeded")
		wantError(t, reportTokens(t, agent, denied, 0), connect.CodeFailedPrecondition, "granted nothing")
		res, err := replica.Client(apptest.Admin, apptest.JSON).Admin.ListBudgets(t.Context(), new(pdpv1.ListBudgetsRequest))
		if b := res.GetBudgets(); len(b) != 1 || b[0].GetUsed() != 211200 || b[0].GetMax() != 100000 {
			t.Errorf("the budgets are %v, %v", res, err)
		}

		// Yesterday's report does not touch today's counter.
		options.Clock.Advance(13 * time.Hour)
		wantRemaining(t, agent.Decide(prompt), 95000)
		check(t, reportTokens(t, agent, late, 0))
		wantRemaining(t, agent.Decide(prompt), 90000)
		options.Clock.Advance(11*time.Hour + time.Second)
		wantError(t, reportTokens(t, agent, forgotten, 0), connect.CodeFailedPrecondition, "24 hours")
	})
}

func TestADryRunHasNoOutcomeAndAFixedCostIsNotGivenBack(t *testing.T) {
	options := models(t, nil)
	options.Policy = strings.Replace(options.Policy, "adjustable: true", "adjustable: false", 1)
	agent, dry := apptest.Start(t, options).Client(apptest.Agent, apptest.JSON), apptest.Request(t, prompt)
	dry.DryRun = new(true)
	wantError(t, reportTokens(t, agent, agent.Ask(dry), 0), connect.CodeFailedPrecondition, "granted nothing")
	check(t, reportTokens(t, agent, agent.Decide(prompt), 0))
	wantRemaining(t, agent.Decide(prompt), 90000)
}

func TestBudgetsArePagedFilteredAndKeptToTheirTenant(t *testing.T) {
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		replica := apptest.Start(t, models(t, redis))
		for _, who := range [][2]string{{"ana", "acme"}, {"bob", "acme"}, {"ana", "globex"}, {"cal", ""}} {
			replica.Client(apptest.Agent, apptest.JSON).Decide(strings.NewReplacer("ana", who[0], "acme", who[1]).Replace(prompt))
		}
		for _, c := range []struct {
			key  string
			req  *pdpv1.ListBudgetsRequest
			want string
		}{
			{apptest.Admin, &pdpv1.ListBudgetsRequest{PageSize: 1}, "ana@acme ana@globex bob@acme cal@ "},
			{apptest.Admin, &pdpv1.ListBudgetsRequest{Subject: "ana", Tenant: "globex"}, "ana@globex "},
			{apptest.Admin, &pdpv1.ListBudgetsRequest{Rule: "another"}, ""},
			{"acme-admin", &pdpv1.ListBudgetsRequest{PageSize: 1}, "ana@acme bob@acme "},
			{"acme-admin", &pdpv1.ListBudgetsRequest{Tenant: "globex"}, ""},
		} {
			got := ""
			for more := true; more; more = c.req.GetPageToken() != "" {
				res, err := replica.Client(c.key, apptest.JSON).Admin.ListBudgets(t.Context(), c.req)
				check(t, err)
				for _, b := range res.GetBudgets() {
					got += fmt.Sprintf("%s@%s ", b.GetPer()["subject"], b.GetPer()["tenant"])
				}
				if c.req.PageToken = res.GetNextPageToken(); strings.Contains(c.req.GetPageToken(), "daily-tokens") {
					t.Errorf("the page token names a counter: %s", c.req.GetPageToken())
				}
			}
			if got != c.want {
				t.Errorf("%s, %v: got %q", c.key, c.req, got)
			}
		}
		const path = "/pdp.v1.AdminService/ListBudgets"
		wantResponse(t, replica.Client(apptest.Admin, apptest.JSON).Post(path, `{"pageToken": "0"}`), http.StatusBadRequest, "page_token")
		wantResponse(t, replica.Client(apptest.Agent, apptest.JSON).Post(path, `{}`), http.StatusForbidden, "admin")
	})
}

func TestThePolicysTextIsOnlyForThoseWhoReachEveryTenant(t *testing.T) {
	options := models(t, nil)
	replica := apptest.Start(t, options)
	revision := replica.Client(apptest.Agent, apptest.JSON).Decide(prompt).GetPolicyRevision()
	whole, confined := replica.Client(apptest.Admin, apptest.JSON).Admin, replica.Client("acme-admin", apptest.JSON).Admin
	res, err := whole.GetPolicy(t.Context(), new(pdpv1.GetPolicyRequest))
	if f := res.GetFiles(); res.GetPolicyRevision() != revision || len(f) != 1 || f[0].GetName() != "policy.yaml" || f[0].GetText() != options.Policy {
		t.Errorf("got %v, %v", res, err)
	}
	if res, err = confined.GetPolicy(t.Context(), new(pdpv1.GetPolicyRequest)); res.GetPolicyRevision() != revision || len(res.GetFiles()) > 0 {
		t.Errorf("a tenant's administrator got %v, %v", res, err)
	}
	_, err = replica.Client(apptest.Agent, apptest.JSON).Admin.GetPolicy(t.Context(), new(pdpv1.GetPolicyRequest))
	wantError(t, err, connect.CodePermissionDenied, "admin")

	apptest.Write(t, replica.PolicyFile, options.Policy+"subjects: {gus: {roles: [globex-board]}}\n")
	_, err = whole.ReloadPolicy(t.Context(), new(pdpv1.ReloadPolicyRequest))
	wantError(t, err, connect.CodeFailedPrecondition, "globex-board")
	_, err = confined.ReloadPolicy(t.Context(), new(pdpv1.ReloadPolicyRequest))
	if wantError(t, err, connect.CodeFailedPrecondition, "log"); strings.Contains(fmt.Sprint(err), "globex") {
		t.Errorf("a tenant's administrator got %v", err)
	}
}
