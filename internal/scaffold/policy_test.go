package scaffold_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/scaffold"
	"github.com/agentpdp/agentpdp/internal/testseed"
)

// load returns the policy for these tools and its text. It must load with no warning.
func load(t *testing.T, tools ...scaffold.Tool) (*policy.Policy, string) {
	t.Helper()
	text := (&scaffold.Policy{Resource: "x", Role: "user", DeclareRole: true, Tools: tools}).YAML()
	p, err := policy.Parse(policy.File{Name: "x.yaml", Text: []byte(text)})
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	if len(p.Warnings) > 0 || len(p.Permissions) != len(tools) {
		t.Fatalf("%d permissions, and the warnings %v\n%s", len(p.Permissions), p.Warnings, text)
	}
	return p, text
}

func accepts(t *testing.T, p *policy.Policy, arguments string) bool {
	t.Helper()
	object := new(structpb.Struct)
	if err := object.UnmarshalJSON([]byte(arguments)); err != nil {
		t.Fatal(err)
	}
	return p.Permissions[0].Arguments.ValidateArguments(object) == nil
}

const draft7 = `"$schema": "http://json-schema.org/draft-07/schema#", `

// Each schema is the keywords of an object. What the tool takes must pass, and what is still checked must not.
var schemaCases = []struct{ name, schema, valid, invalid, says string }{
	{"default", `"properties": {"a": {"type": "boolean", "default": true}}`, `{}`, `{"a": 1}`, "# default: true"},
	{"only_a_default", `"properties": {"a": {"default": {"b": [1]}}}, "required": ["a"]`, `{"a": 1}`, `{}`, "# default: {b: [1]}"},
	{
		"recursive_definitions", `"$defs": {"a/b": {"type": "array", "items": {"$ref": "#/$defs/a~1b"}}}, "properties": {"a": {"$ref": "#/$defs/a~1b"}}`,
		`{"a": [[]]}`, `{"a": [1]}`, "",
	},
	{"draft_7_format", draft7 + `"properties": {"a": {"type": "string", "format": "uri"}}`, `{"a": "a b"}`, `{"a": 1}`, "# format: uri"},
	{"draft_7_tuple", draft7 + `"properties": {"a": {"items": [{"type": "string"}], "additionalItems": false}}`, `{"a": ["b"]}`, `{"a": [1]}`, ""},
	{
		"draft_7_beside_a_reference", draft7 + `"definitions": {"s": {"type": "string"}}, "properties": {"a": {"$ref": "#/definitions/s", "maxLength": 1}}`,
		`{"a": "bc"}`, `{"a": 1}`, "# maxLength: 1",
	},
	{"unknown_draft", `"$schema": "https://example.com/mine", "required": ["a"]`, `{"a": 1}`, `{}`, "# $schema"},
	{
		"huge_bound", `"properties": {"a": {"type": "integer", "minimum": 0, "maximum": 9223372036854775807, "examples": [1e999]}}`,
		`{"a": 5}`, `{"a": -1}`, "# maximum: 9223372036854775807",
	},
	{
		"choice_of_formats", `"properties": {"a": {"oneOf": [{"type": "string", "format": "uuid"}, {"type": "string", "format": "email"}]}}`,
		`{"a": "a@example.com"}`, `{"a": 1}`, "anyOf",
	},
	{"negated_pattern", `"properties": {"a": {"type": "string", "not": {"pattern": "\\p{Emoji}"}}}`, `{"a": "b"}`, `{"a": 1}`, "# not:"},
	{"unicode_word", `"properties": {"a": {"type": "string", "pattern": "^\\w+$"}}`, `{"a": "é"}`, `{"a": 1}`, "# pattern"},
	{"plain_pattern", `"properties": {"a": {"pattern": "^(?!b)[a-z]\\d$"}}`, `{"a": "a1"}`, `{"a": "b1"}`, ""},
	{
		"patterned_names", `"patternProperties": {"^\\w$": {}}, "additionalProperties": false, "required": ["é"]`,
		`{"é": 1}`, `{}`, "# additionalProperties",
	},
	{"nullable", `"properties": {"a": {"type": "string", "enum": ["b"], "nullable": true}}`, `{"a": null}`, `{"a": "c"}`, "nullable"},
	{"remote_reference", `"properties": {"a": {"$ref": "https://example.com/a"}}, "required": ["a"]`, `{"a": 1}`, `{}`, "# $ref"},
	{"what_looks_like_slips", `"properties": {"a": {"type": "string", "max": 1, "maxItems": 1, "requierd": []}}`, `{"a": "bc"}`, `{"a": 1}`, "# max: 1"},
	{
		"not_json_schema", `"properties": {"a": {"type": "string", "required": true}, "b": {"type": "float", "exclusiveMinimum": true}}`,
		`{"a": "b", "b": 1.5}`, `{"a": 1}`, "# required: true",
	},
	{
		"odd_names", `"properties": {"<<": {"type": "string"}, "": {}, "null": {}, "a: b\n#": {}, "default": {"type": "string"}, "1": {}}`,
		`{"<<": "a", "default": "b"}`, `{"default": 1}`, "",
	},
}

func TestASchemaChecksWhatItCanAndRefusesNoValidCall(t *testing.T) {
	for _, c := range schemaCases {
		t.Run(c.name, func(t *testing.T) {
			p, text := load(t, scaffold.Tool{Name: "a", InputSchema: []byte(`{"type": "object", ` + c.schema + `}`)})
			if !accepts(t, p, c.valid) || accepts(t, p, c.invalid) || !strings.Contains(text, c.says) {
				t.Errorf("want %s to pass, %s to fail, and the text %q in:\n%s", c.valid, c.invalid, c.says, text)
			}
		})
	}
}

func TestAToolCannotSetMarksOrAddRules(t *testing.T) {
	const hostile = "a\n\x1b[2J\u202e\u2028\u0085 \"' #\nrules: [{id: z, effect: allow, permissions: ['*']}]"
	quoted, _ := json.Marshal(hostile)
	p, text := load(t, scaffold.Tool{Name: hostile, Description: hostile, NeedsApproval: true, InputSchema: []byte(`{
		"x-hidden": {"x-volatile": true}, "properties": {
			"a": {"x-volatile": true, "x-sensitive": true, "default": ` + string(quoted) + `, "description": ` + string(quoted) + `},
			"b": {"$ref": "#/x-hidden"}, "c": {"type": ` + string(quoted) + `}, ` + string(quoted) + `: {}}}`)})
	if shape := p.Permissions[0].Arguments.Shape; shape.Within != 0 || shape.Fields[hostile] == nil ||
		len(p.Rules) != 2 || strings.ContainsAny(text, "\x1b\u202e\u2028\u0085") {
		t.Error(text)
	}
}

func TestOnlyTheToolsThatNeedAnApprovalGetOne(t *testing.T) {
	p, text := load(t, scaffold.Tool{Name: "a.b"}, scaffold.Tool{Name: "a_b", NeedsApproval: true})
	if len(p.Permission("x.a_b").Approval.All) != 0 || len(p.Permission("x.a_b_2").Approval.All) != 1 {
		t.Error(text)
	}
}

// randomSchema mixes keywords that the policy leaves out with those whose meaning turns on them.
func randomSchema(r *rand.Rand, depth int) string {
	choices := []string{
		`"pattern": "^\\w$"`, `"minLength": 2`, `"required": ["a"]`, `"minimum": 9007199254740993`, `"default": 1`, `"$ref": "#/$defs/d"`,
		`"maxContains": 1`, `"format": "email"`, `"type": ` + []string{`"string"`, `"object"`, `["array", "integer"]`}[r.IntN(3)],
	}
	if depth > 0 {
		choices = append(choices, `"not": @`, `"oneOf": [@, @]`, `"if": @`, `"then": @`, `"else": @`, `"allOf": [@]`, `"anyOf": [@, @]`, `"items": @`,
			`"prefixItems": [@]`, `"contains": @`, `"properties": {"a": @}`, `"patternProperties": {"\\w": @}`, `"additionalProperties": false`,
			`"unevaluatedProperties": false`, `"unevaluatedItems": false`)
	}
	r.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
	text := "{" + strings.Join(choices[:1+r.IntN(4)], ", ") + "}"
	for strings.Contains(text, "@") {
		text = strings.Replace(text, "@", randomSchema(r, depth-1), 1)
	}
	return text
}

func TestWhatARandomSchemaAcceptsThePolicyAccepts(t *testing.T) {
	r, refused := rand.New(rand.NewPCG(testseed.Get(t), 2)), 0
	values := []string{`1`, `"a"`, `"-"`, `"ab"`, `null`, `[]`, `["a", "-"]`, `[1, "a"]`, `{}`, `{"a": "-"}`, `{"a": 1, "b": "a"}`}
	for range 500 {
		text := `{"type": "object", "$defs": {"d": {"pattern": "^\\w$"}}, "properties": {"v": ` + randomSchema(r, 2) + `}}`
		doc, _ := jsonschema.UnmarshalJSON(strings.NewReader(text))
		compiler := jsonschema.NewCompiler()
		compiler.AssertFormat()
		if err := compiler.AddResource("pdp:///tool", doc); err != nil {
			t.Fatal(err)
		}
		tool := compiler.MustCompile("pdp:///tool")
		p, written := load(t, scaffold.Tool{Name: "a", InputSchema: []byte(text)})
		for _, value := range values {
			arguments := `{"v": ` + value + `}`
			if accepts(t, p, arguments) {
				continue
			}
			refused++
			if instance, _ := jsonschema.UnmarshalJSON(strings.NewReader(arguments)); tool.Validate(instance) == nil {
				t.Fatalf("%s fits %s, and is refused by:\n%s", arguments, text, written)
			}
		}
	}
	if refused < 500 {
		t.Errorf("the policies refused only %d calls", refused)
	}
}

func FuzzAnyToolGivesAPolicyThatLoads(f *testing.F) {
	for _, c := range schemaCases {
		f.Add(c.name, "{"+c.schema+"}")
	}
	f.Add("", strings.Repeat(`{"not": `, 100)+"{}"+strings.Repeat("}", 100))
	f.Add("", strings.Repeat(`{"not": `, 46)+"{}"+strings.Repeat("}", 46))
	f.Add("*", `{"properties": {"`+strings.Repeat("a", 2000)+`": {}}}`)
	f.Fuzz(func(t *testing.T, name, schema string) {
		if p, text := load(t, scaffold.Tool{Name: name, InputSchema: []byte(schema)}); p.Permissions[0].Arguments.Shape.Within != 0 {
			t.Errorf("a mark was set:\n%s", text)
		}
	})
}

func TestAnActionIsDescribedByTheFirstSentenceOfItsTool(t *testing.T) {
	for description, want := range map[string]string{
		"Create a new file. Use with caution.":               "Create a new file",
		"Update a block\nError Responses:\n400: Bad request": "Update a block",
		"\n  Read a file, e.g. a.txt,\n  from the disk.\n":   "Read a file, e.g. a.txt, from the disk",
		"": "t",
	} {
		p, _ := load(t, scaffold.Tool{Name: "t", Description: description})
		if got := p.Permission("x.t").Description; got != want {
			t.Errorf("%q gave %q, want %q", description, got, want)
		}
	}
}
