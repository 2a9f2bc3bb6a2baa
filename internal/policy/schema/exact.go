package schema

import (
	stdjson "encoding/json"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// exactly is n.Value, with a json.Number for each number that a float64 would round, such as a bound of 2^63 − 1.
func exactly(n *yamldoc.Node) any {
	return n.ValueWith(func(n *yamldoc.Node) any {
		// A number as small as 1e-999999999 stays zero, because exact arithmetic on it would be slow.
		if text := strings.TrimPrefix(n.Text, "+"); n.Number != 0 && jsontext.Value(text).IsValid() && !jsonvalue.Holds(n.Number, text) {
			return stdjson.Number(text)
		}
		return n.Number
	})
}

var numbersAsWritten = json.WithMarshalers(json.MarshalFunc(func(n stdjson.Number) ([]byte, error) { return []byte(n), nil }))

// marshal writes what exactly returns, with its keys sorted.
func marshal(doc any) ([]byte, error) {
	return json.Marshal(doc, json.Deterministic(true), numbersAsWritten)
}

// valueOf returns n as it would be in the arguments of a call, or nil if no call could hold it.
func valueOf(n *yamldoc.Node) *structpb.Value {
	text, _ := marshal(map[string]any{"": exactly(n)}) // The whole schema has been marshalled.
	object, _ := jsonvalue.Parse(text)
	jsonvalue.OpenAll(object) // Many goroutines read a policy.
	return object.GetFields()[""]
}
