package schema

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// introduced has the draft in which a keyword came. Under an older $schema it checks nothing.
var introduced = map[string]int{
	"const": 6, "contains": 6, "propertyNames": 6, "if": 7, "dependentRequired": 2019, "dependentSchemas": 2019,
	"minContains": 2019, "maxContains": 2019, "unevaluatedProperties": 2019, "unevaluatedItems": 2019,
	"prefixItems": 2020, "$dynamicRef": 2020,
}

// partners has the keyword without which another checks nothing.
var partners = map[string]string{"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}

// concerns has the only types that a keyword checks.
var concerns = map[string]Types{
	"minimum": Number, "maximum": Number, "exclusiveMinimum": Number, "exclusiveMaximum": Number, "multipleOf": Number,
	"minLength": String, "maxLength": String, "pattern": String,
	"items": List, "prefixItems": List, "minItems": List, "maxItems": List, "uniqueItems": List, "contains": List,
	"properties": Object, "required": Object, "minProperties": Object, "maxProperties": Object,
}

// checkEffect catches a keyword that is spelt right and that JSON Schema passes over where it stands. f is a field of n,
// the text of s.
func (src *source) checkEffect(s *jsonschema.Schema, n *yamldoc.Node, f yamldoc.Field) {
	inert := func(why string) { src.report.Errorf(f.Pos, "%q checks nothing %s", f.Name, why) }
	checks := slices.Contains(planned, f.Name) || isDelegated(f)
	switch partner := partners[f.Name]; {
	case !checks:
	case s.DraftVersion < 2019 && s.Ref != nil && f.Name != "$ref":
		inert("beside $ref under this $schema; put the $ref in an allOf, or remove $schema")
	case s.DraftVersion < introduced[f.Name]:
		inert("under this $schema, which is older than the keyword; remove $schema")
	case partner != "" && n.Get(partner) == nil:
		inert("without " + partner + " beside it")
	case f.Name == "additionalItems" && s.DraftVersion >= 2020:
		inert("in JSON Schema 2020-12; write items")
	case concerns[f.Name] != 0 && concerns[f.Name]&ownTypes(s) == 0:
		src.unsafe.Errorf(f.Pos, "%q checks only %s, and this is %s; %s", f.Name, concerns[f.Name], ownTypes(s), sizeKeyword(f.Name, ownTypes(s)))
	case f.Name == "properties":
		for _, field := range f.Value.Fields {
			if field.Value.Kind == yamldoc.Bool && (field.Name == "additionalProperties" || field.Name == "unevaluatedProperties") {
				src.report.Errorf(field.Pos, "under properties, %q is the name of a field; move it out by one level", field.Name)
			}
		}
	}
}

// sizeKeyword words the fix for a keyword of another type. Pydantic, for one, exports maxLength on a dict that has a validator.
func sizeKeyword(name string, types Types) string {
	measure := map[Types]string{String: "Length", List: "Items", Object: "Properties", Number: "imum", Integer: "imum"}[types&^Null]
	if bound := name[:3]; measure != "" && (bound == "min" || bound == "max") {
		return "write " + bound + measure + ", or change the type"
	}
	return "remove it, or change the type"
}
