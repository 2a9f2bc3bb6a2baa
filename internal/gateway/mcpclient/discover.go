package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

// Profile is what a server says of itself. Its text has not been inspected. It is never changed.
type Profile struct {
	Name, Instructions string
	Capabilities       mcpwire.Object
	// stateless says that the server speaks the revision that has no handshake.
	stateless bool
	// handshake is the revision that its handshake agreed on, or empty if it has none.
	handshake string
	// keepsSessions says that its handshake gives a session id.
	keepsSessions bool
}

// Offers reports whether the server has a capability, such as "resources".
func (p *Profile) Offers(capability string) bool {
	return p != nil && p.Capabilities.Get(capability) != nil
}

// The gateway's own session is replaced at these ages, because some servers fix their tools when a session or a process
// starts. Replacing it for every Discover would loop for ever with a server that announces a change in each new session.
const (
	maxOwnSessionAge = 50 * time.Second
	maxOwnProcessAge = 10 * time.Minute
)

// Discover reads the server's profile and its tools, as far as the limit.
func (s *Server) Discover(ctx context.Context, limit Limit) (*Profile, *List, error) {
	for retried := false; ; retried = true {
		own, fresh, err := s.ownSession(ctx, true)
		if err != nil {
			return nil, nil, err
		}
		tools := &List{}
		if own.profile.Offers("tools") {
			tools, err = own.List(ctx, gatewayClient(), "tools/list", "tools", limit)
		}
		if err == nil {
			s.profile.Store(own.profile)
			return own.profile, tools, nil
		}
		// A shared process may be serving calls, and is replaced only once it has exited.
		if !s.Shared() {
			own.terminate(errStopped)
		}
		if fresh || retried || ctx.Err() != nil {
			return nil, nil, fmt.Errorf("list the tools: %w", err)
		}
	}
}

// ownSession returns the gateway's own session, and whether it has just been started. renew replaces one that is old.
func (s *Server) ownSession(ctx context.Context, renew bool) (own *Session, fresh bool, err error) {
	config, maxAge := s.config.Load(), maxOwnSessionAge
	if config.Command != nil {
		maxAge = maxOwnProcessAge
	}
	current := func() (own *Session, usable bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		own = s.own
		return own, own != nil && own.life.Err() == nil && (!renew || config.shared() || time.Since(own.began) < maxAge)
	}
	if own, usable := current(); usable {
		return own, false, nil
	}
	own, err = s.openOnce(ctx, "", func(ctx context.Context) (*Session, error) {
		old, usable := current()
		if usable {
			return old, nil
		}
		// The old one goes first, as a process may hold a lock or a port.
		if old != nil {
			old.terminate(errStopped)
		}
		own, err := s.probe(ctx)
		if err != nil {
			return nil, err
		}
		s.mu.Lock()
		s.own = own
		s.mu.Unlock()
		own.watchListChanges(ctx)
		return own, nil
	})
	return own, true, err
}

// probe starts the gateway's own session, and learns which revisions the server speaks. The handshake is tried first
// because a process that speaks both may keep to the revision of the first request that it gets.
func (s *Server) probe(ctx context.Context) (*Session, error) {
	own, err := s.newSession(ctx, sessionKey{})
	if err != nil {
		return nil, err
	}
	own.profile, err = own.handshake(ctx, gatewayClient())
	_, refused := errors.AsType[*mcpwire.Error](err)
	_, failed := errors.AsType[*statusError](err)
	if overHTTP := s.config.Load().Command == nil; err == nil && overHTTP {
		// A failure here only means that the server needs the handshake.
		_, statelessErr := s.sessionless(mcpwire.Stateless).describe(ctx)
		own.profile.stateless = statelessErr == nil
	} else if refused || failed {
		own.version = mcpwire.Stateless
		if profile, statelessErr := own.describe(ctx); statelessErr == nil {
			own.profile, err = profile, nil
		}
	}
	if err != nil {
		own.terminate(errStopped)
		return nil, fmt.Errorf("connect: %w", err)
	}
	return own, nil
}

// describe asks a server that has no handshake for its profile.
func (s *Session) describe(ctx context.Context) (*Profile, error) {
	result, err := s.Call(ctx, gatewayClient(), Request{Method: "server/discover"})
	if err != nil {
		return nil, err
	}
	var versions []string
	if json.Unmarshal(result.Get("supportedVersions"), &versions) != nil || !slices.Contains(versions, mcpwire.Stateless) {
		return nil, errors.New("it does not speak " + mcpwire.Stateless)
	}
	profile := profileOf(result, result.Object("_meta").Object(mcpwire.MetaServerInfo))
	profile.stateless = true
	return profile, nil
}

func profileOf(result, serverInfo mcpwire.Object) *Profile {
	return &Profile{Name: serverInfo.Text("name"), Instructions: result.Text("instructions"), Capabilities: result.Object("capabilities")}
}

// handshake initializes a session that nobody else can use yet.
func (s *Session) handshake(ctx context.Context, client *Client) (*Profile, error) {
	result, err := s.Call(ctx, client, Request{Method: "initialize", Params: mcpwire.Object{
		{Name: "protocolVersion", Value: mcpwire.JSON(min(client.Version, mcpwire.LatestWithHandshake))},
		{Name: "capabilities", Value: s.server.config.Load().capabilities(client).JSON()},
		{Name: "clientInfo", Value: client.info()},
	}})
	if err != nil {
		return nil, err
	}
	version := result.Text("protocolVersion")
	if version == mcpwire.Stateless || !slices.Contains(mcpwire.Versions(), version) {
		return nil, mcpwire.Errorf(mcpwire.CodeUnsupportedVersion, "it wants the revision %.40q of MCP, which the gateway does not speak", version)
	}
	s.version = version
	profile := profileOf(result, result.Object("serverInfo"))
	profile.handshake, profile.keepsSessions = version, s.remoteID() != ""
	return profile, s.send(ctx, &mcpwire.Message{Method: "notifications/initialized"})
}

// Limit bounds a List.
type Limit struct{ Items, Bytes int }

// List is the items on all the pages of a list.
type List struct {
	Items []jsontext.Value
	// Problem, unless empty, says why these are only the first items.
	Problem string
}

// List reads the pages of a list whose items are in the named member of each result. A list that never ends, or that
// passes the limit, gives the items so far.
func (s *Session) List(ctx context.Context, client *Client, method, member string, limit Limit) (*List, error) {
	list, size := &List{}, 0
	var params mcpwire.Object
	seenItems, seenCursors := map[string]bool{}, map[string]bool{}
	for {
		result, err := s.Call(ctx, client, Request{Method: method, Params: params})
		if err != nil {
			return nil, err
		}
		items, err := mcpwire.ParseArray(result.Get(member))
		if err != nil && result.Get(member).Kind() != 'n' {
			return nil, &Error{Message: "the upstream's list does not follow the protocol", Cause: err}
		}
		before := len(list.Items)
		for _, item := range items {
			if seenItems[string(item)] {
				continue
			}
			size += len(item)
			if size > limit.Bytes || len(list.Items) == limit.Items {
				list.Problem = fmt.Sprintf("its %s are past the limit of %d, or of %d bytes, so only the first %d are read", member, limit.Items, limit.Bytes, len(list.Items))
				return list, nil
			}
			seenItems[string(item)], list.Items = true, append(list.Items, item)
		}
		cursor := result.Text("nextCursor")
		if cursor == "" {
			return list, nil
		}
		onlyRepeats := len(items) > 0 && len(list.Items) == before
		if seenCursors[cursor] || onlyRepeats || len(seenCursors) > len(list.Items)+maxEmptyPages {
			list.Problem = fmt.Sprintf("its list of %s does not advance from page to page (nextCursor), so only the first %d are read", member, len(list.Items))
			return list, nil
		}
		seenCursors[cursor], params = true, params.With("cursor", result.Get("nextCursor"))
	}
}

// maxEmptyPages stops a list whose cursor changes for ever while its pages stay empty.
const maxEmptyPages = 8
