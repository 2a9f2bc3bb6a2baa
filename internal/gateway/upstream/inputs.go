package upstream

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/guards/toolschema"
)

// Inputs returns what a tool's input schema says of its arguments. The schema is decoded when it is first needed.
func (s *Skill) Inputs() toolschema.Place {
	if known := s.inputs.Load(); known != nil {
		return *known
	}
	var schema map[string]any
	decoder := json.NewDecoder(bytes.NewReader(s.Tool.InputSchema))
	decoder.UseNumber()         // A bound can be too large for a float64.
	_ = decoder.Decode(&schema) // A schema that is not an object has no defaults and lists no members.
	place := toolschema.Possible(schema)
	s.inputs.Store(&place)
	return place
}

// ToolArguments returns the arguments that a message gives a tool: its one data part, or {} if it has none. A call is
// decided on this text and sent as this text. Any error is a2a.ErrInvalidParams.
func ToolArguments(message *a2a.Message) (json.RawMessage, error) {
	var data any
	found := false
	for _, part := range message.Parts {
		if part == nil {
			return nil, fmt.Errorf("%w: a part is null", a2a.ErrInvalidParams)
		}
		if _, isData := part.Content.(a2a.Data); isData && found {
			return nil, fmt.Errorf("%w: a message may have one data part, which holds its arguments", a2a.ErrInvalidParams)
		} else if isData {
			data, found = part.Data(), true
		}
	}
	if data == nil {
		return json.RawMessage("{}"), nil
	}
	text, err := json.Marshal(data)
	if err != nil || text[0] != '{' {
		return nil, fmt.Errorf("%w: the arguments must be a JSON object", a2a.ErrInvalidParams)
	}
	return text, nil
}
