package tokens

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/secret"
)

const ownIssuer = "https://pdp.example"

// delegating makes the rig accept the tokens of the Minter that it returns.
func (r *rig) delegating(current secret.Secret, old ...secret.Secret) *Minter {
	m := NewMinter(secret.NewRing(current, old...), ownIssuer, r.Now)
	var err error
	r.verifier, err = New([]Issuer{r.config}, nil, Options{Now: r.Now, Minter: m})
	check(r.tb, err)
	return m
}

func (r *rig) delegate(m *Minter, from *Token, upstream string) string {
	r.tb.Helper()
	raw, err := m.Mint(from, upstream, tokentest.Audience)
	check(r.tb, err)
	return raw
}

func TestADelegatedTokenCarriesItsCallerOver(t *testing.T) {
	r := newRig(t, mappings(map[string]string{mapAttributes: "claims.extra"}), func(r *rig) { r.config.SubjectPrefix = "idp:" })
	m := r.delegating(secret.Secret{1})
	from := r.accept(r.Mint(claims{
		"jti": "first", "tenant": "acme", "roles": []string{"editor"}, "extra": claims{"level": 3, "none": nil, "tags": []string{}},
		"scope": "a b", "authorization_details": []any{claims{"type": "post", "actions": []string{"read"}, "locations": []string{}}},
		"client_id": "one", "act": claims{"sub": "three", "act": claims{"sub": "two"}},
	}))
	from.Delegation.Chain[0].Authority, from.Actor.Kind = &pdpv1.Authority{}, "external"
	middle := r.accept(r.delegate(m, from, "research"))
	got := r.accept(r.delegate(m, middle, "billing"))

	held := &pdpv1.Authority{Scopes: from.Delegation.Scopes, AuthorizationDetails: from.Delegation.AuthorizationDetails}
	want := proto.CloneOf(from.Delegation)
	want.ExpiresAt.Seconds = r.Now().Add(5 * time.Minute).Unix()
	want.Chain = append(want.Chain, &pdpv1.Hop{Actor: from.Actor, Authority: held}, &pdpv1.Hop{Actor: middle.Actor, Authority: held})
	if !proto.Equal(got.Delegation, want) || !proto.Equal(got.Subject, from.Subject) || got.Actor.Id != "billing" || got.Standing {
		t.Errorf("got %v\nwant %v of %v", got, want, from.Subject)
	}
	if !slices.Equal(got.IDs[1:], []string{middle.IDs[0], "first"}) || got.IDs[0] == middle.IDs[0] {
		t.Errorf("the ids are %v", got.IDs)
	}
}

func TestADelegatedTokenEndsInFiveMinutesOrWithItsCaller(t *testing.T) {
	for left, lasts := range map[time.Duration]time.Duration{time.Hour: 5 * time.Minute, time.Minute: time.Minute} {
		r := newRig(t)
		m := r.delegating(secret.Secret{1})
		raw := r.delegate(m, r.accept(r.Mint(claims{"exp": r.Now().Add(left).Unix()})), "a")
		r.advance(lasts - time.Second)
		last := r.accept(raw)
		again := r.delegate(m, last, "b")
		r.advance(time.Second)
		r.refuse(raw, "has expired")
		r.refuse(again, "has expired")
		if _, err := m.Mint(last, "b", "b"); fault.KindOf(err) != fault.Unauthenticated {
			t.Errorf("minting from an expired token: %v", err)
		}
	}
}

func TestADelegatedTokenNeverSpeaksForAPerson(t *testing.T) {
	r := newRig(t)
	m := r.delegating(secret.Secret{1})
	from, err := r.verifier.Verify(t.Context(), r.Person("ana", "acme", "operator"), []string{tokentest.PeopleAudience})
	check(t, err)
	raw, err := m.Mint(from, tokentest.PeopleClient, tokentest.PeopleAudience)
	check(t, err)
	_, err = r.verifier.Person(t.Context(), raw)
	wantInvalid(t, err, "does not speak for a person")
}

func TestDelegationStopsAtTheLimits(t *testing.T) {
	r := newRig(t)
	m := r.delegating(secret.Secret{1})
	token := r.accept(r.Mint(nil))
	for range MaxChain {
		token = r.accept(r.delegate(m, token, "a"))
	}
	wide := r.accept(r.Mint(claims{"scope": strings.Repeat("0123456789 ", 3000)}))
	for _, from := range []*Token{token, wide} {
		if _, err := m.Mint(from, "a", "a"); fault.KindOf(err) != fault.FailedPrecondition {
			t.Errorf("got %v", err)
		}
	}
}

func TestOnlyTheRingsDelegationKeysSignADelegatedToken(t *testing.T) {
	r := newRig(t)
	first := r.delegating(secret.Secret{1})
	from := r.accept(r.Mint(nil))
	raw := r.delegate(first, from, "a")
	jws, err := jose.ParseSignedCompact(raw, algorithms)
	check(t, err)

	published, err := parseKeys(r.delegating(secret.Secret{2}, secret.Secret{1}).JWKS())
	check(t, err)
	if r.accept(raw); !published.signed(jws) || len(published.keys) != 2 {
		t.Errorf("the published keys are %s", published.document)
	}
	r.refuse(r.Mint(claims{"iss": ownIssuer}), "not signed by")
	first.key = NewSigningKey(secret.NewRing(secret.Secret{1}), "cards")
	r.refuse(r.delegate(first, from, "a"), "not signed by")
	r.delegating(secret.Secret{2})
	r.refuse(raw, "not signed by")
	r.reload()
	r.refuse(raw, "unknown issuer")
}

func TestADelegatedTokenEndsWithTheTrustInItsSubjectsIssuer(t *testing.T) {
	r := newRig(t)
	m := r.delegating(secret.Secret{1})
	raw := r.delegate(m, r.accept(r.Mint(nil)), "a")
	r.config.Issuer = "https://other.example"
	r.delegating(secret.Secret{1})
	r.refuse(raw, "no longer trusted")

	r.config.Issuer = ownIssuer
	if _, err := New([]Issuer{r.config}, nil, Options{Minter: m}); err == nil {
		t.Error("an issuer may have the minter's name")
	}
}
