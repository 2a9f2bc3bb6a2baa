// Package upstreamtest runs scriptable A2A agents and MCP servers on loopback, built on the official SDKs.
package upstreamtest

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// Protocol is what a Server speaks.
type Protocol string

// The protocols.
const (
	A2A   Protocol = "a2a-1.0"
	A2A03 Protocol = "a2a-0.3"
	MCP   Protocol = "mcp"
)

// Permission is the one that Server.Config gives an upstream.
const Permission = "agent.ask"

// Options describe a Server. The zero value is an A2A 1.0 agent that streams, with the one skill "echo", run by Obey.
type Options struct {
	Protocol Protocol
	// Skills are the ids of the skills or tools.
	Skills []string
	Script func(*Turn)
	// REST makes an agent speak HTTP+JSON in place of JSON-RPC, and NoStreaming makes it refuse to stream.
	REST, NoStreaming bool
	// Stateless makes an MCP server keep no sessions.
	Stateless bool
	// Card may change an agent's card each time that it is served.
	Card func(*a2a.AgentCard)
	// Wrap stands before the upstream, after requests have been recorded.
	Wrap func(http.Handler) http.Handler
	// TLS, unless nil, makes it serve https, with the certificate in Server.CAFile.
	TLS *tls.Config
}

// Request is one that a Server received.
type Request struct {
	Method, URI string
	Header      http.Header
	Body        string
}

// Server is a running upstream, which ends with its test. It is safe for concurrent use.
type Server struct {
	// URL is an agent's base URL or an MCP server's endpoint.
	URL, CAFile string
	// Down makes it answer each request with 503.
	Down atomic.Bool
	// Tools is the server behind an MCP upstream, to which a test may add its own.
	Tools *mcp.Server

	tb       testing.TB
	options  Options
	http     *httptest.Server
	released chan struct{}
	release  func()

	mu        sync.Mutex
	requests  []Request
	turns     []*Turn
	cancelled int
}

// Start runs an upstream.
func Start(tb testing.TB, options Options) *Server {
	options.Protocol = cmp.Or(options.Protocol, A2A)
	if options.Skills == nil {
		options.Skills = []string{"echo"}
	}
	if options.Script == nil {
		options.Script = Obey
	}
	s := &Server{tb: tb, options: options, released: make(chan struct{})}
	s.release = sync.OnceFunc(func() { close(s.released) })
	build, scheme := s.agent, "http://"
	if options.Protocol == MCP {
		build = s.tools
	}
	handler := build()
	if options.Wrap != nil {
		handler = options.Wrap(handler)
	}
	s.http = httptest.NewUnstartedServer(s.recording(handler))
	s.http.Config.ErrorLog = log.New(io.Discard, "", 0)
	start := s.http.Start
	s.http.TLS = options.TLS
	if options.TLS != nil {
		start, scheme = s.http.StartTLS, "https://"
	}
	s.URL = scheme + s.http.Listener.Addr().String()
	start()
	tb.Cleanup(s.Close)
	if options.TLS != nil {
		s.CAFile = filepath.Join(tb.TempDir(), "ca.pem")
		if err := os.WriteFile(s.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.http.Certificate().Raw}), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	return s
}

func (s *Server) recording(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		s.mu.Lock()
		s.requests = append(s.requests, Request{Method: r.Method, URI: r.RequestURI, Header: r.Header.Clone(), Body: string(body)})
		s.mu.Unlock()
		if s.Down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Config returns the entry that publishes all of its skills under Permission.
func (s *Server) Config(name string) upstream.Config {
	return upstream.Config{Name: name, URL: s.URL, MCP: s.options.Protocol == MCP, Permission: Permission, TLS: upstream.TLS{CA: s.CAFile}}
}

// Requests returns every request so far, those for the card included.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Turns returns each message or tool call that has reached the script. Only their fields are for a test to use.
func (s *Server) Turns() []*Turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.turns)
}

// Texts returns the text of each turn, sorted.
func (s *Server) Texts() (texts []string) {
	for _, t := range s.Turns() {
		texts = append(texts, t.Text)
	}
	slices.Sort(texts)
	return texts
}

// Cancelled counts the tasks that an agent was asked to cancel, or the tool calls that were cancelled in Turn.Wait.
func (s *Server) Cancelled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cancelled
}

func (s *Server) countCancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelled++
}

// AwaitTurns returns Turns once there are at least n.
func (s *Server) AwaitTurns(n int) []*Turn {
	s.tb.Helper()
	testwait.For(s.tb, "the upstream to be called", func() bool { return len(s.Turns()) >= n })
	return s.Turns()
}

// Release ends every Turn.Wait, now and later.
func (s *Server) Release() { s.release() }

// Disconnect breaks the open connections. An agent's tasks go on.
func (s *Server) Disconnect() { s.http.CloseClientConnections() }

// Close stops the upstream.
func (s *Server) Close() {
	s.Disconnect()
	s.Release()
	s.http.Close()
}
