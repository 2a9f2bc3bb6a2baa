package upstream

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"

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

// ParseTool reads one item of a tools/list result. With an error, the tool has its Definition and the fields that were read.
func ParseTool(definition jsontext.Value) (*Tool, error) {
	tool := &Tool{Definition: definition}
	return tool, json.Unmarshal(definition, tool)
}

// ReadOnly reports whether the server says that the tool changes nothing.
func (t *Tool) ReadOnly() bool {
	var said struct {
		Annotations struct {
			ReadOnly    bool `json:"readOnlyHint"`
			Destructive bool `json:"destructiveHint"`
		} `json:"annotations"`
	}
	// A tool that claims to be both read-only and destructive counts as destructive.
	return json.Unmarshal(t.Definition, &said) == nil && said.Annotations.ReadOnly && !said.Annotations.Destructive
}

var pinSyntax = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// ValidPin reports whether PinOf could have returned text.
func ValidPin(text string) bool { return pinSyntax.MatchString(text) }

// PinOf returns the hash of a tool's or a skill's definition. Spacing, escapes and the order of keys make no difference to
// it. Each digit of an integer does.
func PinOf(definition jsontext.Value) string {
	canonical := definition.Clone()
	if canonical.Canonicalize(jsontext.CanonicalizeRawInts(false)) != nil {
		canonical = definition
	}
	sum := sha256.Sum256(canonical)
	return "sha256:" + hex.EncodeToString(sum[:])
}
