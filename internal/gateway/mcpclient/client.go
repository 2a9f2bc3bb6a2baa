package mcpclient

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

// Client is the MCP client on whose behalf the gateway speaks to a server.
type Client struct {
	// Caller names the tenant, subject and agent. No session is ever used for two callers.
	Caller string
	// Session names the client's own session with the gateway, and Began is when that started. Both are zero for a client
	// that keeps no session.
	Session string
	Began   time.Time
	// Version is the revision of MCP that the client speaks.
	Version string
	// Info and Capabilities are as the client gave them. Either may be nil.
	Info         jsontext.Value
	Capabilities mcpwire.Object
}

// Stateless reports whether the client speaks the revision that has no handshake.
func (c *Client) Stateless() bool { return c.Version == mcpwire.Stateless }

const gatewayInfo = `{"name":"agentpdp-gateway","version":"1"}`

func (c *Client) info() jsontext.Value {
	if c.Info == nil {
		return jsontext.Value(gatewayInfo)
	}
	return c.Info
}

// gatewayClient is the gateway itself. It claims every capability that a caller could have, because some servers list
// a tool only to a client that can answer the tool's questions.
func gatewayClient() *Client {
	return &Client{Version: mcpwire.LatestWithHandshake, Capabilities: mcpwire.Object{
		{Name: "elicitation", Value: jsontext.Value(`{"form":{},"url":{}}`)}, {Name: "sampling", Value: jsontext.Value("{}")},
	}}
}

// capabilities returns those of a client that the server is told of. Roots are never among them: a filesystem server
// would serve whichever folders the caller named.
func (c *Config) capabilities(client *Client) mcpwire.Object {
	switch {
	case c.shared():
		return nil
	case c.Sampling:
		return client.Capabilities.Only("elicitation", "sampling")
	default:
		return client.Capabilities.Only("elicitation")
	}
}

func (c *Config) shared() bool { return c.Command != nil && c.Command.Shared }

// sessionKey says which session a client uses.
type sessionKey struct{ caller, scope string }

// key chooses the upstream session for a client. Over HTTP, a client that has a session with the gateway gets its own
// upstream session. Otherwise a caller's clients share one session for each set of capabilities, which a handshake fixes.
func (c *Config) key(client *Client) sessionKey {
	if client.Session != "" && c.Command == nil {
		return sessionKey{client.Caller, "session " + client.Session}
	}
	capabilities, scope := c.capabilities(client), "caller"
	for _, name := range []string{"elicitation", "sampling"} {
		if capabilities.Get(name) != nil {
			scope += " " + name
		}
	}
	return sessionKey{client.Caller, scope}
}
