package schema

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"google.golang.org/protobuf/types/known/structpb"
)

// Misfit is one way in which an object does not fit its schema. It names a path and never a value.
type Misfit struct {
	Message string
	// Missing says that a required field is absent.
	Missing bool
}

// Validate returns the first few ways in which object, called name, does not fit. A nil object is an empty one.
func (s *Schema) Validate(name string, object *structpb.Struct) []Misfit {
	var w walk
	w.root(s.plan, object)
	return s.misfits(name, &w)
}

func (w *walk) root(p *plan, object *structpb.Struct) {
	if p.library == nil && p.all == nil && p.either == nil && p.one == nil && p.further == nil {
		w.allDeclared = w.object(p, object.GetFields())
	} else {
		w.value(p, structpb.NewStructValue(object))
	}
}

// misfits words what a walk over the object called name has found.
func (s *Schema) misfits(name string, w *walk) []Misfit {
	if w.stalled {
		return []Misfit{{Message: name + " holds text that takes too long to match against the schema's pattern."}}
	}
	var misfits []Misfit
	for _, f := range w.findings {
		slices.Reverse(f.path)
		misfits = append(misfits, s.word(name, f)...)
	}
	slices.SortStableFunc(misfits, func(a, b Misfit) int { return strings.Compare(a.Message, b.Message) })
	return slices.Compact(misfits[:min(len(misfits), maxFindings)])
}

// noteStall is deferred by whatever may match a pattern or call the library.
func (w *walk) noteStall() {
	switch r := recover().(type) {
	case nil:
	case patternTimeout:
		w.stalled = true
	case unclearNumber:
		w.refuse(r)
	default:
		panic(r)
	}
}

func (w *walk) matches(pattern jsonschema.Regexp, text string) bool {
	defer w.noteStall()
	return pattern.MatchString(text)
}

func (w *walk) delegate(s *jsonschema.Schema, value any) {
	defer w.noteStall()
	err := s.Validate(value)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		for _, leaf := range leaves(invalid, false) {
			w.add(leaf.ErrorKind, leaf.InstanceLocation...)
		}
	} else if err != nil {
		w.add(&kind.Group{})
	}
}

// wrongType is kind.Type as a plan finds it.
type wrongType struct {
	*kind.Type
	want Types
}

func (s *Schema) word(name string, f finding) []Misfit {
	path, shape := name, s.Shape
	for _, step := range f.path {
		_, err := strconv.Atoi(step)
		switch {
		case shape != nil && shape.Fields[step] != nil:
			path, shape = Join(path, step), shape.Fields[step]
		case err == nil && shape != nil && shape.Types&Object == 0:
			path, shape = path+"["+step+"]", shape.Items
		default:
			path, shape = path+"[*]", shape.Field(step) // The keys of a map are data too.
		}
	}
	var misfits []Misfit
	switch k := f.problem.(type) {
	case *kind.Required:
		for _, field := range k.Missing {
			misfits = append(misfits, Misfit{Message: Join(path, field) + " is required.", Missing: true})
		}
	case *kind.AdditionalProperties:
		for _, field := range k.Properties {
			misfits = append(misfits, Misfit{Message: Join(path, fmt.Sprintf("%.64s", field)) + " is not a field of the schema."})
		}
	default:
		misfits = append(misfits, Misfit{Message: path + " " + demand(k) + "."})
	}
	return misfits
}

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Join returns the path of a field, as CEL writes it.
func Join(path, field string) string {
	if identifier.MatchString(field) {
		return path + "." + field
	}
	return path + "[" + strconv.Quote(field) + "]"
}

// demand words what the schema wants. The library's own wording would quote the value.
func demand(problem jsonschema.ErrorKind) string {
	number := func(r *big.Rat) string {
		if r.IsInt() {
			return r.RatString()
		}
		f, _ := r.Float64()
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	switch k := problem.(type) {
	case *kind.Type:
		return demand(wrongType{want: named(k.Want)})
	case wrongType:
		if k.want == 0 {
			return "is not allowed"
		}
		return "must be " + k.want.String()
	case unclearNumber:
		return `has bounds, so a number in it must be finite and written plainly, as in "12.5"`
	case otherCase:
		return "must be spelt in that case"
	case *kind.Enum:
		if choices, err := marshal(k.Want); err == nil && len(choices) <= 200 {
			return "must be one of " + string(choices)
		}
		return "is not one of the values that the schema lists"
	case *kind.Minimum:
		return "must be at least " + number(k.Want)
	case *kind.Maximum:
		return "must be at most " + number(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + number(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + number(k.Want)
	case *kind.MinLength:
		return fmt.Sprintf("must have a length of at least %d", k.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("must have a length of at most %d", k.Want)
	case *kind.MinItems:
		return fmt.Sprintf("must have a length of at least %d", k.Want)
	case *kind.MaxItems:
		return fmt.Sprintf("must have a length of at most %d", k.Want)
	case *kind.AnyOf, *kind.OneOf:
		return "does not fit one of the forms that the schema allows"
	}
	if keyword := problem.KeywordPath(); len(keyword) > 0 {
		return fmt.Sprintf("does not meet the schema's %q", keyword[0])
	}
	return "does not fit the schema"
}
