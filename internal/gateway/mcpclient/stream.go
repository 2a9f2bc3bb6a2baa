package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/store"
)

// stream is an HTTP session's own event stream, on which a server sends what belongs to no request. Some servers ask
// their questions there, and some end a session whose pings there go unanswered, so it is always kept open.
//
// A server allows one such stream in a session. A replica that needs it for a call or a listener asks the other
// replicas to give it up, which they do unless they need it too.
type stream struct {
	// holders counts the calls and listeners on this replica that need the stream.
	holders int
	// stop ends the reader. It is nil until that has started.
	stop context.CancelFunc
	// wanted wakes the reader when a holder is waiting.
	wanted chan struct{}
	// ready is closed once the stream is open, or is known not to be worth waiting for.
	ready chan struct{}
}

const (
	// streamOpenTimeout is how long a call waits for the stream. Some servers send no headers until they have an event.
	streamOpenTimeout = 250 * time.Millisecond
	// yieldFor is how long a replica leaves the stream to another that has asked for it, before it tries for it again.
	yieldFor = 2 * time.Second
)

// openStream starts the reader of the session's stream, unless it has been started or the session has no stream.
func (s *Session) openStream() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.remoteID() != "" && s.stream.stop == nil {
		reading, stop := context.WithCancel(s.life)
		s.stream.stop, s.stream.wanted, s.stream.ready = stop, make(chan struct{}, 1), make(chan struct{})
		go s.readStream(reading, s.stream.wanted)
	}
}

// restartStream reads the stream afresh, once the session has been given a new id.
func (s *Session) restartStream() {
	s.mu.Lock()
	if s.stream.stop != nil {
		s.stream.stop()
		s.stream.stop = nil
	}
	s.mu.Unlock()
	s.openStream()
}

// holdStream waits briefly for the session's stream, and keeps it on this replica until release is called.
func (s *Session) holdStream(ctx context.Context) (release func()) {
	if s.remoteID() == "" {
		return func() {}
	}
	s.openStream()
	s.mu.Lock()
	s.stream.holders++
	ready, wanted := s.stream.ready, s.stream.wanted
	s.mu.Unlock()
	select {
	case <-ready:
	default:
		select {
		case wanted <- struct{}{}:
		default:
		}
		select {
		case <-ready:
		case <-time.After(streamOpenTimeout):
			s.setStreamReady(true)
		case <-ctx.Done():
		}
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stream.holders--
	}
}

func (s *Session) setStreamReady(ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.stream.ready:
		if !ready {
			s.stream.ready = make(chan struct{})
		}
	default:
		if ready {
			close(s.stream.ready)
		}
	}
}

func (s *Session) streamIsHeld() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream.holders > 0
}

// readStream reads the session's stream until reading ends, and opens it again when it breaks.
func (s *Session) readStream(reading context.Context, wanted <-chan struct{}) {
	var topic string
	var askedToYield <-chan struct{}
	if s.key != (sessionKey{}) {
		topic = s.server.records.name(s.key) + "/stream"
		askedToYield = s.server.records.store.Watch(reading, topic)
	}
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval = 20 * time.Millisecond
	retry.Reset()
	for lastID := ""; ; {
		began := time.Now()
		yielded, err := s.readStreamOnce(reading, lastID, askedToYield)
		if time.Since(began) > yieldFor {
			retry.Reset()
		}
		wait := retry.NextBackOff()
		if end, opened := errors.AsType[*streamEnd](err); !opened || yielded {
			lastID = ""
		} else {
			wait, lastID = max(wait, end.retry), cmp.Or(end.lastID, lastID)
		}
		switch status := statusOf(err); {
		case status == http.StatusMethodNotAllowed, status == http.StatusNotFound, status == http.StatusBadRequest:
			s.setStreamReady(true)
			return
		case status == http.StatusConflict && topic != "" && s.streamIsHeld():
			// If the others cannot be asked, the next try asks again.
			_, _ = s.server.records.store.Commit(reading, Space, store.Tx{Notify: []string{topic}})
		case status == http.StatusUnauthorized, status == http.StatusForbidden:
			wait = retry.MaxInterval // Each try may ask the issuer for a new token.
		case yielded:
			s.setStreamReady(false)
			wait = yieldFor
		}
		select {
		case <-time.After(wait):
		case <-wanted:
			retry.Reset()
		case <-reading.Done():
			return
		}
	}
}

// readStreamOnce reads the stream until it ends, or until another replica asks for it while nobody here needs it.
func (s *Session) readStreamOnce(reading context.Context, lastID string, askedToYield <-chan struct{}) (yielded bool, err error) {
	s.mu.Lock()
	ctx, cancel := context.WithCancel(s.credentials)
	s.mu.Unlock()
	var watching sync.WaitGroup
	watching.Go(func() {
		defer cancel()
		for !yielded {
			select {
			case <-askedToYield:
				yielded = !s.streamIsHeld()
			case <-reading.Done():
				return
			case <-ctx.Done():
				return
			}
		}
	})
	err = s.getEvents(ctx, lastID, func() { s.setStreamReady(true) }, func(message *mcpwire.Message) { s.receive(message, nil) })
	cancel()
	watching.Wait()
	return yielded, err
}
