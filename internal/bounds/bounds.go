// Package bounds owns the limits on requests, and on the objects that a decision reads from a request or a token.
package bounds

import (
	"math"

	"google.golang.org/protobuf/types/known/structpb"
)

// MaxNesting is the most levels that an object can have, itself included.
const MaxNesting = 64

const maxNumber = 1<<53 - 1

const tooDeep = "nests deeper than the limit of 64 levels"

// Problem says how an object with room for this many levels passes a limit, in words that follow its name. It is empty
// if the object passes none.
func Problem(object *structpb.Struct, levels int) string {
	if levels == 0 {
		return tooDeep
	}
	for _, v := range object.GetFields() {
		if problem := ValueProblem(v, levels-1); problem != "" {
			return problem
		}
	}
	return ""
}

// ValueProblem is Problem for any value.
func ValueProblem(v *structpb.Value, levels int) string {
	switch k := v.GetKind().(type) {
	case *structpb.Value_NumberValue:
		if !(math.Abs(k.NumberValue) <= maxNumber) { // NaN fails every comparison.
			return "has a number past the limit: it must be finite and within ±(2^53 − 1); send a larger id as a string"
		}
	case *structpb.Value_StructValue:
		return Problem(k.StructValue, levels)
	case *structpb.Value_ListValue:
		if levels == 0 {
			return tooDeep
		}
		for _, item := range k.ListValue.GetValues() {
			if problem := ValueProblem(item, levels-1); problem != "" {
				return problem
			}
		}
	case nil:
		return "has a value of no kind"
	}
	return ""
}
