package policy_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/policy"
)

func TestABundleHasTheSameRevisionAndEveryRule(t *testing.T) {
	odd, err := policy.Parse(
		policy.File{Name: "a.yaml", Text: []byte("\uFEFFversion: 1\r\n" + `
resources:
  "123":
    schema: &schema {type: object, properties: {n: {type: integer, maximum: 9223372036854775807}, s: {enum: ["true", "1e3", no, null, "<<", "", 0x10]}}}
    actions: {"null": {description: "two\nlines: # \u202e \"q\" é"}}
roles: {007: {}}
rules:
  - &rule {id: a, effect: allow, permissions: ["*"], roles: [007]}
  - <<: *rule
    id: b
    when: |
      subject.id == "x" // a comment
        || subject.id == "y"
`)},
		policy.File{Name: "comment.yaml", Text: []byte("# Nothing yet.\n")},
		policy.File{Name: "sub/b.json", Text: []byte(`{"version": 1, "roles": {"z": {}}, "rules": [{"id": "c", "effect": "deny", "permissions": ["*"], "roles": ["z"]}]}`)})
	if err != nil {
		t.Fatal(err)
	}
	policies := []*policy.Policy{odd}
	examples, _ := filepath.Glob("../../examples/*/policy.yaml")
	for _, path := range examples {
		p, err := policy.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, p)
	}
	for _, p := range policies {
		text, err := p.Bundle()
		if err != nil {
			t.Fatal(p.Files[0].Name, err)
		}
		bundled, err := policy.Parse(policy.File{Name: "policy.yaml", Text: text})
		if err != nil || bundled.Revision != p.Revision || len(bundled.Rules) != len(p.Rules) || p == odd && !strings.Contains(string(text), "9223372036854775807") {
			t.Errorf("%s: %v\n%s", p.Files[0].Name, err, text)
		}
	}
	if len(policies) < 4 {
		t.Errorf("only %d examples were found", len(examples))
	}
}
