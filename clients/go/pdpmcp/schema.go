package pdpmcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/types/known/structpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
	"github.com/agentpdp/agentpdp/internal/guards/toolschema"
)

// decodedSchema is the input schema of one registered tool. The MCP SDK forbids changing a tool once it is added, so the
// schema holds until the server lists another *mcp.Tool under that name.
type decodedSchema struct {
	tool   *mcp.Tool
	inputs toolschema.Place
}

// inputsOf returns the tool's input schema, which it decodes on the tool's first call.
func (t *Tools) inputsOf(tool *mcp.Tool) (toolschema.Place, error) {
	cached, _ := t.schemas.Load(tool.Name)
	if known, _ := cached.(decodedSchema); known.tool == tool {
		return known.inputs, nil
	}
	root, err := pdp.Object(tool.InputSchema)
	if err != nil {
		return toolschema.Place{}, errors.New("the tool's input schema cannot be read")
	}
	inputs := toolschema.Certain(root.AsMap())
	t.schemas.Store(tool.Name, decodedSchema{tool, inputs})
	return inputs, nil
}

// effectiveArguments returns the arguments that the tool will act on, which are those to decide on and to
// send. It fills in the schema's defaults, other than null. It refuses a member that an object's schema neither lists
// nor allows outright: servers drop those, so a rule could grant for a dryRun that the tool never hears of.
//
// Its errors may be shown to the caller.
func (t *Tools) effectiveArguments(tool *mcp.Tool, sent *structpb.Struct) (*structpb.Struct, error) {
	inputs, err := t.inputsOf(tool)
	if err != nil {
		return nil, err
	}
	r, arguments := reading{room: httpwire.MaxBodyBytes}, sent.AsMap()
	if err := r.complete(arguments, inputs); err != nil {
		return nil, err
	}
	if !r.changed {
		return sent, nil
	}
	return pdp.Arguments(arguments)
}

// reading is one pass over a call's arguments. room bounds its work: a default costs its bytes, and each member that an
// object could have costs memberCost.
type reading struct {
	room    int
	changed bool
}

const memberCost = 4

func (r *reading) spend(cost int) error {
	if r.room -= cost; r.room < 0 {
		return errors.New("under the tool's input schema the arguments are too large; send fewer items")
	}
	return nil
}

// complete changes value in place.
func (r *reading) complete(value any, place toolschema.Place) error {
	switch value := value.(type) {
	case map[string]any:
		return r.completeObject(value, place.Object(toolschema.LookupIn(value)))
	case []any:
		list := place.List()
		for i, item := range value {
			if err := r.complete(item, list.Item(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reading) completeObject(value map[string]any, schema toolschema.Object) error {
	declared := schema.Names()
	if err := r.spend(memberCost * len(declared)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(value)) {
		place, listed := schema.Member(name)
		if !listed && schema.Closed() {
			return fmt.Errorf("the tool's input schema has no %.100q there; leave it out", name)
		}
		if err := r.complete(value[name], place); err != nil {
			return err
		}
	}
	for _, name := range declared {
		if _, sent := value[name]; sent {
			continue
		}
		place, _ := schema.Member(name)
		if filled, _ := place.Default(); filled != nil {
			text, _ := json.Marshal(filled) // It came from JSON.
			if err := r.spend(len(name) + len(text)); err != nil {
				return err
			}
			value[name], r.changed = filled, true
		}
	}
	return nil
}
