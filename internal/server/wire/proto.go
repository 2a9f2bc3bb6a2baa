package wire

import (
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/protofield"
)

// maxMessageDepth allows three messages for each level of an object (Struct, entry, Value), and those around it.
const maxMessageDepth = 3*bounds.MaxNesting + 16

// unmarshaler is a message with vtprotobuf's decoder. With proto.Unmarshal in its place, a decision in a batch takes
// about 45% more instructions.
type unmarshaler interface {
	UnmarshalVT([]byte) error
}

// DecodeProto fills msg, an empty message of this shape, from protobuf. It keeps no reference to data.
func (s *Shape) DecodeProto(data []byte, msg proto.Message) error {
	err := s.check(data, 0)
	if err != nil {
		return err
	}
	if generated, ok := msg.(unmarshaler); ok {
		err = generated.UnmarshalVT(data)
	} else {
		err = proto.Unmarshal(data, msg)
	}
	if err != nil {
		return s.malformed()
	}
	return nil
}

// check walks an encoding without allocating. The generated decoders need it: they recurse without bound, take any
// bytes as a string, and leave nil in a map for an entry with no value.
func (s *Shape) check(data []byte, depth int) error {
	if depth > maxMessageDepth {
		return tooDeep()
	}
	if s.value && len(data) == 0 {
		return noValue()
	}
	var items [maxCounters]int
	values := 0
	for len(data) > 0 {
		number, wireType, content, rest := protofield.Cut(data)
		data = rest
		if number == 0 {
			return s.malformed()
		}
		if int(number) >= len(s.byNumber) || s.byNumber[number] == nil {
			// It may be a restriction from a newer client, which must not be dropped.
			return fault.InvalidArgument.Errorf("%s has no field number %d; is the client newer than the server?", s.name, number)
		}
		f := s.byNumber[number]
		if wireType != f.wireType && (!f.packable || wireType != protowire.BytesType) {
			return s.malformed()
		}
		if f.maxItems > 0 {
			items[f.counter]++
			if items[f.counter] > f.maxItems {
				return f.tooMany()
			}
		}
		if f.text && !utf8.Valid(content) {
			return fault.InvalidArgument.Errorf("%s is not valid UTF-8", f.FullName())
		}
		if f.message != nil {
			values++
			if err := f.message.check(content, depth+1); err != nil {
				return err
			}
		}
	}
	// Decoders disagree on an entry with no message or with two.
	if s.entry && s.byNumber[2].message != nil && values != 1 {
		return noValue()
	}
	return nil
}

func (s *Shape) malformed() error {
	return fault.InvalidArgument.Errorf("the request is not a valid protobuf encoding of %s", s.name)
}

func noValue() error {
	return fault.InvalidArgument.Errorf("each member of an object or a list needs exactly one value; use null for none")
}
