package jsonvalue_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/jsonvalue"
)

func TestANumberIsLongUnlessAFloatStandsForIt(t *testing.T) {
	for text, long := range map[string]bool{
		"0": false, "0.0e5": false, "0.1": false, "1.50": false, "1E2": false, "-9007199254740991": false, "0.30000000000000004": false,
		"5e-324": false, "100.000000000000000000": false,
		"9007199254740992": true, "-9007199254740993": true, "1e20": true, "1e400": true, "1e-400": true, "3e-324": true,
		"-0": true, "-0.0": true, "0.10000000000000001": true, "4503599627370496.5": true,
	} {
		if digits := jsonvalue.Digits(jsonvalue.Number(text)); long && digits != text || !long && digits != "" {
			t.Errorf("%s has the digits %q", text, digits)
		}
	}
}

func TestParseRefusesWhatTwoProgramsCouldReadDifferently(t *testing.T) {
	for text, want := range map[string]string{
		`{"a": 1, "a": 1}`: "repeated", `{"x": [{"a": 1, "\u0061": 2}]}`: "repeated",
		"{\"a\": \"\xff\"}": "Unicode", `{"\udc00": 1}`: "Unicode", `{} {}`: "well-formed", `{"a": 1`: "well-formed", `"{}"`: "object",
		`{"a": 1e1000}`: "exponent", `{"a": ` + strings.Repeat("1", 1001) + `}`: "characters",
		`{"a": ` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`: "64 levels",
	} {
		if _, err := jsonvalue.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}

func TestALongNumberLastsThroughStorageAndLabels(t *testing.T) {
	const digits = "9223372036854775807"
	object, _ := jsonvalue.Parse([]byte(`{"id": ` + digits + `}`))
	encoded, _ := proto.Marshal(object)
	stored := &structpb.Struct{}
	if err := proto.Unmarshal(encoded, stored); err != nil {
		t.Fatal(err)
	}
	if got := jsonvalue.Spelt(stored).GetFields()["id"].GetStringValue(); got != digits || jsonvalue.Digits(stored.GetFields()["id"]) != digits {
		t.Errorf("it is spelt %q, and leaves %v", got, stored)
	}
	labelled, _ := structpb.NewStruct(map[string]any{"id": jsonvalue.Label(digits), "text": "number:7"})
	if jsonvalue.Unlabel(labelled); jsonvalue.Digits(labelled.GetFields()["id"]) != digits || labelled.GetFields()["text"].GetStringValue() != "number:7" {
		t.Errorf("unlabelled, it is %v", labelled)
	}
}

// exact replaces each number with its exact value as text, which no string can be taken for.
func exact(value any) any {
	type number string
	switch value := value.(type) {
	case float64:
		text, _ := json.Marshal(value)
		return exact(json.Number(text))
	case json.Number:
		r, _ := new(big.Rat).SetString(string(value))
		return number(r.RatString())
	case []any:
		for i, item := range value {
			value[i] = exact(item)
		}
	case map[string]any:
		for name, member := range value {
			value[name] = exact(member)
		}
	}
	return value
}

func FuzzParseAgreesWithTheLibraries(f *testing.F) {
	for _, seed := range []string{
		`[]`, `{}`, ` [ 1 , -2.5e3,true,false , null ] `, `"a\\"`, `"\"}],\\\"\u00e9\ud83d\ude00"`, `{"":{"":[[],{}]},"]":"["}`,
		`9007199254740993`, `1e400`, `-0`, `{"a":1,"a":2}`, `[1,]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		// White space makes a value large, and so takes it through the code that opens one level at a time.
		wide := strings.Repeat(" ", 5000)
		for _, text := range []string{`{"a":` + value + `}`, `{"a":[` + value + `,[` + value + wide + `],{"b":` + wide + value + `}]}`} {
			object, err := jsonvalue.Parse([]byte(text))
			valid := jsontext.Value(text).IsValid()
			if err != nil {
				if valid && !strings.Contains(err.Error(), "levels") && !strings.Contains(err.Error(), "exponent") {
					t.Fatalf("valid JSON %v", err)
				}
				continue
			}
			var want any
			decoder := json.NewDecoder(bytes.NewReader([]byte(text)))
			if decoder.UseNumber(); decoder.Decode(&want) != nil || !valid {
				t.Fatal("it took JSON that is not valid")
			}
			want = exact(want)
			for range 2 {
				if got := exact(jsonvalue.Plain(structpb.NewStructValue(object))); !reflect.DeepEqual(got, want) {
					t.Fatalf("got %v, want %v", got, want)
				}
				jsonvalue.OpenAll(object)
			}
		}
	})
}
