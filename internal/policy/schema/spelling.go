package schema

import (
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
)

// otherCase is the problem of a declared field that is there in another case.
type otherCase struct{ *kind.Group }

// Fold returns the same text for names that differ only in case.
func Fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// ValidateArguments is Validate that also refuses a name which differs from a declared one only in case. A rule would take
// that field for absent, and a tool that reads names as Go's encoding/json does would act on it. It refuses an undeclared
// top-level name too.
func (s *Schema) ValidateArguments(object *structpb.Struct) []Misfit {
	const name = "arguments"
	var w walk
	w.root(s.plan, object)
	if misfits := s.misfits(name, &w); misfits != nil {
		return misfits
	}
	path := s.Shape.miscasedField(object)
	if path == nil && w.allDeclared {
		return nil
	} else if path == nil {
		return s.Declared.Check(name, object)
	}
	slices.Reverse(path)
	return s.word(name, finding{path, otherCase{}})
}

// miscasedField returns, in reverse, the path of a declared field that is in another case. Of several it is always the same.
func (s *Shape) miscasedField(object *structpb.Struct) (first []string) {
	if s.folded == nil && s.Rest == nil {
		return nil
	}
	for name, v := range object.GetFields() {
		var path []string
		if s.Fields[name] == nil && s.folded[Fold(name)] != "" {
			path = []string{s.folded[Fold(name)]}
		} else if path = s.Field(name).miscased(v); path != nil {
			path = append(path, name)
		}
		if path != nil && (first == nil || slices.Compare(path, first) < 0) {
			first = path
		}
	}
	return first
}

func (s *Shape) miscased(v *structpb.Value) []string {
	if s == nil || s.folded == nil && s.Rest == nil && s.Items == nil {
		return nil
	}
	v = jsonvalue.Peek(v)
	if s.Items != nil {
		for i, item := range jsonvalue.Items(v) {
			if path := s.Items.miscased(item); path != nil {
				return append(path, strconv.Itoa(i))
			}
		}
	}
	return s.miscasedField(v.GetStructValue())
}
