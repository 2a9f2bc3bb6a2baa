package replay

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// Why is the way in which something is missing.
type Why string

// The ways.
const (
	NotRecorded Why = "not_recorded"
	Masked      Why = "masked"
	OnlyPresent Why = "only_present"
	TooLarge    Why = "too_large"
	// Redacted is an object, or a part of the identity, in which a secret was replaced.
	Redacted Why = "redacted"
	// Misfit is an object that broke its old schema, perhaps in a field that was not recorded.
	Misfit Why = "misfit"
	// NoPolicy is a decision whose policy is not among the records, or no longer loads.
	NoPolicy Why = "no_policy"
)

// gap is something that a record lacks. The zero value is none.
type gap struct {
	field string
	why   Why
}

func (g gap) found() bool { return g.why != "" }

// need is a place in a request that is read, with those below it.
type need struct {
	name, path string
	// whole says that all of the value is read, and tested that all that is asked is whether there is one.
	whole, tested bool
	below         []need
}

func needOf(name, path string, reads *condition.Fields, shape *schema.Shape) need {
	n := need{name: name, path: path, whole: reads.Whole}
	// An object or a list can also be counted, or compared with null, without being read.
	n.tested = !n.whole && len(reads.Below) == 0 && shape != nil && shape.Types&(schema.Object|schema.List) == 0
	for _, field := range slices.Sorted(maps.Keys(reads.Below)) {
		n.below = append(n.below, needOf(field, schema.Join(path, field), reads.Below[field], shape.Field(field)))
	}
	return n
}

// inObject returns what the need lacks of an object that was kept so.
func (n *need) inObject(keep *policy.Keep, object *structpb.Struct) gap {
	if n.whole {
		return n.inEachField(keep, object)
	}
	for i := range n.below {
		if g := n.below[i].asField(keep, object); g.found() {
			return g
		}
	}
	return gap{}
}

// asField is inObject for the need of one field.
func (n *need) asField(keep *policy.Keep, object *structpb.Struct) gap {
	if n.name == condition.AnyKey {
		return n.inEachField(keep, object)
	}
	return n.inValue(keep.Field(n.name), object.GetFields()[n.name])
}

func (n *need) inEachField(keep *policy.Keep, object *structpb.Struct) gap {
	if keep == nil || keep.Rest == nil || slices.ContainsFunc(keep.Fields, func(f policy.KeptField) bool { return f.Keep == nil }) {
		return gap{n.path, NotRecorded}
	}
	for _, name := range slices.Sorted(maps.Keys(object.GetFields())) {
		if g := n.inValue(keep.Field(name), object.GetFields()[name]); g.found() {
			return g
		}
	}
	return gap{}
}

// inValue goes by what was kept and not by the text, as a real value can look like a stand-in.
func (n *need) inValue(keep *policy.Keep, v *structpb.Value) gap {
	switch {
	case keep == nil:
		return gap{n.path, NotRecorded}
	case v == nil || n.tested || schema.TypeOf(v) == schema.Null:
		return gap{}
	case keep.Masked, keep.Expected != 0 && isMask(v):
		return gap{n.path, Masked}
	}
	switch schema.TypeOf(v) {
	case schema.Object:
		return n.inObject(keep, v.GetStructValue())
	case schema.List:
		for _, item := range v.GetListValue().GetValues() {
			if g := n.inValue(keep.Items, item); g.found() {
				return g
			}
		}
	default:
		if !keep.Value && (n.whole || len(n.below) > 0) {
			return gap{n.path, OnlyPresent}
		}
	}
	return gap{}
}

func isMask(v *structpb.Value) bool { return strings.HasPrefix(v.GetStringValue(), "masked:") }

// keepsAll reports whether every value in a place is recorded as it was.
func keepsAll(keep *policy.Keep, seen map[*policy.Keep]bool) bool {
	if keep == nil || keep.Masked || keep.Expected != 0 || !keep.Value {
		return false
	}
	if seen[keep] {
		return true
	}
	seen[keep] = true
	return keepsAll(keep.Items, seen) && keepsAllFields(keep, seen)
}

func keepsAllFields(keep *policy.Keep, seen map[*policy.Keep]bool) bool {
	return keep != nil && keepsAll(keep.Rest, seen) &&
		!slices.ContainsFunc(keep.Fields, func(f policy.KeptField) bool { return !keepsAll(f.Keep, seen) })
}
