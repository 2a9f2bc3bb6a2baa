package jsonvalue

import (
	"encoding/json"
	"iter"

	"google.golang.org/protobuf/types/known/structpb"
)

// large is the size of text above which an object or a list is opened one level at a time. As protobuf values, many small
// objects take some sixty times the memory of their text.
const large = 4 << 10

// unopened is the kind of an object or a list that is still text. No decoder of requests can make one.
type unopened struct {
	// This is embedded only because its method makes the type a kind of structpb.Value.
	structpb.Value_NullValue
	text []byte
	// kept has, by index, the large items that Items has yielded. A walk that comes back finds the same values, so what it
	// has noted about them still applies.
	kept map[int]*structpb.Value
}

// Unopened reports whether v is an object that is still text, or such a list.
func Unopened(v *structpb.Value) (object, list bool) {
	u, ok := v.GetKind().(*unopened)
	return ok && u.text[0] == '{', ok && u.text[0] == '['
}

// Open makes v an ordinary value, and returns it. The objects and lists in it may still be unopened.
func Open(v *structpb.Value) *structpb.Value {
	if u, ok := v.GetKind().(*unopened); ok {
		v.Kind = u.open().GetKind()
	}
	return v
}

func (u *unopened) open() *structpb.Value {
	if len(u.text) <= large {
		v, _ := build(u.text)
		return v
	}
	if u.text[0] == '[' {
		list := &structpb.ListValue{}
		for _, item := range u.items {
			list.Values = append(list.Values, item)
		}
		return structpb.NewListValue(list)
	}
	fields := map[string]*structpb.Value{}
	var name []byte
	for piece := range pieces(u.text) {
		if name == nil {
			name = piece
		} else {
			fields[unquote(name)], name = valueOf(piece), nil
		}
	}
	return structpb.NewStructValue(&structpb.Struct{Fields: fields})
}

// Peek is Open for a walk that passes over a whole call. It keeps nothing small that it builds, and leaves a large list
// unopened, to be read with Items.
func Peek(v *structpb.Value) *structpb.Value {
	switch u, ok := v.GetKind().(*unopened); {
	case ok && len(u.text) <= large:
		return u.open()
	case ok && u.text[0] == '{':
		return Open(v)
	}
	return v
}

// Items yields the items of a list, opened or not, and nothing for any other value.
func Items(v *structpb.Value) iter.Seq2[int, *structpb.Value] {
	return func(yield func(int, *structpb.Value) bool) {
		if u, ok := v.GetKind().(*unopened); ok && u.text[0] == '[' {
			u.items(yield)
			return
		}
		for i, item := range v.GetListValue().GetValues() {
			if !yield(i, item) {
				return
			}
		}
	}
}

// Count returns the number of items in a list, opened or not.
func Count(list *structpb.Value) int {
	count := len(list.GetListValue().GetValues())
	if u, ok := list.GetKind().(*unopened); ok {
		for range pieces(u.text) {
			count++
		}
	}
	return count
}

func (u *unopened) items(yield func(int, *structpb.Value) bool) {
	i := 0
	for piece := range pieces(u.text) {
		item := u.kept[i]
		if item == nil {
			if item = valueOf(piece); len(piece) > large {
				if u.kept == nil {
					u.kept = map[int]*structpb.Value{}
				}
				u.kept[i] = item
			}
		}
		if !yield(i, item) {
			return
		}
		i++
	}
}

// OpenAll opens all that is in the objects, as is needed before they are encoded.
func OpenAll(objects ...*structpb.Struct) {
	for _, object := range objects {
		Each(object, func(*structpb.Value) {})
	}
}

// Each opens every value in an object, at any depth, and gives it to visit, which may change it.
func Each(object *structpb.Struct, visit func(*structpb.Value)) {
	for _, v := range object.GetFields() {
		each(v, visit)
	}
}

func each(v *structpb.Value, visit func(*structpb.Value)) {
	visit(Open(v))
	Each(v.GetStructValue(), visit)
	for _, item := range v.GetListValue().GetValues() {
		each(item, visit)
	}
}

// Plain returns v as encoding/json would decode it, with a json.Number for each long number.
func Plain(v *structpb.Value) any {
	v = Peek(v)
	if digits := Digits(v); digits != "" {
		return json.Number(digits)
	}
	if object := v.GetStructValue(); object != nil {
		fields := make(map[string]any, len(object.GetFields()))
		for name, field := range object.GetFields() {
			fields[name] = Plain(field)
		}
		return fields
	}
	if _, list := Unopened(v); list || v.GetListValue() != nil {
		items := make([]any, 0, len(v.GetListValue().GetValues()))
		for _, item := range Items(v) {
			items = append(items, Plain(item))
		}
		return items
	}
	return v.AsInterface()
}
