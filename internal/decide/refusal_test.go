package decide_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
)

func refusal(t *testing.T, change string) *pdpv1.Refusal {
	r := decide.Evaluate(decidetest.ParsePolicy(t, blog), request(t, change), noon)
	return decide.Refuse(&pdpv1.Decision{Outcome: pdpv1.Outcome_OUTCOME_DENIED, Reasons: r.Reasons, Alternatives: r.Alternatives},
		decide.RefusalFacts{ArgumentReasons: r.ArgumentReasons})
}

func TestAnotherTenantsInstanceIsRefusedAsAMissingOne(t *testing.T) {
	missing, foreign := refusal(t, `data: null`), refusal(t, `data: {id: p1, org: globex, author: ana, locked: true}`)
	if !proto.Equal(missing, foreign) || missing.GetStatus() != 404 {
		t.Errorf("missing: %v\nforeign: %v", missing, foreign)
	}
}

func TestARefusalSaysWhatHelpsAndNothingOfTheInstanceOrACondition(t *testing.T) {
	for _, c := range []struct {
		change          string
		status          int32
		says, challenge string
	}{
		{`subject: null`, 401, "Send an access token.", "Bearer"},
		{`actor: {id: bot}, delegation: {expiresAt: "2020-01-01T00:00:00Z"}`, 401, "expired", `Bearer error="invalid_token"`},
		{`data: {id: private, org: acme, locked: true}`, 403, "The post is locked. Allowed instead: post.create, post.read.", ""},
		{`data: {id: private, org: acme, author: private, locked: false}`, 403, "does not allow this case", ""},
		{`permission: post.buy, arguments: {count: 1}, data: {id: private, org: acme}`, 403, "could not be evaluated", ""},
		{`data: {id: private, org: acme, price: private}`, 422, "does not fit", ""},
		{`permission: post.buy, arguments: {count: private}`, 422, "arguments.count must be", ""},
	} {
		r := refusal(t, c.change)
		if r.GetStatus() != c.status || !strings.Contains(r.GetDetail(), c.says) || r.GetWwwAuthenticate() != c.challenge {
			t.Errorf("%s: got %v", c.change, r)
		}
		for _, kept := range []string{"private", "price", "data.", "subject.id"} {
			if strings.Contains(r.String(), kept) {
				t.Errorf("%s: %q is in %v", c.change, kept, r)
			}
		}
	}
}

func TestAMissingScopeIsChallengedInASCII(t *testing.T) {
	r := decide.Refuse(&pdpv1.Decision{RequiredScope: "café:read", Reasons: decide.Because(pdpv1.ReasonCode_REASON_CODE_INSUFFICIENT_SCOPE, "No.")}, decide.RefusalFacts{})
	if want := `Bearer error="insufficient_scope", scope="caf%C3%A9:read"`; r.GetWwwAuthenticate() != want {
		t.Errorf("got %v", r)
	}
}
