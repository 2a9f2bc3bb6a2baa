package schema

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// JSON Schema applies a bound to numbers alone. Where a field may be a number or text, the tool behind it reads "99999"
// as a number, so this file applies the bounds to that text as well.

// numberRange is the numbers that a schema accepts, going by its bounds and by the values that it lists.
type numberRange struct {
	own *jsonschema.Schema
	// A number must be in each range of all, and in one range of each choice.
	all     []*numberRange
	choices [][]*numberRange
	// bounded says that there is a bound here or in a part.
	bounded bool
	// texts are the strings that the schema or its parts list. They are meant as they stand.
	texts []string
	// described says that a format or a pattern tells what the text is, such as a date or a UUID.
	described bool
}

func (src *source) numberRange(s *jsonschema.Schema) *numberRange {
	if known := src.ranges[s]; known != nil {
		return known
	}
	n := src.node(s) // This gives s the bounds that Pydantic spells in its own way.
	r := &numberRange{
		own: s, texts: choices(s), described: s.Pattern != nil || src.index.get(n, "format") != nil,
		bounded: s.Minimum != nil || s.Maximum != nil || s.ExclusiveMinimum != nil || s.ExclusiveMaximum != nil || s.MultipleOf != nil,
	}
	src.ranges[s] = r
	part := func(sub *jsonschema.Schema) (_ *numberRange, acceptsNumbers bool) {
		inner, t := src.numberRange(sub), types(sub, 0)
		r.texts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.texts, inner.texts))))
		r.described = r.described || inner.described && t&String != 0
		r.bounded = r.bounded || inner.bounded && t&Number != 0
		return inner, t&Number != 0
	}
	for _, sub := range conjuncts(s) {
		inner, _ := part(sub)
		r.all = append(r.all, inner)
	}
	for _, branches := range [][]*jsonschema.Schema{s.AnyOf, s.OneOf} {
		var choice []*numberRange
		for _, sub := range branches {
			if inner, acceptsNumbers := part(sub); acceptsNumbers {
				choice = append(choice, inner)
			}
		}
		if choice != nil {
			r.choices = append(r.choices, choice)
		}
	}
	return r
}

// boundText has the library apply the bounds of s to text, and returns them for a plan to do the same. It returns nil
// unless s has bounds and accepts both numbers and text.
func (src *source) boundText(s *jsonschema.Schema) *numberRange {
	r := src.numberRange(s)
	if !r.bounded {
		return nil
	}
	if t := types(s, 0); t&Number == 0 || t&String == 0 {
		return nil
	}
	s.Extensions = []jsonschema.SchemaExt{r}
	return r
}

// unclearNumber is the problem of text that cannot be compared with a bound. It ends a validation, because a mere failure
// would let the value pass under `not`.
type unclearNumber struct {
	*kind.Group
	path []string
}

// Validate implements jsonschema.SchemaExt.
func (r *numberRange) Validate(ctx *jsonschema.ValidatorContext, value any) {
	text, isText := value.(string)
	if !isText {
		return
	}
	if problem, unclear := r.judge(text); unclear {
		panic(unclearNumber{path: ctx.ValueLocation()})
	} else if problem != nil {
		ctx.AddError(problem)
	}
}

func (r *numberRange) judge(text string) (problem jsonschema.ErrorKind, unclear bool) {
	if slices.Contains(r.texts, text) {
		return nil, false
	}
	n, unclear := numberIn(text, !r.described)
	if n == nil {
		return nil, unclear
	}
	return r.excludes(n), false
}

// excludes returns why n is not in the range, or nil.
func (r *numberRange) excludes(n *big.Rat) jsonschema.ErrorKind {
	equal := func(value any) bool {
		listed, isNumber := new(big.Rat).SetString(fmt.Sprint(value))
		return isNumber && listed.Cmp(n) == 0
	}
	switch s := r.own; {
	case s.Minimum != nil && n.Cmp(s.Minimum) < 0:
		return &kind.Minimum{Got: n, Want: s.Minimum}
	case s.Maximum != nil && n.Cmp(s.Maximum) > 0:
		return &kind.Maximum{Got: n, Want: s.Maximum}
	case s.ExclusiveMinimum != nil && n.Cmp(s.ExclusiveMinimum) <= 0:
		return &kind.ExclusiveMinimum{Got: n, Want: s.ExclusiveMinimum}
	case s.ExclusiveMaximum != nil && n.Cmp(s.ExclusiveMaximum) >= 0:
		return &kind.ExclusiveMaximum{Got: n, Want: s.ExclusiveMaximum}
	case s.MultipleOf != nil && !new(big.Rat).Quo(n, s.MultipleOf).IsInt():
		return &kind.MultipleOf{Got: n, Want: s.MultipleOf}
	case s.Const != nil && !equal(*s.Const), s.Enum != nil && !slices.ContainsFunc(s.Enum.Values, equal):
		return &kind.AnyOf{}
	}
	for _, part := range r.all {
		if problem := part.excludes(n); problem != nil {
			return problem
		}
	}
	for _, choice := range r.choices {
		problem := choice[0].excludes(n)
		if problem != nil && !slices.ContainsFunc(choice[1:], func(other *numberRange) bool { return other.excludes(n) == nil }) {
			return problem
		}
	}
	return nil
}

func (w *walk) boundedText(r *numberRange, text string) {
	if problem, unclear := r.judge(text); unclear {
		w.refuse(unclearNumber{})
	} else if problem != nil {
		w.add(problem)
	}
}

// refuse ends the walk with a finding, even while a branch is only being tried.
func (w *walk) refuse(problem unclearNumber) {
	path := slices.Clone(problem.path)
	slices.Reverse(path)
	w.findings, w.refused = append(w.findings, finding{path, problem}), true
}
