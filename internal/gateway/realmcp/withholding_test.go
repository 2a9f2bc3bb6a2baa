package realmcp

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
)

// oddTools returns definitions on both sides of each line that the clients draw.
func oddTools() []string {
	var tools []string
	for _, input := range []string{
		`{"type": "object"}`, `{"type": "string"}`, `{}`, `null`, `{"type": ["object"]}`, `{"type": "object", "properties": null}`,
		`{"type": "object", "properties": {"a": true}}`, `{"type": "object", "required": [1]}`, `{"type": "object", "required": null}`,
		`{"type": "object", "properties": {"a": {"$ref": "#/nowhere", "maximum": 9223372036854775807}}}`,
	} {
		tools = append(tools, `{"name": "a", "inputSchema": `+input+`}`)
	}
	more := []string{
		`"description": null`, `"title": 1`, `"annotations": null`, `"annotations": {"readOnlyHint": "yes"}`, `"annotations": {"own": 1}`,
		`"icons": [{}]`, `"icons": [{"src": "a", "sizes": "1x1"}]`, `"icons": [{"src": "a", "theme": "blue"}]`, `"icons": [{"src": "a", "sizes": ["any"]}]`,
		`"execution": {"taskSupport": "never"}`, `"execution": {"taskSupport": "optional"}`, `"_meta": []`, `"_meta": {"a": null}`, `"own": null`,
		`"outputSchema": null`, `"outputSchema": {"type": "array"}`, `"outputSchema": {"type": "object", "$schema": "https://example.com/mine"}`,
		`"outputSchema": {"type": "object", "$defs": {"unused": {"type": "float"}}}`,
		`"outputSchema": {"type": "object", "$defs": {"a/b": {"type": "float"}}, "properties": {"a": {"$ref": "#/$defs/a~1b"}}}`,
		`"outputSchema": {"type": "object", "$defs": {"a b": {"$anchor": "b"}}, "properties": {"a": {"$ref": "#/$defs/a%20b"}, "b": {"$ref": "#b"}}}`,
	}
	properties := []string{
		`"$ref": "#"`, `"$ref": "#/$defs/gone"`, `"$ref": "https://example.com/a"`, `"type": "float"`, `"type": ["string", "null"]`, `"id": "a"`,
		`"nullable": true`, `"type": "string", "nullable": true`, `"enum": []`, `"exclusiveMinimum": true`, `"required": true`, `"format": "own"`,
		`"description": null`, `"examples": 1`, `"items": [{}]`, `"items": null`, `"anyOf": {}`, `"required": ["a", "a"]`, `"properties": {"id": {}}`,
	}
	for _, pattern := range []string{
		`^[a-z\-_]+\d{2,3}?$`, `^\p{Letter}\u{1F600}$`, `(?<a>b)\k<a>(?!c)`, `^(?:[^\]]|\\p)*$`, `[\w.-]+\/`, `[a-z]\w-b`,
		`(?P<a>b)`, `(?i)a`, `a\Z`, `a\-b`, `\_`, `[\w-.]`, `a{`, `a]`, `(a`, `[b-a]`, `a++`,
	} {
		quoted, _ := json.Marshal(pattern)
		properties = append(properties, `"pattern": `+string(quoted))
	}
	for _, property := range properties {
		more = append(more, `"outputSchema": {"type": "object", "properties": {"a": {`+property+`}}}`)
	}
	for _, field := range more {
		tools = append(tools, `{"name": "a", "inputSchema": {"type": "object"}, `+field+`}`)
	}
	return append(tools, `{"name": "a"}`, `{"name": 1, "inputSchema": {"type": "object"}}`, `"a"`)
}

func TestAToolIsWithheldJustWhenItWouldBreakAClientsList(t *testing.T) {
	t.Parallel()
	tools := oddTools()
	cmd := exec.CommandContext(t.Context(), "node", "testdata/lists.mjs")
	cmd.Stdin = strings.NewReader("[" + strings.Join(tools, ",") + "]")
	out, err := cmd.Output()
	var failures []string
	if err != nil || json.Unmarshal(out, &failures) != nil || len(failures) != len(tools) {
		t.Fatalf("%v: %s", err, out)
	}
	for i, definition := range tools {
		tool, _ := upstream.ParseTool([]byte(definition))
		if err := tool.Check(); (err != nil) != (failures[i] != "") {
			t.Errorf("%s\nthe gateway says: %v\nthe clients say: %s", definition, err, failures[i])
		}
	}
}
