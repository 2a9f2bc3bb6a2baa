// Package arguments finds the ways in which a call's arguments could mislead a rule. The gateway sends arguments on exactly
// as they came, so what a rule sees must be what the server will act on. Only the arguments that are read are looked at.
//
// Its errors are sentences for the caller that start with "arguments". They hold names, and never values.
package arguments

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/guards/toolschema"
	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// maxSteps bounds the names that are looked at. A long list of objects could otherwise be multiplied by a wide schema.
const maxSteps = 4 << 20

// Examine returns why the expressions that read these places could be misled, or nil. shape is the policy's schema of the
// arguments, and inputs the tool's. Three things mislead:
//
//   - an argument is omitted, the tool's schema gives it a default, and the policy states none;
//   - an argument is sent that the tool's schema does not have, so the server will drop it;
//   - a name differs only in case from one that is read, and many servers take the two for one.
func Examine(object *structpb.Struct, reads *condition.Fields, shape *schema.Shape, inputs toolschema.Place) error {
	if reads == nil {
		return nil
	}
	e := examination{steps: maxSteps}
	if f := e.object(object.GetFields(), place{reads, shape, inputs}); f != nil {
		return f.err()
	}
	if e.steps < 0 {
		return errors.New("arguments is too large to check against the tool's input schema; send fewer items")
	}
	return nil
}

type examination struct {
	// steps is how many more names may be looked at. defaultedDepth is how many omitted objects the walk is inside.
	steps, defaultedDepth int
}

// place is a position in the arguments, with what rules read there and what the two schemas say of it.
type place struct {
	reads  *condition.Fields
	shape  *schema.Shape
	inputs toolschema.Place
}

// finding is a problem at a path. The path is built backwards, as the recursion returns.
type finding struct{ path, problem string }

func (f *finding) under(name string) *finding {
	f.path = schema.Join("", fmt.Sprintf("%.64s", name)) + f.path
	return f
}

func (f *finding) err() error { return errors.New(condition.Arguments + f.path + " " + f.problem) }

func (e *examination) value(v *structpb.Value, at place) *finding {
	switch schema.TypeOf(v) {
	case schema.Object:
		return e.object(jsonvalue.Peek(v).GetStructValue().GetFields(), at)
	case schema.List:
		return e.list(v, at)
	default:
		return nil
	}
}

func (e *examination) list(v *structpb.Value, at place) *finding {
	list := at.inputs.List()
	for i, item := range jsonvalue.Items(v) {
		if f := e.value(item, place{at.reads, at.shape.Item(), list.Item(i)}); f != nil {
			f.path = "[" + strconv.Itoa(i) + "]" + f.path
			return f
		}
	}
	return nil
}

func (e *examination) object(fields map[string]*structpb.Value, at place) *finding {
	if e.steps < 0 {
		return nil
	}
	tool := at.inputs.Object(func(name string) (any, bool) {
		v, present := fields[name]
		if schema.TypeOf(v) == schema.Null {
			return nil, present
		}
		return v.GetStringValue(), true
	})
	names := slices.Collect(maps.Keys(at.reads.Below))
	if at.readsEveryName() {
		names = slices.AppendSeq(append(names, tool.Names()...), maps.Keys(fields))
		if at.shape != nil {
			names = slices.AppendSeq(names, maps.Keys(at.shape.Fields))
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	e.steps -= len(names)
	if f := findCaseVariant(fields, names, tool); f != nil {
		return f
	}
	for _, name := range names {
		inputs, listed := tool.Member(name)
		inner := place{at.readsOf(name), at.shape.Field(name), inputs}
		var f *finding
		switch v, usual := fields[name], at.shape.DefaultOf(name); {
		case v != nil && !listed && tool.Closed():
			f = &finding{problem: "is not in the tool's input schema, and the policy reads it; leave it out"}
		case v != nil || usual != nil:
			f = e.value(cmp.Or(v, usual), inner)
		case listed:
			f = e.omitted(inner)
		}
		if f != nil {
			return f.under(name)
		}
	}
	return nil
}

// omitted examines a place that rules see as absent.
func (e *examination) omitted(at place) *finding {
	switch filled, stated := at.inputs.Default(); {
	case stated, e.defaultedDepth == bounds.MaxNesting: // A schema that refers to itself can make up objects without end.
		return &finding{problem: "must be given, because the policy reads it and the tool has a default for it; send the value that you mean"}
	case filled != nil:
		// Some servers make up the object from the defaults of its members, and rules would see none of those.
		at.shape = nil
		e.defaultedDepth++
		defer func() { e.defaultedDepth-- }()
		return e.object(nil, at)
	}
	return nil
}

// readsEveryName reports whether an expression can observe every name in the object. A map whose keys are only counted or
// listed appears in the tree of reads as a leaf, so such a leaf counts too.
func (p place) readsEveryName() bool {
	isMap := p.shape != nil && len(p.shape.Fields) == 0 && p.shape.Rest != nil
	return p.reads.Whole || p.reads.Below[condition.AnyKey] != nil || isMap && len(p.reads.Below) == 0
}

// readsOf returns what is read of one member.
func (p place) readsOf(name string) *condition.Fields {
	named, each := p.reads.Below[name], p.reads.Below[condition.AnyKey]
	switch {
	case p.reads.Whole:
		return whole
	case named != nil && each == nil:
		return named
	}
	merged := &condition.Fields{}
	merged.Merge(named)
	merged.Merge(each)
	return merged
}

var whole = &condition.Fields{Whole: true}

// findCaseVariant finds a member whose name differs only in case from one that is read. Two names that the tool's schema both
// lists, such as a command's flags c and C, are distinct to the tool as well.
func findCaseVariant(fields map[string]*structpb.Value, read []string, tool toolschema.Object) (found *finding) {
	spellings := make(map[string][]string, len(read))
	for _, name := range read {
		spellings[schema.Fold(name)] = append(spellings[schema.Fold(name)], name)
	}
	lists := func(name string) bool {
		_, listed := tool.Member(name)
		return listed
	}
	first := ""
	for sent := range fields {
		for _, name := range spellings[schema.Fold(sent)] {
			if name == sent || lists(sent) && lists(name) {
				continue
			}
			if found == nil || sent < first {
				problem := fmt.Sprintf("differs only in case from %.64q, which the policy reads; use one spelling", name)
				first, found = sent, (&finding{problem: problem}).under(sent)
			}
			break
		}
	}
	return found
}
