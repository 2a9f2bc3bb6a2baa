package a2afront

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
)

// normalise changes a request that A2A allows, and that the SDK would misread, into one that it reads rightly.
func normalise(r *http.Request, rpc httpwire.RPC) {
	dropPatchVersion(r.Header)
	// Otherwise a stream that is refused is answered with 200, and the error as its one event.
	r.Header.Add("Accept", "application/json")
	if params := withJSONNames(rpc); params != nil {
		var envelope map[string]json.RawMessage
		if json.NewDecoder(r.Body).Decode(&envelope) == nil {
			envelope["params"] = params
		}
		body, _ := json.Marshal(envelope) // It was read from JSON.
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
}

// dropPatchVersion reads 1.0.1 as 1.0: a patch number plays no part in choosing a version.
func dropPatchVersion(header http.Header) {
	if versions := header.Values(a2a.SvcParamVersion); len(versions) == 1 && strings.Count(versions[0], ".") == 2 {
		header.Set(a2a.SvcParamVersion, versions[0][:strings.LastIndex(versions[0], ".")])
	}
}

// withJSONNames returns the parameters with history_length as historyLength and so on, or nil if none is spelt so.
// ProtoJSON allows both, and the SDK matches names in any case. A message has no such name at its top.
func withJSONNames(rpc httpwire.RPC) json.RawMessage {
	var params map[string]json.RawMessage
	if !strings.Contains(rpc.Method, "Task") || json.Unmarshal(rpc.Params, &params) != nil {
		return nil
	}
	renamed, changed := make(map[string]json.RawMessage, len(params)), false
	for name, value := range params {
		renamed[strings.ReplaceAll(name, "_", "")], changed = value, changed || strings.Contains(name, "_")
	}
	if !changed {
		return nil
	}
	text, _ := json.Marshal(renamed) // It was read from JSON.
	return text
}

func checkContentType(r *http.Request) error {
	given := r.Header.Get("Content-Type")
	if media, _, _ := mime.ParseMediaType(given); given == "" || r.ContentLength == 0 || media == "application/json" || media == "application/a2a+json" {
		return nil
	}
	return fmt.Errorf("%w: send the request with `Content-Type: application/json`", a2a.ErrUnsupportedContentType)
}

// These are the JSON-RPC error codes that this package writes without the SDK.
const (
	codeMethodNotFound          = -32601
	codeInvalidParams           = -32602
	codeContentTypeNotSupported = -32005
)

func writeError(w http.ResponseWriter, rpc httpwire.RPC, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{ // It fails only if the caller has gone.
		"jsonrpc": "2.0", "id": rpc.ID, "error": map[string]any{"code": code, "message": message},
	})
}

// isVersion1Method reports whether a method is named as those of A2A 1.0 are. Each of 0.3's is in lower case, with a slash.
func isVersion1Method(method string) bool {
	return !strings.Contains(method, "/") && slices.ContainsFunc([]string{"Send", "Task", "AgentCard"}, func(word string) bool { return strings.Contains(method, word) })
}

// emptyResults has the result of each method that returns nothing. The SDK answers those with neither a result nor an
// error, which is not JSON-RPC.
var emptyResults = map[string]string{"DeleteTaskPushNotificationConfig": "{}", "tasks/pushNotificationConfig/delete": "null"}

// withResult gives a result to an answer that has no error. The SDK writes an answer all at once.
type withResult struct {
	http.ResponseWriter
	rpc httpwire.RPC
}

func (w withResult) Write(answer []byte) (int, error) {
	var read struct{ Error json.RawMessage }
	if json.Unmarshal(answer, &read) != nil || read.Error != nil {
		return w.ResponseWriter.Write(answer)
	}
	httpwire.WriteResult(w.ResponseWriter, w.rpc, json.RawMessage(emptyResults[w.rpc.Method]))
	return len(answer), nil
}
