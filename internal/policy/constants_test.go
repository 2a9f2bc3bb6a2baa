package policy

import (
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
)

const readsConstants = `
version: 1
roles: {admin: {}}
resources:
  file:
    actions:
      read:
        arguments: {type: object, required: [path, size], properties: {path: {type: string}, size: {type: integer}}}
rules:
  - {id: sized, effect: allow, permissions: [file.read], when: arguments.size < constants.most}
  - id: asked
    effect: require_approval
    permissions: [file.read]
    approvers: {when: "constants.teams.exists(t, approver.id in constants.teams[t] && constants.rate < 1)"}
`

const someConstants = `constants: {most: 10, rate: 1e-7, teams: {b: [bob], a: [ann, "q\"\n"]}}`

func TestConstantsArePartOfTheRevisionAndOfTheRulesThatReadThem(t *testing.T) {
	first := mustParse(t, readsConstants, someConstants, "constants: {unused: a}")
	for _, c := range []struct {
		old, changed           string
		revision, sized, asked bool
	}{
		{`b: [bob], a: [ann, "q\"\n"]`, `a: ['ann', "q\"\n"], b: [bob]`, false, false, false},
		{"10", "11", true, true, false},
		{"bob", "eve", true, false, true},
		{"unused: a", "unused: b", true, false, false},
	} {
		oneFile := strings.Replace(someConstants, "{", "{unused: a, ", 1)
		p := mustParse(t, readsConstants, strings.Replace(oneFile, c.old, c.changed, 1))
		differs := func(id string) bool { return p.Rule(id).Fingerprint != first.Rule(id).Fingerprint }
		if revision := p.Revision != first.Revision; revision != c.revision || differs("sized") != c.sized || differs("asked") != c.asked {
			t.Errorf("%s changed the revision: %t, sized: %t, asked: %t", c.changed, revision, differs("sized"), differs("asked"))
		}
	}
}

func TestAStoredApproversConditionKeepsItsConstants(t *testing.T) {
	stored := mustParse(t, readsConstants, someConstants).Rule("asked").Approvers.When
	when, ok := mustParse(t, readsConstants, strings.Replace(someConstants, "bob", "eve", 1)).Condition(stored)
	if !ok {
		t.Fatalf("%s does not compile", stored)
	}
	for id, want := range map[string]bool{"bob": true, "q\"\n": true, "eve": false} {
		if got, err := when.Holds(&condition.Vars{Approver: condition.Person{ID: id}}); got != want || err != nil {
			t.Errorf("%q may approve: %t, %v", id, got, err)
		}
	}
}

func TestMistakesWithConstants(t *testing.T) {
	denies := func(when string) string {
		return "constants: {dir: srv, role: admn}\nrules: [{id: x, effect: deny, permissions: [file.read], when: '" + when + "'}]"
	}
	for text, want := range map[string]string{
		denies("arguments.size > constants.mots"):                 `unknown constant "mots"; did you mean "most"?`,
		denies("subject.id in constants.teams.c"):                 `has no key "c"`,
		denies("has(constants.most)"):                             "constants.NAME",
		denies("arguments.path == constants.most"):                "can never equal a number",
		denies("path(arguments.path).within(constants.dir)"):      "not absolute",
		denies("constants.role in subject.roles"):                 `unknown role "admn"`,
		denies("cel.bind(r, subject.roles, constants.role in r)"): `unknown role "admn"`,
		denies("cel.bind(a, arguments, a.paht == constants.dir)"): "arguments.paht is not declared",
		denies(`path(arguments.path) != path("/a")`):              "use is()",
		"constants: {most: 1}":                                    "already defined",
		"constants: {a-b: 1}":                                     "could not spell",
		"constants: {a: [~]}":                                     "needs a value",
		"constants: {a: 9007199254740993}":                        "exactly",
	} {
		_, err := Parse(File{Name: "a.yaml", Text: []byte(readsConstants + someConstants)}, File{Name: "b.yaml", Text: []byte(text)})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
