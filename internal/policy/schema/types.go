package schema

import (
	"math"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
)

// Types is a set of JSON types.
type Types uint8

// The types. A number is an Integer or a Fraction, however it was written.
const (
	Null Types = 1 << iota
	Bool
	Integer
	Fraction
	String
	List
	Object

	Number   = Integer | Fraction
	Anything = Null | Bool | Number | String | List | Object
)

var typeNames = []struct {
	types           Types
	keyword, phrase string
}{
	{Bool, "boolean", "true or false"}, {Number, "number", "a number"}, {Integer, "integer", "an integer"},
	{String, "string", "a string"}, {List, "array", "a list"}, {Object, "object", "an object"}, {Null, "null", "null"},
}

func (t Types) String() string {
	var phrases []string
	for _, name := range typeNames {
		if t&name.types == name.types {
			phrases, t = append(phrases, name.phrase), t&^name.types
		}
	}
	return strings.Join(phrases, " or ")
}

// TypeOf returns the one type of v.
func TypeOf(v *structpb.Value) Types {
	switch k := v.GetKind().(type) {
	case *structpb.Value_StringValue:
		return String
	case *structpb.Value_NumberValue:
		if k.NumberValue == math.Trunc(k.NumberValue) {
			return Integer
		}
		if digits := jsonvalue.Digits(v); digits != "" && jsonvalue.IsInteger(digits) {
			return Integer
		}
		return Fraction
	case *structpb.Value_BoolValue:
		return Bool
	case *structpb.Value_StructValue:
		return Object
	case *structpb.Value_ListValue:
		return List
	}
	if object, list := jsonvalue.Unopened(v); object {
		return Object
	} else if list {
		return List
	}
	return Null
}

func named(keywords []string) Types {
	var t Types
	for _, keyword := range keywords {
		for _, name := range typeNames {
			if name.keyword == keyword {
				t |= name.types
			}
		}
	}
	return t
}

// ownTypes returns what the `type` keyword of s accepts.
func ownTypes(s *jsonschema.Schema) Types {
	switch {
	case s.Bool != nil && !*s.Bool:
		return 0
	case s.Types == nil:
		return Anything
	default:
		return named(s.Types.ToStrings())
	}
}

func typesOfValues(values ...any) Types {
	var t Types
	for _, value := range values {
		v, err := structpb.NewValue(value)
		if err != nil {
			return Anything
		}
		if t |= TypeOf(v); t&Fraction != 0 {
			t |= Number
		}
	}
	return t
}
