package schema

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/testseed"
)

type random struct{ *rand.Rand }

func pick[T any](r random, choices ...T) T { return choices[r.IntN(len(choices))] }

// name includes names that a JSON pointer or a URL must escape.
func (r random) name() string { return pick(r, "a", "a", "b", "0", "", "a/b~1", "é %41#?") }

func (r random) value(depth int) any {
	switch n := r.IntN(4); {
	case depth > 0 && n == 0:
		return []any{r.value(depth - 1), r.value(depth - 1)}[:r.IntN(3)]
	case depth > 0 && n == 1:
		return r.object(depth)
	}
	return pick[any](r, nil, true, false, 0.0, 1.0, 1.5, -2.0, 1e21, "", "a", "1", "😀\u2028\"")
}

func (r random) object(depth int) map[string]any {
	fields := map[string]any{}
	for range r.IntN(4) {
		fields[r.name()] = r.value(depth - 1)
	}
	return fields
}

func (r random) schema(depth int) map[string]any {
	s := map[string]any{}
	sub := func() any {
		if depth == 0 || r.IntN(8) == 0 {
			return r.IntN(3) > 0
		}
		return r.schema(depth - 1)
	}
	for range 1 + r.IntN(3) {
		switch key := pick(r, strings.Fields(`type type properties properties properties required additionalProperties
			items minItems maxItems $ref allOf anyOf oneOf enum minimum not prefixItems patternProperties
			unevaluatedProperties propertyNames contains minContains maxContains if if dependentSchemas dependencies
			additionalItems tuple uniqueItems minProperties maxLength const x-note`)...); key {
		case "type":
			s[key] = pick[any](r, "object", "array", "string", "integer", "number", []any{"null", "boolean", "object"})
		case "properties":
			s[key] = map[string]any{r.name(): sub(), r.name(): sub(), r.name(): map[string]any{"$ref": "#"}}
		case "patternProperties":
			s[key] = map[string]any{"^a": sub(), "b": sub()}
		case "if":
			s[key], s[pick(r, "then", "else")], s[pick(r, "then", "else")] = sub(), sub(), sub()
		case "dependentSchemas":
			s[key] = map[string]any{r.name(): sub()}
		case "dependencies":
			s[key] = map[string]any{r.name(): sub(), r.name(): []any{"b"}}
		case "tuple":
			s["items"], s["additionalItems"] = []any{sub()}, sub()
		case "uniqueItems":
			s[key] = true
		case "const":
			s[key] = r.value(0)
		case "minContains", "maxContains":
			s[key], s["contains"] = r.IntN(3), sub()
		case "required":
			s[key] = []any{r.name()}
		case "minItems", "maxItems", "minimum", "minProperties", "maxLength":
			s[key] = r.IntN(3)
		case "$ref":
			s[key] = "#/$defs/shared"
		case "allOf", "anyOf", "oneOf", "prefixItems":
			s[key] = []any{sub(), sub(), sub()}[:1+r.IntN(3)]
		case "enum":
			s[key] = []any{r.value(1), "other"}
		default:
			s[key] = sub()
		}
	}
	return s
}

func TestPlansAgreeWithTheLibrary(t *testing.T) {
	r, verdicts := random{rand.New(rand.NewPCG(testseed.Get(t), 2))}, map[bool]int{}
	for range 3000 {
		doc := r.schema(3)
		doc["$defs"] = map[string]any{"shared": r.schema(1)}
		if r.IntN(4) == 0 {
			doc["$schema"] = "http://json-schema.org/draft-07/schema#"
		}
		text, _ := json.Marshal(doc)
		s, err := compileText(string(text))
		for i := 0; err == nil && i < 40; i++ {
			value := r.object(3)
			fields, _ := structpb.NewStruct(value)
			want := s.compiled.Validate(value)
			if got := s.Validate("data", fields); (len(got) == 0) != (want == nil) {
				t.Fatalf("schema %s\nvalue %v\nplan %v\nlibrary %v", text, value, got, want)
			}
			verdicts[want == nil]++
		}
	}
	if verdicts[true] < 5000 || verdicts[false] < 5000 {
		t.Errorf("too few of one verdict: %v", verdicts)
	}
}

// Trying each branch afresh at each level would take 2^60 steps.
func TestARecursiveChoiceIsJudgedAtAnyDepth(t *testing.T) {
	for _, choice := range []string{"anyOf", "oneOf"} {
		s := mustCompile(t, choice+`: [{properties: {arg: {$ref: "#"}, op: {const: and}}}, {properties: {arg: {$ref: "#"}, op: {const: or}}}]`)
		for leaf, fits := range map[string]bool{"{op: or}": true, "{op: xor}": false} {
			got := misfits(s, object(t, strings.Repeat("{op: or, arg: ", 60)+leaf+strings.Repeat("}", 60)))
			if (got == "") != fits {
				t.Errorf("%s, %s: got %q", choice, leaf, got)
			}
		}
	}
}

// Zod exports a record with propertyNames, Pydantic a tuple with prefixItems and a set with uniqueItems.
func TestARecursiveChoiceIsJudgedUnderAnyKeyword(t *testing.T) {
	const (
		ref  = `{$ref: "#/$defs/f"}`
		defs = `$defs: {f: {anyOf: [{properties: {arg: ` + ref + `, op: {const: and}}}, {properties: {arg: ` + ref + `, op: {const: or}}}]}}`
	)
	for holder, value := range map[string]string{
		"propertyNames: {type: string}, additionalProperties: REF": "{k: TREE}",
		"patternProperties: {k: REF}, minProperties: 1":            "{k: TREE}",
		"prefixItems: [REF]":            "[TREE]",
		"uniqueItems: true, items: REF": "[TREE]",
		"contains: REF":                 "[TREE]",
		"x-note: 1, allOf: [REF]":       "TREE",
		"not: {not: REF}":               "TREE",
		"if: REF, else: REF":            "TREE",
		"dependentSchemas: {op: REF}":   "TREE",
		"dependencies: {op: REF}":       "TREE",
	} {
		s := mustCompile(t, "{properties: {v: {"+strings.ReplaceAll(holder, "REF", ref)+"}}, "+defs+"}")
		for leaf, fits := range map[string]bool{"{op: or}": true, "{op: xor}": false} {
			tree := strings.Repeat("{op: or, arg: ", 60) + leaf + strings.Repeat("}", 60)
			if got := misfits(s, object(t, "v: "+strings.ReplaceAll(value, "TREE", tree))); (got == "") != fits {
				t.Errorf("%s, %s: got %q", holder, leaf, got)
			}
		}
	}
}

func TestARecursiveExtensionIsJudgedAtAnyDepth(t *testing.T) {
	const child = `properties: {child: {$ref: "#"}, n: {type: integer}}`
	for _, src := range []string{
		"allOf: [{" + child + "}, {" + child + "}]", "{allOf: [{" + child + "}], " + child + "}",
		`{patternProperties: {^c: {$ref: "#"}}, ` + child + "}", "{if: {" + child + "}, then: {" + child + "}, " + child + "}",
	} {
		for leaf, fits := range map[string]bool{"{n: 1}": true, "{n: x}": false} {
			got := misfits(mustCompile(t, src), object(t, strings.Repeat("{child: ", 60)+leaf+strings.Repeat("}", 60)))
			if (got == "") != fits {
				t.Errorf("%s, %s: got %q", src, leaf, got)
			}
		}
	}
}

func TestCanonicalFormsAreEqualExactlyWhenRFC8785FormsAre(t *testing.T) {
	r := random{rand.New(rand.NewPCG(testseed.Get(t), 4))}
	standardOf, canonicalOf := map[string]string{}, map[string]string{}
	for range 20_000 {
		value := r.value(3)
		text, _ := json.Marshal(value)
		standard := jsontext.Value(bytes.Clone(text))
		if err := standard.Canonicalize(); err != nil {
			t.Fatal(err)
		}
		v, _ := structpb.NewValue(value)
		canonical := string(AppendCanonical(nil, v, nil))
		if earlier, seen := standardOf[canonical]; seen && earlier != string(standard) {
			t.Fatalf("%s and %s share the form %s", earlier, standard, canonical)
		}
		if earlier, seen := canonicalOf[string(standard)]; seen && earlier != canonical {
			t.Fatalf("%s has the forms %s and %s", standard, earlier, canonical)
		}
		standardOf[canonical], canonicalOf[string(standard)] = string(standard), canonical
	}
}
