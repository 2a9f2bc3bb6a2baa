package decide_test

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
)

//go:embed testdata/policy.yaml
var blog string

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// usual is a request that is allowed. Each case says how it differs.
const usual = `subject: {id: ana, tenant: acme, roles: [member], attributes: {limit: 10}}, permission: post.edit,
  data: {id: p1, org: acme, author: ana, locked: false, price: 2}`

func request(t *testing.T, change string) *decide.Request {
	return decidetest.ForEngine(decidetest.ParseRequest(t, usual, change))
}

func outcome(r decide.Result) string {
	words := decidetest.Findings(r.Reasons)
	if r.Rule != nil {
		words += "allow:" + r.Rule.ID
	}
	for _, rule := range r.Approvals {
		words += " approval:" + rule.ID
	}
	for _, c := range r.Charges {
		words += fmt.Sprintf(" charge:%s/%s=%v", c.Rule.ID, c.Actor, c.Cost.Float())
	}
	return words
}

func TestSteps(t *testing.T) {
	const (
		bot    = `actor: {id: bot}, `
		buy    = `permission: post.buy, arguments: {count: 2}, `
		export = `subject: {id: dana, tenant: acme}, permission: post.export, `
		scope  = `scopes: ["https://blog.example/export"]`
	)
	details := func(entry string) string { return bot + `delegation: {authorizationDetails: [{` + entry + `}]}` }
	p := decidetest.ParsePolicy(t, blog)
	for _, c := range []struct{ name, change, want string }{
		{"1 no subject", `subject: null, permission: post.nothing`, "anonymous"},
		{"1 a subject with no id", `subject: {roles: [chief]}`, "anonymous"},

		{"2 names are case-sensitive", `permission: post.Edit`, "unknown_permission"},
		{"2 a pattern is not a permission", `permission: "post.*"`, "unknown_permission"},

		{"3 undeclared roles are ignored", `subject: {id: ana, tenant: acme, roles: [members, root]}`, "no_grant"},
		{"3 comes before the delegation", bot + `permission: post.export`, "no_grant"},
		{"3 roles are inherited through others", `subject: {id: ana, tenant: acme, roles: [chief]}, permission: post.read`, "allow:members"},
		{"3 the policy adds roles", export, "allow:editors"},
		{"3 but only in their tenant", export + `data: {id: p1, org: globex}`, "tenant_mismatch"},
		{"3 a namesake in another tenant gets none", `subject: {id: dana, tenant: globex}, data: {id: p1, org: globex}`, "no_grant"},

		{"4 a scope covers", bot + `delegation: {scopes: ["post:edit"]}`, "allow:authors"},
		{"4 scopes are not patterns", bot + `delegation: {scopes: ["post:*", "*", post.edit]}`, "insufficient_scope"},
		{"4 a custom scope replaces the default", export + bot + `delegation: {scopes: ["post:export"]}`, "insufficient_scope"},
		{"4 standing serves with no delegation", bot + `permission: post.create, data: null`, "allow:members"},
		{"4 standing is all that does", bot, "insufficient_scope"},
		{"4 an empty delegation does not fall back on standing", bot + `permission: post.create, data: null, delegation: {}`, "insufficient_scope"},
		{"4 the ceiling bounds standing", `actor: {id: reader}`, "actor_not_allowed"},
		{"4 a declared agent takes the default ceiling", `actor: {id: trusted}, permission: ticket.read`, "actor_not_allowed"},
		{"4 an earlier ceiling counts", bot + `delegation: {scopes: ["post:edit"], chain: [{actor: {id: reader}}]}`, "actor_not_allowed"},
		{"4 the ceiling comes before expiry", `actor: {id: reader}, delegation: {expiresAt: "2020-01-01T00:00:00Z"}`, "actor_not_allowed"},
		{"4 expiry is on the instant and before scope", bot + `delegation: {expiresAt: "2030-01-01T12:00:00Z"}`, "delegation_expired"},
		{"4 not yet expired", bot + `delegation: {scopes: ["post:edit"], expiresAt: "2030-01-01T12:00:01Z"}`, "allow:authors"},
		{"4 a hop need not state an authority", bot + `delegation: {scopes: ["post:edit"], chain: [{actor: {id: x}}]}`, "allow:authors"},
		{"4 an empty authority covers nothing", bot + `delegation: {scopes: ["post:edit"], chain: [{actor: {id: x}, authority: {}}]}`, "insufficient_scope"},
		{"4 a hop lends nothing", bot + `delegation: {chain: [{actor: {id: x}, authority: {scopes: ["post:edit"]}}]}`, "insufficient_scope"},
		{"4 a delegation with no actor", `delegation: {scopes: ["post:edit"]}`, "insufficient_scope"},
		{"4 an entry for the type", details(`type: post, actions: [read, edit]`), "allow:authors"},
		{"4 an entry for the instance", details(`type: post, actions: [edit], identifier: p1`), "allow:authors"},
		{"4 an entry for another instance", details(`type: post, actions: [edit], identifier: p2`), "insufficient_scope"},
		{"4 an entry with a null identifier", details(`type: post, actions: [edit], identifier: null`), "insufficient_scope"},
		{"4 an entry for another type", details(`type: ticket, actions: [edit]`), "insufficient_scope"},
		{"4 an entry with no actions", details(`type: post, identifier: p1`), "insufficient_scope"},
		{"4 an entry with another member", details(`type: post, actions: [edit], locations: [eu]`), "insufficient_scope"},
		{"4 an instance's entry and a collection", details(`type: post, actions: [create], identifier: p1`) + `, permission: post.create`, "insufficient_scope"},

		{"5 no data", `data: null`, "no_instance"},
		{"5 an empty id", `data: {id: "", org: acme}`, "no_instance"},
		{"5 a fractional id", `data: {id: 1.5, org: acme}`, "no_instance"},
		{"5 a boolean id", `data: {id: true, org: acme}`, "no_instance"},
		{"5 zero is an id", `permission: post.read, data: {id: 0, org: acme}`, "allow:members"},

		{"6 comes before the schema", `data: {id: p1, org: globex, locked: 3}`, "tenant_mismatch"},
		{"6 an instance in no tenant", `data: {id: p1}`, "tenant_mismatch"},
		{"6 two empty tenants", `subject: {id: ana, roles: [member]}, data: {id: p1, org: ""}`, "tenant_mismatch"},
		{"6 an integer tenant", `subject: {id: a, tenant: "7", roles: [member]}, permission: ticket.read, data: {number: 1, org: 7}`, "allow:members"},
		{"6 another integer tenant", `subject: {id: a, tenant: "7", roles: [member]}, permission: ticket.read, data: {number: 1, org: 8}`, "tenant_mismatch"},

		{"7 a mistyped field does not skip a deny", `data: {id: p1, org: acme, author: ana, locked: "true"}`, "invalid_data"},
		{"7 an argument in another case", `permission: post.buy, arguments: {count: 2, Count: 99}`, "invalid_data"},
		{"7 absent arguments are empty", `permission: post.buy`, "invalid_data"},
		{"7 context and attributes", `context: {network: 1}, subject: {id: a, tenant: acme, roles: [member], attributes: {limit: x}}`, "invalid_data invalid_data"},
		{"7 a collection action takes no data", `permission: post.create`, "invalid_data"},

		{"8 each deny is a reason", `data: {id: p1, org: acme, author: ana, locked: true}, context: {network: cafe}`, "deny_rule:frozen deny_rule:cafe"},
		{"8 a deny that errs denies", `data: {id: p1, org: acme, author: ana}`, "condition_error:frozen"},
		{"8 the policy's kind wins", export + `actor: {id: trusted, kind: external}, delegation: {` + scope + `}`, "allow:editors"},
		{"8 an unknown kind errs", export + bot + `delegation: {` + scope + `}`, "condition_error:outsiders"},
		{"8 holding for an earlier agent", export + `actor: {id: trusted}, delegation: {` + scope + `, chain: [{actor: {id: x, kind: a2a}}]}`, "deny_rule:outsiders"},
		{"8 an error wins over holding", export + bot + `delegation: {` + scope + `, chain: [{actor: {id: x, kind: a2a}}]}`, "condition_error:outsiders"},

		{"9 the first that holds is named", `subject: {id: ana, tenant: acme, roles: [editor]}`, "allow:authors"},
		{"9 a false condition", `data: {id: p1, org: acme, author: ben, locked: false}`, "condition_false:authors"},
		{"9 an allow that errs gives nothing", `data: {id: p1, org: acme, locked: false}`, "condition_error:authors"},
		{"9 nor does it stop another", `subject: {id: dana, tenant: acme}, data: {id: p1, org: acme, locked: false}`, "allow:editors"},
		{"9 the policy's attributes win", `subject: {id: dana, tenant: acme, attributes: {limit: 99}}, permission: post.buy, arguments: {count: 6}`, "condition_false:buyers"},

		{"10 errors are in policy order", buy + `data: {id: p1, org: acme}`, "condition_error:spend condition_error:dear"},
		{"10 a negative cost", `permission: post.buy, arguments: {count: -1}`, "condition_error:spend"},
		{"10 a cost is exact", `permission: post.buy, arguments: {count: 3}, data: {id: p1, org: acme, price: 0.1}`, "allow:buyers charge:spend/=0.3"},
		{"10 a tiny cost is not free", buy + `data: {id: p1, org: acme, price: 0.00000001}`, "allow:buyers charge:spend/=1e-06"},
		{"10 an approval rule holds", buy + `data: {id: p1, org: acme, price: 11}`, "allow:buyers approval:dear charge:spend/=22"},
		{
			"10 each listed agent pays once, and a shared counter the most",
			buy + bot + `delegation: {scopes: ["post:buy"], chain: [{actor: {id: buyer}}, {actor: {id: trusted}}, {actor: {id: buyer}}]}`,
			"allow:buyers approval:by-agent charge:spend/=4 charge:each-agent/buyer=1 charge:each-agent/trusted=1 charge:all-agents/=3",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := outcome(decide.Evaluate(p, request(t, c.change), noon)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAlternatives(t *testing.T) {
	p := decidetest.ParsePolicy(t, blog)
	for _, c := range []struct{ name, change, want string }{
		{"sorted, and asked without arguments", `permission: post.export, arguments: {count: 1}`, "post.create post.edit post.read"},
		{"within the delegation", `actor: {id: bot}, delegation: {scopes: ["post:read"]}`, "post.read"},
		{"only collections for another tenant's instance", `data: {id: p1, org: globex}`, "post.create"},
		{"none with a context that does not fit", `context: {network: 1}`, ""},
		{"none before step 3", `permission: post.nothing`, ""},
	} {
		if got := strings.Join(decide.Evaluate(p, request(t, c.change), noon).Alternatives, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
