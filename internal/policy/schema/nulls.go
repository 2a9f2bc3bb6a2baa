package schema

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
)

// ValidateFacts is Validate for data and attributes, in which a null field counts as absent. So a null passes where the
// field is optional, and does not meet `required`, unless the field's schema lists null among its types.
func (s *Schema) ValidateFacts(name string, object *structpb.Struct) []Misfit {
	var w walk
	s.walkFacts(&w, object)
	return s.misfits(name, &w)
}

// walkFacts returns the object that it judged. It looks for nulls only if the verdict may rest on one.
func (s *Schema) walkFacts(w *walk, object *structpb.Struct) *structpb.Struct {
	if w.root(s.plan, object); !w.metNull {
		return object
	}
	without := s.Shape.WithoutNulls(object)
	if without != object {
		*w = walk{}
		w.root(s.plan, without)
	}
	return without
}

// WithoutNulls returns object without its null fields, at any depth, apart from those whose schema lists null among its
// types. It returns object itself if there is none, and never changes it.
func (s *Shape) WithoutNulls(object *structpb.Struct) *structpb.Struct {
	result := object
	for name, v := range object.GetFields() {
		field := s.Field(name)
		kept := field.withoutNulls(v)
		if TypeOf(v) == Null && (field == nil || field.Types == Anything || field.Types&Null == 0) {
			kept = nil
		} else if kept == v {
			continue
		}
		if result == object {
			result = &structpb.Struct{Fields: maps.Clone(object.GetFields())}
		}
		if result.Fields[name] = kept; kept == nil {
			delete(result.GetFields(), name)
		}
	}
	return result
}

func (s *Shape) withoutNulls(v *structpb.Value) *structpb.Value {
	if object := jsonvalue.Open(v).GetStructValue(); object != nil {
		if without := s.WithoutNulls(object); without != object {
			return structpb.NewStructValue(without)
		}
	}
	var items []*structpb.Value
	for i, item := range v.GetListValue().GetValues() {
		if without := s.Item().withoutNulls(item); without != item {
			if items == nil {
				items = slices.Clone(v.GetListValue().GetValues())
			}
			items[i] = without
		}
	}
	if items == nil {
		return v
	}
	return structpb.NewListValue(&structpb.ListValue{Values: items})
}

// field returns an object's field, and notes whether it is null.
func (w *walk) field(fields map[string]*structpb.Value, name string) (*structpb.Value, bool) {
	v, present := fields[name]
	if _, null := v.GetKind().(*structpb.Value_NullValue); null {
		w.metNull = true
	}
	return v, present
}
