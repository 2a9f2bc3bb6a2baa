package schema

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/testseed"
)

func TestANullFactIsValidatedAsAbsentUnlessItsTypeIsListed(t *testing.T) {
	for src, want := range map[string]string{
		`properties: {a: {type: string}}`:                            "",
		`{properties: {list: {}}, additionalProperties: false}`:      "",
		`{required: [a], properties: {a: {type: [string, "null"]}}}`: "",
		`{required: [a], properties: {a: {type: string}}}`:           "data.a is required.",
		`{required: [a], properties: {a: {}}}`:                       "data.a is required.",
		`required: [a]`:                                              "data.a is required.",
		`properties: {list: {type: array, items: {required: [b]}}}`:  "data.list[0].b is required.",
		`{required: [a], unevaluatedProperties: true}`:               "data.a is required.",
	} {
		got := worded(mustCompile(t, src).ValidateFacts("data", object(t, `{a: null, list: [{b: null}]}`)))
		if got != want {
			t.Errorf("%s: got %q, want %q", src, got, want)
		}
	}
}

func TestFactsAreJudgedAsTheLibraryJudgesThemWithoutNulls(t *testing.T) {
	r, changed := random{rand.New(rand.NewPCG(testseed.Get(t), 6))}, 0
	for range 1500 {
		doc := r.schema(3)
		doc["$defs"] = map[string]any{"shared": r.schema(1)}
		text, _ := json.Marshal(doc)
		s, err := compileText(string(text))
		for i := 0; err == nil && i < 40; i++ {
			fields, _ := structpb.NewStruct(r.object(3))
			before := proto.CloneOf(fields)
			valid := s.compiled.Validate(s.Shape.WithoutNulls(fields).AsMap()) == nil
			if got := s.ValidateFacts("data", fields); (got == nil) != valid || !proto.Equal(before, fields) {
				t.Fatalf("schema %s\nvalue %v\ngot %v", text, before, got)
			}
			if valid != (s.Validate("data", fields) == nil) {
				changed++
			}
		}
	}
	if changed < 50 {
		t.Errorf("nulls changed only %d verdicts", changed)
	}
}
