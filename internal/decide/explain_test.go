package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
)

func TestExplainTriesEveryRuleForEachListedAgent(t *testing.T) {
	trace := decide.Explain(decidetest.ParsePolicy(t, blog), request(t, `permission: post.buy, arguments: {count: -1},
  actor: {id: bot}, delegation: {chain: [{actor: {id: trusted}}]}`), noon)
	var got []string
	for _, r := range trace.GetRules() {
		got = append(got, fmt.Sprintf("%s/%s %t %t %s", r.GetRule(), r.GetActor(), r.GetSelected(), r.GetHolds(), r.GetError()))
	}
	want := []string{
		"buyers/ true true ", "spend/ true true in its cost, its value is negative", "dear/ true false ", "by-agent/ false false ",
		"each-agent/trusted true true ", "all-agents/trusted true true ", "all-agents/bot true true ",
	}
	if !slices.Equal(got, want) || !slices.Equal(trace.GetRoles(), []string{"member"}) {
		t.Fatalf("got %q with roles %v, want %q", got, trace.GetRoles(), want)
	}
	if parts := trace.GetRules()[2].GetParts(); !slices.ContainsFunc(parts, func(p *pdpv1.Part) bool {
		return p.GetExpression() == "data.price > 10" && p.GetValue() == "false"
	}) {
		t.Errorf("the parts of dear are %v", parts)
	}
}

func TestExplainTellsAnAnonymousCallerNothing(t *testing.T) {
	if trace := decide.Explain(decidetest.ParsePolicy(t, blog), request(t, `subject: null`), noon); len(trace.GetRules()) > 0 {
		t.Errorf("got %v", trace)
	}
}

func TestExplainMasksWhatComesFromASensitiveField(t *testing.T) {
	const text = `
version: 1
context: {schema: {x-sensitive: true, additionalProperties: {type: string}}}
subject: {schema: {properties: {badge: {type: string, x-sensitive: true}}}}
resources:
  bank:
    actions:
      pay:
        collection: true
        arguments:
          properties:
            memo: {type: string}
            iban: {type: string, x-sensitive: true}
            rates: {additionalProperties: {type: number}}
            cards: {type: array, items: {properties: {pin: {type: string, x-sensitive: true}}}}
rules:
  - {id: rule, effect: allow, permissions: [bank.pay], when: 'arguments.memo == "rent" && (WHEN)'}
`
	req := decidetest.ForEngine(decidetest.ParseRequest(t, `subject: {id: ana, attributes: {badge: SECRET}}, permission: bank.pay,
  context: {SECRET: SECRET}, arguments: {memo: rent, iban: SECRET, rates: {}, cards: [{pin: SECRET}]}`))
	for _, when := range []string{
		`arguments.iban.lowerAscii() + "!" == ""`, `size(arguments.iban) * 1000 > 1`, `arguments.?iban.hasValue()`,
		`arguments.rates[arguments.iban] > 1`, `timestamp(arguments.iban) < now`, `arguments.cards.map(c, c.pin) == []`,
		`dyn(arguments) == {}`, `dyn(subject) == {}`, `dyn(context).map(k, k) == []`, `subject.attributes.badge == ""`,
	} {
		trace := decide.Explain(decidetest.ParsePolicy(t, strings.Replace(text, "WHEN", when, 1)), req, noon)
		shown := strings.ToLower(trace.String())
		if strings.Contains(shown, "secret") || strings.Contains(shown, "6000") || !strings.Contains(shown, "[masked]") ||
			!slices.ContainsFunc(trace.GetRules()[0].GetParts(), func(p *pdpv1.Part) bool { return p.GetValue() == `"rent"` }) {
			t.Errorf("%s: got %v", when, trace)
		}
	}
}
