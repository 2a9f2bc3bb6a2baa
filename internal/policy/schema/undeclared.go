package schema

import (
	"fmt"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/types/known/structpb"
)

// Declared is the top-level names that a schema knows. A nil Declared has every name.
type Declared struct {
	names    map[string]bool
	patterns []jsonschema.Regexp
}

// declared collects the names in s and in the subschemas that apply to the same object. It returns nil if they declare no
// property, or if one of them lets other names pass.
func (src *source) declared(s *jsonschema.Schema) *Declared {
	d, properties := &Declared{names: map[string]bool{}}, 0
	for _, c := range src.spread(nil, claim{s, true}, nil) {
		rest, _ := c.schema.AdditionalProperties.(*jsonschema.Schema)
		if c.schema.AdditionalProperties == true || appendClaims(nil, false, rest, c.schema.UnevaluatedProperties) != nil {
			return nil
		}
		properties += len(c.schema.Properties)
		for name := range c.schema.Properties {
			d.names[name] = true
		}
		for _, name := range c.schema.Required {
			d.names[name] = true
		}
		for pattern := range c.schema.PatternProperties {
			d.patterns = append(d.patterns, pattern)
		}
	}
	if properties == 0 {
		return nil
	}
	return d
}

// Has reports whether the name is declared. A pattern that runs out of time does not declare it.
func (d *Declared) Has(name string) bool {
	if d == nil || d.names[name] {
		return true
	}
	var w walk
	return slices.ContainsFunc(d.patterns, func(pattern jsonschema.Regexp) bool { return !w.stalled && w.matches(pattern, name) })
}

// Check returns a misfit for each of the first few names in object, called name, that are not declared. No rule can read
// such a field, so a rule that checks `to` would know nothing of a `bcc` beside it.
func (d *Declared) Check(name string, object *structpb.Struct) (misfits []Misfit) {
	if d == nil {
		return nil
	}
	var others []string
	for field := range object.GetFields() {
		if !d.names[field] {
			others = append(others, field)
		}
	}
	slices.Sort(others)
	for _, field := range others {
		if len(misfits) < maxFindings && !d.Has(field) {
			misfits = append(misfits, Misfit{Message: Join(name, fmt.Sprintf("%.64s", field)) + " is not declared, so leave it out. " +
				"To accept it, the policy's schema must list it under properties or set additionalProperties: true."})
		}
	}
	return misfits
}

// ValidateContext is ValidateFacts that also refuses a top-level name which the schema does not declare.
func (s *Schema) ValidateContext(object *structpb.Struct) []Misfit {
	const name = "context"
	var w walk
	object = s.walkFacts(&w, object)
	if misfits := s.misfits(name, &w); misfits != nil || w.allDeclared {
		return misfits
	}
	if s.Declared.Check(name, object) == nil {
		return nil
	}
	return s.Declared.Check(name, s.Shape.WithoutNulls(object))
}
