package mcpclient

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

// Session is one conversation with a server: an HTTP session, a process, or nothing at all for an HTTP server that
// keeps no state. It is safe for concurrent use.
type Session struct {
	server *Server
	// key is zero for a session that belongs to no caller.
	key sessionKey
	// version is the revision in use. It is empty until the handshake has agreed on one.
	version string
	// process is nil over HTTP.
	process *process
	// profile is set only on the gateway's own session.
	profile *Profile
	began   time.Time
	// life ends when this replica stops using the session, and its cause fails the calls that are under way.
	life context.Context
	end  context.CancelCauseFunc

	// id is the server's name for an HTTP session.
	id atomic.Pointer[string]
	// used is when a call last began or ended here, in Unix nanoseconds.
	used atomic.Int64
	// replacesLost says that a listing started this session in place of a lost one, and no call has been told yet.
	replacesLost atomic.Bool
	// subscribed says that the client has asked for updates of a resource.
	subscribed atomic.Bool

	mu sync.Mutex
	// calls has the requests under way by their ids, and progress has the same requests by their progress tokens.
	calls, progress map[string]*Exchange
	// credentials has the values of a recent call's context, for the requests that are made when no call is under way.
	credentials context.Context
	stream      stream
}

// newSession returns a session that has had no handshake, and starts its process if the server is one.
func (s *Server) newSession(ctx context.Context, key sessionKey) (session *Session, err error) {
	session = &Session{server: s, key: key, began: time.Now(), credentials: context.WithoutCancel(ctx)}
	session.life, session.end = context.WithCancelCause(s.life)
	session.touch()
	if s.config.Load().Command != nil {
		if err = startProcess(session); err != nil {
			session.end(err)
			return nil, err
		}
	}
	return session, nil
}

// sessionless returns a Session for one request to an HTTP server that keeps no state.
func (s *Server) sessionless(version string) *Session {
	return &Session{server: s, version: version, life: s.life, end: func(error) {}}
}

// Stateless reports whether the session speaks the revision that has no handshake.
func (s *Session) Stateless() bool { return s.version == mcpwire.Stateless }

func (s *Session) remoteID() string {
	if id := s.id.Load(); id != nil {
		return *id
	}
	return ""
}

func (s *Session) touch() { s.used.Store(time.Now().UnixNano()) }

func (s *Session) lastUsed() time.Time { return time.Unix(0, s.used.Load()) }

func (s *Session) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.calls) > 0
}

// background returns a context with a recent caller's credentials, for one short request that no call waits for.
func (s *Session) background() (context.Context, context.CancelFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return context.WithTimeout(s.credentials, s.server.config.Load().HandshakeTimeout)
}

// terminate ends the session at the server too, and waits until its process has gone.
func (s *Session) terminate(cause error) {
	s.end(cause)
	if s.process != nil {
		<-s.process.gone
	} else if id := s.id.Swap(nil); id != nil {
		ctx, cancel := s.background()
		defer cancel()
		s.deleteRemote(ctx, *id)
	}
}

// Answer sends the client's answer to one of the server's requests. That counts as progress for the calls under way.
func (s *Session) Answer(ctx context.Context, answer *mcpwire.Message) error {
	s.mu.Lock()
	for _, call := range s.calls {
		call.progressed()
	}
	s.mu.Unlock()
	return s.send(ctx, answer)
}

// send sends a notification or an answer.
func (s *Session) send(ctx context.Context, message *mcpwire.Message) error {
	ctx, cancel := context.WithTimeout(ctx, s.server.config.Load().HandshakeTimeout)
	defer cancel()
	if s.process != nil {
		return s.process.write(ctx, message)
	}
	return s.post(ctx, message, nil, func(*mcpwire.Message) {})
}

// receive takes a message from the server. via is the call on whose HTTP response it came, or nil. It never waits for
// a caller, since one reader serves every call of a process.
func (s *Session) receive(message *mcpwire.Message, via *Exchange) {
	switch message.Method {
	case "":
		s.mu.Lock()
		call := s.calls[mcpwire.Key(message.ID)]
		s.mu.Unlock()
		if message.ID == nil {
			call = via // A server that could not read a request does not know its id.
		}
		if call != nil && (via == nil || via == call) {
			call.finish(message, nil)
		}
	case mcpwire.Progress:
		s.receiveProgress(message)
	case mcpwire.ToolsChanged:
		if changed := s.server.config.Load().Changed; changed != nil {
			changed()
		}
	case mcpwire.PromptsChanged, mcpwire.ResourcesChanged:
		s.server.broadcast(s, &mcpwire.Message{Method: message.Method})
	case mcpwire.ResourceUpdated, "notifications/subscriptions/acknowledged":
		if call := cmp.Or(via, s.subscription(message)); call != nil && call.listens {
			call.deliver(message)
		} else if s.key != (sessionKey{}) {
			s.server.broadcast(s, message)
		}
	case "ping":
		s.answer(&mcpwire.Message{ID: message.ID, Result: jsontext.Value("{}")}, via)
	default:
		if !s.forward(message, via) && message.IsRequest() {
			s.answer(mcpwire.Errorf(mcpwire.CodeMethodNotFound, "no client can take this request").Answer(message.ID), via)
		}
	}
}

func (s *Session) receiveProgress(message *mcpwire.Message) {
	params, _ := mcpwire.ParseObject(message.Params)
	s.mu.Lock()
	call := s.progress[mcpwire.Key(params.Get(mcpwire.MetaProgressToken))]
	s.mu.Unlock()
	if call == nil {
		return
	}
	call.progressed()
	if call.callersToken != nil {
		call.deliver(&mcpwire.Message{Method: message.Method, Params: params.With(mcpwire.MetaProgressToken, call.callersToken).JSON()})
	}
}

// subscription returns the subscriptions/listen call that a notification names, if any.
func (s *Session) subscription(message *mcpwire.Message) *Exchange {
	params, _ := mcpwire.ParseObject(message.Params)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[mcpwire.Key(params.Object("_meta").Get(mcpwire.MetaSubscription))]
}

// forward passes on a message that names no call, and reports whether anyone took it. The stdio transport does not say
// which call such a message is for, so it goes to the caller's latest. From a shared process it could be for anyone, so
// it goes to no one.
func (s *Session) forward(message *mcpwire.Message, via *Exchange) bool {
	if via == nil && s.key == (sessionKey{}) {
		return false
	}
	call := via
	if call == nil {
		s.mu.Lock()
		for _, other := range s.calls {
			if other.relays && !other.listens && (call == nil || other.began.After(call.began)) {
				call = other
			}
		}
		s.mu.Unlock()
	}
	if call == nil {
		return s.server.broadcast(s, message)
	}
	if message.IsRequest() {
		call.progressed()
	}
	return call.relays && call.deliver(message)
}

// answer sends the gateway's own answer to a request of the server's, without waiting. A server that asks faster than
// it takes the answers gets none for the excess.
func (s *Session) answer(message *mcpwire.Message, via *Exchange) {
	if message.ID == nil || !s.server.answering.TryAcquire(1) {
		return
	}
	go func() {
		defer s.server.answering.Release(1)
		// A server that cannot be reached fails the call that waits for it, so the error is not needed here.
		if via != nil {
			_ = s.send(context.WithoutCancel(via.ctx), message)
			return
		}
		ctx, cancel := s.background()
		defer cancel()
		_ = s.send(ctx, message)
	}()
}
