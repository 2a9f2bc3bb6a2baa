package wire_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/server/wire"
	"github.com/agentpdp/agentpdp/internal/testseed"
)

// subject is a type of request under test.
type subject struct {
	protoreflect.MessageType
	shape *wire.Shape
}

// requests returns the request of every RPC.
func requests() []subject {
	var all []subject
	for _, m := range []proto.Message{
		new(pdpv1.DecideRequest), new(pdpv1.DecideBatchRequest), new(pdpv1.GetApprovalRequest), new(pdpv1.ListApprovalsRequest),
		new(pdpv1.ResolveApprovalRequest), new(pdpv1.CancelApprovalRequest), new(pdpv1.ReloadPolicyRequest),
	} {
		all = append(all, subject{m.ProtoReflect().Type(), shapeOf(m)})
	}
	return all
}

// agree fails unless the library reads whatever the fast decoder reads, and as the same message. The fast one may be
// the stricter. It reports whether data was read.
func (s subject) agree(t *testing.T, data []byte, fast, library func([]byte, proto.Message) error) bool {
	t.Helper()
	got, want := s.New().Interface(), s.New().Interface()
	if err := fast(data, got); err != nil {
		if fault.KindOf(err) != fault.InvalidArgument {
			t.Fatalf("%q: %v is not a fault", data, err)
		}
		return false
	}
	if err := library(data, want); err != nil || !proto.Equal(got, want) {
		t.Fatalf("%q reads as\n%v\nand the library gives\n%v (%v)", data, got, want, err)
	}
	return true
}

func (s subject) agreeOnJSON(t *testing.T, data []byte) bool {
	t.Helper()
	return s.agree(t, data, s.shape.DecodeJSON, protojson.Unmarshal)
}

func (s subject) agreeOnProto(t *testing.T, data []byte) bool {
	t.Helper()
	return s.agree(t, data, s.shape.DecodeProto, proto.Unmarshal)
}

func TestDecodersAgreeWithTheLibraryOnRandomInput(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(testseed.Get(t), 2))}
	all, damagedButRead := requests(), 0
	for i := range 3000 {
		s := all[i%len(all)]
		a, b := g.message(s.New()), g.message(s.New())
		text, err := protojson.MarshalOptions{
			UseProtoNames: g.coin(), UseEnumNumbers: g.coin(), EmitUnpopulated: g.coin(), Multiline: g.coin(),
		}.Marshal(a)
		if err != nil {
			t.Fatal(err)
		}
		first, second := encode(t, a), encode(t, b)
		// Two encodings in a row are one message, merged.
		if !s.agreeOnJSON(t, text) || !s.agreeOnProto(t, first) || !s.agreeOnProto(t, slices.Concat(first, second)) {
			t.Fatalf("a valid request is refused: %s", text)
		}
		for range 5 {
			for _, read := range []bool{s.agreeOnJSON(t, g.damage(text)), s.agreeOnProto(t, g.damage(first))} {
				if read {
					damagedButRead++
				}
			}
		}
	}
	if damagedButRead < 1000 {
		t.Errorf("only %d damaged requests were readable, so little was compared", damagedButRead)
	}
}

func encode(tb testing.TB, m proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func FuzzDecodeJSON(f *testing.F) {
	for text := range badJSON {
		f.Add([]byte(text))
	}
	seed(f, func(m proto.Message) []byte { return []byte(protojson.Format(m)) })
	all := requests()
	object := subject{MessageType: new(structpb.Struct).ProtoReflect().Type()}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, s := range all {
			s.agreeOnJSON(t, data)
		}
		object.agree(t, data, func(data []byte, m proto.Message) error {
			read, err := wire.DecodeObject(data)
			if err == nil {
				proto.Merge(m, read)
			}
			return err
		}, protojson.Unmarshal)
	})
}

func FuzzDecodeProto(f *testing.F) {
	for data := range badProto() {
		f.Add([]byte(data))
	}
	seed(f, func(m proto.Message) []byte { return encode(f, m) })
	all := requests()
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, s := range all {
			s.agreeOnProto(t, data)
		}
	})
}

func seed(f *testing.F, format func(proto.Message) []byte) {
	g := generator{rand.New(rand.NewPCG(testseed.Get(f), 4))}
	for _, s := range slices.Repeat(requests(), 3) {
		f.Add(format(g.message(s.New())))
	}
}

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) coin() bool { return g.IntN(2) == 0 }

func (g generator) text() string {
	return pick(g, "", "a", "id", "post.read", "zoë", "😀", "\"\\\n\x00", "\u2028", strings.Repeat("long", 40))
}

func (g generator) message(m protoreflect.Message) proto.Message {
	if object, ok := m.Interface().(*structpb.Struct); ok {
		object.Fields = g.members(3)
		return object
	}
	for i := range m.Descriptor().Fields().Len() {
		switch fd := m.Descriptor().Fields().Get(i); {
		case g.coin():
		case fd.IsList():
			for list := m.Mutable(fd).List(); list.Len() < 3 && g.coin(); {
				list.Append(g.field(fd, list.NewElement()))
			}
		default:
			m.Set(fd, g.field(fd, m.NewField(fd)))
		}
	}
	return m.Interface()
}

func (g generator) field(fd protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
	switch fd.Kind() {
	case protoreflect.MessageKind:
		g.message(empty.Message())
		return empty
	case protoreflect.StringKind:
		return protoreflect.ValueOf(g.text())
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(g.coin())
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(protoreflect.EnumNumber(g.IntN(9)))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(g.Int32N(1e9))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOf(g.Int64N(1e10))
	default:
		panic("add a generator for " + fd.Kind().String())
	}
}

func (g generator) members(depth int) map[string]*structpb.Value {
	members := map[string]*structpb.Value{}
	for range g.IntN(4) {
		members[g.text()] = g.value(depth)
	}
	return members
}

func (g generator) value(depth int) *structpb.Value {
	switch g.IntN(4 + min(depth, 2)) {
	case 0:
		return structpb.NewNullValue()
	case 1:
		return structpb.NewBoolValue(g.coin())
	case 2:
		return structpb.NewStringValue(g.text())
	case 3:
		return structpb.NewNumberValue(pick(g, 0, -1, 0.1, 1<<53, 1e300, 5e-324, g.NormFloat64()))
	case 4:
		return structpb.NewStructValue(&structpb.Struct{Fields: g.members(depth - 1)})
	default:
		list := new(structpb.ListValue)
		for range g.IntN(4) {
			list.Values = append(list.Values, g.value(depth-1))
		}
		return structpb.NewListValue(list)
	}
}

// damage changes, drops or repeats a few bytes.
func (g generator) damage(data []byte) []byte {
	if len(data) == 0 {
		return data
	}
	from := g.IntN(len(data))
	to := min(len(data), from+1+g.IntN(12))
	return pick(g,
		slices.Concat(data[:from], []byte{byte(g.IntN(128))}, data[from+1:]),
		slices.Concat(data[:from], []byte{data[from] ^ 1<<g.IntN(8)}, data[from+1:]),
		slices.Concat(data[:from], data[to:]),
		slices.Concat(data[:to], data[from:]))
}
