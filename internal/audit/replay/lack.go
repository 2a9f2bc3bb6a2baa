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

// Why is the reason that something is missing from a record.
type Why string

// The reasons.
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

func (l Lack) found() bool { return l.Why != "" }

// need is a field of a request that an expression reads.
type need struct {
	object     int
	name, path string
	// whole says that all of the value is read. Otherwise below lists the fields in it that are.
	whole bool
	below []need
	// presence says that the expression only asks whether a string is there, which a mask shows as well as the string.
	presence bool
}

// needsIn lists the fields that are read of the value at path.
func needsIn(object int, path string, reads *condition.Fields, shape *schema.Shape) (needs []need) {
	if reads.Whole {
		return []need{{object: object, name: condition.AnyKey, path: path, whole: true}}
	}
	for _, name := range slices.Sorted(maps.Keys(reads.Below)) {
		field, fieldShape := reads.Below[name], shape.Field(name)
		n := need{object: object, name: name, path: schema.Join(path, name), whole: field.Whole}
		if !n.whole {
			n.below = needsIn(object, n.path, field, fieldShape)
			n.presence = len(n.below) == 0 && fieldShape != nil && fieldShape.Types&^schema.Null == schema.String
		}
		needs = append(needs, n)
	}
	return needs
}

// lackIn returns what a recorded object lacks of the field. keep says what was kept of the object.
func (n *need) lackIn(keep *policy.Keep, object *structpb.Struct) Lack {
	if n.name != condition.AnyKey {
		return n.lackOf(keep.Field(n.name), object.GetFields()[n.name])
	}
	return n.lackInAnyField(keep, object)
}

func (n *need) lackInAnyField(keep *policy.Keep, object *structpb.Struct) Lack {
	if keep == nil || keep.Rest == nil || slices.ContainsFunc(keep.Fields, func(f policy.KeptField) bool { return f.Keep == nil }) {
		return Lack{Field: n.path, Why: NotRecorded}
	}
	return firstLack(slices.Sorted(maps.Keys(object.GetFields())), func(name string) Lack {
		return n.lackOf(keep.Field(name), object.GetFields()[name])
	})
}

// lackOf goes by keep and not by the recorded text, because a real value can look like a mask.
func (n *need) lackOf(keep *policy.Keep, v *structpb.Value) Lack {
	switch {
	case keep == nil:
		return Lack{Field: n.path, Why: NotRecorded}
	case v == nil || n.presence || schema.TypeOf(v) == schema.Null:
		return Lack{}
	case keep.Masked, keep.Expected != 0 && strings.HasPrefix(v.GetStringValue(), "masked:"):
		return Lack{Field: n.path, Why: Masked}
	case v.GetStructValue() != nil && n.whole:
		return n.lackInAnyField(keep, v.GetStructValue())
	case v.GetStructValue() != nil:
		return firstLack(n.below, func(below need) Lack { return below.lackIn(keep, v.GetStructValue()) })
	case v.GetListValue() != nil:
		return firstLack(v.GetListValue().GetValues(), func(item *structpb.Value) Lack { return n.lackOf(keep.Items, item) })
	case !keep.Value:
		return Lack{Field: n.path, Why: OnlyPresent}
	}
	return Lack{}
}

func firstLack[T any](items []T, lackOf func(T) Lack) Lack {
	for _, item := range items {
		if lack := lackOf(item); lack.found() {
			return lack
		}
	}
	return Lack{}
}

// keepsAll reports whether a value is always recorded exactly as it was sent.
func keepsAll(keep *policy.Keep, seen map[*policy.Keep]bool) bool {
	if seen[keep] {
		return true
	}
	if keep == nil || keep.Masked || keep.Expected != 0 || !keep.Value {
		return false
	}
	seen[keep] = true
	return keepsAll(keep.Items, seen) && keepsAllFields(keep, seen)
}

func keepsAllFields(keep *policy.Keep, seen map[*policy.Keep]bool) bool {
	return keep != nil && keepsAll(keep.Rest, seen) &&
		!slices.ContainsFunc(keep.Fields, func(f policy.KeptField) bool { return !keepsAll(f.Keep, seen) })
}
