package schema

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

var (
	marks = []string{"x-audit", "x-sensitive", "x-volatile"}
	// annotations are the keywords that check nothing.
	annotations = append(strings.Fields(`$schema $id id $comment $defs definitions $anchor title description default
		example examples deprecated readOnly writeOnly discriminator`), marks...)
	keywords = slices.Concat(annotations, planned, delegated)
	// pydanticBounds are how Pydantic exports the bounds of a number that has a validator or a choice of types.
	pydanticBounds = []string{"ge", "gt", "le", "lt"}
	// foreign are other validators' names for a check, with the keyword that makes it.
	foreign = map[string]string{
		"min": "minimum", "gte": "minimum", "max": "maximum", "lte": "maximum", "regex": "pattern", "choices": "enum",
	}
)

func isDelegated(f yamldoc.Field) bool {
	return slices.Contains(delegated, f.Name) || slices.Contains(pydanticBounds, f.Name)
}

// checkKeyword catches typos. JSON Schema passes over a keyword that it does not know, so `requierd` would check nothing
// and `x-sensitve` would hide nothing.
func (src *source) checkKeyword(n *yamldoc.Node, f yamldoc.Field) {
	switch {
	case slices.Contains(marks, f.Name):
		src.report.Bool(f.Value)
	case !slices.Contains(keywords, f.Name):
		meant, near := yamldoc.Nearest(f.Name, keywords)
		typo := near && isTypo(strings.ToLower(f.Name), meant)
		if equivalent := foreign[f.Name]; equivalent != "" {
			meant, typo = equivalent, src.index.get(n, equivalent) == nil
		}
		if typo {
			src.report.Errorf(f.Pos, "unknown key %q in a schema; did you mean %q?", f.Name, meant)
		} else if !strings.HasPrefix(f.Name, "x-") && describesField(f.Value, src.index.get(n, "type") == nil) {
			src.report.Errorf(f.Pos, "%q is not a keyword, so it checks nothing; put a field under properties, or start a note with x-", f.Name)
		}
	}
}

// describesField reports whether n reads as a field's schema or, with shorthand, as the name of its type.
func describesField(n *yamldoc.Node, shorthand bool) bool {
	isType := func(n *yamldoc.Node) bool {
		return n != nil && named([]string{n.Text}) != 0 && n.Kind == yamldoc.String
	}
	return shorthand && isType(n) || isType(n.Get("type")) || slices.ContainsFunc(n.Fields, func(f yamldoc.Field) bool {
		return slices.Contains(telltale, f.Name)
	})
}

// telltale are the keywords that an author's own note is unlikely to have.
var telltale = strings.Fields("$ref anyOf oneOf allOf enum const maximum minimum maxLength maxItems")

// isTypo tells a typo from an author's own note. Two changes make most short words of any other: `unit` is not `not`.
func isTypo(word, meant string) bool {
	const short = 6
	letters := func(s string) []rune { return slices.Sorted(slices.Values([]rune(s))) }
	return len(word) > short || "x-"+word == meant || levenshtein.ComputeDistance(word, meant) <= 1 ||
		slices.Equal(letters(word), letters(meant))
}

// takeBound gives s the bound in f, if that is one of pydanticBounds and s has none that is stricter.
func takeBound(s *jsonschema.Schema, f yamldoc.Field) {
	i := slices.Index(pydanticBounds, f.Name)
	if i < 0 || f.Value.Kind != yamldoc.Number {
		return
	}
	bound := []**big.Rat{&s.Minimum, &s.ExclusiveMinimum, &s.Maximum, &s.ExclusiveMaximum}[i]
	// By way of text, as the library reads a value: the binary 0.1 is more than a tenth.
	given, _ := new(big.Rat).SetString(fmt.Sprint(exactly(f.Value)))
	if lower := f.Name[0] == 'g'; *bound == nil || given.Cmp(*bound) > 0 == lower {
		*bound = given
	}
}
