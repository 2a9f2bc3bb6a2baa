package scaffold

import (
	"bytes"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// arguments returns an action's `arguments` entry. It has the whole schema, with a comment in place of each keyword that
// the policy cannot hold. Leaving a keyword out only ever lets more calls through.
func arguments(input jsontext.Value) string {
	const unchecked = "# The arguments are not checked, since the policy cannot hold this tool's schema.\n"
	root := parse(jsontext.NewDecoder(bytes.NewReader(input)), maxDepth)
	if root == nil || root.kind != '{' {
		return unchecked
	}
	s := &schemas{root: root, isSchema: map[*value]bool{}, loose: map[*member]bool{}}
	s.collect(root)
	for _, v := range s.all {
		s.adapt(v)
	}
	// The policy's own compiler has the last word. One mistake can hide another from it, so it is asked again.
	const rounds = 12
	for range rounds {
		for s.dropDependents() {
		}
		w := &writer{schemas: s}
		w.write(nil, 0, "arguments:", root, "")
		problems := objections(w.text.String())
		if len(problems) == 0 {
			return w.text.String()
		}
		for _, problem := range problems {
			if problem.Line < 1 || problem.Line > len(w.owners) || w.owners[problem.Line-1] == nil {
				return unchecked
			}
			s.drop(w.owners[problem.Line-1], "The policy cannot hold this: "+Summary(problem.Message))
		}
	}
	return unchecked
}

// objections returns the mistakes that a policy would get from an `arguments` entry.
func objections(entry string) yamldoc.Problems {
	report := new(yamldoc.Report)
	if doc := report.Parse("", []byte(entry)); report.Count() == 0 {
		compiler := schema.NewCompiler(report)
		compiler.Unsafe = new(yamldoc.Report)
		compiler.Compile(doc.Get("arguments"))
		return append(report.Problems(), compiler.Unsafe.Problems()...)
	}
	return report.Problems()
}

// schemas is one tool's input schema and those within it.
type schemas struct {
	root     *value
	all      []*value
	isSchema map[*value]bool
	// loose has the keywords whose check the tool may make and the policy does not.
	loose map[*member]bool
	// rebased says that an inner $id changes what the references below it mean.
	rebased bool
}

var (
	holdsSchemas = strings.Fields(`additionalItems additionalProperties allOf anyOf contains contentSchema else if items not oneOf
		prefixItems propertyNames then unevaluatedItems unevaluatedProperties`)
	namesSchemas = strings.Fields("$defs definitions dependencies dependentSchemas patternProperties properties")
)

// below returns the schemas that a keyword holds.
func below(keyword *member) (found []*value) {
	holds := slices.Contains(holdsSchemas, keyword.name)
	if holds && keyword.value.kind != '[' {
		return []*value{keyword.value}
	}
	if holds || slices.Contains(namesSchemas, keyword.name) {
		for _, m := range keyword.value.members {
			found = append(found, m.value)
		}
	}
	return found
}

func (s *schemas) collect(v *value) {
	// Any value in a schema's place is marked, so that the map or list around it is written one entry to a line.
	if s.isSchema[v] = true; v.kind != '{' {
		return
	}
	s.all = append(s.all, v)
	s.rebased = s.rebased || v != s.root && (v.get("$id") != nil || v.get("id") != nil)
	for _, keyword := range v.members {
		for _, inner := range below(keyword) {
			s.collect(inner)
		}
	}
}

// drop leaves out a keyword that checks something.
func (s *schemas) drop(keyword *member, why string) {
	if keyword != nil && keyword.omitted == "" {
		keyword.omitted, s.loose[keyword] = why, true
	}
}

var (
	knownDraft = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?$`)
	// unportable matches what servers take to include more of Unicode than the policy does, and half of a surrogate pair.
	unportable = regexp.MustCompile(`\\[sSwWbB]|\\u[dD][89a-fA-F]|\\u\{`)
)

// adapt deals with the keywords of one schema that a policy would load, and would then read differently from the tool.
func (s *schemas) adapt(v *value) {
	for _, keyword := range v.members {
		switch name, text := keyword.name, keyword.value.text; {
		case name == "default":
			keyword.omitted = "Uncomment this once you know that the tool applies it."
		case name == "x-sensitive" || name == "x-volatile" || name == "x-audit":
			keyword.omitted = "This mark is for the policy's author to set."
		case name == "$schema" && (v != s.root || !knownDraft.MatchString(text)), name == "$id", name == "id":
			keyword.omitted = "The policy has no use for this."
		case name == "format":
			s.drop(keyword, "Left to the tool, since validators differ on formats.")
		case name == "pattern" && !portable(text),
			name == "patternProperties" && slices.ContainsFunc(keyword.value.members, func(m *member) bool { return !portable(m.name) }):
			s.drop(keyword, "Left to the tool, since the policy would read this pattern differently.")
		case name == "$dynamicRef" || name == "$recursiveRef" || name == "$ref" && s.rebased:
			s.drop(keyword, "The policy does not follow this reference.")
		case name == "ge" || name == "gt" || name == "le" || name == "lt":
			s.drop(keyword, "This is not JSON Schema, so the tool may not apply it.")
		case below(keyword) == nil && inexact(keyword.value):
			s.drop(keyword, "Left to the tool, since the policy cannot hold so large a number exactly.")
		}
	}
	if nullable := v.get("nullable"); nullable != nil && nullable.value.kind == 't' {
		s.allowNull(v)
	}
}

func portable(pattern string) bool {
	return !unportable.MatchString(pattern) && len(objections("arguments: {patternProperties: {"+Scalar(pattern)+": {}}}")) == 0
}

func inexact(v *value) bool {
	if v.kind == '0' {
		number, _ := strconv.ParseFloat(v.text, 64) // One that is out of range is infinite.
		return math.Abs(number) >= 1<<53
	}
	return slices.ContainsFunc(v.members, func(m *member) bool { return inexact(m.value) })
}

// allowNull says in JSON Schema what OpenAPI's `nullable` says.
func (s *schemas) allowNull(v *value) {
	for name, null := range map[string]*value{"type": {kind: '"', text: "null"}, "enum": {kind: 'n', text: "null"}} {
		keyword := v.get(name)
		if keyword == nil {
			continue
		}
		if keyword.value.kind != '[' {
			keyword.value = &value{kind: '[', members: []*member{{value: keyword.value}}}
		}
		if !slices.ContainsFunc(keyword.value.members, func(m *member) bool { return m.value.kind == null.kind && m.value.text == null.text }) {
			keyword.value.members, keyword.note = append(keyword.value.members, &member{value: null}), "Null is added for nullable."
		}
	}
	for _, name := range []string{"$ref", "allOf", "anyOf", "oneOf", "not", "if", "const"} {
		s.drop(v.get(name), "This could refuse the null that nullable allows.")
	}
}

// reliesOn has, for a keyword, those beside it without which it would refuse more, or mean nothing.
var reliesOn = map[string][]string{
	"additionalProperties": {"properties", "patternProperties"}, "items": {"prefixItems"}, "additionalItems": {"items"},
	"then": {"if"}, "else": {"if"}, "minContains": {"contains"}, "maxContains": {"contains"}, "contains": {"minContains"},
}

// dropDependents leaves out the keywords that would refuse more now that others are left out, and reports whether there
// were any.
func (s *schemas) dropDependents() bool {
	const why = "Left to the tool, since it relies on a keyword that is left out."
	before, targets := len(s.loose), map[string]bool{}
	s.findTargets(s.root, "#", targets)
	for _, v := range s.all {
		for _, keyword := range v.members {
			if keyword.omitted != "" {
				continue
			}
			switch keyword.name {
			case "$ref":
				if target, _ := url.PathUnescape(keyword.value.text); !targets[target] {
					s.drop(keyword, "The policy does not follow this reference.")
				}
			case "oneOf":
				// Branches that check less may overlap, and oneOf refuses a value that fits two.
				if s.loosened(keyword) && v.get("anyOf") == nil {
					keyword.name, keyword.note, s.loose[keyword] = "anyOf", "The tool has oneOf, but a part of it is left out.", true
				} else if s.loosened(keyword) {
					s.drop(keyword, why)
				}
			case "not", "if":
				if s.loosened(keyword) {
					s.drop(keyword, why)
				}
			case "maxContains":
				if contains := v.get("contains"); contains != nil && s.loosened(contains) {
					s.drop(keyword, why)
				}
			case "unevaluatedProperties", "unevaluatedItems":
				if slices.ContainsFunc(v.members, s.loosened) {
					s.drop(keyword, why)
				}
			}
			needs := reliesOn[keyword.name]
			if needs != nil && slices.ContainsFunc(v.members, func(m *member) bool { return m.omitted != "" && slices.Contains(needs, m.name) }) {
				s.drop(keyword, why)
			}
		}
	}
	return len(s.loose) > before
}

// loosened reports whether a keyword may check less than the tool's does. A reference may, if anything at all does.
func (s *schemas) loosened(keyword *member) bool {
	return s.loose[keyword] || keyword.name == "$ref" && len(s.loose) > 0 || slices.ContainsFunc(below(keyword), func(v *value) bool {
		return slices.ContainsFunc(v.members, s.loosened)
	})
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// findTargets notes the pointer to each schema that is written. A reference to any other place is not followed, since
// what stands there has not been adapted.
func (s *schemas) findTargets(v *value, pointer string, targets map[string]bool) {
	targets[pointer] = true
	for _, keyword := range v.members {
		if keyword.omitted != "" {
			continue
		}
		for i, inner := range below(keyword) {
			path := pointer + "/" + keyword.name
			if inner != keyword.value && keyword.value.kind == '[' {
				path += "/" + strconv.Itoa(i)
			} else if inner != keyword.value {
				path += "/" + pointerEscapes.Replace(keyword.value.members[i].name)
			}
			s.findTargets(inner, path, targets)
		}
	}
}
