package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

// trusting is the blog with these issuers, and a key named guard that can only present tokens.
func trusting(t *testing.T, issuers string) apptest.Options {
	options := blog(t)
	options.Config = issuers
	options.Keys["guard"] = "can: [decide], audiences: [" + tokentest.Audience + "]"
	return options
}

func listWithToken(token string) *pdpv1.DecideRequest {
	return &pdpv1.DecideRequest{AccessToken: token, Permission: "post.list"}
}

func publishWithToken(t *testing.T, token, approval string) *pdpv1.DecideRequest {
	req := redeem(t, approval)
	req.Subject, req.Actor, req.Delegation, req.AccessToken = nil, nil, nil, token
	return req
}

func editorClaims(id, scope string) tokentest.Claims {
	return tokentest.Claims{"sub": id, "tenant": "acme", "roles": []string{"editor"}, "scope": scope}
}

func TestATokenStandsForSubjectActorAndDelegation(t *testing.T) {
	issuer := tokentest.New(t)
	replica := apptest.Start(t, trusting(t, issuer.Config()))
	good, narrow := issuer.Mint(editorClaims("eli", "post:list")), issuer.Mint(editorClaims("eli", "post:read"))
	expired := issuer.Mint(tokentest.Claims{"exp": time.Now().Unix() - 1})
	for _, transport := range apptest.Transports() {
		guard := replica.Client("guard", transport)
		d := guard.Ask(listWithToken(good))
		wantDecision(t, d, "granted")
		if d.GetSubject().GetId() != "eli" || d.GetActor().GetId() != tokentest.Client {
			t.Errorf("the decision is %v", d)
		}

		batch, err := guard.Decisions.DecideBatch(t.Context(), &pdpv1.DecideBatchRequest{
			Defaults: listWithToken(good), Requests: []*pdpv1.DecideRequest{{}, {AccessToken: narrow}, {AccessToken: expired}, {}},
		})
		check(t, err)
		for i, want := range []string{"granted", "insufficient_scope", "invalid_token", "granted"} {
			wantDecision(t, batch.GetDecisions()[i], want)
		}

		precheck := func(token string) *pdpv1.PrecheckResponse {
			res, err := guard.Decisions.Precheck(t.Context(), &pdpv1.PrecheckRequest{AccessToken: token, Permission: "post.list"})
			check(t, err)
			return res
		}
		if res := precheck(good); res.GetDecision() != nil || res.GetSubject().GetId() != "eli" || res.GetActor().GetId() != tokentest.Client {
			t.Errorf("the precheck is %v", res)
		}
		wantDecision(t, precheck(narrow).GetDecision(), "insufficient_scope")
		wantDecision(t, precheck(expired).GetDecision(), "invalid_token")
	}
	// This key has no audiences.
	wantDecision(t, replica.Client(apptest.Agent, apptest.JSON).Ask(listWithToken(good)), "invalid_token")
}

func TestATokenGivesItsAgentsNoMoreThanItSays(t *testing.T) {
	issuer := tokentest.New(t)
	guard := apptest.Start(t, trusting(t, issuer.Config())).Client("guard", apptest.JSON)
	type claims = tokentest.Claims
	mint := func(c claims) string {
		c["tenant"], c["roles"] = "acme", []string{"editor"}
		return issuer.Mint(c)
	}
	wantDecision(t, guard.Ask(listWithToken(mint(claims{}))), "insufficient_scope")
	wantDecision(t, guard.Ask(listWithToken(mint(claims{"client_id": "reader-bot"}))), "granted")
	wantDecision(t, guard.Ask(listWithToken(mint(claims{"client_id": "reader-bot", "scope": ""}))), "insufficient_scope")

	passedOn := mint(claims{"client_id": "reader-bot", "act": claims{"sub": "writer-bot"}, "scope": "post:publish"})
	wantDecision(t, guard.Ask(publishWithToken(t, passedOn, "")), "actor_not_allowed")
	for id, want := range map[string]string{"p1": "approval_required", "p2": "insufficient_scope"} {
		one := mint(claims{"authorization_details": []claims{{"type": "post", "actions": []string{"publish"}, "identifier": id}}})
		wantDecision(t, guard.Ask(publishWithToken(t, one, "")), want)
	}
}

func TestOnlyAnotherPersonsOwnTokenApproves(t *testing.T) {
	issuer := tokentest.New(t)
	replica := apptest.Start(t, trusting(t, issuer.Config()))
	guard, eli := replica.Client("guard", apptest.JSON), issuer.Mint(editorClaims("eli", "post:publish"))
	approval := guard.Ask(publishWithToken(t, eli, "")).GetApproval().GetToken()

	forPeople, exchanged := editorClaims("fay", "post:publish"), editorClaims("fay", "post:publish")
	forPeople["aud"] = tokentest.PeopleAudience
	exchanged["aud"], exchanged["client_id"], exchanged["act"] = tokentest.PeopleAudience, tokentest.PeopleClient, tokentest.Claims{"sub": "bot"}
	for token, code := range map[string]connect.Code{
		issuer.Mint(editorClaims("fay", "post:publish")): connect.CodeUnauthenticated,
		issuer.Mint(forPeople):                           connect.CodeUnauthenticated,
		issuer.Mint(exchanged):                           connect.CodeUnauthenticated,
		issuer.Person("eli", "acme", "editor"):           connect.CodePermissionDenied,
		issuer.Person("fay", "globex", "editor"):         connect.CodeNotFound,
		issuer.Person("fay", "acme", "member"):           connect.CodeNotFound,
	} {
		_, err := approveAs(t.Context(), holding(t, replica, token), approval)
		wantError(t, err, code, "")
		if strings.Contains(fmt.Sprint(err, replica.Log), token[strings.LastIndex(token, "."):]) {
			t.Errorf("the token is in the log or in %v", err)
		}
	}
	wantDecision(t, guard.Ask(publishWithToken(t, eli, approval)), "approval_required")

	_, err := approveAs(t.Context(), holding(t, replica, issuer.Person("fay", "acme", "editor")), approval)
	check(t, err)
	wantDecision(t, guard.Ask(publishWithToken(t, eli, approval)), "granted")
}

func TestAReplicaFollowsItsIssuers(t *testing.T) {
	issuer, down := tokentest.New(t), tokentest.New(t)
	down.Down.Store(true)
	replica := apptest.Start(t, trusting(t, issuer.Config()+down.Entry("subject_prefix: 'down:'", "claims: {tenant: claims.tenant, roles: claims.roles}")))
	guard, member := replica.Client("guard", apptest.JSON), editorClaims("eli", "post:list")
	_, err := guard.Decisions.Decide(t.Context(), listWithToken(down.Mint(member)))
	wantError(t, err, connect.CodeUnavailable, "cannot be fetched")

	wantDecision(t, guard.Ask(listWithToken(issuer.Mint(member))), "granted")
	issuer.Rotate()
	token := issuer.Mint(member)
	wantDecision(t, guard.Ask(listWithToken(token)), "granted")

	issuer.Down.Store(true)
	_, err = reload(t, replica)
	check(t, err)
	wantDecision(t, guard.Ask(listWithToken(token)), "granted")

	next := strings.Replace(apptest.File(t, replica.ConfigFile), issuer.Entry(), "", 1)
	apptest.Write(t, replica.ConfigFile+".new", next)
	rename(t, replica.ConfigFile+".new", replica.ConfigFile)
	_, err = reload(t, replica)
	check(t, err)
	wantDecision(t, guard.Ask(listWithToken(token)), "invalid_token")
}

func TestTheTokensPagesExamplesLoad(t *testing.T) {
	t.Setenv("AGENT_KEY_SHA256", strings.Repeat("12", 32))
	blocks := codeBlocks(t, "docs/tokens.md")
	// The first example is a whole file, and each of the others is another issuers section for it.
	rest, _, _ := strings.Cut(blocks[0][2], "issuers:")
	for _, block := range blocks {
		if c, err := loadConfig(t, rest+strings.TrimPrefix(block[2], rest)); err != nil || len(c.Issuers) == 0 {
			t.Errorf("%s\n%v", block[2], err)
		}
	}
}
