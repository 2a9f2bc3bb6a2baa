package schema

import (
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
)

// AppendCanonical appends v as JSON in which neither key order nor the spelling of a number shows: two values get the
// same text exactly when their RFC 8785 forms are equal. A number that a float64 cannot hold is written as it was sent.
// Fields that shape marks as volatile are left out.
func AppendCanonical(dst []byte, v *structpb.Value, shape *Shape) []byte {
	if shape.Is(Volatile) {
		return append(dst, "null"...)
	}
	if TypeOf(v) == List {
		return appendItems(dst, v, shape.Item())
	}
	switch k := jsonvalue.Peek(v).GetKind().(type) {
	case *structpb.Value_StringValue:
		return appendString(dst, k.StringValue)
	case *structpb.Value_NumberValue:
		if digits := jsonvalue.Digits(v); digits != "" {
			return append(dst, digits...)
		}
		return AppendNumber(dst, k.NumberValue)
	case *structpb.Value_BoolValue:
		return strconv.AppendBool(dst, k.BoolValue)
	case *structpb.Value_StructValue:
		dst = append(dst, '{')
		fields, start := k.StructValue.GetFields(), len(dst)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if field := shape.Field(name); !field.Is(Volatile) {
				if len(dst) > start {
					dst = append(dst, ',')
				}
				dst = AppendCanonical(append(appendString(dst, name), ':'), fields[name], field)
			}
		}
		return append(dst, '}')
	default:
		return append(dst, "null"...)
	}
}

func appendItems(dst []byte, list *structpb.Value, shape *Shape) []byte {
	dst = append(dst, '[')
	for i, item := range jsonvalue.Items(list) {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = AppendCanonical(dst, item, shape)
	}
	return append(dst, ']')
}

// AppendNumber appends n as RFC 8785 writes it.
func AppendNumber(dst []byte, n float64) []byte {
	if n == 0 {
		return append(dst, '0') // Also for -0.
	}
	return jsontext.AppendFloat(dst, n, 64)
}

func appendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // It objects only to invalid UTF-8, which no decoder lets in.
	return dst
}
