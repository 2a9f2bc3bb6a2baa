package replay

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// schemaPlan says how a record is checked against the candidate's schema for one object. The whole schema would refuse
// a record for the fields that were not kept, so the engine gets only the part about the fields that were.
type schemaPlan struct {
	// same says that the schema checks what the old one did, and complete that records keep all of the object.
	same, complete bool
	// recorded checks the fields that records keep exactly, and open checks nothing. Both have the whole schema's shape.
	recorded, open *schema.Schema
	// unchecked lists the other fields for which the schema has changed.
	unchecked []need
}

type document = map[string]any

// planSchema compares the schemas of one object. old is nil if there was none.
func planSchema(object int, old, candidate *schema.Schema, keep *policy.Keep) schemaPlan {
	was, is := checksOf(old), checksOf(candidate)
	p := schemaPlan{same: old != nil && reflect.DeepEqual(was, is), complete: keepsAllFields(keep, map[*policy.Keep]bool{})}
	p.open = compile(document{}, candidate.Shape)
	if p.complete {
		p.recorded = candidate
		return p
	}
	oldProperties, oldRequired := takeFields(was)
	properties, required := takeFields(is)
	names := slices.Concat(slices.Collect(maps.Keys(oldProperties)), slices.Collect(maps.Keys(properties)), oldRequired, required)
	slices.Sort(names)
	recorded, recordedRequired := document{}, []string{}
	for _, name := range slices.Compact(names) {
		property, isRequired := properties[name], slices.Contains(required, name)
		if isRequired && keep.Field(name) != nil {
			recordedRequired = append(recordedRequired, name)
		}
		changed := !reflect.DeepEqual(oldProperties[name], property) && !reflect.DeepEqual(property, document{}) ||
			isRequired != slices.Contains(oldRequired, name) && (isRequired || property == nil)
		if property != nil && keepsAll(keep.Field(name), map[*policy.Keep]bool{}) && !hasReference(property) {
			recorded[name] = property
		} else if changed {
			p.unchecked = append(p.unchecked, need{object: object, name: name, path: schema.Join(paths[object], name)})
		}
	}
	part := document{"type": "object", "properties": recorded, "required": recordedRequired}
	if is["$schema"] != nil {
		part["$schema"] = is["$schema"]
	}
	p.recorded = compile(part, candidate.Shape)

	// Arguments and a context may have only declared names, once their schema declares any.
	newlyClosed := (object == inArguments || object == inContext) && candidate.Declared != nil && (old == nil || old.Declared == nil)
	// Through a reference, a change to one field's schema can apply to any other field.
	sharedChange := !p.same && strings.Count(candidate.JSON, `Ref":`)+strings.Count(candidate.JSON, `"$ref":`) >
		strings.Count(candidate.JSON, `"$ref":"#/$defs/`)+strings.Count(candidate.JSON, `"$ref":"#/definitions/`)
	if p.recorded == nil || newlyClosed || sharedChange || !reflect.DeepEqual(was, is) {
		p.unchecked = append(p.unchecked, need{object: object, name: condition.AnyKey, path: paths[object]})
	}
	if p.recorded == nil {
		p.recorded = p.open
	} else {
		p.recorded.Declared = candidate.Declared
	}
	return p
}

// takeFields removes from a schema what it says of single fields, and returns that.
func takeFields(doc document) (properties document, required []string) {
	properties, _ = doc["properties"].(document)
	names, _ := doc["required"].([]any)
	for _, name := range names {
		text, _ := name.(string)
		required = append(required, text)
	}
	delete(doc, "properties")
	delete(doc, "required")
	delete(doc, "type") // It is always an object.
	return properties, required
}

func hasReference(property any) bool {
	text, _ := json.Marshal(property) // It came from JSON.
	return strings.Contains(string(text), `"$ref":`) || strings.Contains(string(text), `Ref":`)
}

// compile returns a schema that checks doc and has the given shape, or nil if doc does not compile.
func compile(doc document, shape *schema.Shape) *schema.Schema {
	var report yamldoc.Report
	text, _ := json.Marshal(doc) // It came from JSON.
	s := schema.NewCompiler(&report).Compile(report.Parse("schema.json", text))
	if report.Count() > 0 {
		return nil
	}
	s.Shape = shape
	return s
}

// checksOf returns a schema without the keywords that have no effect on a decision.
func checksOf(s *schema.Schema) document {
	doc := document{}
	if s != nil {
		decoder := json.NewDecoder(strings.NewReader(s.JSON))
		decoder.UseNumber()
		_ = decoder.Decode(&doc) // A schema that is not an object checks nothing.
	}
	stripAnnotations(doc)
	return doc
}

func stripAnnotations(subschema any) {
	list, _ := subschema.([]any)
	for _, item := range list {
		stripAnnotations(item)
	}
	doc, _ := subschema.(document)
	for key, value := range doc {
		switch key {
		case "title", "description", "example", "examples", "deprecated", "readOnly", "writeOnly", "$comment", "x-audit", "x-sensitive", "x-volatile":
			delete(doc, key)
		case "properties", "$defs", "definitions":
			named, _ := value.(document)
			stripAnnotations(slices.Collect(maps.Values(named)))
		case "items", "additionalProperties", "allOf", "anyOf", "oneOf":
			stripAnnotations(value)
		}
	}
}
