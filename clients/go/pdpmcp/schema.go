package pdpmcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/clients/go/pdphttp"
	"github.com/agentpdp/agentpdp/clients/go/toolschema"
)

// Received returns the arguments that a tool with this input schema will act on, which are those to decide on and to
// send. It fills in the schema's defaults, other than null. It refuses a member that an object's schema neither lists
// nor allows outright: servers drop those, so a rule could grant for a dryRun that the tool never hears of.
//
// Its errors may be shown to the caller.
func Received(inputSchema any, sent *structpb.Struct) (*structpb.Struct, error) {
	root, err := pdp.Object(inputSchema)
	if err != nil {
		return nil, errors.New("the tool's input schema cannot be read")
	}
	r, arguments := reading{room: pdphttp.MaxBodyBytes}, sent.AsMap()
	if err := r.complete(arguments, toolschema.Certain(root.AsMap())); err != nil {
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
		return r.completeObject(value, place.Object(func(name string) (any, bool) {
			member, sent := value[name]
			return member, sent
		}))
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
