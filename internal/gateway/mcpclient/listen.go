package mcpclient

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

// Deliver takes a message that belongs to no call, and reports whether it had room for it. It must not block.
type Deliver func(from *Session, message *mcpwire.Message) bool

// Listen gives deliver what the server sends in a client's session outside any call, and the changes of its prompts
// and resources. It returns at once, and listens until ctx ends. It starts no session.
func (s *Server) Listen(ctx context.Context, client *Client, deliver Deliver) {
	config := s.config.Load()
	key, l := config.key(client), &deliver
	s.mu.Lock()
	if s.listeners[key] == nil {
		s.listeners[key] = map[*Deliver]bool{}
	}
	s.listeners[key][l] = true
	s.mu.Unlock()
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.listeners[key], l)
		if len(s.listeners[key]) == 0 {
			delete(s.listeners, key)
		}
	})
	if config.Command == nil {
		go s.follow(ctx, client, key)
	}
}

// Subscribe asks the server for updates of resources on behalf of a stateless client, and returns the URIs that the
// server took. Updates go to deliver until ctx ends. The client must be listening too.
func (s *Server) Subscribe(ctx context.Context, client *Client, uris []string, deliver Deliver) (taken []string) {
	// A failure leaves the URIs that were not taken out of the result.
	_ = s.ForListing(ctx, client, func(session *Session) (err error) {
		if session.Stateless() {
			taken = session.listenFor(ctx, client, uris, deliver)
		} else {
			taken, err = session.subscribe(ctx, client, uris)
		}
		return err
	})
	return taken
}

// subscribe makes subscriptions that last as long as the session, which other clients of the same caller may be using.
func (s *Session) subscribe(ctx context.Context, client *Client, uris []string) (taken []string, err error) {
	for _, uri := range uris {
		_, err := s.Call(ctx, client, Request{Method: mcpwire.Subscribe, Params: mcpwire.Object{{Name: "uri", Value: mcpwire.JSON(uri)}}})
		if errors.Is(err, ErrSessionLost) {
			return nil, err
		} else if err == nil {
			taken = append(taken, uri)
		}
	}
	context.AfterFunc(ctx, s.holdStream(ctx))
	return taken, nil
}

// listenFor subscribes at a stateless server, until ctx ends.
func (s *Session) listenFor(ctx context.Context, client *Client, uris []string, deliver Deliver) (taken []string) {
	wanted := mcpwire.JSON(map[string][]string{"resourceSubscriptions": uris})
	x := s.Start(ctx, client, Request{Method: mcpwire.Listen, Params: mcpwire.Object{{Name: "notifications", Value: wanted}}})
	context.AfterFunc(ctx, x.Close)
	// The first message acknowledges the subscription.
	select {
	case first := <-x.messages:
		params, _ := mcpwire.ParseObject(first.Params)
		_ = json.Unmarshal(params.Object("notifications").Get("resourceSubscriptions"), &taken) // If it is absent, none was taken.
	case <-x.done:
	case <-time.After(s.server.config.Load().HandshakeTimeout):
	}
	go func() {
		for {
			select {
			case message := <-x.messages:
				deliver(s, message)
			case <-x.done:
				return
			}
		}
	}()
	return slices.DeleteFunc(taken, func(uri string) bool { return !slices.Contains(uris, uri) })
}

// follow holds the stream of a client's HTTP session open, whichever replica starts that session and whenever it does.
func (s *Server) follow(ctx context.Context, client *Client, key sessionKey) {
	started := s.records.store.Watch(ctx, s.records.name(key))
	for ctx.Err() == nil {
		release := func() {}
		if session := s.Existing(ctx, client); session != nil && session.remoteID() != "" {
			release = session.holdStream(ctx)
		}
		select {
		case <-started:
		case <-ctx.Done():
		}
		release()
	}
}

func (s *Server) hasListener(key sessionKey) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.listeners[key]) > 0
}

// broadcast gives a message to the listeners of a session, and reports whether one took it. A request goes to only
// one. What the gateway's own session announces concerns the whole server, so it goes to every listener.
func (s *Server) broadcast(from *Session, message *mcpwire.Message) (taken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	groups := map[sessionKey]map[*Deliver]bool{from.key: s.listeners[from.key]}
	if from.key == (sessionKey{}) && message.Params == nil && !message.IsRequest() {
		groups = s.listeners
	}
	for _, group := range groups {
		for deliver := range group {
			taken = (*deliver)(from, message) || taken
			if taken && message.IsRequest() {
				return true
			}
		}
	}
	return taken
}

// watchListChanges has the gateway's own session listen for changes of the server's lists, for as long as it lasts.
func (s *Session) watchListChanges(ctx context.Context) {
	var wanted mcpwire.Object
	for _, list := range []string{"tools", "prompts", "resources"} {
		if s.profile.Capabilities.Object(list).Get("listChanged").Kind() == 't' {
			wanted = wanted.With(list+"ListChanged", jsontext.Value("true"))
		}
	}
	switch {
	case wanted == nil:
	case s.remoteID() != "":
		s.openStream()
	case s.Stateless() || s.profile.stateless:
		listening := s
		if !s.Stateless() {
			// The server gives no session ids, so only the stateless revision has a stream to listen on.
			listening = &Session{server: s.server, version: mcpwire.Stateless, life: s.life, end: s.end}
		}
		listening.start(ctx, gatewayClient(), Request{Method: mcpwire.Listen, Params: mcpwire.Object{{Name: "notifications", Value: wanted.JSON()}}}, false)
	}
}
