package schema

import (
	"slices"

	"google.golang.org/protobuf/types/known/structpb"
)

// EndlessDefault reports whether filling in the defaults under s would never end, as when a recursive property has the
// default {}.
func (s *Shape) EndlessDefault() bool {
	seen, ends := map[*Shape]bool{}, filling{}
	for queue := []*Shape{s}; len(queue) > 0; queue = queue[1:] {
		shape := queue[0]
		if shape == nil || seen[shape] {
			continue
		}
		if seen[shape] = true; ends.endlessDefault(shape) {
			return true
		}
		queue = append(queue, shape.Items, shape.Rest)
		for _, field := range shape.Fields {
			queue = append(queue, field)
		}
	}
	return false
}

// filling has each shape whose default has been met, and whether that default is known to end.
type filling map[*Shape]bool

func (f filling) endlessDefault(s *Shape) bool {
	if ends, met := f[s]; met || s.Default == nil {
		return met && !ends
	}
	f[s] = false
	f[s] = !f.endless(s.Default, s)
	return !f[s]
}

func (f filling) endless(v *structpb.Value, s *Shape) bool {
	if s == nil {
		return false
	}
	if v.GetStructValue() == nil {
		return slices.ContainsFunc(v.GetListValue().GetValues(), func(item *structpb.Value) bool { return f.endless(item, s.Items) })
	}
	given := v.GetStructValue().GetFields()
	for name, member := range given {
		if f.endless(member, s.Field(name)) {
			return true
		}
	}
	for name, field := range s.Fields {
		if given[name] == nil && f.endlessDefault(field) {
			return true
		}
	}
	return false
}
