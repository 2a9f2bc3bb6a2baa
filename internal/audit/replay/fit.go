package replay

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// fit is a candidate's schema for one object, divided by what records keep of the object.
type fit struct {
	// same says that it asks what the old schema did, and complete that records keep all of the object.
	same, complete bool
	// visible is the part that can be checked on a record. Nil checks nothing.
	visible *schema.Schema
	// shape is that of the whole schema, and declared the only top-level names that it lets pass.
	shape    *schema.Shape
	declared *schema.Declared
	// hidden are the places of which it asks something new, and that records do not keep whole.
	hidden [][]string
}

type document = map[string]any

// fitOf divides a schema. old is nil if there was none.
func fitOf(old, candidate *schema.Schema, keep *policy.Keep) *fit {
	d := divider{root: checksIn(candidate), oldRoot: checksIn(old)}
	d.shape = candidate.Shape
	d.same, d.complete = old != nil && reflect.DeepEqual(d.oldRoot, d.root), keepsAllFields(keep, map[*policy.Keep]bool{})
	switch {
	case d.complete:
		d.visible = candidate
	case tangled(candidate) || tangled(old):
		if !d.same {
			d.hidden = [][]string{nil}
		}
	default:
		visible := d.object(d.oldRoot, d.root, keep, nil)
		for _, key := range definitions {
			if d.root[key] != nil {
				visible[key] = d.root[key]
			}
		}
		var report yamldoc.Report
		text, _ := json.Marshal(visible) // It came from JSON.
		if d.visible = schema.NewCompiler(&report).Compile(report.Parse("schema.json", text)); report.Count() > 0 {
			d.visible, d.hidden = nil, [][]string{nil}
		}
	}
	return &d.fit
}

// close is for an object whose top-level names must be declared. A record may not show a name that was let in before.
func (f *fit) close(old, candidate *schema.Schema) {
	if f.declared = candidate.Declared; f.same || f.complete {
		return
	}
	var before *schema.Declared
	if old != nil {
		before = old.Declared
	}
	lost, listed := f.declared.Lost(before)
	if !listed {
		f.hidden = append(f.hidden, nil)
	}
	for _, name := range lost {
		f.hidden = append(f.hidden, []string{name})
	}
}

// refuses reports whether what a record shows of one of its objects is enough to break the schema.
func (f *fit) refuses(object int, value *structpb.Struct) bool {
	if object != inArguments {
		value = f.shape.WithoutNulls(value)
	}
	return f.visible != nil && len(f.visible.Validate(paths[object], value)) > 0 || len(f.declared.Check(paths[object], value)) > 0
}

var (
	definitions = []string{"$defs", "definitions"}
	annotations = strings.Fields("title description default example examples deprecated readOnly writeOnly $comment x-audit x-sensitive x-volatile")
)

// tangled reports whether parts of a schema may take their meaning from other parts than its definitions.
func tangled(s *schema.Schema) bool {
	if s == nil {
		return false
	}
	has := func(keyword string) bool { return strings.Contains(s.JSON, `"`+keyword+`":`) }
	refs := func(to string) int { return strings.Count(s.JSON, `"$ref":"`+to) }
	return refs("") > refs("#/$defs/")+refs("#/definitions/") ||
		has("$dynamicRef") || has("$recursiveRef") || has("patternProperties") || has("unevaluatedProperties")
}

// checksIn returns a schema without the keywords that check nothing.
func checksIn(s *schema.Schema) document {
	doc := document{}
	if s != nil {
		_ = json.Unmarshal([]byte(s.JSON), &doc) // One that is not an object is left as one that checks nothing.
	}
	strip(doc)
	return doc
}

func strip(sub any) {
	if list, ok := sub.([]any); ok {
		for _, item := range list {
			strip(item)
		}
	}
	doc, _ := sub.(document)
	for key, value := range doc {
		switch {
		case slices.Contains(annotations, key):
			delete(doc, key)
		case key == "properties" || slices.Contains(definitions, key):
			named, _ := value.(document)
			strip(slices.Collect(maps.Values(named)))
		case slices.Contains([]string{"items", "additionalProperties", "allOf", "anyOf", "oneOf"}, key):
			strip(value)
		}
	}
}

type divider struct {
	fit
	oldRoot, root document
}

// asksMore reports whether a part of the schema could refuse what its old self let through.
func (d *divider) asksMore(old, sub any) bool {
	if doc, ok := sub.(document); sub == nil || sub == true || ok && len(doc) == 0 {
		return false
	}
	text, _ := json.Marshal(sub) // It came from JSON.
	return !reflect.DeepEqual(old, sub) || strings.Contains(string(text), `"$ref":`) &&
		slices.ContainsFunc(definitions, func(key string) bool { return !reflect.DeepEqual(d.oldRoot[key], d.root[key]) })
}

// object returns the part of an object's schema that can be checked, and notes the changes in the rest.
func (d *divider) object(old, doc document, keep *policy.Keep, path []string) document {
	at := func(name string) []string { return append(slices.Clip(path), name) }
	properties, required := document{}, []any{}
	for _, key := range slices.Sorted(maps.Keys(doc)) {
		switch key {
		case "type", "properties", "required", "$schema", "$defs", "definitions":
		default:
			if doc[key] != true || key != "additionalProperties" {
				if d.asksMore(document{key: old[key]}, document{key: doc[key]}) {
					d.hidden = append(d.hidden, path)
				}
			}
		}
	}
	names, _ := doc["required"].([]any)
	oldNames, _ := old["required"].([]any)
	for _, name := range names {
		if text, _ := name.(string); keep.Field(text) != nil {
			required = append(required, name)
		} else if !slices.Contains(oldNames, name) {
			d.hidden = append(d.hidden, at(text))
		}
	}
	for _, name := range fieldNames(keep, old, doc) {
		was, sub, kept := fieldOf(old, name), fieldOf(doc, name), keep.Field(name)
		inner, _ := sub.(document)
		switch {
		case sub == nil:
		case keepsAll(kept, map[*policy.Keep]bool{}) || kept != nil && sub == false:
			properties[name] = sub
		case kept != nil && !kept.Masked && (kept.Expected == 0 || kept.Expected&schema.Object != 0) && inner["type"] == "object":
			oldInner, _ := was.(document)
			properties[name] = d.object(oldInner, inner, kept, at(name))
		case d.asksMore(was, sub):
			d.hidden = append(d.hidden, at(name))
		}
	}
	return document{"type": "object", "properties": properties, "required": required}
}

func fieldNames(keep *policy.Keep, docs ...document) (names []string) {
	for _, doc := range docs {
		properties, _ := doc["properties"].(document)
		names = slices.AppendSeq(names, maps.Keys(properties))
	}
	if keep != nil {
		for _, f := range keep.Fields {
			names = append(names, f.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func fieldOf(doc document, name string) any {
	if properties, _ := doc["properties"].(document); properties[name] != nil {
		return properties[name]
	}
	return doc["additionalProperties"]
}

// gap returns the first hidden place that the object, called name, has or may have had.
func (f *fit) gap(name string, keep *policy.Keep, object *structpb.Struct) gap {
	for _, path := range f.hidden {
		k, v, field := keep, structpb.NewStructValue(object), name
		for _, step := range path {
			if k != nil && v != nil {
				k, v = k.Field(step), v.GetStructValue().GetFields()[step]
			}
			field = schema.Join(field, step)
		}
		switch {
		case k != nil && v == nil:
		case k != nil && k.Masked:
			return gap{field, Masked}
		case k != nil && !k.Value && v.GetStringValue() != "":
			return gap{field, OnlyPresent}
		default:
			return gap{field, NotRecorded}
		}
	}
	return gap{}
}
