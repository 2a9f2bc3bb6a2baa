package audit

import (
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/secret"
)

// Present stands in a record for a value that rules look for and do not read.
const Present = "[present]"

// projector encodes the parts of an object that a record keeps, as a google.protobuf.Struct. Doing so as it picks them
// puts fields in a fixed order, which compresses better. If a Struct is built first and then encoded, a decision in a
// batch takes about 5% more instructions.
type projector struct {
	out []byte
	// end is the size of out past which the result will be thrown away.
	end  int
	hash secret.Hasher
}

// openLength leaves room for the length of what follows, which starts at mark.
func openLength(out []byte) (_ []byte, mark int) { return append(out, 0), len(out) + 1 }

func closeLength(out []byte, mark int) []byte {
	size := len(out) - mark
	if extra := protowire.SizeVarint(uint64(size)) - 1; extra > 0 {
		out = append(out, make([]byte, extra)...)
		copy(out[mark+extra:], out[mark:])
	}
	protowire.AppendVarint(out[:mark-1], uint64(size))
	return out
}

func (p *projector) open(number protowire.Number) (mark int) {
	p.out, mark = openLength(protowire.AppendTag(p.out, number, protowire.BytesType))
	return mark
}

func (p *projector) close(mark int) { p.out = closeLength(p.out, mark) }

func (p *projector) text(number protowire.Number, s string) {
	p.out = protowire.AppendString(protowire.AppendTag(p.out, number, protowire.BytesType), s)
}

func (p *projector) object(object *structpb.Struct, keep *policy.Keep) {
	fields := object.GetFields()
	if keep.Rest == nil {
		for _, f := range keep.Fields {
			if v, present := fields[f.Name]; present {
				p.entry(f.Name, v, f.Keep)
			}
		}
		return
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if below := keep.Field(name); below != nil {
			p.entry(name, fields[name], below)
		}
	}
}

func (p *projector) entry(name string, v *structpb.Value, keep *policy.Keep) {
	entry := p.open(1)
	p.text(1, name)
	if keep.Masked && schema.TypeOf(v) == schema.Null {
		keep = &policy.Keep{} // A mask would make a replay take the field for present, and rules do not.
	}
	p.value(2, v, keep)
	p.close(entry)
}

func (p *projector) value(number protowire.Number, v *structpb.Value, keep *policy.Keep) {
	if len(p.out) > p.end {
		return
	}
	const null, double, text, boolean, object, list = 1, 2, 3, 4, 5, 6
	mark := p.open(number)
	switch t := schema.TypeOf(v); {
	case keep.Masked, keep.Expected != 0 && t&(keep.Expected|schema.Null) == 0:
		p.text(text, schema.Masked(v, p.hash.Sum))
	case t == schema.Object:
		inner := p.open(object)
		p.object(jsonvalue.Peek(v).GetStructValue(), keep)
		p.close(inner)
	case t == schema.List:
		inner := p.open(list)
		for _, item := range jsonvalue.Items(v) {
			if p.value(1, item, keep.Items); len(p.out) > p.end {
				break
			}
		}
		p.close(inner)
	case t == schema.Null:
		p.out = append(protowire.AppendTag(p.out, null, protowire.VarintType), 0)
	case !keep.Value:
		p.text(text, Present)
	case t == schema.String:
		p.text(text, v.GetStringValue())
	case t == schema.Bool:
		p.out = protowire.AppendVarint(protowire.AppendTag(p.out, boolean, protowire.VarintType), protowire.EncodeBool(v.GetBoolValue()))
	case jsonvalue.Digits(v) != "":
		p.text(text, jsonvalue.Label(jsonvalue.Digits(v)))
	default:
		p.out = protowire.AppendFixed64(protowire.AppendTag(p.out, double, protowire.Fixed64Type), math.Float64bits(v.GetNumberValue()))
	}
	p.close(mark)
}
