package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// DecodeJSON fills msg, an empty message of this shape, from its JSON form. It reads what protojson reads, with no
// unknown or repeated field, and applies limits as it goes. With protojson in its place, a decision in a JSON batch
// takes about 45% more instructions.
func (s *Shape) DecodeJSON(data []byte, msg proto.Message) error {
	return scan(data, func(in *scanner) error { return in.message(s, msg.ProtoReflect()) })
}

// scanner reads one JSON text. Its decoder refuses invalid UTF-8 and repeated names.
type scanner struct {
	jsontext.Decoder
	source bytes.Buffer
}

// scanners spares each call the decoder's stacks.
var scanners = sync.Pool{New: func() any { return new(scanner) }}

// scan has read consume the one value in data, and words any syntax error.
func scan(data []byte, read func(*scanner) error) error {
	in, _ := scanners.Get().(*scanner)
	in.source = *bytes.NewBuffer(data)
	in.Reset(&in.source)
	err := read(in)
	if err == nil && len(bytes.TrimLeft(data[in.InputOffset():], " \t\r\n")) > 0 {
		err = fault.InvalidArgument.Errorf("the request goes on after its JSON object ends, at byte %d", in.InputOffset())
	}
	in.source = bytes.Buffer{}
	in.Reset(&in.source)
	scanners.Put(in)

	if err == nil || fault.KindOf(err) != 0 {
		return err
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok || errors.Is(err, io.ErrUnexpectedEOF):
		return fault.InvalidArgument.Errorf("the request is not a complete JSON object")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fault.InvalidArgument.Errorf("%s is repeated; keep one", place(syntax.JSONPointer))
	default:
		return fault.InvalidArgument.Errorf("the request is not valid JSON in UTF-8, at byte %d", syntax.ByteOffset)
	}
}

// mistake is a fault about the token or value just read.
func (in *scanner) mistake(format string, args ...any) error {
	return fault.InvalidArgument.Errorf("%s %s", place(in.StackPointer()), fmt.Sprintf(format, args...))
}

// plainName matches the names that are safe to show: too short for a key or a token, and with nothing to escape.
var plainName = regexp.MustCompile(`^[\pL\pN_-]{1,24}$`)

func place(pointer jsontext.Pointer) string {
	names := slices.Collect(pointer.Tokens())
	if len(names) == 0 {
		return "the request"
	}
	for i, name := range names {
		if !plainName.MatchString(name) {
			names[i] = "*"
		}
	}
	return strings.Join(names, ".")
}

// expect reads a token, which must be of the kind.
func (in *scanner) expect(kind jsontext.Kind, what string) (jsontext.Token, error) {
	token, err := in.ReadToken()
	if err == nil && token.Kind() != kind {
		err = in.mistake("must be %s", what)
	}
	return token, err
}

func (in *scanner) message(s *Shape, m protoreflect.Message) error {
	if _, err := in.expect('{', "an object"); err != nil {
		return err
	}
	if in.StackDepth() > maxJSONDepth {
		return tooDeep()
	}
	seen := make([]int, 0, 16) // A field has two spellings, so the decoder cannot see every repeat.
	for in.PeekKind() != '}' {
		f, err := in.field(s)
		if err != nil {
			return err
		}
		if slices.Contains(seen, f.index) {
			return in.mistake("is repeated; keep one")
		}
		seen = append(seen, f.index)
		if err := in.fill(m, f); err != nil {
			return err
		}
	}
	_, err := in.ReadToken()
	return err
}

// field reads the name of one of the shape's fields.
func (in *scanner) field(s *Shape) (*field, error) {
	quoted, err := in.ReadValue()
	if err != nil {
		return nil, err
	}
	if f := s.byName[string(quoted[1:len(quoted)-1])]; f != nil {
		return f, nil
	}
	name, err := jsontext.AppendUnquote(nil, quoted)
	if f := s.byName[string(name)]; f != nil || err != nil {
		return f, err
	}
	return nil, in.mistake("is an unknown field%s", yamldoc.Suggest(string(name), slices.Sorted(maps.Keys(s.byName))))
}

func (in *scanner) fill(m protoreflect.Message, f *field) error {
	if oneof := f.ContainingOneof(); oneof != nil && in.PeekKind() != 'n' && m.WhichOneof(oneof) != nil {
		return in.mistake("cannot be set together with %s", m.WhichOneof(oneof).JSONName())
	}
	switch {
	case !f.common():
		return in.uncommon(m, f)
	case in.PeekKind() == 'n':
		_, err := in.ReadToken()
		return err
	case !f.IsList():
		value, err := in.single(f, func() protoreflect.Value { return m.NewField(f.FieldDescriptor) })
		if err == nil {
			m.Set(f.FieldDescriptor, value)
		}
		return err
	}
	if _, err := in.expect('[', "an array"); err != nil {
		return err
	}
	list := m.Mutable(f.FieldDescriptor).List()
	for in.PeekKind() != ']' {
		value, err := in.single(f, list.NewElement)
		if err != nil {
			return err
		}
		list.Append(value)
		if f.maxItems > 0 && list.Len() > f.maxItems {
			return f.tooMany()
		}
	}
	_, err := in.ReadToken()
	return err
}

// common reports whether the field holds strings, objects or plain messages, which are nearly all of any request.
func (f *field) common() bool {
	if f.message == nil {
		return f.text
	}
	return !f.message.entry && (f.message.name == structName || !strings.HasPrefix(string(f.message.name), "google.protobuf."))
}

// single reads one value of a common field.
func (in *scanner) single(f *field, empty func() protoreflect.Value) (protoreflect.Value, error) {
	switch {
	case f.text:
		token, err := in.expect('"', "a string")
		if err != nil {
			return protoreflect.Value{}, err
		}
		return protoreflect.ValueOfString(token.String()), nil
	case f.message.name == structName:
		object, err := in.object()
		return protoreflect.ValueOfMessage(object.ProtoReflect()), err
	default:
		value := empty()
		return value, in.message(f.message, value.Message())
	}
}

// uncommon leaves numbers, enums, times and maps, each with rules of its own, to protojson.
func (in *scanner) uncommon(m protoreflect.Message, f *field) error {
	raw, err := in.ReadValue()
	if err != nil {
		return err
	}
	alone := m.New()
	options := protojson.UnmarshalOptions{RecursionLimit: maxMessageDepth}
	if options.Unmarshal(fmt.Appendf(nil, `{"%s":%s}`, f.JSONName(), raw), alone.Interface()) != nil {
		return in.mistake("must be %s", f.describe())
	}
	if alone.Has(f.FieldDescriptor) {
		m.Set(f.FieldDescriptor, alone.Get(f.FieldDescriptor))
	}
	return nil
}

func (f *field) describe() string {
	switch {
	case f.Enum() != nil:
		var names []string
		for i := range f.Enum().Values().Len() {
			names = append(names, string(f.Enum().Values().Get(i).Name()))
		}
		return "one of " + strings.Join(names, ", ")
	case f.message == nil:
		return "a valid " + f.Kind().String()
	case f.message.name == "google.protobuf.Timestamp":
		return `an RFC 3339 time, such as "2030-01-01T00:00:00Z"`
	case f.message.name == "google.protobuf.Duration":
		return `a number of seconds, such as "30s"`
	default:
		return "a valid " + string(f.message.name)
	}
}
