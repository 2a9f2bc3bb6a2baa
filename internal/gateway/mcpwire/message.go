// Package mcpwire reads and writes MCP's messages without decoding what they carry, so that the gateway can pass on
// every field and digit that it does not itself have to change.
package mcpwire

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The revisions of MCP. Up to LatestWithHandshake a client begins with initialize and may be given a session. From
// Stateless on, each request describes its client in _meta.
const (
	Stateless           = "2026-07-28"
	LatestWithHandshake = "2025-11-25"
	// Unstated is the revision of a request that does not name one.
	Unstated = "2025-03-26"
)

// Versions returns the revisions that the gateway speaks, the newest first.
func Versions() []string {
	return []string{Stateless, LatestWithHandshake, "2025-06-18", Unstated, "2024-11-05"}
}

// The members of _meta that MCP defines.
const (
	MetaVersion       = "io.modelcontextprotocol/protocolVersion"
	MetaClientInfo    = "io.modelcontextprotocol/clientInfo"
	MetaCapabilities  = "io.modelcontextprotocol/clientCapabilities"
	MetaLogLevel      = "io.modelcontextprotocol/logLevel"
	MetaServerInfo    = "io.modelcontextprotocol/serverInfo"
	MetaSubscription  = "io.modelcontextprotocol/subscriptionId"
	MetaProgressToken = "progressToken"
)

// The methods that the gateway treats specially in more than one place.
const (
	CallTool         = "tools/call"
	ReadResource     = "resources/read"
	Subscribe        = "resources/subscribe"
	GetPrompt        = "prompts/get"
	Listen           = "subscriptions/listen"
	Elicit           = "elicitation/create"
	Sample           = "sampling/createMessage"
	Cancelled        = "notifications/cancelled"
	Progress         = "notifications/progress"
	Log              = "notifications/message"
	ToolsChanged     = "notifications/tools/list_changed"
	PromptsChanged   = "notifications/prompts/list_changed"
	ResourcesChanged = "notifications/resources/list_changed"
	ResourceUpdated  = "notifications/resources/updated"
)

// The error codes of JSON-RPC and MCP.
const (
	CodeParseError         = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternalError      = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// Message is a JSON-RPC request, notification or response. A member that is absent is nil.
type Message struct {
	ID                    jsontext.Value
	Method                string
	Params, Result, Error jsontext.Value
}

// ErrNotJSONRPC is ParseMessage's error for a JSON object that is not a JSON-RPC message.
var ErrNotJSONRPC = errors.New("expected a JSON-RPC 2.0 request, notification or response")

// ParseMessage reads one message, whose members share raw's memory.
func ParseMessage(raw []byte) (*Message, error) {
	object, err := ParseObject(raw)
	if err != nil {
		return nil, err
	}
	present := func(name string) jsontext.Value {
		if value := object.Get(name); value.Kind() != 'n' {
			return value
		}
		return nil
	}
	m := &Message{ID: present("id"), Method: object.Text("method"), Params: present("params"), Result: present("result"), Error: present("error")}
	validID := m.ID == nil || m.ID.Kind() == '"' || m.ID.Kind() == '0'
	isAnswer := (m.Result == nil) != (m.Error == nil)
	if object.Text("jsonrpc") != "2.0" || !validID || (m.Method == "") != isAnswer || m.Result != nil && m.Error != nil {
		return nil, ErrNotJSONRPC
	}
	return m, nil
}

// IsRequest reports whether the message wants an answer.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether the message is an answer.
func (m *Message) IsResponse() bool { return m.Method == "" }

// Line returns the message as JSON on one line, followed by a line feed.
func (m *Message) Line() []byte {
	object := append(make(Object, 0, 4), Member{"jsonrpc", jsontext.Value(`"2.0"`)})
	if m.ID != nil {
		object = append(object, Member{"id", m.ID})
	}
	if m.Method != "" {
		method, _ := jsontext.AppendQuote(nil, m.Method) // Its only error is for invalid UTF-8, which it replaces.
		object = append(object, Member{"method", method})
	}
	for _, member := range [...]Member{{"params", m.Params}, {"result", m.Result}, {"error", m.Error}} {
		if member.Value != nil {
			object = append(object, member)
		}
	}
	line := object.JSON()
	// In valid JSON a raw line break is always white space between tokens, so a space can take its place.
	for _, lineBreak := range []byte("\n\r") {
		for rest := line; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return append(line, '\n')
}

// Key returns the same text for every way of writing one request id or progress token.
func Key(id jsontext.Value) string {
	if id.Kind() == '"' {
		text, _ := jsontext.AppendUnquote([]byte{'"'}, id)
		return string(text)
	}
	return string(id)
}

// Error is the error member of a response.
type Error struct {
	Code    int            `json:"code"`
	Message string         `json:"message"`
	Data    jsontext.Value `json:"data,omitzero"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error with no data.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// ParseError reads the error member of a response, as far as it can be read.
func ParseError(raw jsontext.Value) *Error {
	failure := &Error{Code: CodeInternalError}
	_ = json.Unmarshal(raw, failure, jsontext.AllowInvalidUTF8(true))
	return failure
}

// Answer returns the response that fails the request with this id.
func (e *Error) Answer(id jsontext.Value) *Message { return &Message{ID: id, Error: JSON(e)} }
