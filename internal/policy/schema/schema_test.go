package schema

import (
	"crypto/sha256"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

func compileText(src string) (*Schema, error) {
	var r yamldoc.Report
	return NewCompiler(&r).Compile(r.Parse("f", []byte(src))), r.Err()
}

func mustCompile(t *testing.T, src string) *Schema {
	t.Helper()
	s, err := compileText(src)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func object(t *testing.T, src string) *structpb.Struct {
	t.Helper()
	var r yamldoc.Report
	v, err := structpb.NewValue(r.Parse("f", []byte(src)).Value())
	if err != nil {
		t.Fatal(err)
	}
	return v.GetStructValue()
}

func misfits(s *Schema, object *structpb.Struct) string { return worded(s.Validate("data", object)) }

func worded(misfits []Misfit) string {
	var messages []string
	for _, m := range misfits {
		messages = append(messages, m.Message)
	}
	return strings.Join(messages, " ")
}

// pydantic and zod describe one order, each in the forms that the library exports.
const (
	pydantic = `{title: Order, type: object, required: [id, status], additionalProperties: false, properties: {
  id: {title: Id, type: integer, exclusiveMinimum: 0}, status: {$ref: "#/$defs/Status"},
  note: {anyOf: [{type: string, maxLength: 5}, {type: "null"}], default: null},
  code: {type: string, pattern: "^(?!x)[a-z]+$"}, totals: {type: object, additionalProperties: {type: number}},
  part: {anyOf: [{$ref: "#/$defs/Part"}, {type: "null"}], default: null}},
 $defs: {Status: {enum: [open, paid], type: string}, Part: {type: object, required: [sku], properties: {
  sku: {type: string}, parts: {type: array, items: {$ref: "#/$defs/Part"}}}}}}`
	zod = `{$schema: "https://json-schema.org/draft/2020-12/schema", type: object, required: [id, status],
 additionalProperties: false, properties: {
  id: {type: integer, exclusiveMinimum: 0, maximum: 9007199254740991}, status: {type: string, enum: [open, paid]},
  note: {anyOf: [{type: string, maxLength: 5}, {type: "null"}]}, code: {type: string, pattern: "^(?!x)[a-z]+$"},
  totals: {type: object, propertyNames: {type: string}, additionalProperties: {type: number}},
  part: {anyOf: [{$ref: "#/$defs/__schema0"}, {type: "null"}]}},
 $defs: {__schema0: {type: object, required: [sku], additionalProperties: false, properties: {
  sku: {type: string}, parts: {type: array, items: {$ref: "#/$defs/__schema0"}}}}}}`
)

func TestMisfitsNameThePathAndNeverTheValue(t *testing.T) {
	for _, src := range []string{pydantic, zod} {
		s := mustCompile(t, src)
		for fields, want := range map[string]string{
			"note: null, code: abc, part: {sku: a, parts: [{sku: b}]}": "",
			"id: SECRET":                            "data.id must be an integer.",
			"id: 1.5":                               "data.id must be an integer.",
			"id: -77":                               "data.id must be more than 0.",
			"status: SECRET":                        `data.status must be one of ["open","paid"].`,
			"note: SECRET":                          "data.note must have a length of at most 5.",
			"note: 77":                              "data.note must be a string or null.",
			"code: xsecret":                         `data.code does not meet the schema's "pattern".`,
			`code: "abc\n"`:                         `data.code does not meet the schema's "pattern".`,
			"totals: {SECRET: SECRET}":              "data.totals[*] must be a number.",
			"other: SECRET":                         "data.other is not a field of the schema.",
			"part: {sku: a, parts: [{sku: b}, {}]}": "data.part.parts[1].sku is required.",
		} {
			if got := misfits(s, object(t, "{<<: {id: 1, status: open}, "+fields+"}")); got != want {
				t.Errorf("%s: got %q, want %q", fields, got, want)
			}
		}
		if got := s.Validate("data", nil); len(got) != 2 || !got[0].Missing {
			t.Errorf("no object: got %v", got)
		}
	}
}

func TestShapesFoldReferencesAndNull(t *testing.T) {
	for _, src := range []string{pydantic, zod} {
		shape := mustCompile(t, src).Shape
		part := shape.Field("part")
		if !shape.Field("id").WholeNumbers() || shape.Field("status").Types != String || shape.Required["note"] ||
			shape.Field("note").Types != String|Null || shape.Field("totals").Field("any").Types != Number ||
			!part.Required["sku"] || part.Field("parts").Item().Field("parts").Item().Field("sku").Types != String {
			t.Errorf("got %+v", shape)
		}
	}
}

func TestSchemaMistakesAreNamedAtTheirPlace(t *testing.T) {
	const draft7 = "$schema: 'http://json-schema.org/draft-07/schema#'\n"
	for src, want := range map[string]string{
		"type: object\nrequierd: [a]":                       `f:2:1: unknown key "requierd" in a schema; did you mean "required"?`,
		"properties:\n  a: {x-sensitve: true}":              `f:2:7: unknown key "x-sensitve"`,
		"properties:\n  a: {audit: true}":                   `did you mean "x-audit"?`,
		"properties:\n  a: {x-sensitive: yes}":              "f:2:20: expected true or false",
		"properties:\n  a: {type: int}":                     "f:2:13: not valid in a JSON Schema",
		"properties:\n  a: {required: true}":                "f:2:17: not valid in a JSON Schema",
		"properties:\n  a: {pattern: '('}":                  "f:2:16: not valid in a JSON Schema",
		"if: {requierd: [a]}\nthen: {}":                     `f:1:6: unknown key "requierd"`,
		"properties: {a: {contains: {cnst: 1}}}":            `f:1:29: unknown key "cnst"`,
		"not: {properties: {a: {tpye: string}}}":            `f:1:24: unknown key "tpye"`,
		"$ref: other.json":                                  "nothing is fetched",
		"$ref: '#/$defs/gone'":                              "#/$defs/gone",
		"$ref: '#'":                                         "refers to itself",
		"not: {$ref: '#'}":                                  "refers to itself",
		"if: {$ref: '#'}":                                   "refers to itself",
		"dependencies: {a: {$ref: '#'}}":                    "refers to itself",
		`properties: {a: {pattern: '\p{Emoji_Component}'}}`: "reword the pattern",
		"amount: {type: number, maximum: 5}":                `f:1:1: "amount" is not a keyword`,
		"type: object\nproperties: {}\nto: {enum: [a]}":     `f:3:1: "to" is not a keyword`,
		"amount: number":                                    "put a field under properties",
		"properties: {a: {max: 5}}":                         `f:1:18: unknown key "max" in a schema; did you mean "maximum"?`,
		"properties: {a: {regex: x}}":                       `did you mean "pattern"?`,
		"properties: {additionalProperties: false}":         "f:1:14: under properties",
		"then: {required: [a]}":                             `"then" checks nothing without if`,
		"properties: {a: {maxContains: 1}}":                 "without contains",
		"properties: {a: {additionalItems: false}}":         "write items",
		draft7 + "dependentRequired: {a: [b]}":              `f:2:1: "dependentRequired" checks nothing under this $schema`,
		draft7 + "properties: {a: {$ref: '#', maximum: 5}}": `f:2:29: "maximum" checks nothing beside $ref`,
		"type: string":                                      "must describe an object",
		"x-volatile: true":                                  "belongs on a property",
	} {
		if _, err := compileText(src); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", src, err, want)
		}
	}
}

func TestAnAuthorsOwnKeywordsAreNotTakenForSlips(t *testing.T) {
	s := mustCompile(t, "properties: {a: {type: number, unit: kg, x-unit: kg, time: utc, label: A, nullable: false,\n"+
		"  max: 9, maximum: 9, kind: number, ui: {type: slider}, x-form: {type: string}}}")
	if got := misfits(s, object(t, "a: 1")); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestPydanticsOwnBoundsAreChecked(t *testing.T) {
	s := mustCompile(t, `properties: {a: {type: number, ge: 0.1, lt: 5}, day: {type: string, ge: "2020-01-01"},
  b: {anyOf: [{type: integer}, {type: string}], gt: 0, le: 5}, c: {minimum: 0, ge: 1, maximum: 9, le: 5}, d: {maximum: 5, le: 9}}`)
	for value, want := range map[string]string{
		"{a: 0.1, b: 5, day: x}": "", "b: text": "", "a: 0": "data.a must be at least 0.1.", "a: 5": "data.a must be less than 5.",
		"b: 0": "data.b must be more than 0.", "b: 6": "data.b must be at most 5.",
		"c: 0": "data.c must be at least 1.", "c: 6": "data.c must be at most 5.", "d: 6": "data.d must be at most 5.",
	} {
		if got := misfits(s, object(t, value)); got != want {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}

func TestAPatternMayNameAScriptAsJavaScriptDoes(t *testing.T) {
	s := mustCompile(t, `properties: {a: {pattern: '^\p{gc=Lu}\p{Script=Greek}+$'}}`)
	if greek, latin := misfits(s, object(t, "a: Aβγ")), misfits(s, object(t, "a: Abc")); greek != "" || latin == "" {
		t.Errorf("got %q and %q", greek, latin)
	}
}

func TestASlowPatternRefusesTheValueWhereverItStands(t *testing.T) {
	const slow = `{pattern: "^(?=a)(a+)+$"}`
	for _, sub := range []string{slow, "{not: " + slow + "}", "{oneOf: [" + slow + ", {}]}"} {
		got := misfits(mustCompile(t, "properties: {a: "+sub+"}"), object(t, "a: "+strings.Repeat("a", 60)+"b"))
		if !strings.Contains(got, "too long") {
			t.Errorf("%s: got %q", sub, got)
		}
	}
	for _, src := range []string{"propertyNames: " + slow, `patternProperties: {"^(?=a)(a+)+$": false}`} {
		if got := misfits(mustCompile(t, src), object(t, strings.Repeat("a", 60)+"b: 1")); !strings.Contains(got, "too long") {
			t.Errorf("%s: got %q", src, got)
		}
	}
}

const marked = `{properties: {
  iban: {anyOf: [{type: string, x-sensitive: true}, {type: "null"}]}, views: {type: integer, x-volatile: true},
  maybe: {anyOf: [{type: integer, x-volatile: true}, {type: string}]}, kids: {items: {$ref: "#"}},
  pins: {additionalProperties: {x-sensitive: true}}, cards: {contains: {x-sensitive: true}}}}`

func TestMaskHidesEverySensitiveValueAndChangesNothing(t *testing.T) {
	hash := func(b []byte) []byte { sum := sha256.Sum256(b); return sum[:] }
	shape := mustCompile(t, marked).Shape
	const src = "{iban: SECRET, open: 1, kids: [{views: 1}, {iban: SECRET}], pins: {a: [SECRET]}, cards: [SECRET]}"
	original := object(t, src)
	masked := shape.Mask(original, hash)
	text := string(AppendCanonical(nil, structpb.NewStructValue(masked), nil))
	if strings.Contains(text, "SECRET") || !strings.Contains(text, `"open":1`) ||
		strings.Count(text, Masked(structpb.NewStringValue("SECRET"), hash)) != 3 {
		t.Errorf("got %s", text)
	}
	if !proto.Equal(original, object(t, src)) {
		t.Error("the original was changed")
	}
}

func TestOnlyFieldsVolatileOnEveryBranchLeaveTheCanonicalForm(t *testing.T) {
	v := structpb.NewStructValue(object(t, "{views: 1, maybe: 2, kids: [{views: 3, z: -0.0}]}"))
	if got := string(AppendCanonical(nil, v, mustCompile(t, marked).Shape)); got != `{"kids":[{"z":0}],"maybe":2}` {
		t.Errorf("got %s", got)
	}
}
