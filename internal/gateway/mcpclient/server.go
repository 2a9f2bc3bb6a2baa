// Package mcpclient is the gateway's side of each conversation with an MCP server, over HTTP or stdio. It owns the
// sessions that callers have there, and it translates between the revisions of MCP. It decides and inspects nothing.
package mcpclient

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Config describes one MCP server. Exactly one of URL and Command is set.
type Config struct {
	// Name is the upstream's.
	Name string
	URL  string
	// Transport carries the requests to URL. It adds the credentials, and bounds each answer and each event.
	Transport http.RoundTripper
	Command   *Command
	// Output, unless nil, stands between a process's standard output and its reader.
	Output func(io.ReadCloser) io.ReadCloser
	// MaxBytes bounds one message from a process.
	MaxBytes int

	// Timeout is how long a call may go without progress, and IdleTimeout how long a session may go without a call.
	Timeout, IdleTimeout time.Duration
	// HandshakeTimeout bounds starting a session, and each notification or answer that is sent to the server.
	HandshakeTimeout time.Duration
	// Sampling lets the server ask callers' clients for sampling.
	Sampling bool
	// Changed is called when the server says that its tools have changed. It must not block.
	Changed func()

	// Store and Secrets share sessions between replicas. They are needed for anything but Discover.
	Store   store.Store
	Secrets *secret.Ring
}

// Server is one MCP server as this replica knows it. It is safe for concurrent use.
type Server struct {
	config  atomic.Pointer[Config]
	profile atomic.Pointer[Profile]
	records records
	// opening lets calls that arrive together share the session that the first of them starts.
	opening singleflight.Group
	// life ends when the Server is closed, and work counts the goroutines that Close waits for.
	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	mu sync.Mutex
	// own is the gateway's own session, which lists the tools. Callers use it only if it is a shared process.
	own *Session
	// sessions has the callers' sessions that this replica has used, by caller and then by scope.
	sessions  map[string]map[string]*Session
	listeners map[sessionKey]map[*Deliver]bool
	// processes counts the callers' processes that are running or starting.
	processes int
	// active counts the calls under way, which Retire waits for.
	active atomic.Int64
	// answering bounds the gateway's own answers that are on their way to the server.
	answering *semaphore.Weighted
	// lastID is the latest id that the gateway has given a request.
	lastID atomic.Int64
}

// New returns a Server that has not been contacted yet. It must be closed.
func New(config Config) *Server {
	s := &Server{
		records: newRecords(config), sessions: map[string]map[string]*Session{}, listeners: map[sessionKey]map[*Deliver]bool{},
		answering: semaphore.NewWeighted(256),
	}
	// Replicas that share a session must not repeat each other's ids, and JavaScript must hold each id exactly.
	s.lastID.Store(1<<48 + rand.Int64N(1<<52))
	s.life, s.end = context.WithCancel(context.Background())
	s.config.Store(&config)
	return s
}

// Configure changes the settings of a Server and keeps its sessions. The name, URL and command must be the same.
func (s *Server) Configure(config Config) { s.config.Store(&config) }

// Profile returns what the server said of itself at the latest Discover, or nil if it has never answered.
func (s *Server) Profile() *Profile { return s.profile.Load() }

// Shared reports whether all callers use one process.
func (s *Server) Shared() bool { return s.config.Load().shared() }

// Retire closes the Server once the calls that are under way have ended. It does not wait.
func (s *Server) Retire() {
	go func() {
		for s.active.Load() > 0 && sleep.For(s.life, 100*time.Millisecond) == nil {
		}
		s.Close()
	}()
}

// Close stops the server's processes and ends the gateway's own session. Callers' sessions over HTTP are left open,
// for another replica or for this one after a restart.
func (s *Server) Close() {
	s.mu.Lock()
	s.end()
	own := s.own
	s.mu.Unlock()
	if own != nil {
		own.terminate(errStopped)
	}
	s.work.Wait()
}

// goUnlessClosed runs a goroutine that Close waits for, unless the Server is already closed.
func (s *Server) goUnlessClosed(run func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return false
	}
	s.work.Go(run)
	return true
}

func (s *Server) newID() jsontext.Value { return strconv.AppendInt(nil, s.lastID.Add(1), 10) }

// Error is a failure to get an answer from the server.
type Error struct {
	// Message is fit for a caller: it has no address, no credential and nothing that the server wrote.
	Message string
	// Cause, which may be nil, is for the operator.
	Cause error
	// NotRun says that the server certainly did not act on the request.
	NotRun bool
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

var (
	// ErrSessionLost is returned once to a caller whose session has gone. The caller's next call starts a new session.
	ErrSessionLost = &Error{NotRun: true, Message: "the session with the upstream has ended, because it was idle or because the upstream or the gateway restarted, " +
		"so any state that earlier calls left in it is gone; the next call starts a new session"}
	// ErrTooManyProcesses means that a new caller has to wait for another caller's process to end.
	ErrTooManyProcesses = &Error{NotRun: true, Message: "the upstream already runs as many processes as it may (max_processes); try again later"}
	// ErrTimeout is the cause of the Error for a call that made no progress.
	ErrTimeout = errors.New("the upstream's timeout passed")

	errStopped = &Error{Message: "the gateway stopped before the upstream answered"}
	errUnread  = &Error{NotRun: true, Message: "the upstream has never answered; try again shortly"}
)

// notRun returns a failure that came before the request was sent.
func notRun(err error) error {
	if failure, ok := errors.AsType[*Error](err); ok {
		if failure.NotRun {
			return failure
		}
		return &Error{Message: failure.Message, Cause: failure.Cause, NotRun: true}
	}
	if _, refused := errors.AsType[*mcpwire.Error](err); refused {
		return &Error{Message: "the upstream refused to start a session", Cause: err, NotRun: true}
	}
	return &Error{Message: "the upstream cannot be reached", Cause: err, NotRun: true}
}
