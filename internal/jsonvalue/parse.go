// Package jsonvalue reads the JSON arguments of a gateway call into the protobuf values that decisions work on. It adds
// two things that those values lack: a number keeps digits that a float64 cannot hold, and the parts of a large call stay
// as text until something looks into them.
//
// Code that may meet such a value calls Open or Peek before it looks into an object or a list, and Digits before it uses
// a number. The values of one call serve one goroutine.
package jsonvalue

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/bounds"
)

// Parse returns the object in text, which must not change while the object is in use. No text at all, or null, is an
// empty object. An error is worded to follow the object's name, and quotes nothing of the text.
func Parse(text []byte) (*structpb.Struct, error) {
	if text = bytes.Trim(text, " \t\r\n"); len(text) == 0 || string(text) == "null" {
		return &structpb.Struct{}, nil
	}
	if text[0] != '{' {
		return nil, errors.New("must be a JSON object")
	}
	if err := check(text); err != nil {
		return nil, err
	}
	return Open(valueOf(text)).GetStructValue(), nil
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// check refuses all that could be wrong with text, so the rest of the package takes it to be well formed.
func check(text []byte) (err error) {
	d, _ := decoders.Get().(*jsontext.Decoder)
	d.Reset(bytes.NewBuffer(text)) // The decoder reads a bytes.Buffer in place.
	defer func() {
		d.Reset(new(bytes.Buffer))
		decoders.Put(d)
	}()
	for first := true; err == nil && (first || d.StackDepth() > 0); first = false {
		if d.PeekKind() == '0' {
			var number jsontext.Value
			if number, err = d.ReadValue(); err == nil && !withinLimits(number) {
				return fmt.Errorf("has a number with more than %d characters or an exponent above %d; send it as a string", maxDigits, maxExponent)
			}
		} else if _, err = d.ReadToken(); d.StackDepth() > bounds.MaxNesting {
			return fmt.Errorf("nests deeper than the limit of %d levels", bounds.MaxNesting)
		}
	}
	if err == nil {
		if _, err = d.ReadToken(); errors.Is(err, io.EOF) {
			return nil
		}
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return errors.New("has an object in which a name is repeated; send each name once")
	}
	return errors.New("must be well-formed JSON, with text that is valid Unicode")
}

// valueOf returns a scalar as it is, and an object or a list unopened.
func valueOf(text []byte) *structpb.Value {
	if text[0] == '{' || text[0] == '[' {
		return &structpb.Value{Kind: &unopened{text: text}}
	}
	v, _ := build(text)
	return v
}

// build returns the whole of the value at the start of text, and the text after it.
func build(text []byte) (*structpb.Value, []byte) {
	var v *structpb.Value
	switch text[0] {
	case '{':
		fields := map[string]*structpb.Value{}
		for text = skip(text[1:]); text[0] != '}'; text = skip(text) {
			end := length(text)
			name := unquote(text[:end])
			fields[name], text = build(skip(text[end:]))
		}
		return structpb.NewStructValue(&structpb.Struct{Fields: fields}), text[1:]
	case '[':
		list := &structpb.ListValue{}
		for text = skip(text[1:]); text[0] != ']'; text = skip(text) {
			v, text = build(text)
			list.Values = append(list.Values, v)
		}
		return structpb.NewListValue(list), text[1:]
	}
	end := length(text)
	switch text[0] {
	case '"':
		v = structpb.NewStringValue(unquote(text[:end]))
	case 't', 'f':
		v = structpb.NewBoolValue(text[0] == 't')
	case 'n':
		v = structpb.NewNullValue()
	default:
		v = Number(string(text[:end]))
	}
	return v, text[end:]
}

// pieces yields the text of each item of a list, or of each name and then its value in an object.
func pieces(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := skip(text[1:]); len(rest) > 1; {
			end := length(rest)
			if !yield(rest[:end]) {
				return
			}
			rest = skip(rest[end:])
		}
	}
}

// skip passes over white space and separators.
func skip(text []byte) []byte {
	for text[0] <= ' ' || text[0] == ',' || text[0] == ':' {
		text = text[1:]
	}
	return text
}

// length returns that of the value at the start of text.
func length(text []byte) int {
	switch text[0] {
	case '"':
		for end := 1; ; end++ {
			end += bytes.IndexByte(text[end:], '"')
			backslashes := 0
			for text[end-1-backslashes] == '\\' {
				backslashes++
			}
			if backslashes%2 == 0 {
				return end + 1
			}
		}
	case '{', '[':
		for at, depth := 0, 0; ; at++ {
			switch text[at] {
			case '"':
				at += length(text[at:]) - 1
			case '{', '[':
				depth++
			case '}', ']':
				if depth--; depth == 0 {
					return at + 1
				}
			}
		}
	}
	end := 1
	for end < len(text) && text[end] > ' ' && text[end] != ',' && text[end] != ']' && text[end] != '}' {
		end++
	}
	return end
}

func unquote(text []byte) string {
	if bytes.IndexByte(text, '\\') < 0 {
		return string(text[1 : len(text)-1])
	}
	plain, _ := jsontext.AppendUnquote(make([]byte, 0, len(text)), text) // The text has been checked.
	return string(plain)
}
