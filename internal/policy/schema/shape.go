package schema

import (
	"encoding/hex"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
)

// Shape is what a schema says of one place in a value, with references and choices folded together. Shapes of a
// recursive schema form a cycle. A nil Shape says nothing.
type Shape struct {
	Types Types
	// Fields are an object's declared properties, and Required those that every valid object has.
	Fields   map[string]*Shape
	Required map[string]bool
	// folded has the names of Fields by their fold.
	folded map[string]string
	// Rest describes an object's other properties, where the schema does.
	Rest *Shape
	// Items describes a list's items.
	Items *Shape
	// Choices, unless nil, are the only strings that can stand here.
	Choices []string
	// Format is the name under `format`.
	Format string
	// Default is the value under `default`, unless that is null. Conditions see it in place of an omitted argument.
	Default *structpb.Value
	// NullDefault says that the default is null, so that a null argument means the same as an omitted one.
	NullDefault bool
	// Marks are those on this place; Within adds those anywhere below it.
	Marks, Within Marks
}

// Marks is a set of our schema keywords.
type Marks uint8

// The marks, in the order of their keywords.
const (
	// Audit (x-audit) asks for a field to be recorded though no rule reads it.
	Audit Marks = 1 << iota
	// Sensitive (x-sensitive) hides a field from all but eligible approvers.
	Sensitive
	// Volatile (x-volatile) leaves a field out of an approval's binding, and so out of every rule's reach.
	Volatile
)

// Field returns the shape of an object's property.
func (s *Shape) Field(name string) *Shape {
	if s == nil {
		return nil
	}
	if field := s.Fields[name]; field != nil {
		return field
	}
	return s.Rest
}

// DefaultOf returns the default of a declared property, or nil.
func (s *Shape) DefaultOf(name string) *structpb.Value {
	if s == nil || s.Fields[name] == nil {
		return nil
	}
	return s.Fields[name].Default
}

// Item returns the shape of a list's items.
func (s *Shape) Item() *Shape {
	if s == nil {
		return nil
	}
	return s.Items
}

// Is reports whether this place has the mark.
func (s *Shape) Is(mark Marks) bool { return s != nil && s.Marks&mark != 0 }

// Holds reports whether this place, or any below it, has the mark.
func (s *Shape) Holds(mark Marks) bool { return s != nil && s.Within&mark != 0 }

// WholeNumbers reports whether the numbers in this place are integers.
func (s *Shape) WholeNumbers() bool { return s != nil && s.Types&Number == Integer }

// Masked returns the text that stands for a sensitive value: the same for equal values, and of no use without the key
// behind hash.
func Masked(v *structpb.Value, hash func([]byte) []byte) string {
	return "masked:" + hex.EncodeToString(hash(AppendCanonical(nil, v, nil))[:12])
}

// Mask returns object with each sensitive value replaced by its Masked text. It returns object itself if there is none,
// and never changes it.
func (s *Shape) Mask(object *structpb.Struct, hash func([]byte) []byte) *structpb.Struct {
	var masked *structpb.Struct
	if !s.Holds(Sensitive) {
		return object
	}
	for name, v := range object.GetFields() {
		field := s.Field(name)
		if s.Is(Sensitive) {
			field = s // A whole request object cannot become text, so each of its fields does.
		}
		if changed := field.mask(v, hash); changed != v {
			if masked == nil {
				masked = &structpb.Struct{Fields: make(map[string]*structpb.Value, len(object.GetFields()))}
				for name, v := range object.GetFields() {
					masked.Fields[name] = v
				}
			}
			masked.Fields[name] = changed
		}
	}
	if masked == nil {
		return object
	}
	return masked
}

func (s *Shape) mask(v *structpb.Value, hash func([]byte) []byte) *structpb.Value {
	switch {
	case !s.Holds(Sensitive):
	case s.Is(Sensitive):
		return structpb.NewStringValue(Masked(v, hash))
	case jsonvalue.Open(v).GetStructValue() != nil:
		if masked := s.Mask(v.GetStructValue(), hash); masked != v.GetStructValue() {
			return structpb.NewStructValue(masked)
		}
	case v.GetListValue() != nil:
		items, changed := make([]*structpb.Value, len(v.GetListValue().GetValues())), false
		for i, item := range v.GetListValue().GetValues() {
			items[i] = s.Items.mask(item, hash)
			changed = changed || items[i] != item
		}
		if changed {
			return structpb.NewListValue(&structpb.ListValue{Values: items})
		}
	}
	return v
}
