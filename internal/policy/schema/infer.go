package schema

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// maxShapes bounds the folding of choices, which can grow exponentially.
const maxShapes = 100_000

// claim is a subschema that applies to a place in a value: always, or only on some branch.
type claim struct {
	schema  *jsonschema.Schema
	certain bool
}

func (src *source) rootShape(s *jsonschema.Schema) *Shape {
	src.shapes, src.required = map[string]*Shape{}, map[*jsonschema.Schema][]string{}
	root := *src.shape([]claim{{s, true}}, false) // A copy, as a recursive schema shares the original.
	if root.Types&Object == 0 {
		src.report.Errorf(src.root.Pos, "this schema must describe an object")
	}
	if root.Is(Volatile) {
		src.report.Errorf(src.root.Pos, "x-volatile belongs on a property, not on the whole object")
	}
	root.Types = Object
	all := append(slices.Collect(maps.Values(src.shapes)), &root)
	for spreading := true; spreading; {
		spreading = false
		for _, shape := range all {
			within := shape.Marks
			for _, below := range append(slices.Collect(maps.Values(shape.Fields)), shape.Rest, shape.Items) {
				if below != nil {
					within |= below.Within
				}
			}
			spreading = spreading || within != shape.Within
			shape.Within = within
		}
	}
	return &root
}

// shape folds the claims on one place. For a declared property they are all that the schema says of it.
func (src *source) shape(seeds []claim, declared bool) *Shape {
	if len(seeds) == 0 {
		return nil
	}
	ids := make([]string, len(seeds))
	for i, c := range seeds {
		ids[i] = c.schema.Location + strconv.FormatBool(c.certain)
	}
	slices.Sort(ids)
	key := strings.Join(slices.Compact(ids), " ") + strconv.FormatBool(declared)
	if known := src.shapes[key]; known != nil {
		return known
	}
	shape := &Shape{Types: Anything}
	if src.shapes[key] = shape; len(src.shapes) > maxShapes {
		src.report.Errorf(src.root.Pos, "the schema has more than %d distinct parts; simplify its choices", maxShapes)
		return shape
	}

	var claims []claim
	var possible Types
	volatile := 0
	for _, seed := range seeds {
		spread := src.spread(nil, claim{seed.schema, true}, nil)
		for i, c := range spread {
			m := src.marks(c.schema)
			shape.Marks |= m &^ Volatile
			if m&Volatile != 0 && c.certain && seed.certain {
				shape.Marks |= Volatile
			}
			spread[i].certain = c.certain && seed.certain
		}
		if src.marks(seed.schema)&Volatile != 0 {
			volatile++
		}
		if claims = append(claims, spread...); seed.certain {
			shape.Types &= types(seed.schema, 0)
		}
		possible |= types(seed.schema, 0)
	}
	// What is left out of a binding can change after approval, so no branch may lack the mark.
	if declared && volatile == len(seeds) {
		shape.Marks |= Volatile
	}
	if shape.Types == Anything {
		shape.Types = possible
	}
	for _, c := range claims {
		if c.certain && shape.Choices == nil {
			shape.Choices = choices(c.schema)
		}
		if c.certain {
			src.annotate(shape, c.schema)
		}
		// These declare nothing, and are folded only so that a typo in them is found.
		for _, test := range appendClaims(nil, false, c.schema.If, c.schema.Not, c.schema.PropertyNames) {
			src.shape([]claim{test}, false)
		}
	}
	src.fill(shape, seeds, claims)
	return shape
}

// annotate gives shape the format and the default of s, unless it has its own.
func (src *source) annotate(shape *Shape, s *jsonschema.Schema) {
	if n := src.node(s).Get("format"); n != nil && shape.Format == "" {
		shape.Format = n.Text
	}
	if n := src.node(s).Get("default"); n != nil && shape.Default == nil {
		if shape.NullDefault = n.Kind == yamldoc.Null; !shape.NullDefault {
			shape.Default = valueOf(n)
		}
	}
}

func choices(s *jsonschema.Schema) []string {
	var values []any
	if s.Enum != nil {
		values = s.Enum.Values
	} else if s.Const != nil {
		values = []any{*s.Const}
	}
	var texts []string
	for _, value := range values {
		if text, ok := value.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// fill gives shape its fields and items.
func (src *source) fill(shape *Shape, seeds, claims []claim) {
	fields := map[string][]claim{}
	var rest, items []claim
	for _, c := range claims {
		for name, s := range c.schema.Properties {
			fields[name] = append(fields[name], claim{s, c.certain})
		}
	}
	for _, c := range claims {
		s := c.schema
		for pattern, sub := range s.PatternProperties {
			rest = append(rest, claim{sub, false})
			for name := range fields {
				if pattern.MatchString(name) {
					fields[name] = append(fields[name], claim{sub, c.certain})
				}
			}
		}
		if sub, ok := s.AdditionalProperties.(*jsonschema.Schema); ok {
			rest = append(rest, claim{sub, c.certain && len(s.PatternProperties) == 0})
			for name := range fields {
				if s.Properties[name] == nil {
					fields[name] = append(fields[name], claim{sub, false})
				}
			}
		} else if s.AdditionalProperties == true {
			rest = append(rest, claim{&jsonschema.Schema{}, false})
		}
		rest = appendClaims(rest, false, s.UnevaluatedProperties)

		tuple, _ := s.Items.([]*jsonschema.Schema)
		tuple = slices.Concat(tuple, s.PrefixItems)
		each, _ := s.Items.(*jsonschema.Schema)
		others, _ := s.AdditionalItems.(*jsonschema.Schema)
		items = appendClaims(items, c.certain && len(tuple) == 0, each, s.Items2020)
		items = appendClaims(items, false, append(tuple, others, s.UnevaluatedItems)...)
		if s.Contains != nil {
			items = appendClaims(items, false, s.Contains, &jsonschema.Schema{})
		}
	}
	shape.Rest, shape.Items = src.shape(rest, false), src.shape(items, false)
	if len(fields) == 0 {
		return
	}
	if shape.Types == Anything {
		shape.Types = Object
	}
	shape.Fields, shape.Required = make(map[string]*Shape, len(fields)), map[string]bool{}
	shape.folded = make(map[string]string, len(fields))
	for name, claims := range fields {
		shape.Fields[name] = src.shape(claims, true)
		shape.folded[Fold(name)] = max(shape.folded[Fold(name)], name)
		lacks := func(c claim) bool { return !src.requires(c.schema, name, 0) }
		assures := func(c claim) bool { return c.certain && !lacks(c) }
		shape.Required[name] = slices.ContainsFunc(seeds, assures) || !slices.ContainsFunc(seeds, lacks)
	}
}

func appendClaims(claims []claim, certain bool, schemas ...*jsonschema.Schema) []claim {
	for _, s := range schemas {
		if s != nil && (s.Bool == nil || *s.Bool) {
			claims = append(claims, claim{s, certain})
		}
	}
	return claims
}

const refersToItself = "this schema refers to itself without reaching a property or an item"

// spread appends c and every subschema that applies to the same place.
func (src *source) spread(claims []claim, c claim, above []*jsonschema.Schema) []claim {
	if slices.Contains(above, c.schema) {
		src.report.Errorf(src.node(c.schema).Pos, refersToItself)
		return claims
	}
	if slices.Contains(claims, c) {
		return claims
	}
	claims, above = append(claims, c), append(above, c.schema)
	s := c.schema
	next := appendClaims(nil, c.certain, conjuncts(s)...)
	for _, branches := range [][]*jsonschema.Schema{s.AnyOf, s.OneOf} {
		branches = withoutNull(branches)
		next = appendClaims(next, c.certain && len(branches) == 1, branches...)
	}
	next = appendClaims(next, false, append(slices.Collect(maps.Values(s.DependentSchemas)), s.Then, s.Else)...)
	for _, n := range next {
		claims = src.spread(claims, n, above)
	}
	return claims
}

func (src *source) marks(s *jsonschema.Schema) Marks {
	var m Marks
	for i, keyword := range marks {
		if n := src.node(s).Get(keyword); n != nil && n.Bool {
			m |= 1 << i
		}
	}
	return m
}

// conjuncts returns the subschemas that a value must fit besides s itself.
func conjuncts(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Clip(s.AllOf)
	if s.Ref != nil {
		all = append(all, s.Ref)
	}
	if s.DynamicRef != nil {
		all = append(all, s.DynamicRef.Ref)
	}
	return all
}

func withoutNull(branches []*jsonschema.Schema) []*jsonschema.Schema {
	return slices.DeleteFunc(slices.Clone(branches), func(s *jsonschema.Schema) bool { return ownTypes(s) == Null })
}

// maxHops ends a walk over references that go round; spread reports them.
const maxHops = 8

func types(s *jsonschema.Schema, hops int) Types {
	t := ownTypes(s)
	if s.Enum != nil && t == Anything {
		t = typesOfValues(s.Enum.Values...)
	}
	if s.Const != nil && t == Anything {
		t = typesOfValues(*s.Const)
	}
	if hops == maxHops {
		return t
	}
	for _, sub := range conjuncts(s) {
		t &= types(sub, hops+1)
	}
	for _, branches := range [][]*jsonschema.Schema{s.AnyOf, s.OneOf} {
		var either Types
		for _, sub := range branches {
			either |= types(sub, hops+1)
		}
		if len(branches) > 0 {
			t &= either
		}
	}
	return t
}

func (src *source) requires(s *jsonschema.Schema, name string, hops int) bool {
	if src.required[s] == nil {
		src.required[s] = slices.Sorted(slices.Values(s.Required))
	}
	_, listed := slices.BinarySearch(src.required[s], name)
	has := func(sub *jsonschema.Schema) bool { return hops < maxHops && src.requires(sub, name, hops+1) }
	all := func(branches []*jsonschema.Schema) bool {
		branches = withoutNull(branches)
		return len(branches) > 0 && !slices.ContainsFunc(branches, func(sub *jsonschema.Schema) bool { return !has(sub) })
	}
	return listed || slices.ContainsFunc(conjuncts(s), has) || all(s.AnyOf) || all(s.OneOf)
}
