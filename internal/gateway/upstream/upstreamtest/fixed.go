package upstreamtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// Fixed is an MCP server with no sessions that answers each method with fixed text, so that a test controls every byte.
type Fixed struct {
	URL string

	mu       sync.Mutex
	results  map[string]string
	received map[string][]string
}

// StartFixed runs a server that has these results, by method.
func StartFixed(tb testing.TB, results map[string]string) *Fixed {
	f := &Fixed{received: map[string][]string{}, results: map[string]string{
		"initialize": `{"protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "resources": {}, "prompts": {}}, "serverInfo": {"name": "fixed", "version": "1"}}`,
	}}
	maps.Copy(f.results, results)
	server := httptest.NewServer(http.HandlerFunc(f.serve))
	tb.Cleanup(server.Close)
	f.URL = server.URL
	return f
}

func (f *Fixed) serve(w http.ResponseWriter, r *http.Request) {
	var message struct {
		ID, Params json.RawMessage
		Method     string
	}
	_ = json.NewDecoder(r.Body).Decode(&message) // A request with no body is answered like a notification.
	f.mu.Lock()
	defer f.mu.Unlock()
	f.received[message.Method] = append(f.received[message.Method], string(message.Params))
	w.Header().Set("Content-Type", "application/json")
	switch result, known := f.results[message.Method]; {
	case message.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case known:
		fmt.Fprintf(w, `{"jsonrpc": "2.0", "id": %s, "result": %s}`, message.ID, result)
	default:
		fmt.Fprintf(w, `{"jsonrpc": "2.0", "id": %s, "error": {"code": -32601, "message": "no such method"}}`, message.ID)
	}
}

// Set changes the result of a method.
func (f *Fixed) Set(method, result string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.results[method] = result
}

// Got returns the params of each request for a method.
func (f *Fixed) Got(method string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.received[method]
}
