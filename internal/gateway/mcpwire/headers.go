package mcpwire

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// The HTTP headers that MCP defines, in Go's canonical form.
const (
	HeaderVersion = "Mcp-Protocol-Version"
	HeaderSession = "Mcp-Session-Id"

	headerMethod      = "Mcp-Method"
	headerName        = "Mcp-Name"
	headerParamPrefix = "Mcp-Param-"
)

// mirrored is a header that repeats a part of a request's body. An absent one must not be sent.
type mirrored struct {
	name, value     string
	absent, numeric bool
}

// mirror returns the headers that repeat a request. inputSchema is that of the tool that is called, if any.
func mirror(method string, params Object, inputSchema jsontext.Value) []mirrored {
	headers := []mirrored{{name: headerMethod, value: method}}
	switch method {
	case CallTool, GetPrompt:
		headers = append(headers, mirrored{name: headerName, value: params.Text("name")})
	case ReadResource:
		headers = append(headers, mirrored{name: headerName, value: params.Text("uri")})
	}
	if bytes.Contains(inputSchema, []byte("x-mcp-header")) {
		schema, _ := ParseObject(inputSchema)
		headers = mirrorArguments(headers, schema, params.Object("arguments"))
	}
	return headers
}

func mirrorArguments(headers []mirrored, schema, arguments Object) []mirrored {
	for _, property := range schema.Object("properties") {
		inner, _ := ParseObject(property.Value)
		name := inner.Text("x-mcp-header")
		if name == "" {
			if inner.Get("properties") != nil {
				headers = mirrorArguments(headers, inner, arguments.Object(property.Name))
			}
			continue
		}
		header := mirrored{name: http.CanonicalHeaderKey(headerParamPrefix + name)}
		switch value := arguments.Get(property.Name); value.Kind() {
		case '"':
			header.value = arguments.Text(property.Name)
		case 't', 'f':
			header.value = string(value)
		case '0':
			header.value, header.numeric = plainNumber(string(value)), true
		default:
			header.absent = true
		}
		headers = append(headers, header)
	}
	return headers
}

// plainNumber writes 42.0 and 4.2e1 as 42.
func plainNumber(text string) string {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !strings.ContainsAny(text, ".eE") {
		return text
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// SetHeaders adds the headers that a request of the Stateless revision must have, as its body gives them.
func SetHeaders(header http.Header, method string, params Object, inputSchema jsontext.Value) {
	for _, h := range mirror(method, params, inputSchema) {
		if !h.absent {
			header[h.name] = []string{encodeHeader(h.value)}
		}
	}
}

// CheckHeaders refuses a request whose headers and body disagree, since a proxy on the way may have acted on the
// headers. required says that a missing header is refused too, as in the Stateless revision.
func CheckHeaders(header http.Header, required bool, method string, params Object, inputSchema jsontext.Value) *Error {
	for _, h := range mirror(method, params, inputSchema) {
		sent := header[h.name]
		if len(sent) == 0 {
			if required && !h.absent {
				return Errorf(CodeHeaderMismatch, "the header %s is missing", h.name)
			}
			continue
		}
		value, valid := decodeHeader(sent[0])
		if h.numeric {
			value = plainNumber(value)
		}
		if len(sent) > 1 || !valid || h.absent || value != h.value {
			return Errorf(CodeHeaderMismatch, "the header %s does not match the request's body", h.name)
		}
	}
	return nil
}

const encodedPrefix, encodedSuffix = "=?base64?", "?="

func encodeHeader(value string) string {
	if _, looksEncoded := cutEncoded(value); !looksEncoded && isPlainASCII(value) && value == strings.TrimSpace(value) {
		return value
	}
	return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(value)) + encodedSuffix
}

func decodeHeader(value string) (text string, valid bool) {
	encoded, isEncoded := cutEncoded(value)
	if !isEncoded {
		return value, isPlainASCII(value)
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	return string(decoded), err == nil
}

func cutEncoded(value string) (encoded string, isEncoded bool) {
	encoded, hasPrefix := strings.CutPrefix(value, encodedPrefix)
	encoded, hasSuffix := strings.CutSuffix(encoded, encodedSuffix)
	return encoded, hasPrefix && hasSuffix
}

func isPlainASCII(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r > '~' || r < ' ' && r != '\t' })
}
