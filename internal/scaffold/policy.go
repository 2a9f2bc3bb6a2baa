// Package scaffold writes a first policy for a set of tools. All that a tool says of itself is untrusted: it stays text in
// the YAML, and it cannot set the marks that the policy's author would.
package scaffold

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/visible"
)

// Tool is something that an agent can call.
type Tool struct {
	Name, Description string
	// InputSchema is the JSON Schema of its arguments, or nil.
	InputSchema jsontext.Value
	// NeedsApproval makes each call wait for the approval of the person for whom it is made.
	NeedsApproval bool
}

// Policy describes a policy file with one resource, which has an action for each tool.
type Policy struct {
	Resource string
	Tools    []Tool
	// Role is the one that is allowed the tools. The file declares it if DeclareRole is set.
	Role        string
	DeclareRole bool
}

// Actions returns the name of each tool's action. They differ even where the tools' names are alike.
func (p *Policy) Actions() []string {
	actions, taken := make([]string, len(p.Tools)), map[string]bool{}
	for i, tool := range p.Tools {
		base := ActionName(tool.Name)
		actions[i] = base
		for n := 2; taken[actions[i]]; n++ {
			actions[i] = fmt.Sprintf("%s_%d", base, n)
		}
		taken[actions[i]] = true
	}
	return actions
}

// ActionName returns a tool's name with an underscore for each character that a permission or a scope should not have.
func ActionName(tool string) string {
	return strings.Map(func(c rune) rune {
		if c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			return c
		}
		return '_'
	}, fmt.Sprintf("%.128s", cmp.Or(tool, "_")))
}

// YAML returns the file. If there is at least one tool, it loads with no warning.
func (p *Policy) YAML() string {
	var out strings.Builder
	var free, held []string
	fmt.Fprintf(&out, "version: 1\n\nresources:\n  %s:\n    actions:\n", Scalar(p.Resource))
	for i, action := range p.Actions() {
		out.WriteString(Indent(Action(action, p.Tools[i]), 6))
		if p.Tools[i].NeedsApproval {
			held = append(held, p.Resource+"."+action)
		} else {
			free = append(free, p.Resource+"."+action)
		}
	}
	if p.DeclareRole {
		fmt.Fprintf(&out, "\nroles:\n  %s: {}\n", Scalar(p.Role))
	}
	out.WriteString("\nrules:\n")
	rule := func(comment, id, effect, rest string, permissions []string) {
		if permissions == nil {
			return
		}
		fmt.Fprintf(&out, "  # %s\n  - id: %s\n    effect: %s\n    %s\n    permissions:\n", comment, Scalar(p.Resource+"-"+id), effect, rest)
		for _, permission := range permissions {
			fmt.Fprintf(&out, "      - %s\n", Scalar(permission))
		}
	}
	roles := "roles: [" + Scalar(p.Role) + "]"
	rule("These run without an approval. Check that each of them should.", "allowed", "allow", roles, free)
	rule("These are allowed too, and the next rule holds each call for an approval.", "allowed-once-approved", "allow", roles, held)
	rule("The person for whom a call is made approves it.", "approvals", "require_approval", "approvers: {self: true}", held)
	return out.String()
}

// Action returns one tool's entry for a resource's `actions`, not indented.
func Action(name string, tool Tool) string {
	text := fmt.Sprintf("%s:\n  description: %s\n  collection: true\n", Scalar(name), Scalar(cmp.Or(Summary(firstSentence(tool.Description)), name)))
	if tool.InputSchema == nil {
		return text
	}
	return text + Indent(arguments(tool.InputSchema), 2)
}

// sentenceEnd matches a full stop before a capital, or a line break that does not merely wrap a sentence.
var sentenceEnd = regexp.MustCompile(`\.\s+\p{Lu}|\n\s*[^\p{Ll}\s]`)

// firstSentence returns the part of a tool's description that can head an approval. The rest is advice for a model.
func firstSentence(text string) string {
	text = strings.TrimSpace(text)
	if end := sentenceEnd.FindStringIndex(text); end != nil {
		return text[:end[0]]
	}
	return strings.TrimSuffix(text, ".")
}

// Summary returns the start of a tool's text, as one line with nothing hidden in it.
func Summary(text string) string {
	return visible.Line(fmt.Sprintf("%.200s", strings.Join(strings.Fields(text), " ")))
}
