// Package upstream owns the agents and MCP servers behind the gateway: what each offers, and how it is called. Both kinds
// are shown as A2A 1.0 agents.
package upstream

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/guards/toolschema"
)

// Catalogue is what the gateway publishes at one moment. It is never changed.
type Catalogue struct {
	// Skills are sorted by ID.
	Skills []*Skill
	// Upstreams has each one that is configured, reachable or not, by name.
	Upstreams map[string]*Upstream
}

// Skill returns the one with this ID, or nil.
func (c *Catalogue) Skill(id string) *Skill {
	if i, found := slices.BinarySearchFunc(c.Skills, id, func(s *Skill, id string) int { return strings.Compare(s.ID, id) }); found {
		return c.Skills[i]
	}
	return nil
}

// Unread reports whether id could be a skill of an upstream that has never said what it offers.
func (c *Catalogue) Unread(id string) bool {
	for name, u := range c.Upstreams {
		if u.Unread && strings.HasPrefix(id, name+"_") {
			return true
		}
	}
	return false
}

// Upstream is one agent or MCP server.
type Upstream struct {
	Name string
	// MCP says that it is an MCP server.
	MCP bool
	// Audience, unless empty, is the audience of the delegated tokens that the upstream is called with.
	Audience string
	// Exchanges says that it can be called only with Caller.Bearer.
	Exchanges bool
	// Pipeline names the inspection of what goes to it and comes back.
	Pipeline string
	// Timeout is Config.Timeout.
	Timeout time.Duration
	Agent   Agent
	// Server is nil unless it is an MCP server. Resources, Prompts and Sampling are as in Config.
	Server                       *mcpclient.Server
	Resources, Prompts, Sampling string
	// Checked is when asking for its card or tools last changed anything (see Pool.Checked), and Problem why the latest
	// try failed, in words fit for an operator.
	Checked time.Time
	Problem string
	// Unread says that this replica has never read the upstream's card or tools.
	Unread bool
	// Changed tells the pool that the upstream has announced a change in what it offers. It does not block. The offer is read
	// again soon, and at most once a second.
	Changed func()
	// Withheld has each skill that it offers, or that the configuration names, and that is not in the catalogue.
	Withheld []Withheld
}

// Withheld is a skill or tool that is not published.
type Withheld struct {
	// Remote is the upstream's own id, cut short and with secrets masked. Reason is fit for an operator.
	Remote, Reason string
	// Pin and Definition are set if a change of the configuration would publish it. Definition has not been screened.
	Pin        string
	Definition []byte
	// Changed says that it is pinned to another definition.
	Changed bool
}

// Skill is an upstream's skill or tool.
type Skill struct {
	// ID is `<upstream>_<id>`, and Remote the upstream's own id.
	ID, Remote string
	Upstream   *Upstream
	Permission string
	Restricted bool
	Advertise  *bool
	// Card describes it, under ID. Tool is the upstream's own description, and nil for an A2A skill.
	Card a2a.AgentSkill
	Tool *Tool
	// Instance, unless nil, builds a decision's data from its arguments.
	Instance *Instance

	// inputs is what Inputs returns, once it has been called.
	inputs atomic.Pointer[toolschema.Place]
}

// Agent calls an upstream. The ids in what it is given and gives are the upstream's own. An error that is not an *Error
// is the context's.
type Agent interface {
	// Send sends a message for the skill with this remote id, once, and yields what comes of it for as long as the
	// upstream goes on answering. An MCP server's result is one Task with no ID, completed or failed.
	Send(ctx context.Context, skill string, req *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error]
	// Follow yields a task as it stands, and then its changes until it ends or needs input.
	Follow(ctx context.Context, id a2a.TaskID) iter.Seq2[a2a.Event, error]
	// Cancel asks for a task to be cancelled.
	Cancel(ctx context.Context, id a2a.TaskID) error
}

// Error is a failed call.
type Error struct {
	// Message is fit for a remote caller: it holds no address and no credential. It can quote the upstream's own error.
	Message string
	// Cause is for the log, and wraps the protocol's error (such as a2a.ErrTaskNotCancelable) if there is one.
	Cause error
	// Retryable says that the same call may succeed later.
	Retryable bool
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

type operatorKey struct{}

// ForOperator lets a Cancel under ctx fall back on the gateway's own credential if a delegated token is unavailable or
// refused. Never use it for a cancellation that a caller can cause: a caller whom the upstream forbids to cancel could then do
// so by letting a token expire.
func ForOperator(ctx context.Context) context.Context {
	return context.WithValue(ctx, operatorKey{}, true)
}
