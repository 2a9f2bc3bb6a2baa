package mcpwire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Object is a JSON object whose members keep their order and their exact bytes. Its methods never change it, and treat
// nil as an empty object.
type Object []Member

// Member is one name and value of an Object.
type Member struct {
	Name  string
	Value jsontext.Value
}

var (
	errNotObject = errors.New("expected a JSON object")
	errNotArray  = errors.New("expected a JSON array")
	errRepeated  = errors.New("a name is repeated in a JSON object")
	errTrailing  = errors.New("there is more text after the JSON value")
)

// ParseObject splits a JSON object into its members, which share raw's memory. A name that is repeated at the top level
// is an error. Deeper levels are only checked for syntax, so a result that JavaScript cut inside an emoji still passes.
func ParseObject(raw []byte) (Object, error) {
	object := make(Object, 0, 4)
	err := split(raw, '{', func(name string, value jsontext.Value) { object = append(object, Member{name, value}) })
	if err == nil && object.repeatsAName() {
		err = errRepeated
	}
	if err != nil {
		return nil, err
	}
	return object, nil
}

// ParseArray splits a JSON array into its items, which share raw's memory.
func ParseArray(raw []byte) (items []jsontext.Value, err error) {
	if err := split(raw, '[', func(_ string, item jsontext.Value) { items = append(items, item) }); err != nil {
		return nil, err
	}
	return items, nil
}

// splitter is a decoder that is kept between uses. Over a bytes.Buffer it reads in place and copies nothing.
type splitter struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
}

var splitters = sync.Pool{New: func() any { return new(splitter) }}

func split(raw []byte, kind jsontext.Kind, each func(name string, value jsontext.Value)) error {
	s, _ := splitters.Get().(*splitter)
	read := func(text []byte) {
		s.source = *bytes.NewBuffer(text)
		s.decoder.Reset(&s.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	defer func() {
		read(nil) // A pooled decoder must not keep a large message in memory.
		splitters.Put(s)
	}()
	read(raw)
	d, end, wrongKind := &s.decoder, jsontext.Kind('}'), errNotObject
	if kind == '[' {
		end, wrongKind = ']', errNotArray
	}
	if token, err := d.ReadToken(); err != nil || token.Kind() != kind {
		return wrongKind
	}
	for d.PeekKind() != end {
		var name string
		if kind == '{' {
			token, err := d.ReadToken()
			if err != nil {
				return err
			}
			name = token.String()
		}
		value, err := d.ReadValue()
		if err != nil {
			return err
		}
		offset := int(d.InputOffset())
		each(name, raw[offset-len(value):offset:offset])
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return errTrailing
	}
	return nil
}

func (o Object) repeatsAName() bool {
	names := make([]string, 0, 8)
	for _, member := range o {
		names = append(names, member.Name)
	}
	slices.Sort(names)
	return len(slices.Compact(names)) < len(o)
}

// Get returns a member's value, or nil if there is no such member.
func (o Object) Get(name string) jsontext.Value {
	for _, member := range o {
		if member.Name == name {
			return member.Value
		}
	}
	return nil
}

// Text returns a member's value if it is a valid string, and otherwise "".
func (o Object) Text(name string) string {
	value := o.Get(name)
	if value.Kind() != '"' {
		return ""
	}
	text, err := jsontext.AppendUnquote(nil, value)
	if err != nil {
		return ""
	}
	return string(text)
}

// Object returns a member's value if it is an object, and otherwise nil.
func (o Object) Object(name string) Object {
	value := o.Get(name)
	if value.Kind() != '{' {
		return nil
	}
	object, _ := ParseObject(value)
	return object
}

// With returns a copy in which the member has this value. A member that exists keeps its place.
func (o Object) With(name string, value jsontext.Value) Object {
	changed := append(make(Object, 0, len(o)+1), o...)
	if i := slices.IndexFunc(o, func(member Member) bool { return member.Name == name }); i >= 0 {
		changed[i].Value = value
		return changed
	}
	return append(changed, Member{name, value})
}

// Without returns a copy that lacks the named members.
func (o Object) Without(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(member Member) bool { return slices.Contains(names, member.Name) })
}

// Only returns a copy that has no members but the named ones.
func (o Object) Only(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(member Member) bool { return !slices.Contains(names, member.Name) })
}

// JSON returns the object as JSON text.
func (o Object) JSON() jsontext.Value {
	size := len("{}\n")
	for _, member := range o {
		size += len(member.Name) + len(`"":,`) + len(member.Value)
	}
	text := append(make([]byte, 0, size), '{')
	for i, member := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text, _ = jsontext.AppendQuote(text, member.Name) // Its only error is for invalid UTF-8, which it replaces.
		text = append(append(text, ':'), member.Value...)
	}
	return append(text, '}')
}

// Array returns items as a JSON array.
func Array(items []jsontext.Value) jsontext.Value {
	text := []byte{'['}
	for i, item := range items {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, item...)
	}
	return append(text, ']')
}

// JSON returns one of the gateway's own values as JSON text. It panics for a Go type that has no JSON form.
func JSON(value any) jsontext.Value {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err)
	}
	return text
}
