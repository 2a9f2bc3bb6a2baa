// Package toolschema reads an MCP tool's input schema for the two things that make a server act on other arguments than
// it was sent: the members that it drops, and the defaults that it fills in. It validates nothing.
package toolschema

import (
	"maps"
	"slices"
)

type object = map[string]any

// Place is what a schema says of one place in a tool's arguments. The zero Place says nothing.
type Place struct {
	document
	schemas []any
}

// Certain returns the arguments of a tool, as the parts of its schema that are sure to apply describe them. The schema is
// as encoding/json decodes it, and must not change afterwards.
func Certain(schema map[string]any) Place { return Place{document{root: schema}, []any{schema}} }

// Possible is Certain that also follows the parts that may apply: each branch of a choice that fits, and conditional parts.
func Possible(schema map[string]any) Place {
	return Place{document{root: schema, possible: true}, []any{schema}}
}

// Lookup returns a member of an object, and whether the object has it. Only strings and nil are told from other values.
type Lookup func(name string) (value any, present bool)

// Object is what a schema says of one object.
type Object struct {
	document
	schemas []object
}

// Object returns what applies to the object in this place that has these members.
func (p Place) Object(members Lookup) Object {
	return Object{p.document, p.applying(members, p.schemas)}
}

// Names returns the members that the schema lists, sorted.
func (o Object) Names() []string {
	var names []string
	for _, schema := range o.schemas {
		names = slices.AppendSeq(names, maps.Keys(as[object](schema["properties"])))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Member returns the place of a member, and whether the schema lists it.
func (o Object) Member(name string) (place Place, listed bool) {
	place.document = o.document
	for _, schema := range o.schemas {
		if property, has := as[object](schema["properties"])[name]; has {
			place.schemas = append(place.schemas, property)
		}
	}
	if place.schemas != nil {
		return place, true
	}
	for _, schema := range o.schemas {
		place.schemas = append(place.schemas, schema["additionalProperties"])
	}
	return place, false
}

// Closed reports whether the schema lists members and does not allow others outright. Servers drop the others.
func (o Object) Closed() bool {
	lists := func(schema object) bool { return as[object](schema["properties"]) != nil }
	return slices.ContainsFunc(o.schemas, lists) && !slices.ContainsFunc(o.schemas, allowsOthers)
}

func allowsOthers(schema object) bool {
	return slices.ContainsFunc([]string{"additionalProperties", "unevaluatedProperties", "patternProperties", "if", "dependentSchemas"},
		func(keyword string) bool { return schema[keyword] != nil && schema[keyword] != false })
}

// List is what a schema says of one list.
type List struct {
	document
	schemas []object
}

// List returns what applies to a list in this place.
func (p Place) List() List { return List{p.document, p.applying([]any(nil), p.schemas)} }

// Item returns the place of the item with this index.
func (l List) Item(i int) Place {
	place := Place{document: l.document}
	for _, schema := range l.schemas {
		prefix, others := as[[]any](schema["prefixItems"]), schema["items"]
		if tuple, older := others.([]any); older { // Drafts before 2020 spell these two differently.
			prefix, others = tuple, schema["additionalItems"]
		}
		if i < len(prefix) {
			others = prefix[i]
		}
		place.schemas = append(place.schemas, others)
	}
	return place
}

// Default returns what a server that applies defaults puts in this place when it is omitted, or nil. stated is false for
// an object that has no default of its own, and is only made up from the defaults of its members.
func (p Place) Default() (value any, stated bool) {
	applying := p.applying(nil, p.schemas)
	stated = slices.ContainsFunc(applying, func(schema object) bool { return schema["default"] != nil })
	for i, schema := range applying {
		if i >= len(p.schemas) && schema["default"] == nil {
			continue // No server makes up an object whose schema is only referred to.
		}
		if filled := withDefaults(schema["default"], schema); filled != nil {
			return filled, stated
		}
	}
	return nil, false
}

// withDefaults returns given with the defaults of its members, or nil if nothing is given and none can be made: the Go SDK
// makes up an object from the defaults of its members. No reference is followed, so this ends.
func withDefaults(given any, schema object) any {
	members, isObject := given.(object)
	if given != nil && !isObject {
		return given
	}
	made := object{}
	maps.Copy(made, members)
	for name, property := range as[object](schema["properties"]) {
		member, has := members[name]
		if !has {
			member = as[object](property)["default"]
		} else if member == nil {
			continue
		}
		if member = withDefaults(member, as[object](property)); member != nil {
			made[name] = member
		}
	}
	if !isObject && (len(made) == 0 || lacksRequired(LookupIn(made), schema)) {
		return nil
	}
	return made
}
