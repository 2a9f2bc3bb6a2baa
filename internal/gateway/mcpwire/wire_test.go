package mcpwire_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

func TestAnObjectKeepsItsOrderAndItsBytes(t *testing.T) {
	object, err := mcpwire.ParseObject([]byte(`{ "z": 9223372036854775807, "a": "cut \ud83d", "m": {"x": 1.0, "x": 2} }`))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := string(object.With("a", []byte("1e400")).JSON()), `{"z":9223372036854775807,"a":1e400,"m":{"x": 1.0, "x": 2}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := string(object.Get("a")); got != `"cut \ud83d"` {
		t.Errorf("With changed the original to %s", got)
	}
}

func TestWhatTwoReadersCouldTakeDifferentlyIsNotAMessage(t *testing.T) {
	for name, text := range map[string]string{
		"repeated_name":         `{"jsonrpc": "2.0", "id": 1, "method": "ping", "method": "tools/call"}`,
		"repeated_by_an_escape": `{"jsonrpc": "2.0", "id": 1, "method": "ping", "\u006dethod": "tools/call"}`,
		"two_messages":          `{"jsonrpc": "2.0", "id": 1, "method": "ping"} {"jsonrpc": "2.0", "id": 2, "method": "tools/call"}`,
		"request_and_response":  `{"jsonrpc": "2.0", "id": 1, "method": "ping", "result": {}}`,
		"result_and_error":      `{"jsonrpc": "2.0", "id": 1, "result": {}, "error": {}}`,
		"an_object_as_the_id":   `{"jsonrpc": "2.0", "id": {}, "method": "ping"}`,
		"no_version":            `{"id": 1, "method": "ping"}`,
	} {
		if message, err := mcpwire.ParseMessage([]byte(text)); err == nil {
			t.Errorf("%s: read as %+v", name, message)
		}
	}
}

func TestEventsAreReadHoweverTheyArrive(t *testing.T) {
	const stream = "\uFEFF: hello\r\nid: 1\r\nretry: 500\r\ndata:\r\n\r\nevent: other\ndata: no\n\nevent: message\nid: 2\ndata: {\ndata:}\n\nid: 3\ndata: cut"
	events := mcpwire.NewEvents(iotest.OneByteReader(strings.NewReader(stream)))
	var got []string
	for data, err := events.Next(); err == nil; data, err = events.Next() {
		got = append(got, string(data))
	}
	if !slices.Equal(got, []string{"{\n}"}) || events.LastID != "2" || events.Retry != 500*time.Millisecond {
		t.Errorf("got %q, the id %q and the retry %v", got, events.LastID, events.Retry)
	}
}

func TestHeadersMirrorTheBody(t *testing.T) {
	schema := []byte(`{"properties": {"region": {"x-mcp-header": "Region"}, "in": {"properties": {"n": {"x-mcp-header": "N"}}}}}`)
	for arguments, want := range map[string][2]string{
		`{"region": "us-west1", "in": {"n": 42.0}}`:  {"us-west1", "42"},
		`{"region": "Hello, 世界"}`:                    {"=?base64?SGVsbG8sIOS4lueVjA==?=", ""},
		`{"region": "a\r\nX: y", "in": {"n": null}}`: {"=?base64?YQ0KWDogeQ==?=", ""},
		`{"region": "=?base64?literal?="}`:           {"=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?=", ""},
	} {
		params, header := mcpwire.Object{{Name: "name", Value: []byte(`"q"`)}, {Name: "arguments", Value: []byte(arguments)}}, http.Header{}
		mcpwire.SetHeaders(header, mcpwire.CallTool, params, schema)
		if got := [2]string{header.Get("Mcp-Param-Region"), header.Get("Mcp-Param-N")}; got != want || header.Get("Mcp-Name") != "q" {
			t.Errorf("%s: %v", arguments, header)
		}
		if failure := mcpwire.CheckHeaders(header, true, mcpwire.CallTool, params, schema); failure != nil {
			t.Errorf("%s: %v", arguments, failure)
		}
		header.Set("Mcp-Param-N", "43")
		if mcpwire.CheckHeaders(header, false, mcpwire.CallTool, params, schema) == nil {
			t.Errorf("%s: another number passed", arguments)
		}
	}
}

// FuzzMessage compares the reader with encoding/json, and checks that a message survives being written as an event.
func FuzzMessage(f *testing.F) {
	f.Add([]byte("{\"jsonrpc\": \"2.0\", \"id\": \"a\", \"method\": \"m\", \"params\": {\r\n\"x\": [1, \"\\n\"]}}"))
	f.Add([]byte(`{"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "no"}}`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		message, err := mcpwire.ParseMessage(bytes.Clone(raw))
		if err != nil || !utf8.Valid(raw) {
			return
		}
		line := message.Line()
		data, err := mcpwire.NewEvents(bytes.NewReader(slices.Concat([]byte("data: "), line, []byte("\n")))).Next()
		if err != nil {
			t.Fatal(err)
		}
		decode := func(text []byte) (members map[string]any) {
			decoder := json.NewDecoder(bytes.NewReader(text))
			if decoder.UseNumber(); decoder.Decode(&members) != nil {
				t.Fatalf("%q is not JSON", text)
			}
			return members
		}
		sent, received := decode(raw), decode(data)
		for _, name := range []string{"id", "params", "result", "error"} {
			if !reflect.DeepEqual(sent[name], received[name]) {
				t.Errorf("%s of %q became %q", name, raw, data)
			}
		}
	})
}

func FuzzEvents(f *testing.F) {
	f.Add([]byte("id: 1\ndata: a\ndata: b\n\n: c\r\n\r\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		events, total := mcpwire.NewEvents(bytes.NewReader(stream)), 0
		for data, err := events.Next(); err == nil; data, err = events.Next() {
			if total += len(data); len(data) == 0 || total > len(stream) {
				t.Fatalf("%q gave the event %q", stream, data)
			}
		}
	})
}
