package schema

import (
	"encoding/hex"
	"maps"
	"slices"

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
	if !s.Holds(Sensitive) {
		return object
	}
	return editFields(object, func(name string, v *structpb.Value) (*structpb.Value, bool) {
		if s.Is(Sensitive) {
			return s.mask(v, hash), true // A whole request object cannot become text, so each of its fields does.
		}
		return s.Field(name).mask(v, hash), true
	})
}

func (s *Shape) mask(v *structpb.Value, hash func([]byte) []byte) *structpb.Value {
	switch {
	case !s.Holds(Sensitive):
		return v
	case s.Is(Sensitive):
		return structpb.NewStringValue(Masked(v, hash))
	}
	return editInside(v,
		func(object *structpb.Struct) *structpb.Struct { return s.Mask(object, hash) },
		func(item *structpb.Value) *structpb.Value { return s.Items.mask(item, hash) })
}

// editFields returns a copy of object with each field as edit leaves it, or object itself if edit changes nothing.
func editFields(object *structpb.Struct, edit func(name string, v *structpb.Value) (_ *structpb.Value, keep bool)) *structpb.Struct {
	result := object
	for name, v := range object.GetFields() {
		edited, keep := edit(name, v)
		if keep && edited == v {
			continue
		}
		if result == object {
			result = &structpb.Struct{Fields: maps.Clone(object.GetFields())}
		}
		result.Fields[name] = edited
		if !keep {
			delete(result.GetFields(), name)
		}
	}
	return result
}

// editInside returns a copy of v with its object, or each of its items, edited. It returns v itself if nothing changes.
func editInside(v *structpb.Value, editObject func(*structpb.Struct) *structpb.Struct, editItem func(*structpb.Value) *structpb.Value) *structpb.Value {
	if object := jsonvalue.Open(v).GetStructValue(); object != nil {
		if edited := editObject(object); edited != object {
			return structpb.NewStructValue(edited)
		}
	}
	var items []*structpb.Value
	for i, item := range v.GetListValue().GetValues() {
		if edited := editItem(item); edited != item {
			if items == nil {
				items = slices.Clone(v.GetListValue().GetValues())
			}
			items[i] = edited
		}
	}
	if items == nil {
		return v
	}
	return structpb.NewListValue(&structpb.ListValue{Values: items})
}
