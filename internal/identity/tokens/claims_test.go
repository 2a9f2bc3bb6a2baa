package tokens

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"buf.build/go/protovalidate"
	"github.com/go-json-experiment/json"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

// describe writes a token as "subject@tenant [roles] via earliest > latest: authority".
func describe(token *Token) string {
	s, d := token.Subject, token.Delegation
	text := fmt.Sprintf("%s@%s %v via ", s.GetId(), s.GetTenant(), s.GetRoles())
	for _, hop := range d.GetChain() {
		text += hop.GetActor().GetId() + " > "
	}
	text += token.Actor.GetId()
	if d != nil {
		text += fmt.Sprintf(": %q", d.GetScopes())
	}
	for _, entry := range d.GetAuthorizationDetails() {
		text += fmt.Sprint(" ", entry.AsMap())
	}
	return text
}

func wantToken(t *testing.T, token *Token, want string) {
	t.Helper()
	if got := describe(token); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if d := token.Delegation; d != nil && !d.GetExpiresAt().AsTime().Equal(token.Expires) {
		t.Errorf("the delegation ends at %v, and the token at %v", d.GetExpiresAt().AsTime(), token.Expires)
	}
}

func TestClaimsBecomeSubjectActorAndDelegation(t *testing.T) {
	r := newRig(t)
	for want, c := range map[string]claims{
		`ana@ [] via writer-bot`:                               nil,
		`writer-bot@ [] via writer-bot`:                        {"sub": "writer-bot"},
		`ana@acme [a b] via writer-bot: ["x" "y\tz"]`:          {"tenant": "acme", "roles": []string{"a", "b"}, "scope": " x  y\tz"},
		`ana@ [not admin] via writer-bot: ["x y"]`:             {"roles": "not admin", "scope": []string{"x y"}},
		`ana@ [] via writer-bot: []`:                           {"scope": ""},
		`bo@ [] via writer-bot: []`:                            {"sub": "bo", "authorization_details": []any{}},
		`ana@ [] via agent-1`:                                  {"act": acts(1), "client_id": nil},
		`bo@ [] via agent-1`:                                   {"sub": "bo", "act": acts(1), "client_id": "agent-1"},
		`ana@ [] via writer-bot > agent-1: []`:                 {"act": acts(1)},
		`ana@ [] via writer-bot > agent-1 > agent-2: ["x"]`:    {"act": acts(2), "scope": "x"},
		`ana@ [] via agent-1 > agent-2 > agent-3: []`:          {"act": acts(3), "client_id": "agent-2"},
		`ana@ [] via writer-bot: [] map[amount:5 type:refund]`: {"authorization_details": []any{claims{"type": "refund", "amount": 5}}},
	} {
		wantToken(t, r.accept(r.Mint(c)), want)
	}
	token := r.accept(r.Mint(claims{"jti": "t1", "aud": []string{"x", tokentest.Audience}}))
	if fmt.Sprint(token.IDs) != "[t1]" || token.Issuer != r.URL || !token.Expires.Equal(r.Now().Add(time.Hour)) {
		t.Errorf("got %+v", token)
	}
}

func TestMappingsReplaceThePresets(t *testing.T) {
	r := newRig(t, preset("okta"), mappings(map[string]string{
		"subject": "claims.email.lowerAscii()", "tenant": "string(int(claims.org))", "client": "claims.app.id",
		"roles": `claims.groups.filter(g, g.startsWith("pdp-")).map(g, g.substring(4))`, "scopes": `["post:read"]`,
		"attributes": `{"level": claims.level, ?"team": claims.?team}`,
	}))
	c := claims{"email": "Ana@X", "org": 42, "app": claims{"id": "bot"}, "groups": []string{"pdp-editor", "admin"}, "level": 3}
	token := r.accept(r.Mint(c))
	wantToken(t, token, `ana@x@42 [editor] via bot: ["post:read"]`)
	if got := fmt.Sprint(token.Subject.GetAttributes().AsMap()); got != "map[level:3]" {
		t.Errorf("the attributes are %s", got)
	}
	c["org"] = "canary"
	r.refuse(r.Mint(c), "tenant mapping")
	delete(c, "org")
	r.refuse(r.Mint(c), "tenant mapping")
}

func TestAMappingThatCostsTooMuchMakesTheTokenInvalid(t *testing.T) {
	r := newRig(t, mappings(map[string]string{"roles": `claims.n.filter(a, claims.n.all(b, a == b))`}))
	r.accept(r.Mint(claims{"n": make([]string, 10)}))
	r.refuse(r.Mint(claims{"n": make([]string, 1000)}), "roles mapping")
}

func TestIssuersCannotNameEachOthersSubjectsOrAgents(t *testing.T) {
	r, partner := newRig(t), tokentest.New(t)
	partner.Now = r.Now
	r.reload(Issuer{Issuer: partner.URL, JWKSFile: partner.JWKSFile, SubjectPrefix: "partner:"})
	wantToken(t, r.accept(partner.Mint(claims{"act": acts(1)})), `partner:ana@ [] via partner:writer-bot > partner:agent-1: []`)
	wantToken(t, r.accept(r.Mint(nil)), `ana@ [] via writer-bot`)
	for _, c := range []claims{{"sub": "partner:ana"}, {"client_id": "partner:bot"}, {"act": claims{"sub": "partner:bot"}}} {
		r.refuse(r.Mint(c), "another issuer")
	}
	r.refuse(partner.Mint(claims{"sub": ""}), "no subject")
	r.refuse(partner.Mint(claims{"sub": strings.Repeat("x", 1020)}), "1024")

	for _, prefixes := range [][2]string{{"", ""}, {"a:", "a:"}, {"a", "ab"}, {"ab", "a"}} {
		_, err := New([]Issuer{
			{Issuer: "a", JWKSFile: r.JWKSFile, SubjectPrefix: prefixes[0]}, {Issuer: "b", JWKSFile: r.JWKSFile, SubjectPrefix: prefixes[1]},
		}, nil, Options{})
		if err == nil {
			t.Errorf("the prefixes %q are accepted", prefixes)
		}
	}
}

func TestAPersonsTokenReachesTheirTenantAlone(t *testing.T) {
	r := newRig(t, func(r *rig) { r.config.SubjectPrefix = "corp:" })
	got, err := r.verifier.Person(t.Context(), r.Mint(claims{
		"sub": "dana", "roles": []string{"security", "operator"}, "jti": "t1", "aud": tokentest.PeopleAudience, "client_id": tokentest.PeopleClient,
	}))
	check(t, err)
	want := &identity.Caller{
		Can: []identity.Capability{identity.Audit, identity.Admin}, Tenants: []string{""}, TokenID: "t1", Expires: r.Now().Add(time.Hour),
		Person: &identity.Person{ID: "corp:dana", Roles: []string{"security", "operator"}, TenantUnknown: true},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOtherTokensSpeakForNoPerson(t *testing.T) {
	r := newRig(t)
	const audience, client = tokentest.PeopleAudience, tokentest.PeopleClient
	raws := []string{
		r.Mint(claims{"aud": audience}),
		r.Mint(claims{"client_id": client}),
		r.Mint(claims{"aud": audience, "client_id": client, "act": acts(1)}),
		r.Mint(claims{"aud": audience, "client_id": client, "act": claims{"sub": client}}),
		r.Mint(claims{"aud": audience, "client_id": client, "sub": client}),
	}
	for _, raw := range raws {
		_, err := r.verifier.Person(t.Context(), raw)
		wantInvalid(t, err, "in person")
	}
	dana := r.Person("dana", "acme")
	_, err := r.verifier.Person(t.Context(), dana)
	check(t, err)
	r.config.People = nil
	r.reload()
	_, err = r.verifier.Person(t.Context(), dana)
	wantInvalid(t, err, "in person")
}

// Whatever an issuer signs is either invalid, or the identity of a well-formed request with an agent in it.
func FuzzClaims(f *testing.F) {
	var issuers []*trusted
	for _, name := range append(Presets(), "") {
		m, err := newMapping(name, map[string]string{"attributes": "claims.?profile"})
		check(f, err)
		issuers = append(issuers, &trusted{
			Issuer: Issuer{People: &People{Audience: "a", Clients: []string{"c"}}}, mapping: m, reserved: []string{"p:"},
		})
	}
	for _, rest := range []string{
		`"client_id":"c","scope":"a b","roles":["r"],"profile":{"a":[1,{}]}`,
		`"azp":"c","typ":"Bearer","realm_access":{"roles":["r"]},"oid":"o","nbf":1.5`,
		`"cid":"c","scp":["a"],"uid":"u","act":{"sub":"x","act":{"sub":"p"}}`,
		`"appid":"c","oid":"o","authorization_details":[{"type":"t","actions":["a"]}]`,
	} {
		f.Add([]byte(`{"sub":"s","aud":["a"],"exp":2e9,`+rest+`}`), false)
	}
	f.Fuzz(func(t *testing.T, payload []byte, typed bool) {
		var c claims
		if json.Unmarshal(payload, &c) != nil {
			return
		}
		for _, issuer := range issuers {
			e, err := issuer.read(map[bool]string{true: accessJWT, false: plainJWT}[typed], c)
			if _, refused := errors.AsType[*Invalid](err); refused {
				continue
			}
			check(t, err)
			token := e.token
			check(t, protovalidate.Validate(&pdpv1.DecideRequest{
				Subject: token.Subject, Actor: token.Actor, Delegation: token.Delegation, Permission: "a.b",
			}))
			_, acted := c["act"]
			_, bound := c["cnf"]
			if id := token.Subject.GetId(); id == "" || strings.HasPrefix(id, "p:") || token.Actor == nil || bound || acted && e.person != nil {
				t.Errorf("%s is read as %s", payload, describe(&token))
			}
		}
	})
}
