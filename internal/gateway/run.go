package gateway

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/screen"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// run is this replica's work on one turn of a task. It outlives the call that began it.
type run struct {
	*Gateway
	// task is the latest head that the run knows. Only the run's own goroutine uses it.
	task *tasks.Task
	// outgoing is a message that has been granted here and not sent. A run that was taken over has none.
	outgoing *a2a.SendMessageRequest
	// progressed is when the upstream last showed that it is at work on the task.
	progressed time.Time
	answer     *screen.Answer
	// bearer is the token that began this turn. It is never stored, so a run that was taken over has none.
	bearer identity.Bearer

	// ctx ends when the task is no longer this run's, and active when it is only to be withdrawn.
	ctx, active context.Context
	quit, halt  context.CancelFunc
}

var errSuperseded = errors.New("the task has passed to another run")

// hand commits a change that makes this replica the task's runner, unless it leaves the task idle, and starts the run.
func (g *Gateway) hand(ctx context.Context, c *tasks.Change, outgoing *a2a.SendMessageRequest, by string) error {
	if c.After.Phase == tasks.Idle {
		return g.commit(ctx, c, by)
	}
	g.starting.RLock()
	defer g.starting.RUnlock()
	if g.life.Err() != nil {
		return errStopping
	}
	r := &run{Gateway: g, task: c.After, bearer: c.After.Claims.Bearer, progressed: time.Now()}
	c.After.Runner, c.After.Run = g.runner, c.After.Run+1
	// toSend says that the change takes a caller's message that is to go to the upstream, now or once it is approved.
	toSend := outgoing != nil && c.After.Phase != tasks.Withdrawing
	if toSend {
		c.After.Tentative = c.After.Phase == tasks.Awaiting
	}
	r.ctx, r.quit = context.WithCancel(trace.ContextWithSpanContext(g.life, trace.SpanContextFromContext(ctx)))
	r.active, r.halt = context.WithCancel(r.ctx)
	disturbed := g.ledger.Disturbed(r.ctx, c.After.ID)

	// A caller who hangs up must not leave a task that is stored, and that nobody runs.
	err := g.commit(r.ctx, c, by)
	unsure := errors.Is(err, store.ErrUnavailable)
	if err != nil && !unsure {
		r.quit()
		return err
	}
	begin, acknowledged := func() error { return nil }, make(chan struct{})
	switch {
	case unsure && toSend:
		begin = func() error { return r.retract(c) }
	case unsure:
		begin = func() error { return r.persist(func() error { return g.commit(r.ctx, c, by) }) }
	case toSend && c.After.Tentative:
		begin = func() error { return r.acknowledge(acknowledged) }
		defer awaitAcknowledgement(acknowledged)
	case toSend:
		r.outgoing = outgoing
	}
	g.runs.Go(func() {
		defer r.quit()
		if begin() == nil {
			go r.watch(disturbed, c.After)
			r.work()
		}
	})
	return err
}

// token returns the caller's, with the text that a head loses when it is read again from the store.
func (r *run) token() *identity.Token {
	token := *r.task.Claims.Token
	token.Bearer = r.bearer
	return &token
}

// watch ends the run's contexts when someone else changes the task.
func (r *run) watch(disturbed <-chan struct{}, began *tasks.Task) {
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-disturbed:
		}
		var t *tasks.Task
		err := r.persist(func() (err error) {
			// Neither of these can be undone, and nobody takes over from a runner that lives.
			if t, err = r.ledger.One(r.ctx, began.ID); err == nil && (!continues(began, t) || t.Phase == tasks.Withdrawing) {
				t, err = r.ledger.Confirmed(r.ctx, began.ID)
			}
			return err
		})
		if err == nil && !continues(began, t) {
			r.quit()
		} else if err == nil && t.Phase == tasks.Withdrawing {
			r.halt()
		}
	}
}

// continues reports whether a later head is still that of the same run.
func continues(earlier, later *tasks.Task) bool {
	return later != nil && later.Runner == earlier.Runner && later.Run == earlier.Run
}

func (r *run) work() {
	for r.task.Phase != tasks.Idle && r.ctx.Err() == nil {
		var err error
		switch r.task.Phase {
		case tasks.Awaiting, tasks.Stale:
			err = r.await()
		case tasks.Sending:
			err = r.send()
		case tasks.Following:
			err = r.resume()
		default:
			err = r.withdraw()
		}
		switch {
		case err == nil || r.ctx.Err() != nil:
		case errors.Is(err, errSuperseded):
			return
		case r.active.Err() != nil && r.task.Phase != tasks.Withdrawing:
			err = r.reload()
		default:
			err = r.fail(err)
		}
		if err != nil {
			if r.ctx.Err() == nil && !errors.Is(err, errSuperseded) {
				r.config.Log.ErrorContext(r.ctx, "a task could not be ended", "task", r.task.ID, "error", err)
			}
			return
		}
	}
}

// passing reports whether the PDP itself will get over an error.
func passing(err error) bool {
	return errors.Is(err, store.ErrUnavailable) || errors.Is(err, audit.ErrUnwritable) || fault.KindOf(err) == fault.Unavailable
}

// persist tries until the PDP is no longer unavailable. A task waits out an outage of any length.
func (r *run) persist(try func() error) error {
	for {
		if err := try(); !passing(err) {
			return err
		}
		if err := pause(r.ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *run) reload() error {
	return r.persist(func() error {
		t, err := r.ledger.Confirmed(r.ctx, r.task.ID)
		if err != nil {
			return err
		}
		if !continues(r.task, t) {
			return errSuperseded
		}
		r.task = t
		return nil
	})
}

// change commits what edit makes of a copy of the head, again if someone else's change comes between. That can have
// ended the task, so edit must look.
func (r *run) change(edit func(*tasks.Task) []a2a.Event) error {
	for {
		after := *r.task
		c := &tasks.Change{Before: r.task, After: &after, Events: edit(&after), ByRunner: true}
		err := r.persist(func() error { return r.commit(r.ctx, c, "") })
		if err == nil {
			r.task = &after
			return nil
		}
		if errors.Is(err, store.ErrConflict) {
			err = r.reload()
		}
		if err != nil {
			return err
		}
	}
}

// explain is screen.Answer.Failure for any error.
func (r *run) explain(cause error) (why, logged string, rest []a2a.Event) {
	why = "The gateway failed, and its log says why."
	if failure, ok := errors.AsType[*upstream.Error](cause); ok {
		why, cause = failure.Message, cmp.Or(failure.Cause, cause)
	} else if errors.Is(cause, tasks.ErrTooLarge) {
		why = "The agent's output is too large: " + cause.Error() + "."
	}
	if remote := string(r.task.RemoteTask); len(remote) >= 8 { // A shorter id could be any word.
		why = strings.ReplaceAll(why, remote, string(r.task.ID))
	}
	return r.incoming().Failure(why, cause)
}

// fail ends the task, saying why.
func (r *run) fail(cause error) error {
	why, logged, rest := r.explain(cause)
	r.config.Log.WarnContext(r.ctx, "a task failed", "task", r.task.ID, "upstream", r.task.Upstream, "error", logged)
	end := func(t *tasks.Task) []a2a.Event {
		if t.State.Terminal() {
			return nil
		}
		t.Phase = tasks.Idle
		abandon(t)
		return append(rest, status(t, a2a.TaskStateFailed, why))
	}
	if err := r.change(end); !errors.Is(err, tasks.ErrTooLarge) {
		return err
	}
	rest = nil // There is always room for the last word alone.
	return r.change(end)
}

// patience is how long a run goes on trying an upstream that cannot be reached.
const patience = 10 * time.Second

// withdraw cancels what a task that has ended has left open elsewhere.
func (r *run) withdraw() error {
	r.cancelApprovals(r.ctx, r.task, nil)
	ctx, untold := r.ctx, false
	if r.task.Aborted {
		ctx = upstream.ForOperator(ctx)
	}
	for deadline := time.Now().Add(6 * patience); r.task.RemoteTask != ""; {
		err := r.cancelRemote(ctx, r.task, r.token())
		failure, refused := errors.AsType[*upstream.Error](err)
		if err == nil || errors.Is(err, a2a.ErrTaskNotCancelable) || errors.Is(err, a2a.ErrTaskNotFound) {
			break
		}
		if untold = refused && !failure.Passing || time.Now().After(deadline); untold {
			r.config.Log.WarnContext(r.ctx, "an upstream could not be told to cancel", "task", r.task.ID, "upstream", r.task.Upstream,
				"error", r.incoming().Loggable(err))
			break
		}
		if err := pause(r.ctx, time.Second); err != nil {
			return err
		}
	}
	return r.change(func(t *tasks.Task) []a2a.Event {
		t.Phase, t.Approvals, t.Untold = tasks.Idle, nil, untold
		return nil
	})
}
