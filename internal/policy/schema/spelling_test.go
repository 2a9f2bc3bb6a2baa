package schema

import "testing"

func TestAnArgumentInAnotherCaseIsRefusedWhereverItIsDeclared(t *testing.T) {
	s := mustCompile(t, `{additionalProperties: true, properties: {amount: {type: number}, id: {}, ID: {}, kinds: {},
  lines: {type: array, items: {anyOf: [{properties: {sku: {}}}, {type: "null"}]}},
  byName: {additionalProperties: {properties: {limit: {}}}}}}`)
	for arguments, want := range map[string]string{
		`{amount: 1, id: 1, ID: 2, other: {Amount: 1}, kinds: {A: 1, a: 2}}`: "",
		`{byName: {Amount: {limit: 1}}, lines: [null, {sku: 1}]}`:            "",

		`{Amount: 9}`:                     "arguments.amount must be spelt in that case.",
		`{amount: 1, AMOUNT: 9, Id: 1}`:   "arguments.amount must be spelt in that case.",
		`{"\u212Aind\u017F": 1}`:          "arguments.kinds must be spelt in that case.",
		`{lines: [{sku: 1}, {SKU: 2}]}`:   "arguments.lines[1].sku must be spelt in that case.",
		`{byName: {private: {Limit: 1}}}`: "arguments.byName[*].limit must be spelt in that case.",
	} {
		got := worded(s.ValidateArguments(object(t, arguments)))
		if got != want {
			t.Errorf("%s: got %q, want %q", arguments, got, want)
		}
	}
}
