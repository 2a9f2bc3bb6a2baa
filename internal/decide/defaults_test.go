package decide_test

import (
	"strings"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/policy"
)

const withDefaults = `
version: 1
resources:
  file:
    actions:
      remove:
        collection: true
        arguments:
          properties:
            recursive: {type: boolean, default: true}
            note: {default: null}
            targets: {type: array, items: {properties: {depth: {type: integer, default: 9}}}}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
  - {id: no, effect: deny, permissions: [file.remove], when: 'WHEN'}
`

func TestRulesSeeTheDefaultOfAnOmittedArgument(t *testing.T) {
	for _, c := range []struct {
		when, arguments string
		holds           bool
	}{
		{"arguments.recursive", "{}", true},
		{"arguments.recursive", "{recursive: false}", false},
		{"has(arguments.recursive) && arguments.recursive", "{}", true},
		{"arguments.?recursive.orValue(false)", "{}", true},
		{`dyn(arguments).exists(name, name == "recursive")`, "{}", true},
		{"has(arguments.note) && arguments.note != null", "{}", false},
		{"has(arguments.targets) && arguments.targets.exists(t, int(t.depth / 2) == 4)", "{targets: [{depth: 1}, {}]}", true},
	} {
		p := decidetest.ParsePolicy(t, strings.Replace(withDefaults, "WHEN", c.when, 1))
		req := decidetest.ParseRequest(t, "subject: {id: ana}, permission: file.remove, arguments: "+c.arguments)
		result := decide.Evaluate(p, decidetest.ForEngine(req), time.Now())
		if (result.Rule == nil) != c.holds || c.holds && !strings.Contains(result.Reasons[0].GetMessage(), "forbids") || len(p.Warnings) > 0 {
			t.Errorf("%s on %s: got %v, with the warnings %v", c.when, c.arguments, result.Reasons, p.Warnings)
		}
	}
}

func TestADefaultThatContainsItselfDoesNotLoad(t *testing.T) {
	text := strings.NewReplacer("WHEN", "arguments.recursive", "{default: null}", `{$ref: "#", default: {}}`).Replace(withDefaults)
	if _, err := policy.Parse(policy.File{Name: "policy.yaml", Text: []byte(text)}); err == nil || !strings.Contains(err.Error(), "contains itself") {
		t.Errorf("got %v", err)
	}
}
