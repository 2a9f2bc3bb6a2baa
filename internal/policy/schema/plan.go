package schema

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

var (
	// planned are the keywords that give a value its structure. A plan follows them through a request as it was decoded.
	// That spares a copy of the whole request in the library's types, and an error for each of a million bad items. The
	// library would also try each branch of a recursive choice afresh at each level, which doubles the work each time.
	planned = strings.Fields(`type properties required additionalProperties patternProperties propertyNames dependentSchemas
		items prefixItems additionalItems minItems maxItems contains minContains maxContains $ref allOf anyOf oneOf not if then else`)
	// delegated are the keywords that are left to the library.
	delegated = strings.Fields(`$dynamicRef $dynamicAnchor enum const format maxProperties minProperties dependencies
		dependentRequired unevaluatedProperties uniqueItems unevaluatedItems minLength maxLength pattern contentEncoding
		contentMediaType contentSchema maximum minimum exclusiveMaximum exclusiveMinimum multipleOf`)
)

type plan struct {
	// library, when set, checks what the rest of the plan does not.
	library *jsonschema.Schema

	types              Types
	all, either, one   []*plan
	required           []string
	fields             []plannedField
	declared           map[string]*jsonschema.Schema
	patterns           []plannedPattern
	closed             bool
	names, rest, items *plan
	prefix             []*plan
	minItems, maxItems int
	// text, when set, is the bounds on a number that is sent as text.
	text *numberRange
	// further is nil for most schemas.
	further *further
}

// looksInside reports whether the plan asks more of an object or a list than that it is one.
func (p *plan) looksInside() bool {
	return p.fields != nil || p.items != nil || p.library != nil || p.all != nil || p.either != nil || p.one != nil || p.further != nil ||
		len(p.required) > 0 || p.patterns != nil || p.closed || p.names != nil || p.rest != nil ||
		p.prefix != nil || p.minItems > 0 || p.maxItems < math.MaxInt
}

type plannedField struct {
	name string
	plan *plan
}

type plannedPattern struct {
	pattern jsonschema.Regexp
	plan    *plan
}

// further is the parts that test a value as a whole, or that apply only after such a test.
type further struct {
	not, when, then, otherwise *plan
	dependents                 []plannedField
	contains                   *plan
	minContains, maxContains   int
}

func (src *source) rootPlan(s *jsonschema.Schema, text string) *plan {
	// What a dynamic reference means depends on the way there, so no part can be judged alone.
	if strings.Contains(text, `"$dynamicRef"`) || strings.Contains(text, `"$recursiveRef"`) {
		return &plan{library: s, types: Anything, maxItems: math.MaxInt}
	}
	src.plans = map[*jsonschema.Schema]*plan{}
	root := src.plan(s)
	src.refuseCircles()
	return root
}

// refuseCircles reports a part that comes back to itself on the same value, where a walk would never end.
func (src *source) refuseCircles() {
	finished := map[*plan]bool{}
	var circles func(p *plan) bool
	circles = func(p *plan) bool {
		if done, met := finished[p]; met || p == nil {
			return met && !done
		}
		finished[p] = false
		parts := slices.Concat(p.all, p.either, p.one)
		if f := p.further; f != nil {
			parts = append(parts, f.not, f.when, f.then, f.otherwise)
			for _, dependent := range f.dependents {
				parts = append(parts, dependent.plan)
			}
		}
		finished[p] = !slices.ContainsFunc(parts, circles)
		return !finished[p]
	}
	byLocation := func(a, b *jsonschema.Schema) int { return strings.Compare(a.Location, b.Location) }
	for _, s := range slices.SortedFunc(maps.Keys(src.plans), byLocation) {
		if circles(src.plans[s]) {
			src.report.Errorf(src.node(s).Pos, refersToItself)
			return
		}
	}
}

func (src *source) plan(s *jsonschema.Schema) *plan {
	if s == nil || src.plans[s] != nil {
		return src.plans[s]
	}
	p := &plan{types: ownTypes(s), maxItems: math.MaxInt}
	src.plans[s] = p
	// What is unevaluated depends on every other keyword.
	if s.UnevaluatedProperties != nil || s.UnevaluatedItems != nil || !strings.HasPrefix(s.Location, location+"#") {
		p.library = s
		return p
	}
	p.text = src.boundText(s)
	if slices.ContainsFunc(src.node(s).Fields, isDelegated) {
		p.library = unplanned(s)
	}
	p.all, p.either, p.one = src.each(conjuncts(s)), src.each(s.AnyOf), src.each(s.OneOf)
	if s.Ref != nil && s.DraftVersion < 2019 {
		return p // These drafts pass over what stands beside a reference.
	}
	src.planObject(p, s)
	src.planList(p, s)
	p.further = src.further(s)
	return p
}

func (src *source) each(schemas []*jsonschema.Schema) (plans []*plan) {
	for _, s := range schemas {
		plans = append(plans, src.plan(s))
	}
	return plans
}

func (src *source) byName(schemas map[string]*jsonschema.Schema) (fields []plannedField) {
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		fields = append(fields, plannedField{name, src.plan(schemas[name])})
	}
	return fields
}

func (src *source) planObject(p *plan, s *jsonschema.Schema) {
	p.required, p.declared, p.fields, p.names = s.Required, s.Properties, src.byName(s.Properties), src.plan(s.PropertyNames)
	for pattern, sub := range s.PatternProperties {
		p.patterns = append(p.patterns, plannedPattern{pattern, src.plan(sub)})
	}
	slices.SortFunc(p.patterns, func(a, b plannedPattern) int { return strings.Compare(a.pattern.String(), b.pattern.String()) })
	rest, _ := s.AdditionalProperties.(*jsonschema.Schema)
	p.rest, p.closed = src.plan(rest), s.AdditionalProperties == false
}

func (src *source) planList(p *plan, s *jsonschema.Schema) {
	tuple, _ := s.Items.([]*jsonschema.Schema)
	each, _ := s.Items.(*jsonschema.Schema)
	others, _ := s.AdditionalItems.(*jsonschema.Schema)
	p.prefix, p.items = src.each(slices.Concat(tuple, s.PrefixItems)), src.plan(cmp.Or(s.Items2020, each, others))
	if each == nil && s.AdditionalItems == false {
		p.items = &plan{}
	}
	p.minItems, p.maxItems = *cmp.Or(s.MinItems, new(0)), *cmp.Or(s.MaxItems, new(math.MaxInt))
}

func (src *source) further(s *jsonschema.Schema) *further {
	dependents := src.byName(s.DependentSchemas)
	for _, name := range slices.Sorted(maps.Keys(s.Dependencies)) {
		if sub, ok := s.Dependencies[name].(*jsonschema.Schema); ok {
			dependents = append(dependents, plannedField{name, src.plan(sub)})
		}
	}
	if cmp.Or(s.Not, s.If, s.Contains) == nil && dependents == nil {
		return nil
	}
	return &further{
		not: src.plan(s.Not), when: src.plan(s.If), then: src.plan(s.Then), otherwise: src.plan(s.Else), dependents: dependents,
		contains: src.plan(s.Contains), minContains: *cmp.Or(s.MinContains, new(1)), maxContains: *cmp.Or(s.MaxContains, new(math.MaxInt)),
	}
}

// unplanned returns s without what a plan checks. It takes keywords away, so that one which is forgotten is checked twice.
func unplanned(s *jsonschema.Schema) *jsonschema.Schema {
	left := *s
	left.Extensions = nil
	left.Types, left.Ref, left.AllOf, left.AnyOf, left.OneOf, left.Not, left.If = nil, nil, nil, nil, nil, nil, nil
	left.Required, left.Properties, left.PatternProperties, left.AdditionalProperties, left.PropertyNames = nil, nil, nil, nil, nil
	left.Items, left.Items2020, left.PrefixItems, left.AdditionalItems, left.Contains = nil, nil, nil, nil, nil
	left.MinItems, left.MaxItems, left.DependentSchemas, left.Dependencies = nil, nil, nil, maps.Clone(s.Dependencies)
	maps.DeleteFunc(left.Dependencies, func(_ string, dependency any) bool {
		_, isSchema := dependency.(*jsonschema.Schema)
		return isSchema
	})
	return &left
}
