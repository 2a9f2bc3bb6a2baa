package schema

import (
	"strings"
	"testing"
)

func TestAnUndeclaredTopLevelNameIsRefused(t *testing.T) {
	const to = `properties: {to: {}}`
	for src, refused := range map[string]bool{
		to: true,
		`{$ref: "#/$defs/m", $defs: {m: {` + to + `}}}`:                           true,
		`allOf: [{` + to + `}, {properties: {cc: {}}}]`:                           true,
		`oneOf: [{` + to + `}, {required: [cc]}]`:                                 true,
		`anyOf: [{additionalProperties: false}, {` + to + `}]`:                    true,
		`{patternProperties: {^x-: {}}, ` + to + `}`:                              true,
		`{patternProperties: {^b: {}}, ` + to + `}`:                               false,
		`allOf: [{` + to + `}, {properties: {bcc: {}}}]`:                          false,
		`{required: [bcc], ` + to + `}`:                                           false,
		`{additionalProperties: true, ` + to + `}`:                                false,
		`{unevaluatedProperties: {type: integer}, ` + to + `}`:                    false,
		`{$ref: "#/$defs/m", $defs: {m: {additionalProperties: {}, ` + to + `}}}`: false,
		`type: object`: false,
	} {
		s, value := mustCompile(t, src), object(t, `{to: {inner: 1}, bcc: 1}`)
		for name, got := range map[string][]Misfit{"arguments": s.ValidateArguments(value), "context": s.ValidateContext(value)} {
			if (got != nil) != refused || refused && (len(got) != 1 || !strings.HasPrefix(got[0].Message, name+".bcc is not declared") ||
				!strings.Contains(got[0].Message, "additionalProperties: true")) {
				t.Errorf("%s as %s: got %v", src, name, got)
			}
		}
		if got := s.ValidateFacts("data", value); got != nil {
			t.Errorf("%s as data: got %v", src, got)
		}
	}
}
