package toolschema

import (
	"maps"
	"slices"
	"strings"
)

// document is a whole schema, with the way in which it is read.
type document struct {
	root     object
	possible bool
}

// applying returns the schemas with those that they lead to for this value: local references, allOf, and of a choice the
// one branch that fits. Where several fit, it is not known which the tool takes, so any member is allowed. The
// value is a Lookup, a list, or nil for one that is omitted.
func (d document) applying(value any, schemas []any) (found []object) {
	followed := map[string]bool{}
	for queue := slices.Clone(schemas); len(queue) > 0; queue = queue[1:] {
		schema, ok := queue[0].(object)
		if !ok {
			continue
		}
		found = append(found, schema)
		if ref, ok := schema["$ref"].(string); ok && !followed[ref] {
			followed[ref], queue = true, append(queue, d.resolve(ref))
		}
		queue = append(queue, as[[]any](schema["allOf"])...)
		branches := slices.DeleteFunc(slices.Concat(as[[]any](schema["anyOf"]), as[[]any](schema["oneOf"])), func(branch any) bool {
			if value == nil {
				return !d.possible
			}
			return !fits(value, as[object](branch)) || !fits(value, d.resolve(as[string](as[object](branch)["$ref"])))
		})
		if len(branches) == 1 || d.possible {
			queue = append(queue, branches...)
		}
		if len(branches) > 1 {
			found = append(found, object{"additionalProperties": true})
		}
		if d.possible && schema["if"] != nil {
			queue = append(queue, schema["then"], schema["else"])
		}
		if dependent := as[object](schema["dependentSchemas"]); d.possible && dependent != nil {
			queue = slices.AppendSeq(queue, maps.Values(dependent))
		}
	}
	return found
}

// resolve returns a schema that allows anything for a reference that leads nowhere in the document.
func (d document) resolve(ref string) object {
	steps, at := strings.Split(ref, "/"), d.root
	for _, step := range steps[1:] {
		at = as[object](at[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)])
	}
	if steps[0] != "#" || at == nil {
		return object{"additionalProperties": true}
	}
	return at
}

// fits tells a choice's branches apart by type, required members and constant text.
func fits(value any, schema object) bool {
	kind, typed := schema["type"].(string)
	switch value := value.(type) {
	case []any:
		return !typed || kind == "array"
	case Lookup:
		for name, property := range as[object](schema["properties"]) {
			if tag, tagged := as[object](property)["const"].(string); tagged {
				if member, _ := value(name); member != nil && member != tag {
					return false
				}
			}
		}
		return (!typed || kind == "object") && !lacksRequired(value, schema)
	}
	return false
}

// LookupIn returns the Lookup of a decoded JSON object.
func LookupIn(value map[string]any) Lookup {
	return func(name string) (any, bool) {
		member, present := value[name]
		return member, present
	}
}

func lacksRequired(value Lookup, schema object) bool {
	return slices.ContainsFunc(as[[]any](schema["required"]), func(name any) bool {
		_, has := value(as[string](name))
		return !has
	})
}

func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}
