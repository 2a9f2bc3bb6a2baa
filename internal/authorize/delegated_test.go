package authorize_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/listings"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

// relay is a service that delegates, under a policy in which note.list and note.purge share a scope.
type relay struct {
	*world
	issuer *tokentest.Issuer
	minter *tokens.Minter
}

func eachRelay(t *testing.T, test func(*relay)) {
	storetest.Each(t, func(t *testing.T, s, _ store.Store) {
		r := &relay{world: newWorld(t, s), issuer: tokentest.New(t)}
		r.issuer.Now = func() time.Time { return start }
		r.minter = tokens.NewMinter(secret.NewRing(secret.Secret{}), "https://pdp.example", r.issuer.Now)
		verifier, err := tokens.New([]tokens.Issuer{{Issuer: r.issuer.URL, JWKSFile: r.issuer.JWKSFile}}, nil,
			tokens.Options{Now: r.issuer.Now, Minter: r.minter})
		same(r.world, "trusting the issuer", err, nil)
		r.service.SetCredentials(authorize.Credentials{Tokens: verifier})
		r.actors(`{bot: {standing: [note.list]}, a: {standing: ["*"]}, b: {standing: ["*"]}, narrow: {ceiling: [note.add]}}`)
		test(r)
	})
}

func (r *relay) actors(actors string) {
	same(r.world, "setting the policy", r.service.SetPolicy(decidetest.ParsePolicy(r, `
version: 1
resources:
  note:
    actions: {add: {collection: true, scope: write}, list: {collection: true, scope: notes}, purge: {collection: true, scope: notes}}
rules: [{id: all, effect: allow, permissions: ["*"]}]
actors: `+actors)), nil)
}

// through takes bot's token through the gateway to each upstream in turn, whose audience is its name.
func (r *relay) through(claims tokentest.Claims, upstreams ...string) string {
	claims["client_id"] = "bot"
	raw := r.issuer.Mint(claims)
	for _, name := range upstreams {
		token, refusal, err := r.service.AuthenticateToken(r.Context(), raw, tokentest.Audience)
		if token == nil {
			r.Fatalf("not admitted on the way to %s: %v, %v", name, refusal, err)
		}
		raw, err = r.minter.Mint(token, name, name)
		same(r.world, "minting", err, nil)
	}
	return raw
}

// can returns the actions that a key with the audience is granted with the token. The listing must agree.
func (r *relay) can(raw, audience string) string {
	caller := &identity.Caller{Key: "k", Can: []identity.Capability{identity.Decide}, Audiences: []string{audience}}
	var granted, listed []string
	for _, action := range []string{"add", "list", "purge"} {
		res, err := r.service.Decide(r.Context(), caller, &pdpv1.DecideRequest{AccessToken: raw, Permission: "note." + action})
		same(r.world, "deciding", err, nil)
		if res.GetDecision().GetOutcome() == pdpv1.Outcome_OUTCOME_GRANTED {
			granted = append(granted, action)
		}
	}
	res, _ := listings.ListPermissions(r.Context(), r.service, caller, &pdpv1.ListPermissionsRequest{AccessToken: raw})
	for _, p := range res.GetPermissions() {
		if p.GetAccess() == pdpv1.Access_ACCESS_ALWAYS {
			listed = append(listed, strings.TrimPrefix(p.GetName(), "note."))
		}
	}
	same(r.world, "the listing", strings.Join(listed, " "), strings.Join(granted, " "))
	return strings.Join(granted, " ")
}

func TestAnUpstreamGetsNoMoreThanItsCallerHad(t *testing.T) {
	eachRelay(t, func(r *relay) {
		purge := []any{map[string]any{"type": "note", "actions": []string{"purge"}}}
		for want, claims := range map[string]tokentest.Claims{
			"list":       {},
			"":           {"scope": ""},
			"add":        {"scope": []string{"write", "x notes"}},
			"list purge": {"scope": "notes"},
			"purge":      {"authorization_details": purge},
		} {
			same(r.world, "the caller", r.can(r.through(claims), tokentest.Audience), want)
			same(r.world, "one hop", r.can(r.through(claims, "a"), "a"), want)
			same(r.world, "two hops", r.can(r.through(claims, "a", "b"), "b"), want)
		}
		all := tokentest.Claims{"scope": "write notes"}
		same(r.world, "after an agent with a ceiling", r.can(r.through(all, "narrow", "b"), "b"), "add")
		same(r.world, "with another upstream's key", r.can(r.through(all, "a"), "b"), "")
	})
}

func TestADelegatedStandingListFollowsThePolicy(t *testing.T) {
	eachRelay(t, func(r *relay) {
		raw := r.through(tokentest.Claims{}, "a", "b")
		r.actors(`{bot: {standing: [note.add]}}`)
		same(r.world, "with another list", r.can(raw, "b"), "add")
		r.actors(`{a: {standing: ["*"]}, b: {standing: ["*"]}}`)
		same(r.world, "with no list", r.can(raw, "b"), "")
	})
}

func TestRevokingAnythingEarlierInTheChainEndsADelegatedToken(t *testing.T) {
	for _, revoked := range []string{`{"tokenId": "first"}`, `{"actor": "bot"}`, `{"actor": "a"}`, `{"subject": "ana"}`} {
		eachRelay(t, func(r *relay) {
			raw := r.through(tokentest.Claims{"jti": "first", "scope": "write"}, "a", "b")
			same(r.world, "before", r.can(raw, "b"), "add")
			req := &pdpv1.RevokeRequest{}
			same(r.world, "parsing", protojson.Unmarshal([]byte(revoked), req), nil)
			_, err := r.admin.Revoke(r.Context(), key("root", identity.Admin), req)
			same(r.world, "revoking", err, nil)
			same(r.world, "after revoking "+revoked, r.can(raw, "b"), "")
			token, _, _ := r.service.AuthenticateToken(r.Context(), raw, tokentest.Audience)
			same(r.world, "admitted", token != nil, false)
		})
	}
}

func TestTheGatewayTakesNoIssuersTokenForAnotherAudience(t *testing.T) {
	eachRelay(t, func(r *relay) {
		token, refusal, err := r.service.AuthenticateToken(r.Context(), r.issuer.Mint(tokentest.Claims{"aud": "a"}), tokentest.Audience)
		if token != nil || refusal.GetStatus() != 401 {
			r.Errorf("got %v, %v, %v", token, refusal, err)
		}
	})
}
