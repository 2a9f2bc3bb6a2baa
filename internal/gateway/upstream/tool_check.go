package upstream

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"
	textlanguage "golang.org/x/text/language"
	"golang.org/x/text/message"
)

//go:embed tool.schema.json
var toolSchemaText string

var toolSchema = sync.OnceValue(func() *jsonschema.Schema {
	const location = "pdp:///tool"
	compiler := jsonschema.NewCompiler()
	doc, _ := jsonschema.UnmarshalJSON(strings.NewReader(toolSchemaText))
	_ = compiler.AddResource(location, doc) // A mistake in the file stops MustCompile.
	return compiler.MustCompile(location)
})

// Check says why the gateway cannot publish the tool, if it cannot. The official clients validate a list of tools as a
// whole, so one malformed tool would leave them with no tools from any upstream.
func (t *Tool) Check() error {
	var definition any
	if err := json.Unmarshal(t.Definition, &definition); err != nil {
		return fmt.Errorf("its definition cannot be read: %w", err)
	}
	if cause, invalid := errors.AsType[*jsonschema.ValidationError](toolSchema().Validate(definition)); invalid {
		for len(cause.Causes) > 0 {
			// The library reports properties in any order, and the reason must not differ between refreshes.
			cause = slices.MinFunc(cause.Causes, func(a, b *jsonschema.ValidationError) int {
				return slices.Compare(a.InstanceLocation, b.InstanceLocation)
			})
		}
		return fmt.Errorf("clients would refuse its definition at /%s: %s", strings.Join(cause.InstanceLocation, "/"),
			cause.ErrorKind.LocalizedString(message.NewPrinter(textlanguage.English)))
	}
	tool, _ := definition.(object)
	if execution, _ := tool["execution"].(object); execution["taskSupport"] == "required" {
		return errors.New("it can be called only as an MCP task, and the gateway does not pass those")
	}
	if err := checkHeaders(tool["inputSchema"], true, map[string]bool{}); err != nil {
		return fmt.Errorf("clients must refuse its inputSchema: %w", err)
	}
	if output, ok := tool["outputSchema"].(object); ok {
		if err := checkCompiles(output); err != nil {
			return fmt.Errorf("clients could not compile its outputSchema: %w", err)
		}
	}
	return nil
}

type object = map[string]any

// The keywords of JSON Schema that hold a schema or a list of schemas, and those that hold schemas by name.
var (
	holdsSchemas = strings.Fields(`additionalItems additionalProperties allOf anyOf contains contentSchema else if items not oneOf
		prefixItems propertyNames then unevaluatedItems unevaluatedProperties`)
	namesSchemas = strings.Fields("$defs definitions dependencies dependentSchemas patternProperties properties")
)

// subschemas yields each schema directly below one, with the keyword that holds it, always in the same order.
func subschemas(schema object) func(yield func(string, any) bool) {
	return func(yield func(string, any) bool) {
		for _, keyword := range slices.Sorted(maps.Keys(schema)) {
			var below []any
			switch value := schema[keyword]; {
			case slices.Contains(namesSchemas, keyword):
				named, _ := value.(object)
				for _, name := range slices.Sorted(maps.Keys(named)) {
					below = append(below, named[name])
				}
			case slices.Contains(holdsSchemas, keyword):
				below, _ = value.([]any)
				if below == nil {
					below = []any{value}
				}
			}
			for _, schema := range below {
				if !yield(keyword, schema) {
					return
				}
			}
		}
	}
}

var headerName = regexp.MustCompile("^[!#$%&'*+.^_`|~0-9A-Za-z-]+$")

// checkHeaders applies the rules that MCP 2026-07-28 has for x-mcp-header. direct says that only `properties` led here.
func checkHeaders(value any, direct bool, taken map[string]bool) error {
	schema, _ := value.(object)
	if header, marked := schema["x-mcp-header"]; marked {
		name, _ := header.(string)
		switch kind, _ := schema["type"].(string); {
		case !headerName.MatchString(name):
			return errors.New("an x-mcp-header is not the name of a header")
		case taken[strings.ToLower(name)]:
			return fmt.Errorf("the x-mcp-header %s is used twice", name)
		case !direct:
			return fmt.Errorf("the x-mcp-header %s is not reached through properties alone", name)
		case kind != "string" && kind != "integer" && kind != "boolean":
			return fmt.Errorf("the x-mcp-header %s is not on a string, an integer or a boolean", name)
		}
		taken[strings.ToLower(name)] = true
	}
	for keyword, below := range subschemas(schema) {
		if err := checkHeaders(below, direct && keyword == "properties", taken); err != nil {
			return err
		}
	}
	return nil
}
