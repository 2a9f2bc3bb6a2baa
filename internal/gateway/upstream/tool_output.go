package upstream

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dlclark/regexp2"
)

// checkCompiles finds what would stop Ajv from compiling an output schema. The 1.x TypeScript client compiles each one as
// it lists the tools, and gives up the list at the first failure. A metaschema is no substitute: Ajv passes much that one
// refuses, and such tools work.
func checkCompiles(root object) error {
	c := &compileCheck{targets: map[string]object{}, followed: map[string]bool{}}
	c.findTargets(root)
	c.waiting = []scoped{{root, root}}
	for len(c.waiting) > 0 {
		next := c.waiting[0]
		c.waiting = c.waiting[1:]
		if err := c.check(next.schema, next.base); err != nil {
			return err
		}
	}
	return nil
}

type compileCheck struct {
	// targets are the schemas that have an $id or an anchor, by the $ref that names them.
	targets  map[string]object
	followed map[string]bool
	waiting  []scoped
}

// scoped is a schema with the one that its pointers start from.
type scoped struct{ schema, base object }

func (c *compileCheck) findTargets(schema object) {
	for keyword, prefix := range map[string]string{"$id": "", "$anchor": "#", "$dynamicAnchor": "#"} {
		if name, ok := schema[keyword].(string); ok {
			c.targets[prefix+strings.TrimSuffix(name, "#")] = schema
		}
	}
	for _, below := range subschemas(schema) {
		if below, ok := below.(object); ok {
			c.findTargets(below)
		}
	}
}

func (c *compileCheck) check(schema, base object) error {
	if id, _ := schema["$id"].(string); id != "" && id[0] != '#' {
		base = schema
	}
	for _, keyword := range slices.Sorted(maps.Keys(schema)) {
		if !compilable(schema, keyword) {
			return fmt.Errorf("%q has a value that they do not support", keyword)
		}
	}
	if ref, ok := schema["$ref"].(string); ok {
		if err := c.follow(ref, base); err != nil {
			return err
		}
	}
	for keyword, below := range subschemas(schema) {
		// Definitions are compiled only when referred to, and the keywords that are newer than draft 7 never.
		if slices.Contains(notCompiled, keyword) {
			continue
		}
		if below == nil {
			return fmt.Errorf("%q has null in place of a schema", keyword)
		}
		if below, ok := below.(object); ok {
			c.waiting = append(c.waiting, scoped{below, base})
		}
	}
	return nil
}

var notCompiled = strings.Fields("$defs definitions contentSchema dependentSchemas prefixItems unevaluatedItems unevaluatedProperties")

func (c *compileCheck) follow(ref string, base object) error {
	id, _ := base["$id"].(string)
	if c.followed[id+" "+ref] || strings.HasPrefix(ref, "http://json-schema.org/draft-07/schema") {
		return nil
	}
	c.followed[id+" "+ref] = true
	document, fragment, _ := strings.Cut(ref, "#")
	if document != "" {
		base = c.targets[document]
	}
	var target any = base
	if fragment != "" && fragment[0] != '/' {
		target = c.targets["#"+fragment]
	} else if fragment != "/" {
		for _, step := range strings.Split(fragment, "/")[1:] {
			target = stepInto(target, step)
		}
	}
	schema, isObject := target.(object)
	if target == nil || isObject && schema == nil {
		return errors.New("nothing in it is named by the $ref " + strconv.Quote(ref))
	}
	c.waiting = append(c.waiting, scoped{schema, base})
	return nil
}

// stepInto follows one step of a JSON pointer in a URL, and returns nil if it leads nowhere.
func stepInto(value any, step string) any {
	step, _ = url.PathUnescape(step)
	if list, ok := value.([]any); ok {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			return list[i]
		}
	}
	fields, _ := value.(object)
	return fields[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
}

var typeNames = strings.Fields("array boolean integer null number object string")

// compilable reports whether Ajv takes the value that a keyword has.
func compilable(schema object, keyword string) bool {
	value := schema[keyword]
	text, isText := value.(string)
	list, isList := value.([]any)
	fields, isObject := value.(object)
	_, isNumber := value.(float64)
	flag, isBool := value.(bool)
	switch keyword {
	case "id":
		return false
	case "$async":
		return value == false
	case "type":
		if !isList {
			list = []any{value}
		}
		return !slices.ContainsFunc(list, func(name any) bool { text, _ := name.(string); return !slices.Contains(typeNames, text) })
	case "nullable":
		types, _ := schema["type"].([]any)
		return isBool && schema["type"] != nil && (flag || schema["type"] != "null" && !slices.Contains(types, any("null")))
	case "enum":
		return len(list) > 0
	case "pattern":
		return isText && validInJavaScript(text)
	case "patternProperties":
		return isObject && !slices.ContainsFunc(slices.Collect(maps.Keys(fields)), func(p string) bool { return !validInJavaScript(p) })
	case "$id", "$ref", "format":
		return isText
	case "required", "allOf", "anyOf", "oneOf":
		return isList
	case "properties", "dependencies":
		return isObject
	case "uniqueItems":
		return isBool
	case "items":
		return isObject || isBool || isList
	case "additionalItems", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else":
		return isObject || isBool
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems",
		"minProperties", "maxProperties":
		return isNumber
	}
	return true
}

const javaScriptEscape = `\\(?:[bBdDsSwWfnrtv0-9^$\\.*+?()[\]{}|/]|c[A-Za-z]|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|k<\w+>)`

var (
	// unicodeEscape matches the escapes that JavaScript knows more of than regexp2 does.
	unicodeEscape = regexp.MustCompile(`\\\\|\\[pP]\{[\w=]+\}|\\u\{[[:xdigit:]]+\}`)
	// javaScriptTokens matches a run of the escapes, classes, groups and counts that JavaScript allows with the u flag.
	javaScriptTokens = regexp.MustCompile(`^(?:` + javaScriptEscape + `|\[(?:` + javaScriptEscape + `|\\-|[^\\\]])*\]` +
		`|\((?:\?(?:[:=!]|<[=!]|<\w+>))?|(?:[*+?]|\{\d+(?:,\d*)?\})\??|[^\\[\]{}(*+?])*$`)
	// rangeFromClass matches a class such as [\w-.], which only the u flag refuses.
	rangeFromClass = regexp.MustCompile(`\[(?:\\.|[^\\\]])*\\[dDsSwW]-[^\]]`)
	// foreignGroup matches the start of a group that only other languages have, such as (?i) or (?P<name>.
	foreignGroup = regexp.MustCompile(`(?:^|[^\\[])\(\?[A-Za-z#>(-]`)
)

// validInJavaScript reports whether a pattern compiles with the u flag, which refuses what Python and Go servers often write.
func validInJavaScript(pattern string) bool {
	pattern = unicodeEscape.ReplaceAllStringFunc(pattern, func(escape string) string {
		if escape == `\\` {
			return escape
		}
		return `\uFFFF`
	})
	_, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	return err == nil && javaScriptTokens.MatchString(pattern) && !rangeFromClass.MatchString(pattern) && !foreignGroup.MatchString(pattern)
}
