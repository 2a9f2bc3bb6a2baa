package schema

import "google.golang.org/protobuf/types/known/structpb"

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
	return editFields(object, func(name string, v *structpb.Value) (*structpb.Value, bool) {
		field := s.Field(name)
		absent := TypeOf(v) == Null && (field == nil || field.Types == Anything || field.Types&Null == 0)
		return field.withoutNulls(v), !absent
	})
}

func (s *Shape) withoutNulls(v *structpb.Value) *structpb.Value {
	return editInside(v, s.WithoutNulls, s.Item().withoutNulls)
}

// field returns an object's field, and notes whether it is null.
func (w *walk) field(fields map[string]*structpb.Value, name string) (*structpb.Value, bool) {
	v, present := fields[name]
	if _, null := v.GetKind().(*structpb.Value_NullValue); null {
		w.metNull = true
	}
	return v, present
}
