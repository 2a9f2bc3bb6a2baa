package arguments

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// Read returns the places in reads as plain values, for an upstream's `data` expressions. They see what rules see: the
// policy's defaults stand in for omitted arguments, and a number that would have to be rounded is an error.
func Read(object *structpb.Struct, reads *condition.Fields, shape *schema.Shape) (map[string]any, error) {
	read, f := readObject(object.GetFields(), place{reads: reads, shape: shape})
	if f != nil {
		return nil, f.err()
	}
	return read, nil
}

func readObject(fields map[string]*structpb.Value, at place) (map[string]any, *finding) {
	names := slices.Collect(maps.Keys(at.reads.Below))
	if at.readsEveryName() {
		names = slices.Collect(maps.Keys(fields))
		if at.shape != nil {
			names = slices.AppendSeq(names, maps.Keys(at.shape.Fields))
		}
	}
	slices.Sort(names)
	read := map[string]any{}
	for _, name := range slices.Compact(names) {
		if v := cmp.Or(fields[name], at.shape.DefaultOf(name)); v != nil {
			var f *finding
			read[name], f = readValue(v, place{reads: at.readsOf(name), shape: at.shape.Field(name)})
			if f != nil {
				return nil, f.under(name)
			}
		}
	}
	return read, nil
}

func readValue(v *structpb.Value, at place) (any, *finding) {
	switch t := schema.TypeOf(v); {
	case t == schema.Object:
		return readObject(jsonvalue.Peek(v).GetStructValue().GetFields(), at)
	case t == schema.List:
		return readList(v, at)
	case jsonvalue.Digits(v) != "":
		return nil, &finding{problem: "identifies the instance, and is a number that cannot be read exactly; send it as a string"}
	}
	return v.AsInterface(), nil
}

func readList(list *structpb.Value, at place) (any, *finding) {
	items := []any{}
	for i, v := range jsonvalue.Items(list) {
		item, f := readValue(v, place{reads: at.reads, shape: at.shape.Item()})
		if f != nil {
			f.path = "[" + strconv.Itoa(i) + "]" + f.path
			return nil, f
		}
		items = append(items, item)
	}
	return items, nil
}
