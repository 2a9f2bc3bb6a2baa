// Package gateway puts agents that cannot be changed behind the PDP. It manages tasks, as A2A 1.0 defines them.
// Each message is decided, held for approval if need be, and sent to its upstream at most once. The answer is stored, so
// that any replica can serve it. Packages a2afront and mcpfront handle the protocols that callers speak.
//
// A task's head is its current state without its events (a [tasks.Task]). Its runner is the replica that works on it.
//
// Errors meant for callers wrap one of package a2a's, or are faults.
package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvalrpc"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/screen"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspector"
	"github.com/agentpdp/agentpdp/internal/listings"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Config holds a Gateway's dependencies. Every field but Permission and Checked is required.
type Config struct {
	Service    *authorize.Service
	Approvals  *approvalrpc.Service
	Inspection *inspector.Service
	Store      store.Store
	Secrets    *secret.Ring
	// Permission is a collection permission that every call needs as well as its skill's.
	Permission string
	// Catalogue returns what the upstreams offer now.
	Catalogue func() *upstream.Catalogue
	// Checked, unless nil, returns when an upstream was last asked what it offers.
	Checked func(upstream string) time.Time
	// Mint makes an upstream's delegated token.
	Mint func(from *identity.Token, upstream, audience string) (string, error)
	Push Pusher
	// StopTimeout is how long a replica that is stopping waits for blocking calls, and for upstreams to answer what it has sent.
	StopTimeout time.Duration
	Now         func() time.Time
	Log         *slog.Logger
}

// Pusher sends push notifications.
type Pusher interface {
	// Check refuses a configuration that could not, or may not, be sent to.
	Check(ctx context.Context, config *a2a.PushConfig) error
	// Announce adds to tx the push notifications for a task's events.
	Announce(tx *store.Tx, t *tasks.Task, events []a2a.Event) error
}

// Gateway serves tasks on one replica. It is safe for concurrent use. Its methods take a token that has been authenticated.
type Gateway struct {
	config   Config
	ledger   *tasks.Ledger
	screener *screen.Screener
	// runner names this replica in the tasks that it works on.
	runner string

	// When the replica stops, draining ends first, which ends callers' streams. Then running ends, which stops runs and
	// blocking calls.
	running, draining          context.Context
	stopRunning, startDraining context.CancelCauseFunc
	// starting keeps a run from starting while Run waits for all runs to end.
	starting sync.RWMutex
	runs     sync.WaitGroup
	// unanswered counts the work that no other replica could take over: blocking calls, and messages that an upstream has not
	// answered.
	unanswered atomic.Int64

	empty emptyListings
}

// New returns a Gateway that holds a lease. The caller must call Run, which renews the lease and takes over orphaned tasks.
func New(ctx context.Context, config Config) (*Gateway, error) {
	g := &Gateway{config: config, runner: rand.Text(), screener: screen.New(config.Service, config.Inspection, config.Log)}
	g.ledger = tasks.New(tasks.Config{Store: config.Store, Secrets: config.Secrets, Announce: config.Push.Announce, Now: config.Now})
	g.running, g.stopRunning = context.WithCancelCause(context.WithoutCancel(ctx))
	g.draining, g.startDraining = context.WithCancelCause(g.running)
	return g, g.ledger.Renew(ctx, g.runner)
}

// Published returns the skills whose permission the policy has.
func (g *Gateway) Published() []*upstream.Skill {
	p := g.config.Service.Policy()
	return slices.DeleteFunc(slices.Clone(g.config.Catalogue().Skills), func(s *upstream.Skill) bool { return p.Permission(s.Permission) == nil })
}

// UsableSkills returns the published skills that a caller could use, whatever Advertise says. The listing is audited.
func (g *Gateway) UsableSkills(ctx context.Context, token *identity.Token) ([]*upstream.Skill, error) {
	skills := g.Published()
	names := make([]string, len(skills))
	for i, s := range skills {
		names[i] = s.Permission
	}
	open, err := g.OpenPermissions(ctx, token, names)
	return slices.DeleteFunc(skills, func(s *upstream.Skill) bool { return !open[s.Permission] }), err
}

// OpenPermissions returns those of the permissions that a caller could use at the gateway. The listing is audited.
func (g *Gateway) OpenPermissions(ctx context.Context, token *identity.Token, names []string) (map[string]bool, error) {
	policy, gate := g.config.Service.Policy(), g.config.Permission
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return policy.Permission(name) == nil })
	if len(names) == 0 || gate != "" && policy.Permission(gate) == nil {
		return nil, nil
	}
	if gate != "" {
		names = append(names, gate)
	}
	slices.Sort(names)
	res, err := listings.ListForGateway(ctx, g.config.Service, token, slices.Compact(names))
	if err != nil {
		return nil, err
	}
	open := map[string]bool{}
	for _, p := range res.GetPermissions() {
		open[p.GetName()] = p.GetAccess() != pdpv1.Access_ACCESS_NEVER
	}
	if gate != "" && !open[gate] {
		return nil, nil
	}
	return open, nil
}

// Skill returns the skill with this id, or nil. If the id could belong to an upstream that has never answered, the error tells
// the caller to try again.
func (g *Gateway) Skill(id string) (*upstream.Skill, error) {
	catalogue := g.config.Catalogue()
	skill := catalogue.Skill(id)
	if skill == nil && catalogue.Unread(id) {
		return nil, fault.Unavailable.Errorf("the upstream has not yet said what it offers; try again shortly")
	}
	return skill, nil
}

// loadOwnTask returns the head of a task that belongs to the caller. Another caller's task is reported as not found.
func (g *Gateway) loadOwnTask(ctx context.Context, token *identity.Token, id a2a.TaskID) (*tasks.Task, error) {
	if id == "" {
		return nil, invalid("the task's id is missing")
	}
	t, err := g.ledger.GetOne(ctx, id)
	if err != nil || t != nil && t.Owner == tasks.OwnerOf(token) {
		return t, err
	}
	if t != nil {
		g.recordRefusal(ctx, token, id, "the task is another caller's")
	}
	return nil, a2a.ErrTaskNotFound
}

// recordRefusal audits a call that was refused without a decision. why must hold nothing that the caller wrote.
func (g *Gateway) recordRefusal(ctx context.Context, token *identity.Token, id a2a.TaskID, why string) {
	// The call is refused whether or not this can be written.
	_ = g.config.Service.RecordFor(ctx, token, &pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_TASK, TaskId: string(id), Event: "refused", Detail: why, Caller: identity.GatewayKey,
	})
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", a2a.ErrInvalidParams, fmt.Sprintf(format, args...))
}

// commit stores a change, and audits each change of state in it. by names who asked for it, if not the task's owner or
// upstream.
func (g *Gateway) commit(ctx context.Context, c *tasks.Change, by string) error {
	// A commit that was cancelled could still be applied, and would then have no audit record. The store bounds the wait.
	if err := g.ledger.Commit(context.WithoutCancel(ctx), c); err != nil {
		return err
	}
	t, was := c.After, a2a.TaskStateUnspecified
	if c.Before != nil {
		was = c.Before.State
	}
	var failures []error
	for _, event := range c.Events {
		update, ok := event.(*a2a.TaskStatusUpdateEvent)
		if !ok || update.Status.State == was {
			continue
		}
		was = update.Status.State
		failures = append(failures, g.config.Service.RecordFor(ctx, t.Claims.Token, &pdpv1.AuditRecord{
			Kind: pdpv1.AuditKind_AUDIT_KIND_TASK, TaskId: string(t.ID), Event: StateName(was), Detail: t.Skill, Permission: t.Permission,
			DecisionId: t.Decision, ApprovalToken: t.Awaited, Caller: cmp.Or(by, identity.GatewayKey),
		}))
	}
	if err := errors.Join(failures...); err != nil {
		// The change is stored, and its record is queued for the journal. Returning an error would leave the task with no
		// runner.
		g.config.Log.ErrorContext(ctx, "a task's transition could not be recorded", "task", t.ID, "error", err)
	}
	return nil
}

// StateName returns a state in one lower-case word, such as input_required.
func StateName(state a2a.TaskState) string {
	return strings.ToLower(strings.TrimPrefix(string(state), "TASK_STATE_"))
}

// status returns the event that moves a task to a state, with a sentence of the gateway's own if there is one.
func status(t *tasks.Task, state a2a.TaskState, text string) a2a.Event {
	if text == "" {
		return a2a.NewStatusUpdateEvent(t, state, nil)
	}
	return a2a.NewStatusUpdateEvent(t, state, a2a.NewMessageForTask(a2a.MessageRoleAgent, t, a2a.NewTextPart(text)))
}
