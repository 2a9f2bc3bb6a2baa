package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

// maxSessionsOfCaller is how many sessions one caller has with a server through one replica. Many clients never end
// their sessions, so the least recently used is ended to make room.
const maxSessionsOfCaller = 256

// Check fails if a client's next call could not be sent: its session has been lost, or there is no room for its
// process. It sends nothing to the server, so it can come before a decision that spends an approval or a budget.
func (s *Server) Check(ctx context.Context, client *Client) error {
	config := s.config.Load()
	if config.shared() {
		return nil
	}
	session, err := s.find(ctx, client, true)
	if session != nil && session.replacesLost.Swap(false) {
		return ErrSessionLost
	}
	if session != nil || err != nil || config.Command == nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.processes >= config.maxProcesses() {
		return ErrTooManyProcesses
	}
	return nil
}

func (c *Config) maxProcesses() int { return cmp.Or(c.Command.MaxProcesses, DefaultMaxProcesses) }

// Session returns the session in which a client's requests are sent, and starts it if there is none. ctx must have the
// caller's credentials.
func (s *Server) Session(ctx context.Context, client *Client) (*Session, error) {
	config := s.config.Load()
	if config.shared() {
		own, _, err := s.ownSession(ctx, false)
		return own, err
	}
	if session, err := s.findLocal(client); session != nil || err != nil {
		return session, err
	}
	key := config.key(client)
	return s.openOnce(ctx, store.Name(key.caller, key.scope), func(ctx context.Context) (*Session, error) {
		for {
			session, err := s.find(ctx, client, true)
			if session == nil && err == nil {
				session, err = s.open(ctx, client, key)
			}
			if !errors.Is(err, store.ErrConflict) {
				return session, err
			}
		}
	})
}

// ForListing calls use with the client's session, for requests that depend on no state. If that session turns out to be lost,
// it starts another and calls use again. Check then reports the loss to the client's next call.
func (s *Server) ForListing(ctx context.Context, client *Client, use func(*Session) error) error {
	session, err := s.Session(ctx, client)
	if err == nil {
		err = use(session)
	}
	if !errors.Is(err, ErrSessionLost) {
		return err
	}
	if session != nil {
		session.end(ErrSessionLost) // The request that found it lost may not have ended it yet.
	}
	session, err = s.Session(ctx, client)
	if err != nil {
		return err
	}
	session.replacesLost.Store(true)
	return use(session)
}

// Cancel tells the server that a client has cancelled a request which another replica sent. That can be done only in a
// session which is the client's alone, where requests keep the client's own ids.
func (s *Server) Cancel(ctx context.Context, client *Client, id jsontext.Value) {
	if session := s.Existing(ctx, client); session != nil && client.Session != "" && session.remoteID() != "" && isPlainID(id) {
		session.cancel(ctx, id)
	}
}

// Existing returns a client's session, or nil if it has none that still works. It starts nothing.
func (s *Server) Existing(ctx context.Context, client *Client) *Session {
	if s.Shared() {
		return nil
	}
	session, _ := s.find(ctx, client, false)
	return session
}

// End ends the session that was started for a client's own session. A process belongs to the caller, and goes on.
func (s *Server) End(ctx context.Context, client *Client) {
	session := s.Existing(ctx, client)
	if session == nil || session.remoteID() == "" {
		return
	}
	session.mu.Lock()
	session.credentials = context.WithoutCancel(ctx)
	session.mu.Unlock()
	session.terminate(ErrSessionLost)
	if found, err := s.records.read(ctx, session.key); err == nil {
		_ = s.records.remove(ctx, session.key, found) // A record that stays behind expires.
	}
}

// openOnce runs open once for all who ask under one name at the same time. A caller who hangs up does not fail the rest.
func (s *Server) openOnce(ctx context.Context, name string, open func(context.Context) (*Session, error)) (*Session, error) {
	opened := s.opening.DoChan(name, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.config.Load().HandshakeTimeout)
		defer cancel()
		return open(ctx)
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-opened:
		if result.Err != nil && !errors.Is(result.Err, store.ErrUnavailable) {
			return nil, notRun(result.Err)
		}
		session, _ := result.Val.(*Session)
		return session, result.Err
	}
}

// findLocal returns a client's session if that needs no I/O.
func (s *Server) findLocal(client *Client) (*Session, error) {
	config, profile := s.config.Load(), s.Profile()
	switch {
	case profile == nil:
		return nil, errUnread
	case config.Command != nil:
	case profile.stateless && (client.Stateless() || profile.handshake == ""):
		return s.sessionless(mcpwire.Stateless), nil
	case !profile.keepsSessions:
		return s.sessionless(min(client.Version, profile.handshake)), nil
	}
	key := config.key(client)
	s.mu.Lock()
	defer s.mu.Unlock()
	if session := s.sessions[key.caller][key.scope]; session != nil && session.life.Err() == nil {
		return session, nil
	}
	return nil, nil
}

// find returns a client's session, which another replica may have started, or nil if it has none. If the session has
// gone and reportLoss is set, its record is removed and the client gets ErrSessionLost.
func (s *Server) find(ctx context.Context, client *Client, reportLoss bool) (*Session, error) {
	config := s.config.Load()
	key := config.key(client)
	for {
		if session, err := s.findLocal(client); session != nil || err != nil {
			return session, err
		}
		found, err := s.records.read(ctx, key)
		if err != nil || found.stored == 0 {
			return nil, err
		}
		if found.ID != "" && time.Since(found.Used) < config.IdleTimeout+config.renewEvery() {
			return s.adopt(ctx, key, found)
		}
		// The record may be that of a process which another call has just started here.
		if session, _ := s.findLocal(client); session != nil || !reportLoss {
			return session, nil
		}
		err = s.records.remove(ctx, key, found)
		if errors.Is(err, store.ErrConflict) {
			continue
		}
		// A client that began after the session was last used cannot be relying on anything in it.
		if err == nil && client.Began.Before(found.Used) {
			err = ErrSessionLost
		}
		return nil, err
	}
}

// adopt takes up an HTTP session that another replica started, or this one before a restart.
func (s *Server) adopt(ctx context.Context, key sessionKey, found record) (*Session, error) {
	session, err := s.newSession(ctx, key)
	if err != nil {
		return nil, err
	}
	session.version = found.Version
	session.id.Store(&found.ID)
	return s.addSession(session), nil
}

// open starts a caller's session and stores its record. It gives store.ErrConflict if another replica was first.
func (s *Server) open(ctx context.Context, client *Client, key sessionKey) (*Session, error) {
	config := s.config.Load()
	if config.Command != nil && !s.countProcess(1) {
		return nil, ErrTooManyProcesses
	}
	session, err := s.newSession(ctx, key)
	if config.Command != nil {
		go func() {
			if session != nil {
				<-session.process.gone
			}
			s.countProcess(-1)
		}()
	}
	if err != nil {
		return nil, err
	}
	if s.Profile().handshake == "" {
		session.version = mcpwire.Stateless
	} else {
		_, err = session.handshake(ctx, client)
	}
	if err == nil {
		// From here on the session is found locally, so no call mistakes its record for that of a lost process.
		if kept := s.addSession(session); kept != session {
			err = store.ErrConflict
		} else {
			err = s.records.write(ctx, key, record{ID: session.remoteID(), Version: session.version, Used: time.Now()}, config.IdleTimeout)
		}
	}
	if err != nil {
		session.terminate(errStopped)
		return nil, err
	}
	return session, nil
}

// countProcess changes the count of processes, unless that would pass the limit.
func (s *Server) countProcess(change int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change > 0 && s.processes >= s.config.Load().maxProcesses() {
		return false
	}
	s.processes += change
	return true
}

// addSession adds a session to those of this replica and returns it, or returns the one that is there already.
func (s *Server) addSession(session *Session) *Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := session.key
	ofCaller := s.sessions[key.caller]
	if other := ofCaller[key.scope]; other != nil && other.life.Err() == nil {
		session.end(errStopped)
		return other
	}
	if ofCaller == nil {
		ofCaller = map[string]*Session{}
		s.sessions[key.caller] = ofCaller
	}
	if len(ofCaller) >= maxSessionsOfCaller {
		var oldest *Session
		for _, other := range ofCaller {
			if other.life.Err() == nil && !other.busy() && (oldest == nil || other.lastUsed().Before(oldest.lastUsed())) {
				oldest = other
			}
		}
		if oldest != nil {
			oldest.end(ErrSessionLost)
			go oldest.terminate(ErrSessionLost)
		}
	}
	ofCaller[key.scope] = session
	if s.life.Err() == nil {
		s.work.Go(func() { s.maintainSession(session) })
	}
	return session
}

// renewEvery is how often the record of a session that is in use is written again.
func (c *Config) renewEvery() time.Duration { return c.IdleTimeout / 4 }

// maintainSession keeps a session's record current while this replica uses it, and ends the session once it is idle everywhere.
func (s *Server) maintainSession(session *Session) {
	session.openStream()
	for idle := false; !idle && sleep.For(session.life, s.config.Load().renewEvery()) == nil; {
		if session.busy() || session.subscribed.Load() && s.hasListener(session.key) {
			session.touch()
		}
		idle = s.renew(session)
		if idle {
			session.terminate(ErrSessionLost)
		}
	}
	s.mu.Lock()
	if key := session.key; s.sessions[key.caller][key.scope] == session {
		delete(s.sessions[key.caller], key.scope)
		if len(s.sessions[key.caller]) == 0 {
			delete(s.sessions, key.caller)
		}
	}
	s.mu.Unlock()
	if session.process != nil {
		s.renew(session) // Whether a client is told of the loss depends on when the process was last used.
	}
}

// renew stores when a session was last used here, and reports whether it is idle on every replica.
func (s *Server) renew(session *Session) (idle bool) {
	config, used := s.config.Load(), session.lastUsed()
	ctx, cancel := context.WithTimeout(context.Background(), 2*store.Timeout)
	defer cancel()
	found, err := s.records.read(ctx, session.key)
	if err == nil && found.stored != 0 && found.ID == session.remoteID() && used.After(found.Used) {
		found.Used = used
		_ = s.records.write(ctx, session.key, found, config.IdleTimeout) // The next renewal tries again.
	}
	if session.process != nil {
		return time.Since(used) >= config.IdleTimeout
	}
	// Another replica may have used the session since it last wrote the record.
	return err == nil && time.Since(used) >= config.IdleTimeout && time.Since(found.Used) >= config.IdleTimeout+config.renewEvery()
}

// recoverSession is called when the server no longer knows the session with this id. If the caller has already been told of
// that through another replica, the session takes on a new id and recoverSession returns true. Otherwise it removes the record,
// and the caller is to be told.
func (s *Server) recoverSession(ctx context.Context, client *Client, session *Session, lostID string) bool {
	for session.key != (sessionKey{}) {
		found, err := s.records.read(ctx, session.key)
		switch {
		case err != nil:
			return false
		case found.stored == 0:
			if err := s.replace(ctx, client, session); err != nil && !errors.Is(err, store.ErrConflict) {
				return false
			}
		case found.ID != lostID && found.ID != "" && found.Version == session.version:
			session.id.Store(&found.ID)
			session.restartStream()
			return true
		default:
			_ = s.records.remove(ctx, session.key, found) // If it stays, the caller is told of the loss once more.
			return false
		}
	}
	return false
}

// replace starts a session at the server in place of one that has gone, and stores its record.
func (s *Server) replace(ctx context.Context, client *Client, lost *Session) error {
	next, err := s.newSession(ctx, lost.key)
	if err != nil {
		return err
	}
	defer next.end(errStopped)
	_, err = next.handshake(ctx, client)
	if err == nil {
		err = s.records.write(ctx, lost.key, record{ID: next.remoteID(), Version: next.version, Used: time.Now()}, s.config.Load().IdleTimeout)
	}
	if err != nil {
		next.terminate(errStopped)
	}
	return err
}
