package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func awaitSummary(t *testing.T, client *apptest.Client, req *pdpv1.DecideRequest, want string) {
	t.Helper()
	testwait.For(t, want, func() bool { return summary(client.Ask(req)) == want })
}

func TestARevocationAtOneReplicaDeniesAtAnotherWithinASecond(t *testing.T) {
	o := newOffice(t, "")
	a, b := o.Start(), o.Start()
	agent, guard := b.Client(apptest.Agent, apptest.Proto), b.Client("guard", apptest.Proto)
	retry := apptest.Request(t, refund)
	retry.RequestId = "one-call"
	chained := apptest.Request(t, `{"subject": {"id": "bo", "roles": ["member"]}, "actor": {"id": "last"}, "permission": "post.list",
		"delegation": {"scopes": ["post:list"], "chain": [{"actor": {"id": "planner"}}]}}`)
	for _, c := range []struct {
		client *apptest.Client
		req    *pdpv1.DecideRequest
		revoke *pdpv1.RevokeRequest
	}{
		{guard, o.listingWith("first"), &pdpv1.RevokeRequest{TokenId: "first"}},
		{guard, o.listingWith("second"), &pdpv1.RevokeRequest{Actor: tokentest.Client, Tenant: "acme"}},
		{agent, retry, &pdpv1.RevokeRequest{Subject: "sam"}},
		{agent, chained, &pdpv1.RevokeRequest{Actor: "planner"}},
	} {
		wantDecision(t, c.client.Ask(c.req), "granted")
		revokeAt(t, a, c.revoke)
		due := time.Now().Add(time.Second)
		testwait.For(t, "the denial", func() bool {
			late := time.Now().After(due)
			got := summary(c.client.Ask(c.req))
			if late && got != "revoked" {
				t.Fatalf("%v: %s after the promised second", c.revoke, got)
			}
			return got == "revoked"
		})
		res, err := c.client.Decisions.DecideBatch(t.Context(), &pdpv1.DecideBatchRequest{Requests: []*pdpv1.DecideRequest{c.req}})
		check(t, err)
		wantDecision(t, res.GetDecisions()[0], "revoked")
	}
	wantDecision(t, agent.Decide(list), "granted")
}

func TestAnApprovedRequestWaitsOutARevocation(t *testing.T) {
	o := newOffice(t, "")
	a, b := o.Start(), o.Start()
	agent := b.Client(apptest.Agent, apptest.Proto)
	for want, revoke := range map[string]*pdpv1.RevokeRequest{"revoked": {Actor: "writer-bot"}, "approval_required": {Subject: "dana"}} {
		token := agent.Decide(publish).GetApproval().GetToken()
		a.Client("dana", apptest.JSON).Approve(token)
		dry := redeem(t, token)
		dry.DryRun = new(true)
		wantDecision(t, agent.Ask(dry), "granted")

		revokeAt(t, a, revoke)
		awaitSummary(t, agent, dry, want)
		wantDecision(t, agent.Ask(redeem(t, token)), want)

		_, err := b.Client(apptest.Admin, apptest.JSON).Admin.LiftRevocation(t.Context(),
			&pdpv1.LiftRevocationRequest{Actor: revoke.GetActor(), Subject: revoke.GetSubject()})
		check(t, err)
		wantDecision(t, agent.Ask(redeem(t, token)), "granted")
		_, err = a.Client(apptest.Admin, apptest.JSON).Admin.ListRevocations(t.Context(), new(pdpv1.ListRevocationsRequest))
		check(t, err) // Listing brings a replica up to date.
	}
}

func TestARevokedPersonsCredentialsAndCallsEnd(t *testing.T) {
	o := newOffice(t, "")
	a, b := o.Start(), o.Start()
	token := a.Client(apptest.Agent, apptest.JSON).Decide(publish).GetApproval().GetToken()
	stolen := o.issuer.Mint(tokentest.Claims{
		"sub": "ivy", "tenant": "acme", "roles": []string{"editor"}, "jti": "stolen", "aud": tokentest.PeopleAudience, "client_id": tokentest.PeopleClient,
	})
	var ending sync.WaitGroup
	for _, credential := range []string{o.Key("dana"), o.issuer.Person("dana", "acme"), stolen} {
		client := holding(t, b, credential)
		ending.Go(func() {
			_, err := longPoll(t.Context(), client.Approvals, token)
			wantError(t, err, connect.CodeUnauthenticated, "revoked")
		})
		stream := watchFrom(t, client.Approvals, "")
		ending.Go(func() {
			stream.ends(connect.CodeUnauthenticated, "revoked")
			_, err := approveAs(t.Context(), client, token)
			wantError(t, err, connect.CodeUnauthenticated, "revoked")
		})
	}
	revokeAt(t, a, &pdpv1.RevokeRequest{Subject: "dana", Tenant: "acme"})
	revokeAt(t, a, &pdpv1.RevokeRequest{TokenId: "stolen"})
	ending.Wait()
	_, err := approveAs(t.Context(), holding(t, b, o.issuer.Person("ivy", "acme", "editor")), token)
	check(t, err)
}

func TestATenantsAdministratorReachesOnlyThatTenant(t *testing.T) {
	o := newOffice(t, "")
	replica, ctx := o.Start(), t.Context()
	agent := replica.Client(apptest.Agent, apptest.JSON)
	revokeAt(t, replica, &pdpv1.RevokeRequest{Subject: "acme-spy", Tenant: "acme"})
	revokeAt(t, replica, &pdpv1.RevokeRequest{Actor: "rogue", Reason: "It read acme's plans."})
	for _, credential := range []string{o.Key("globex-admin"), o.issuer.Person("olga", "globex", "operator")} {
		admin := holding(t, replica, credential).Admin
		_, err := admin.Revoke(ctx, &pdpv1.RevokeRequest{Subject: "ana", Tenant: "acme"})
		wantError(t, err, connect.CodePermissionDenied, "tenant")
		_, err = admin.LiftRevocation(ctx, &pdpv1.LiftRevocationRequest{Subject: "acme-spy", Tenant: "acme"})
		wantError(t, err, connect.CodePermissionDenied, "tenant")
		_, err = admin.LiftRevocation(ctx, &pdpv1.LiftRevocationRequest{Actor: "rogue"})
		wantError(t, err, connect.CodeNotFound, "no such revocation")

		_, err = admin.Revoke(ctx, &pdpv1.RevokeRequest{Subject: "ana"})
		check(t, err)
		wantDecision(t, agent.Decide(list), "granted")
		wantDecision(t, agent.Decide(strings.Replace(list, "acme", "globex", 1)), "revoked")

		first, err := admin.ListRevocations(ctx, &pdpv1.ListRevocationsRequest{PageSize: 1})
		check(t, err)
		rest, err := admin.ListRevocations(ctx, &pdpv1.ListRevocationsRequest{PageToken: first.GetNextPageToken()})
		check(t, err)
		if len(rest.GetRevocations()) != 1 || rest.GetRevocations()[0].GetActor() != "rogue" || strings.Contains(first.String()+rest.String(), "acme") {
			t.Errorf("the pages are %v and %v", first, rest)
		}
	}
	for _, credential := range []string{o.Key(apptest.Agent), o.Key("dana"), o.issuer.Person("sue", "acme", "security")} {
		_, err := holding(t, replica, credential).Admin.Revoke(ctx, &pdpv1.RevokeRequest{Subject: "ana"})
		wantError(t, err, connect.CodePermissionDenied, "admin")
	}
}

func TestARevocationThatWasPastedAmissIsRefused(t *testing.T) {
	o := newOffice(t, "")
	admin := o.Start().Client(apptest.Admin, apptest.JSON).Admin
	token := o.listingWith("first").GetAccessToken()
	for name, want := range map[string]string{
		"bot ": "white space", "\u00a0bot": "white space", "bot\r": "white space", "b\u200bot": "invisible", "\ufeffbot": "invisible",
		token: "whole token", "Bearer " + token: "whole token", `"` + token + `"`: "whole token", o.Key(apptest.Agent): "API key",
	} {
		for _, req := range []*pdpv1.RevokeRequest{{Actor: name}, {Subject: name}, {TokenId: name}, {Actor: "bot", Tenant: name}} {
			_, err := admin.Revoke(t.Context(), req)
			wantError(t, err, connect.CodeInvalidArgument, want)
		}
	}
	listed, err := admin.ListRevocations(t.Context(), new(pdpv1.ListRevocationsRequest))
	if check(t, err); len(listed.GetRevocations()) > 0 {
		t.Errorf("the list is %v", listed)
	}
}

func TestAnOddIDThatIsInUseCanBeRevoked(t *testing.T) {
	o := newOffice(t, "")
	replica := o.Start()
	agent := replica.Client(apptest.Agent, apptest.JSON)
	for _, id := range []string{"bot ", "b\u200bot", o.listingWith("first").GetAccessToken(), o.Key("dana")} {
		req := apptest.Request(t, `{"subject": {"id": "bo", "tenant": "acme", "roles": ["member"]}, "actor": {"id": "last"},
			"permission": "post.list", "delegation": {"scopes": ["post:list"]}}`)
		req.Delegation.Chain = []*pdpv1.Hop{{Actor: &pdpv1.Actor{Id: id}}}
		wantDecision(t, agent.Ask(req), "granted")
		// Another tenant's administrator must not learn that it is in use.
		_, err := replica.Client("globex-admin", apptest.JSON).Admin.Revoke(t.Context(), &pdpv1.RevokeRequest{Actor: id})
		wantError(t, err, connect.CodeInvalidArgument, "nothing was revoked")
		revokeAt(t, replica, &pdpv1.RevokeRequest{Actor: id})
		wantDecision(t, agent.Ask(req), "revoked")
	}
}

func TestRevocationsSurviveARestart(t *testing.T) {
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		replica := blogOn(t, redis).Start()
		revokeAt(t, replica, &pdpv1.RevokeRequest{Subject: "ana"})
		if check(t, replica.Stop()); redis != nil {
			redis.Restart()
		}
		replica.Restart()
		wantDecision(t, replica.Client(apptest.Agent, apptest.JSON).Decide(list), "revoked")
	})
}

func TestRevocationsSurviveAStoreThatLostThem(t *testing.T) {
	o := newOffice(t, "")
	a := o.Start()
	revokeAt(t, a, &pdpv1.RevokeRequest{Subject: "ana"})
	o.redis.Masters[0].Do("FLUSHALL")
	wantDecision(t, a.Client(apptest.Agent, apptest.JSON).Decide(list), "revoked")
	a.Log.Await("the store has lost part of the revocation list")
	awaitSummary(t, o.Start().Client(apptest.Agent, apptest.JSON), apptest.Request(t, list), "revoked")
}

func TestAReplicaCutOffPastMaxStalenessStopsGrantingAndRecovers(t *testing.T) {
	o := newOffice(t, "max_staleness: 2s")
	agent := o.Start().Client(apptest.Agent, apptest.JSON)
	ready := func() bool { return agent.Get("/readyz").Status == http.StatusOK }
	wantDecision(t, agent.Decide(list), "granted")

	o.redis.Pause()
	due := time.Now().Add(2 * time.Second)
	testwait.For(t, "the replica to stop deciding", func() bool {
		late := time.Now().After(due)
		_, err := agent.Decisions.Decide(t.Context(), apptest.Request(t, list))
		if late && err == nil {
			t.Error("a decision was made after max_staleness")
		}
		return late || err != nil
	})
	wantResponse(t, agent.Get("/readyz"), http.StatusServiceUnavailable, "not ready")
	for path, body := range map[string]string{
		decidePath: list, decidePath + "Batch": `{"requests": [` + list + `]}`, "/pdp.v1.DecisionService/Precheck": list, evaluationPath: "{" + anaUpdates + "}",
	} {
		wantResponse(t, agent.Post(path, body), http.StatusServiceUnavailable, "revocation list")
	}

	o.redis.Resume()
	testwait.For(t, "the replica to be ready", ready)
	wantDecision(t, agent.Decide(list), "granted")
}
