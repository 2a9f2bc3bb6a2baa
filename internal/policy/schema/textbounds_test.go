package schema

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"
)

// fitsAsText puts text to a field's schema by a plan and by the library, which must agree.
func fitsAsText(t *testing.T, field, text string) bool {
	t.Helper()
	const defs = `$defs: {small: {type: number, maximum: 100}}, `
	value := &structpb.Struct{Fields: map[string]*structpb.Value{"n": structpb.NewStringValue(text)}}
	planned := misfits(mustCompile(t, `{`+defs+`properties: {n: `+field+`}}`), value)
	plain := misfits(mustCompile(t, `{`+defs+`unevaluatedProperties: false, properties: {n: `+field+`}}`), value)
	if (planned == "") != (plain == "") || planned != "" && !strings.HasPrefix(planned, "data.n ") {
		t.Errorf("%s on %q: the plan says %q, and the library %q", field, text, planned, plain)
	}
	return planned == ""
}

func TestABoundAppliesToANumberSentAsText(t *testing.T) {
	for _, field := range []string{
		`{type: [number, string], maximum: 100}`,
		`{maximum: 100}`,
		`{anyOf: [{type: number, maximum: 100}, {type: string}, {type: "null"}]}`,
		`{anyOf: [{type: number}, {type: string}], le: 100}`,
		`{anyOf: [{anyOf: [{type: number, le: 100}, {type: string}]}, {type: "null"}]}`,
		`{oneOf: [{$ref: "#/$defs/small"}, {const: 500}, {type: string}]}`,
	} {
		for _, text := range []string{"100", "100.000", "+5", "-7", ".5", "5.", "1E+2", "007", "all", "info", "50%", ""} {
			if !fitsAsText(t, field, text) {
				t.Errorf("%s refuses %q", field, text)
			}
		}
		for _, text := range []string{
			"99999", " 99999", "99999\n", "\u00a099999", "\ufeff99999", "\x1c99999", "9_9999", "_99999", "1e_9", "1e9", "+101", "0101",
			"100.00000000000000000001", "NaN", "-nan", "sNaN1", "Infinity", "inf", "Infinityx", "٩٩٩٩٩", "9９９", "1e٩", "0xFFFF", "0b1111111",
			"0o777", "99999px", "1e999999999", "1e99999999999999999999", strings.Repeat("9", 5000),
		} {
			if fitsAsText(t, field, text) {
				t.Errorf("%s accepts %.20q", field, text)
			}
		}
	}
}

func TestEachKindOfBoundAppliesToText(t *testing.T) {
	for keyword, texts := range map[string][2]string{
		"minimum: 0.1": {"0.1", "0.09999999999999999999"}, "ge: 6": {"6", "+5"}, "exclusiveMinimum: 0": {"1e-30", " "},
		"gt: 0": {"1", "-0"}, "exclusiveMaximum: 5": {"4.9", "5"}, "lt: 5": {"4.9", "5.0"}, "multipleOf: 0.01": {"19.99", "19.999"},
		"maximum: 9223372036854775807": {"9223372036854775807", "9223372036854775808"},
	} {
		field := `{anyOf: [{type: number, ` + keyword + `}, {type: string}]}`
		if !fitsAsText(t, field, texts[0]) || fitsAsText(t, field, texts[1]) {
			t.Errorf("%s misjudges one of %q", keyword, texts)
		}
	}
}

func TestTextThatTheSchemaDescribesIsNotTakenForANumber(t *testing.T) {
	for _, c := range []struct {
		field, text string
		fits        bool
	}{
		{`{anyOf: [{type: integer, maximum: 9}, {enum: ["inf", "500"]}]}`, "inf", true},
		{`{anyOf: [{type: integer, maximum: 9}, {type: string, format: date}]}`, "2030-01-01", true},
		{`{anyOf: [{type: integer, maximum: 9}, {type: string, format: date}]}`, "2030", false},
		{`{anyOf: [{type: number, maximum: 9}, {type: string, pattern: '^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$'}]}`, "10", false},
		{`{type: [number, string]}`, "NaN", true},
		{`{not: {minimum: 100}}`, "NaN", false},
		{`{not: {minimum: 100}}`, "5", true},
	} {
		if fitsAsText(t, c.field, c.text) != c.fits {
			t.Errorf("%s misjudges %q", c.field, c.text)
		}
	}
}

func FuzzANumberInTextIsReadAsStrconvReadsItOrRefused(f *testing.F) {
	for _, seed := range []string{"1", "-1.5e3", ".5", "5.", "inf", "1_0", " 1", "1e1000", "x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, unclear := numberIn(text, false)
		want, err := strconv.ParseFloat(text, 64)
		if err != nil || unclear || strings.ContainsAny(text, "pP") { // Only Go reads 0x1p4.
			return
		}
		if n == nil || math.IsNaN(want) {
			t.Fatalf("%q is read as %v", text, n)
		}
		if got, _ := n.Float64(); got != want {
			t.Fatalf("%q is read as %v", text, got)
		}
	})
}
