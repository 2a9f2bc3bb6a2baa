package schema

import (
	"regexp"
	"strconv"
	"testing"
	"unicode"

	"google.golang.org/protobuf/types/known/structpb"
)

func TestFormatsAndSpacesAreChecked(t *testing.T) {
	for keyword, texts := range map[string]map[string]bool{
		"format: email":           {"ana@acme.example": true, "eve@evil.example, ana@acme.example": false},
		"format: uuid":            {"123e4567-e89b-12d3-a456-426614174000": true, "../admin": false},
		"format: date":            {"2030-01-02": true, "2030-1-2": false},
		"format: date-time":       {"2030-01-02T10:00:00Z": true, "2030-01-02T10:00:00.5": true, "2030-02-30T10:00:00Z": false, "soon": false},
		"format: duration":        {"PT1.5S": true, "-P1Y2DT3S": true, "PT": false},
		"format: password":        {"anything": true},
		`pattern: '^\S+$'`:        {"é": true, "a\u00a0b": false, "a\vb": false},
		`pattern: '^[^\s-]+\\s$'`: {`a\s`: true, "a\u2028\\s": false, `-\s`: false},
	} {
		s := mustCompile(t, "properties: {a: {"+keyword+"}}")
		for text, want := range texts {
			misfits := s.Validate("data", &structpb.Struct{Fields: map[string]*structpb.Value{"a": structpb.NewStringValue(text)}})
			if (misfits == nil) != want {
				t.Errorf("%s with %q: got %v", keyword, text, misfits)
			}
		}
	}
}

func TestEveryCharacterIsASpaceOrIsNot(t *testing.T) {
	space, other := regexp.MustCompile(spellOutSpaces(`\s`)), regexp.MustCompile(spellOutSpaces(`[\S]`))
	for r := range rune(0x10001) {
		want := unicode.IsSpace(r) && r != 0x85 || r == 0xfeff
		if space.MatchString(string(r)) != want || other.MatchString(string(r)) == want {
			t.Errorf("%s is misjudged", strconv.QuoteRuneToASCII(r))
		}
	}
}
