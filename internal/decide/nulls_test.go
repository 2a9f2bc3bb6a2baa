package decide_test

import (
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
)

const withNulls = `
version: 1
subject: {schema: &facts {properties: {id: {}, team: {type: [string, "null"]}, flag: {type: boolean}, any: {}}}}
context: {schema: *facts}
resources:
  doc:
    schema: *facts
    actions:
      edit:
        arguments:
          properties:
            any: {}
            note: {default: null}
            owner: {type: [string, "null"]}
            deep: {type: [boolean, "null"], default: true}
            options: {type: object, properties: {note: {default: null}, n: {}}}
rules:
  - {id: rule, effect: allow, permissions: [doc.edit], when: 'WHEN'}
`

const (
	nullFacts   = `{id: d1, team: null, flag: null, any: {a: 1, b: null, list: [{c: null}, null]}}`
	nullRequest = `subject: {id: ana, attributes: ` + nullFacts + `}, permission: doc.edit, data: ` + nullFacts + `, context: ` + nullFacts + `,
  arguments: {note: null, owner: null, deep: null, options: {note: null, n: 1}, any: {a: 1, b: null, list: [{n: 1, c: null}]}}`
	holds, fails, errs = "allow:rule", "condition_false", "condition_error"
)

func judgeNulls(t *testing.T, when, want string) decide.Result {
	t.Helper()
	p := decidetest.ParsePolicy(t, strings.Replace(withNulls, "WHEN", when, 1))
	result := decide.Evaluate(p, decidetest.ForEngine(decidetest.ParseRequest(t, nullRequest)), noon)
	if got := outcome(result); !strings.HasPrefix(got, want) {
		t.Errorf("%s: got %s, want %s: %v", when, got, want, result.Reasons)
	}
	return result
}

func TestANullFactCountsAsAbsent(t *testing.T) {
	for when, want := range map[string]string{
		`X.team == subject.attributes.team`: errs, `X.team != "a"`: errs, `X.any.b in [X.any.b]`: errs,
		`has(X.team) || has(X.flag) || has(X.any.b) || has(X.any.list[0].c) || "b" in X.any || X.?team.hasValue()`:   fails,
		`X.?flag.orValue(true) && X.any[?"b"].orValue(2) == 2 && X.?any.?b.?c.orValue(3) == 3`:                       holds,
		`size(X.any) == 2 && X.any.map(k, k) == ["a", "list"] && X.any.list[0] == {} && {} == X.any.list[0]`:         holds,
		`X.team == null && null == X.flag && X.any["b"] == null && X.any[["b"][0]] == null && X.team in ["a", null]`: holds,
		`X.any.list.exists(i, i == null) && X.any.list.exists(i, i != null && i.c == null)`:                          holds,
		`X.?team.orValue("") == null && X.?any.b.orValue(0) == null && X.any.?other.orValue(0) != null`:              holds,
		`X.team != null && X.team == "a"`: fails, `X.any == null || X.any.a == null`: fails, `X.any.other == null`: errs,
	} {
		for _, object := range []string{"data", "context", "subject.attributes"} {
			judgeNulls(t, strings.ReplaceAll(when, "X", object), want)
		}
	}
}

func TestANullArgumentErrsUnlessItsDefaultIsNull(t *testing.T) {
	for when, want := range map[string]string{
		`has(X.note) || has(X.options.note) || "note" in X.options`:          fails,
		`X.?note.orValue(1) == 1 && X.options == {"n": 1} && X.note == null`: holds,
		`X.owner == null && X.any.b == null && X.?owner.orValue("") == null`: holds,
		`has(X.owner) && X.owner != null`:                                    fails,
		`X.any.list.filter(i, i.n == 1).size() == 1`:                         holds,
		`X.any.list.all(i, i != null && i.c == null)`:                        holds,

		`has(X.owner)`: errs, `X.owner != "a"`: errs, `X.?owner.orValue("") == ""`: errs, `X.?owner.hasValue()`: errs, `X.deep`: errs,
		`"b" in X.any`: errs, `X.any[?["b"][0]].hasValue()`: errs, `has(X.any.list[0].c)`: errs, `X.?any.?b.?c.hasValue()`: errs,
		`size(X.any) > 0`: errs, `X.any.all(k, k != "b")`: errs, `X.any.map(k, k).size() > 0`: errs, `X.owner in ["a"]`: errs,
		`X.any.list[0] != {"n": 1}`: errs, `{"n": 1} != X.any.list[0]`: errs, `X.any.list != [{"n": 1}]`: errs,
	} {
		judgeNulls(t, strings.ReplaceAll(when, "X", "arguments"), want)
	}
}

func TestAnErrorNamesTheNullFieldOnlyIfTheConditionDoes(t *testing.T) {
	for when, want := range map[string]string{
		`data.team == "a"`:               `the field "team" is null, which counts as absent; test it with has() first.`,
		`has(arguments.owner)`:           `give it default: null in the schema (the argument is "owner").`,
		`arguments.any.all(k, k != "z")`: `give it default: null in the schema.`,
	} {
		if got := judgeNulls(t, when, errs).Reasons[0].GetMessage(); !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %s", when, got)
		}
	}
}

func TestAnApproversNullAttributeCountsAsAbsent(t *testing.T) {
	for when, want := range map[string]bool{
		"approver.attributes.team == data.team": false, "has(approver.attributes.team)": false, "approver.attributes.team == null": true,
	} {
		p := decidetest.ParsePolicy(t, strings.Replace(withNulls, "WHEN", "true", 1)+
			"  - {id: ask, effect: require_approval, permissions: [doc.edit], approvers: {subjects: [ana], when: '"+when+"'}}")
		req := decidetest.ForEngine(decidetest.ParseRequest(t, nullRequest))
		if got := decide.ApproverPasses(p, when, nil, req.Subject, req, noon); got != want {
			t.Errorf("%s: got %t", when, got)
		}
	}
}
