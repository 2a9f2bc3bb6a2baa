package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// The versions of MCP that callers speak. The older one has sessions, and is the one that the tool's server speaks.
const (
	withSessions = "2025-11-25"
	stateless    = "2026-07-28"

	sessionHeader = "Mcp-Session-Id"
)

// toolServer is a trivial MCP server with one tool, which always gives the same result.
type toolServer struct {
	url    string
	result []byte
	// calls counts the calls of the tool, and others all other requests.
	calls, others atomic.Int64
	// lastSize is the length of the latest call's body.
	lastSize atomic.Int64
}

// startToolServer serves in the driver's own process, and so on the load's core.
func (s *scene) startToolServer(ctx context.Context, result []byte) (*toolServer, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	tools := &toolServer{url: "http://" + listener.Addr().String(), result: result}
	server := &http.Server{Handler: tools, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // An early end shows as failed calls.
	s.stops = append(s.stops, func() { _ = server.Close() })
	return tools, nil
}

func (t *toolServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     json.RawMessage
		Method string
	}
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(body, &request)
	}
	answer := func(member string, value []byte) {
		message := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%q:%s}`, request.ID, member, value)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(message) // The caller reports a lost answer.
	}
	if request.Method == "tools/call" {
		t.calls.Add(1)
		t.lastSize.Store(int64(len(body)))
		answer("result", t.result)
		return
	}
	t.others.Add(1)
	switch {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
	case request.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case request.Method == "initialize":
		w.Header().Set(sessionHeader, rand.Text())
		answer("result", []byte(`{"protocolVersion":"`+withSessions+`","capabilities":{"tools":{}},"serverInfo":{"name":"orders","version":"1"}}`))
	case request.Method == "tools/list":
		answer("result", []byte(`{"tools":[{"name":"search","inputSchema":{"type":"object","required":["query","limit"],`+
			`"properties":{"query":{"type":"string"},"limit":{"type":"integer"},"attachment":{}}}}]}`))
	default:
		answer("error", []byte(`{"code":-32601,"message":"Method not found"}`))
	}
}

// initialize opens a session as a client of the older protocol does, and returns its id if the server gives one.
func initialize(ctx context.Context, url, token string) (session string, err error) {
	for _, message := range []string{
		`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + withSessions +
			`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`,
	} {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewBufferString(message))
		if err != nil {
			return "", err
		}
		req.Close, req.Header = true, mcpHeader(withSessions, session)
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Authorization", "Bearer "+token)
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			return "", err
		}
		body, err := io.ReadAll(res.Body)
		if _ = res.Body.Close(); err != nil {
			return "", err
		}
		if res.StatusCode >= http.StatusMultipleChoices {
			return "", fmt.Errorf("opening a session was answered %s: %.300q", res.Status, body)
		}
		if session == "" {
			session = res.Header.Get(sessionHeader)
		}
	}
	return session, nil
}

func mcpHeader(version, session string) http.Header {
	header := http.Header{"Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {version}}
	if session != "" {
		header.Set(sessionHeader, session)
	}
	if version == stateless {
		header.Set("Mcp-Method", "tools/call")
		header.Set("Mcp-Name", publishedTool)
	}
	return header
}

// toolCall returns the text of a call up to the value of its id.
func toolCall(version, arguments string) string {
	meta := ""
	if version == stateless {
		meta = `,"_meta":{"io.modelcontextprotocol/protocolVersion":"` + stateless + `","io.modelcontextprotocol/clientCapabilities":{},` +
			`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}`
	}
	return `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"` + publishedTool + `","arguments":` + arguments + meta + `},"id":`
}
