package schema

import (
	"maps"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
)

// maxFindings is as many as a caller can use.
const maxFindings = 10

// walk gathers findings. While a branch of a choice is tried, failed is all that it keeps.
type walk struct {
	findings []finding
	trying   int
	failed   bool
	// stalled says that a pattern ran out of time, which ends the walk: no choice can be judged without its answer.
	stalled bool
	// refused says that a finding was made which no other branch can make good. That ends the walk too.
	refused bool
	// metNull says that the verdict may rest on a null field.
	metNull bool
	// allDeclared says that each top-level name is known to be under the schema's properties.
	allDeclared bool
	// tried holds the verdicts that took further tries, as a recursive choice would double its work at each level.
	tried map[attempt]bool
	tries int
}

type attempt struct {
	plan  *plan
	value *structpb.Value
}

// finding is one way in which a value does not fit. Its path is built in reverse, on the way out.
type finding struct {
	path    []string
	problem jsonschema.ErrorKind
}

func (w *walk) add(problem jsonschema.ErrorKind, path ...string) {
	if w.trying > 0 {
		w.failed = true
	} else if len(w.findings) < maxFindings {
		path = slices.Clone(path)
		slices.Reverse(path)
		w.findings = append(w.findings, finding{path, problem})
	}
}

func (w *walk) done() bool {
	return w.failed || w.stalled || w.refused || len(w.findings) == maxFindings
}

// under puts the findings from the first'th on below one more step.
func (w *walk) under(first int, step string) {
	for i := first; i < len(w.findings); i++ {
		w.findings[i].path = append(w.findings[i].path, step)
	}
}

func (w *walk) value(p *plan, v *structpb.Value) {
	if w.done() {
		return
	}
	t := TypeOf(v)
	if p.types&t == 0 {
		w.add(wrongType{want: p.types})
		return
	}
	if t&(Object|List) != 0 {
		if !p.looksInside() {
			return
		}
		v, w.metNull = jsonvalue.Peek(v), w.metNull || p.library != nil
	}
	if p.text != nil && t == String {
		w.boundedText(p.text, v.GetStringValue())
	}
	if p.library != nil {
		w.delegate(p.library, jsonvalue.Plain(v))
	}
	overlapping := len(p.all) > 1 || p.fields != nil || p.rest != nil || p.items != nil || p.prefix != nil
	for _, sub := range p.all {
		if overlapping {
			w.again(sub, v)
		} else {
			w.value(sub, v)
		}
	}
	if p.further != nil {
		w.further(p.further, v)
	}
	if p.either != nil {
		w.choose(p.either, false, v, t)
	}
	if p.one != nil {
		w.choose(p.one, true, v, t)
	}
	switch t {
	case Object:
		w.object(p, v.GetStructValue().GetFields())
	case List:
		w.list(p, v)
	}
}

// again is value for a part that goes over the same ground as another. That would also double the work at each level, so
// its verdict is kept.
func (w *walk) again(p *plan, v *structpb.Value) {
	switch {
	case p == nil, w.done(), w.fits(p, v):
	case w.trying > 0:
		w.failed = true
	default:
		w.value(p, v)
	}
}

func (w *walk) further(f *further, v *structpb.Value) {
	if f.not != nil && w.fits(f.not, v) {
		w.add(&kind.Not{})
	}
	if f.when != nil && w.fits(f.when, v) {
		w.again(f.then, v)
	} else if f.when != nil {
		w.again(f.otherwise, v)
	}
	for _, dependent := range f.dependents {
		if _, present := w.field(v.GetStructValue().GetFields(), dependent.name); present {
			w.again(dependent.plan, v)
		}
	}
	if f.contains != nil && TypeOf(v) == List {
		w.contains(f, v)
	}
}

func (w *walk) contains(f *further, list *structpb.Value) {
	found := 0
	for _, item := range jsonvalue.Items(list) {
		if w.fits(f.contains, item) {
			found++
		}
	}
	if found < f.minContains || found > f.maxContains {
		w.add(&kind.Contains{})
	}
}

// choose wants v to fit one of the branches and, if exclusive, no other.
func (w *walk) choose(branches []*plan, exclusive bool, v *structpb.Value, t Types) {
	// Where the value's type leaves one branch, as with "this or null", that branch can say what is wrong.
	var only *plan
	var open int
	var want Types
	for _, branch := range branches {
		if want |= branch.types; branch.types&t != 0 {
			only, open = branch, open+1
		}
	}
	switch {
	case open == 0:
		w.add(wrongType{want: want})
	case open == 1:
		w.value(only, v)
	case !w.done():
		fits := func(branch *plan) bool { return w.fits(branch, v) }
		if i := slices.IndexFunc(branches, fits); i < 0 || (exclusive && slices.ContainsFunc(branches[i+1:], fits)) {
			w.add(&kind.AnyOf{})
		}
	}
}

func (w *walk) fits(p *plan, v *structpb.Value) bool {
	const worthKeeping = 16 // Keeping every verdict would take more memory than the request.
	if w.done() {
		return false // A try would clear the failure that has been found.
	}
	fits, known := w.tried[attempt{p, v}]
	if known {
		return fits
	}
	w.trying, w.tries = w.trying+1, w.tries+1
	before := w.tries
	w.value(p, v)
	fits = !w.failed
	w.trying, w.failed = w.trying-1, false
	if w.tries-before > worthKeeping {
		if w.tried == nil {
			w.tried = map[attempt]bool{}
		}
		w.tried[attempt{p, v}] = fits
	}
	return fits
}

// object reports whether each of the fields was found under the properties of p.
func (w *walk) object(p *plan, fields map[string]*structpb.Value) bool {
	for _, name := range p.required {
		if _, present := w.field(fields, name); !present {
			w.add(&kind.Required{Missing: []string{name}})
		}
	}
	found := 0
	for _, f := range p.fields {
		if v, present := w.field(fields, f.name); present && !w.done() {
			first := len(w.findings)
			w.value(f.plan, v)
			w.under(first, f.name)
			found++
		}
	}
	if p.names == nil && p.patterns == nil && (found == len(fields) || !p.closed && p.rest == nil) {
		return found == len(fields)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if w.done() {
			break
		}
		v, _ := w.field(fields, name)
		w.member(p, name, v)
	}
	return found == len(fields)
}

// member checks one of an object's fields against all but its own entry under properties.
func (w *walk) member(p *plan, name string, v *structpb.Value) {
	if p.names != nil && !w.fits(p.names, structpb.NewStringValue(name)) {
		w.add(&kind.PropertyNames{})
	}
	first, described := len(w.findings), p.declared[name] != nil
	for _, by := range p.patterns {
		if !w.done() && w.matches(by.pattern, name) {
			described = true
			w.again(by.plan, v)
		}
	}
	if !described && p.rest != nil {
		w.value(p.rest, v)
	}
	if w.under(first, name); !described && p.closed {
		w.add(&kind.AdditionalProperties{Properties: []string{name}})
	}
}

func (w *walk) list(p *plan, list *structpb.Value) {
	count := jsonvalue.Count(list)
	if count < p.minItems {
		w.add(&kind.MinItems{Want: p.minItems})
	}
	if count > p.maxItems {
		w.add(&kind.MaxItems{Want: p.maxItems})
	}
	for i, item := range jsonvalue.Items(list) {
		first, each := len(w.findings), p.items
		if i < len(p.prefix) {
			each = p.prefix[i]
		}
		if each == nil || w.done() {
			return
		}
		if w.value(each, item); len(w.findings) > first {
			w.under(first, strconv.Itoa(i))
		}
	}
}
