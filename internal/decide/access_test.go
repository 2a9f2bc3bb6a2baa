package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/policy"
)

const (
	never       = pdpv1.Access_ACCESS_NEVER
	conditional = pdpv1.Access_ACCESS_CONDITIONAL
	always      = pdpv1.Access_ACCESS_ALWAYS
)

// accessOf lists every permission, with no instance and no arguments, and returns the entry of the request's own.
func accessOf(p *policy.Policy, req *pdpv1.DecideRequest, now time.Time) *pdpv1.PermissionAccess {
	who := decidetest.ForEngine(req)
	who.Permission, who.Data, who.Arguments = "", nil, nil
	for _, a := range decide.Access(p, who, p.Permissions, now) {
		if a.GetName() == req.GetPermission() {
			return a
		}
	}
	return nil
}

func TestTheListingIsTrueOfEveryCall(t *testing.T) {
	seen := map[string]int{}
	property(t, func(c trial) {
		a := accessOf(c.policy, c.req, c.now)
		if a == nil {
			return
		}
		for range 3 {
			result := c.evaluate(c.req)
			seen[fmt.Sprint(a.GetAccess(), result.Rule != nil, len(result.Approvals) > 0)]++
			switch {
			case result.Rule != nil && a.GetAccess() == never:
				c.Fatalf("a hidden call succeeds")
			case len(result.Approvals) > 0 && !a.GetMayNeedApproval():
				c.Fatalf("a call needs an approval that the listing rules out")
			case result.Rule == nil && a.GetAccess() == always && !excused(c.policy, result.Reasons[0]):
				c.Fatalf("a permission that is always held gets %v", result.Reasons)
			}
			if c.req = proto.CloneOf(c.req); !a.GetCollection() {
				c.req.Data = decidetest.Instances().Draw(c.T, "data")
			}
			c.req.Arguments = decidetest.Requests().Draw(c.T, "other").GetArguments()
		}
	})
	for _, kind := range []string{
		fmt.Sprint(never, false, false), fmt.Sprint(conditional, false, false), fmt.Sprint(conditional, true, false),
		fmt.Sprint(conditional, true, true), fmt.Sprint(always, true, false), fmt.Sprint(always, true, true),
	} {
		if seen[kind] < 10 {
			t.Errorf("too few calls are %q: %v", kind, seen)
		}
	}
}

// excused reports whether a denial is outside what ALWAYS promises: the call is not valid, or step 10 errs.
func excused(p *policy.Policy, reason *pdpv1.Reason) bool {
	switch reason.GetCode() {
	case pdpv1.ReasonCode_REASON_CODE_NO_INSTANCE, pdpv1.ReasonCode_REASON_CODE_TENANT_MISMATCH:
		return true
	case pdpv1.ReasonCode_REASON_CODE_INVALID_DATA:
		return strings.HasPrefix(reason.GetMessage(), "data") || strings.HasPrefix(reason.GetMessage(), "arguments")
	}
	return failedStepTen(p, reason)
}

const notes = `
version: 1
subject: {schema: {type: object, properties: {teams: {type: object, additionalProperties: {type: integer}}}}}
resources:
  note:
    schema: {type: object, properties: {id: {type: string}, team: {type: string}, n: {type: integer}, tags: {type: array, items: {type: string}}}}
    actions: {read: {arguments: {type: object, properties: {n: {type: integer}}}}}
roles: {member: {}}
actors: {capped: {ceiling: []}}
rules:
`

const aMember = `subject: {id: ana, roles: [member], attributes: {teams: {red: 1}}}, permission: note.read`

// CEL has many ways to turn an absent value into a present one, and none may do that to an unknown one.
func TestNoWayOfReadingTheCallPassesForKnowingIt(t *testing.T) {
	for _, when := range []string{
		`has(data.team)`, `"team" in data`, `size(data.tags) > 1`, `data.?team.hasValue()`, `data.?n.orValue(0) > 0`, `has(arguments.n)`,
		`data.?n.or(arguments.?n).orValue(0) == 1`, `optional.none().orValue(data.n) == 1`, `data.?n.optMap(n, n > 0).orValue(false)`,
		`optional.ofNonZeroValue(data.n).hasValue()`, `size([?data.?team]) == 1`, `size({?"a": data.?team}) == 1`,
		`subject.attributes.teams[?data.team].hasValue()`, `subject.attributes.teams[?data.team].orValue(0) == 1`,
		`subject.attributes.?teams[?data.team].hasValue()`, `{"red": 1}[?data.team].hasValue()`, `[0, 1][?data.n].orValue(0) == 1`,
		`data.team in subject.attributes.teams`, `data.team in ["red"]`, `"red" in [data.team]`, `[data.team] == ["red"]`, `data.team != null`,
		`data.tags.exists(t, t == "a")`, `data.tags.all(t, t == "a")`, `["red"].exists_one(t, t == data.team)`,
		`size(["red"].filter(t, t == data.team)) > 0`, `["a"].map(t, data.team) == ["red"]`,
		`sets.intersects(data.tags, ["a"])`, `data.team.matches("^r[a-z]*$")`, `"red".indexOf(data.team) == 0`, `[data.team].join(",") == "red"`,
		`(data.n > 0 ? "a" : "b") == "a"`, `has((true ? data : data).team)`, `double(data.n) + 1 > 1.5`, `math.greatest(data.n, 0) > 0`,
		`type(data.n) == int`, `"%s".format([data.team]) == "red"`,
	} {
		for _, rules := range []string{
			"  - {id: a, effect: allow, permissions: [note.read], when: %q}",
			"  - {id: a, effect: allow, permissions: [note.read]}\n  - {id: d, effect: deny, permissions: [note.read], when: %q}",
		} {
			p := decidetest.ParsePolicy(t, notes+fmt.Sprintf(rules, when))
			if got := accessOf(p, decidetest.ParseRequest(t, aMember), time.Time{}); got.GetAccess() != conditional {
				t.Errorf("%s: got %v", fmt.Sprintf(rules, when), got)
			}
		}
	}
}

func TestTheListingKnowsAllThatDoesNotDependOnTheCall(t *testing.T) {
	const (
		allow   = "  - {id: a, effect: allow, permissions: [note.read], roles: [member], when: '%s'}\n"
		deny    = "  - {id: d, effect: deny, permissions: [note.read], when: '%s'}\n"
		approve = "  - {id: p, effect: require_approval, permissions: [note.read], approvers: {self: true}, when: '%s'}\n"
		isAna   = `subject.id == "ana"`
		isBob   = `subject.id == "bob"`
	)
	open := fmt.Sprintf(allow, isAna)
	for name, c := range map[string]struct {
		rules, request string
		want           pdpv1.Access
		approval       bool
	}{
		"a true side settles or":       {fmt.Sprintf(allow, "data.n > 0 || "+isAna), "", always, false},
		"a false side settles and":     {fmt.Sprintf(allow, "data.n > 0 && "+isBob), "", never, false},
		"a rule on arguments":          {fmt.Sprintf(allow, "arguments.n < 100"), "", conditional, false},
		"no role":                      {open, "subject: {id: ana}", never, false},
		"no subject":                   {open, "subject: null", never, false},
		"a certain deny":               {open + fmt.Sprintf(deny, "data.n > 0 || "+isAna), "", never, false},
		"a deny for someone else":      {open + fmt.Sprintf(deny, "data.n > 0 && "+isBob), "", always, false},
		"a possible approval":          {open + fmt.Sprintf(approve, "data.n > 0"), "", always, true},
		"an approval for someone else": {open + fmt.Sprintf(approve, "data.n > 0 && "+isBob), "", always, false},
		"no scope":                     {open, "actor: {id: bot}, delegation: {}", never, false},
		"above a ceiling":              {open, `actor: {id: capped}, delegation: {scopes: ["note:read"]}`, never, false},
		"one instance delegated": {
			open, "actor: {id: bot}, delegation: {authorizationDetails: [{type: note, actions: [read], identifier: n1}]}", conditional, false,
		},
	} {
		got := accessOf(decidetest.ParsePolicy(t, notes+c.rules), decidetest.ParseRequest(t, aMember, c.request), time.Time{})
		if got.GetAccess() != c.want || got.GetMayNeedApproval() != c.approval {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
