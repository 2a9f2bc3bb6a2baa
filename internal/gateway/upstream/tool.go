package upstream

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Tool is one tool of an MCP server. It is never changed.
type Tool struct {
	Name        string         `json:"name"`
	Title       string         `json:"title"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"inputSchema"`
	// Definition is the whole tool as the server wrote it. Callers are given this, so no field or digit is lost.
	Definition jsontext.Value `json:"-"`
}

// ParseTool reads one item of a tools/list result.
func ParseTool(definition jsontext.Value) (*Tool, error) {
	tool := &Tool{Definition: definition}
	return tool, json.Unmarshal(definition, tool)
}
