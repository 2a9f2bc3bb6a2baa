// Package wire decodes requests strictly, from protobuf and from JSON, and refuses what passes a limit before it costs
// memory. Its errors are faults that say where the mistake is and never quote a value, which may be a credential.
package wire

import (
	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
)

// tooDeep is for what is well beyond the stated limit, and would endanger the stack. Package bounds holds each object
// to the exact figure.
func tooDeep() error {
	return fault.InvalidArgument.Errorf("the request nests deeper than the limit of %d levels", bounds.MaxNesting)
}

// Shape is what one type of message may hold, worked out once from its descriptor. It is immutable.
type Shape struct {
	name     protoreflect.FullName
	byNumber []*field
	byName   map[string]*field
	// entry marks a map's entry, and value a google.protobuf.Value.
	entry, value bool
	expands      bool
}

type field struct {
	protoreflect.FieldDescriptor
	index    int
	wireType protowire.Type
	text     bool
	packable bool
	// message is the shape of a message field or of a map's entries.
	message *Shape
	// maxItems is the field's protovalidate bound, or zero; counter is its place among the message's bounded fields.
	maxItems, counter int
}

// maxCounters is how many repeated fields of one message are bounded here. Any others are left to protovalidate.
const maxCounters = 4

// ShapeOf returns the shape of a proto3 message with small field numbers.
func ShapeOf(md protoreflect.MessageDescriptor) *Shape {
	return shapeOf(md, map[protoreflect.FullName]*Shape{})
}

// Expands reports whether a message can take many times the size of its encoding, as lists and maps do.
func (s *Shape) Expands() bool { return s.expands }

func shapeOf(md protoreflect.MessageDescriptor, known map[protoreflect.FullName]*Shape) *Shape {
	if s, ok := known[md.FullName()]; ok {
		return s
	}
	s := &Shape{name: md.FullName(), byName: map[string]*field{}, entry: md.IsMapEntry(), value: md.FullName() == valueName}
	known[s.name] = s
	counters := 0
	for i := range md.Fields().Len() {
		fd := md.Fields().Get(i)
		f := &field{FieldDescriptor: fd, index: i, wireType: wireTypeOf(fd.Kind()), text: fd.Kind() == protoreflect.StringKind}
		f.packable = fd.IsList() && f.wireType != protowire.BytesType
		s.expands = s.expands || fd.Cardinality() == protoreflect.Repeated
		if fd.Message() != nil {
			f.message = shapeOf(fd.Message(), known)
			s.expands = s.expands || f.message.expands
		}
		rules, _ := proto.GetExtension(fd.Options(), validate.E_Field).(*validate.FieldRules)
		if most := rules.GetRepeated().GetMaxItems(); most > 0 && counters < maxCounters {
			f.maxItems, f.counter = int(most), counters
			counters++
		}
		for len(s.byNumber) <= int(fd.Number()) {
			s.byNumber = append(s.byNumber, nil)
		}
		s.byNumber[fd.Number()], s.byName[fd.JSONName()], s.byName[fd.TextName()] = f, f, f
	}
	return s
}

const (
	structName protoreflect.FullName = "google.protobuf.Struct"
	valueName  protoreflect.FullName = "google.protobuf.Value"
)

func wireTypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	default:
		return protowire.VarintType
	}
}

func (f *field) tooMany() error {
	return fault.InvalidArgument.Errorf("%s has more items than the limit of %d", f.Name(), f.maxItems)
}
