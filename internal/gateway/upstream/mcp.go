package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

// processStartTimeout is long because a launcher such as npx may first have to download the server.
const processStartTimeout = time.Minute

// mcpAgent is an MCP upstream.
type mcpAgent struct {
	server *mcpclient.Server
	config mcpclient.Config
	// tools has the latest that were read.
	tools atomic.Pointer[[]*Tool]
}

// newMCPAgent takes over the Server of old, which may be nil, if that is for the same endpoint or command. Callers then keep
// their sessions through a change of any other setting. The new settings take effect in replaceWith.
func newMCPAgent(m, old *member, options Options) *mcpAgent {
	c := &m.config
	a := &mcpAgent{config: mcpclient.Config{
		Name: c.Name, URL: c.URL, Command: c.Command, MaxBytes: options.MaxBytes, Sampling: c.Sampling != "", Changed: m.announce,
		Timeout: cmp.Or(c.Timeout, DefaultTimeout), IdleTimeout: cmp.Or(c.IdleTimeout, DefaultIdleTimeout), HandshakeTimeout: options.Timeout,
		Store: options.Store, Secrets: options.Secrets,
	}}
	if c.Command == nil {
		a.config.Transport = mcpTransport{m.link}
	} else {
		a.config.HandshakeTimeout, a.config.Output = processStartTimeout, maskEnvironment(c.Command.Env)
	}
	if before := old.mcp(); before != nil && sameEndpoint(c, &old.config) {
		a.server = before.server
		a.tools.Store(before.tools.Load())
	} else {
		a.server = mcpclient.New(a.config)
	}
	return a
}

func sameEndpoint(a, b *Config) bool {
	return a.URL == b.URL && a.MCP == b.MCP && reflect.DeepEqual(a.Command, b.Command)
}

// mcp returns the member's MCP upstream, or nil if it is an A2A agent or there is no member.
func (m *member) mcp() *mcpAgent {
	if m == nil {
		return nil
	}
	agent, _ := m.source.(*mcpAgent)
	return agent
}

// mcpServer returns the member's MCP server, or nil.
func (m *member) mcpServer() *mcpclient.Server {
	if agent := m.mcp(); agent != nil {
		return agent.server
	}
	return nil
}

// replaceWith retires a member in favour of next, which is nil if the upstream has been removed.
func (m *member) replaceWith(next *member) {
	m.link.close()
	if server := m.mcpServer(); server != nil && server == next.mcpServer() {
		server.Configure(next.mcp().config)
	} else if server != nil {
		server.Retire()
	}
}

// close stops the member's processes, and drops its connections.
func (m *member) close() {
	if server := m.mcpServer(); server != nil {
		server.Close()
	}
	m.link.close()
}

// mcpTransport marks the link's own refusals, such as for a missing credential, as requests that were not sent.
type mcpTransport struct{ link *link }

func (t mcpTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := t.link.RoundTrip(req)
	if refusal, ok := errors.AsType[*Error](err); ok {
		return nil, &mcpclient.Error{Message: refusal.Message, Cause: refusal, NotRun: true}
	}
	return res, err
}

var credentialName = regexp.MustCompile(`(?i)token|secret|passw|credential|(^|_)(api_?)?key$`)

// maskEnvironment takes a process's credentials out of what it says, as a link does with those that it sends.
func maskEnvironment(env map[string]string) func(io.ReadCloser) io.ReadCloser {
	return func(output io.ReadCloser) io.ReadCloser {
		for name, value := range env {
			if credentialName.MatchString(name) {
				output = masked(output, "", value)
			}
		}
		return output
	}
}

func (a *mcpAgent) discover(ctx context.Context) (*Offer, error) {
	profile, list, err := a.server.Discover(ctx, mcpclient.Limit{Items: maxSkills, Bytes: a.config.MaxBytes})
	if err != nil {
		// An operator may see causes, and the addresses in them.
		if failure := ExplainMCP(err); failure.Cause != nil && !errors.Is(failure.Cause, err) {
			err = fmt.Errorf("%w: %w", err, failure.Cause)
		}
		return nil, err
	}
	offer := &Offer{Name: profile.Name, Description: profile.Instructions, Problem: list.Problem}
	for _, definition := range list.Items {
		tool, _ := ParseTool(definition) // The listing withholds a tool that cannot be read, and says why.
		offer.Tools = append(offer.Tools, tool)
		offer.Skills = append(offer.Skills, a2a.AgentSkill{
			ID: tool.Name, Name: cmp.Or(tool.Title, tool.Name), Description: cmp.Or(tool.Description, tool.Name), Tags: []string{"mcp"},
			InputModes: []string{"application/json"}, OutputModes: []string{"text/plain", "application/json"},
		})
	}
	a.tools.Store(&offer.Tools)
	return offer, nil
}

func (a *mcpAgent) inputSchema(name string) jsontext.Value {
	if tools := a.tools.Load(); tools != nil {
		for _, tool := range *tools {
			if tool.Name == name {
				return tool.InputSchema
			}
		}
	}
	return nil
}

// ExplainMCP turns a failure of package mcpclient into a message for a caller, which says whether the call may have run.
func ExplainMCP(err error) *Error {
	if said, ok := errors.AsType[*mcpwire.Error](err); ok && err == error(said) { //nolint:errorlint // A wrapped one is not the call's answer.
		return &Error{Message: "the upstream answered: " + excerpt(said.Message), Cause: err}
	}
	failure, fromClient := errors.AsType[*mcpclient.Error](err)
	explained := &Error{Message: "the upstream's answer does not follow the protocol", Cause: err}
	if own, ok := errors.AsType[*Error](err); ok {
		*explained = *own
	} else if fromClient {
		explained.Message, explained.Cause = failure.Message, failure.Cause
	}
	switch {
	case !fromClient:
	case failure.NotRun:
		explained.Message += ". This call did not run"
	default:
		explained.Message += ". The call may or may not have run"
	}
	return explained
}

// Loggable returns the error and the start of its cause, with no secret in them.
func (e *Error) Loggable() string {
	if e.Cause == nil {
		return e.Message
	}
	return e.Message + ": " + excerpt(e.Cause.Error())
}
