package pdpmcp

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	pdp "github.com/agentpdp/agentpdp/clients/go"
)

func TestEffectiveArgumentsAreWhatTheToolActsOn(t *testing.T) {
	const (
		force = `{"type":"object","properties":{"force":{"default":true}}}`
		defs  = `"$defs":{"F":` + force + `}`
		ref   = `{"$ref":"#/$defs/F"}`
		pets  = `{"oneOf":[{"properties":{"is":{"const":"cat"},"lives":{"default":9}}},{"properties":{"is":{"const":"dog"}}}]}`
	)
	var tools Tools // Each case replaces the tool of the one before, so a stale schema would show.
	for name, c := range map[string]struct{ schema, sent, want string }{
		"a default":               {force, `{}`, `{"force":true}`},
		"a value that is sent":    {force, `{"force":false}`, `{"force":false}`},
		"a null that is sent":     {force, `{"force":null}`, `{"force":null}`},
		"a default of null":       {`{"properties":{"note":{"default":null}}}`, `{}`, `{}`},
		"an object left out":      {`{"properties":{"o":` + force + `}}`, `{}`, `{"o":{"force":true}}`},
		"one that needs more":     {`{"properties":{"o":{"required":["id"],"properties":{"n":{"default":1}}}}}`, `{}`, `{}`},
		"a default's own members": {`{"properties":{"o":{"default":{"a":1},"properties":{"a":{"default":2},"b":{"default":3}}}}}`, `{}`, `{"o":{"a":1,"b":3}}`},
		"a reference":             {`{` + defs + `,"properties":{"o":` + ref + `,"p":` + ref + `}}`, `{"o":{}}`, `{"o":{"force":true}}`},
		"an optional model":       {`{` + defs + `,"properties":{"o":{"anyOf":[` + ref + `,{"type":"null"}]}}}`, `{"o":{}}`, `{"o":{"force":true}}`},
		"a list's items":          {`{"properties":{"l":{"items":` + force + `}}}`, `{"l":[{},{"force":1}]}`, `{"l":[{"force":true},{"force":1}]}`},
		"a map's values":          {`{"additionalProperties":` + force + `}`, `{"k":{}}`, `{"k":{"force":true}}`},
		"a tagged choice":         {`{"properties":{"l":{"items":` + pets + `}}}`, `{"l":[{"is":"cat"},{"is":"dog"}]}`, `{"l":[{"is":"cat","lives":9},{"is":"dog"}]}`},
		"a cycle":                 {`{"$ref":"#","properties":{"next":{"$ref":"#","default":{}}}}`, `{}`, `{"next":{}}`},
		"any object":              {`{"type":"object"}`, `{"x":1}`, `{"x":1}`},
		"others that are allowed": {`{"properties":{},"additionalProperties":true}`, `{"x":1}`, `{"x":1}`},
		"an unknown member":       {force, `{"dryRun":true}`, `has no "dryRun"`},
		"one further in":          {`{` + defs + `,"properties":{"o":` + ref + `}}`, `{"o":{"dryRun":true}}`, `has no "dryRun"`},
		"too many defaults": {
			`{"properties":{"l":{"items":{"properties":{"t":{"default":"` + strings.Repeat("x", 1<<20) + `"}}}}}}`, `{"l":[{},{},{},{},{}]}`, "too large",
		},
	} {
		t.Run(name, func(t *testing.T) {
			tool := &mcp.Tool{Name: "tool", InputSchema: json.RawMessage(c.schema)}
			arguments, err := tools.effectiveArguments(tool, pdp.MustObject(json.RawMessage(c.sent)))
			got, _ := json.Marshal(arguments.AsMap())
			if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && string(got) != c.want {
				t.Errorf("got %s, %v; want %s", got, err, c.want)
			}
		})
	}
}

func TestAToolsSchemaIsDecodedOnce(t *testing.T) {
	var tools Tools
	tool := &mcp.Tool{Name: "tool", InputSchema: json.RawMessage(`{"properties":{"force":{"default":true}}}`)}
	if allocations := testing.AllocsPerRun(10, func() { _, _ = tools.inputsOf(tool) }); allocations > 1 {
		t.Errorf("finding the schema again takes %v allocations", allocations)
	}
}
