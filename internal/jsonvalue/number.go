package jsonvalue

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// A long number is one that a float64 cannot stand for: it is beyond ±(2^53 − 1), it has more digits than a float64 keeps,
// or it is -0. Its value is NaN, which no request to the API may hold and which nothing can take for a rounded number.
// Its text is in an unknown field of the value, so it lasts through protobuf's binary encoding.
const digitsField protowire.Number = 1000

// These limits bound the work of checking a long number against a schema, which is done in exact arithmetic.
const (
	maxDigits   = 1000
	maxExponent = 999
)

func withinLimits(number []byte) bool {
	if at := bytes.IndexAny(number, "eE"); at >= 0 {
		if exponent, err := strconv.Atoi(string(number[at+1:])); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return false
		}
	}
	return len(number) <= maxDigits
}

// Number returns the value of a JSON number.
func Number(text string) *structpb.Value {
	n, _ := strconv.ParseFloat(text, 64) // One that is out of range is infinite.
	if math.Abs(n) < 1<<53 && (n != 0 || text[0] != '-') && Holds(n, text) {
		return structpb.NewNumberValue(n)
	}
	v := structpb.NewNumberValue(math.NaN())
	v.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, digitsField, protowire.BytesType), text))
	return v
}

// Holds reports whether n, which was read from a JSON number's text, is the same number when it is written out again.
func Holds(n float64, text string) bool {
	const alwaysKept = 15
	if len(text) <= alwaysKept && !strings.ContainsAny(text, "eE") {
		return true
	}
	digits, exponent := significant(text)
	again, exponentAgain := significant(strconv.FormatFloat(n, 'e', -1, 64))
	return digits == again && exponent == exponentAgain
}

// significant returns a number's size as digits times a power of ten, with no zero at either end of the digits.
func significant(text string) (digits string, exponent int) {
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, _ = strconv.Atoi(text[at+1:])
		text = text[:at]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	padded := strings.TrimLeft(whole+fraction, "-0")
	if digits = strings.TrimRight(padded, "0"); digits == "" {
		return "", 0
	}
	return digits, exponent - len(fraction) + len(padded) - len(digits)
}

// Digits returns a long number as it was written, and nothing for any other value.
func Digits(v *structpb.Value) string {
	if !math.IsNaN(v.GetNumberValue()) {
		return ""
	}
	field := v.ProtoReflect().GetUnknown()
	number, _, size := protowire.ConsumeTag(field)
	if number != digitsField {
		return ""
	}
	digits, _ := protowire.ConsumeString(field[size:])
	return digits
}

// IsInteger reports whether a JSON number has no fraction, however it is written.
func IsInteger(text string) bool {
	_, exponent := significant(text)
	return exponent >= 0
}

// Spelt returns object with each long number as a string of its digits, which is the only exact form that protobuf's JSON
// has for it. It returns object itself if there is none, and never changes it.
func Spelt(object *structpb.Struct) *structpb.Struct {
	found := false
	Each(object, func(v *structpb.Value) { found = found || Digits(v) != "" })
	if !found {
		return object
	}
	object = proto.CloneOf(object)
	Each(object, func(v *structpb.Value) {
		if digits := Digits(v); digits != "" {
			v.Reset()
			v.Kind = &structpb.Value_StringValue{StringValue: digits}
		}
	})
	return object
}

// labelPrefix marks the string that stands for a long number in an audit record.
const labelPrefix = "number:"

// Label returns the string that stands for a long number where it must be told from a string of the same digits.
func Label(digits string) string { return labelPrefix + digits }

// Unlabel turns each Label in object back into its long number.
func Unlabel(object *structpb.Struct) {
	Each(object, func(v *structpb.Value) {
		digits, labelled := strings.CutPrefix(v.GetStringValue(), labelPrefix)
		if !labelled || strings.TrimSpace(digits) != digits {
			return
		}
		if text := jsontext.Value(digits); text.Kind() != '0' || !text.IsValid() || !withinLimits(text) {
			return
		}
		if long := Number(digits); Digits(long) != "" {
			proto.Merge(v, long)
		}
	})
}
