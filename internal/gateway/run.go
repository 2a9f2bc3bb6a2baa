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
	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

// run is this replica's work on one turn of a task: one message from the caller, and the upstream's answer. It outlives the
// call that began it.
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

	// ctx ends when another run takes the task. active also ends when the task is cancelled, after which the run only
	// cancels the task's approvals and the upstream's task.
	ctx, active             context.Context
	cancelCtx, cancelActive context.CancelFunc
}

var errSuperseded = errors.New("the task has passed to another run")

// commitAndRun commits a change that makes this replica the task's runner, and starts the run. A change that leaves the task
// idle is only committed.
func (g *Gateway) commitAndRun(ctx context.Context, c *tasks.Change, outgoing *a2a.SendMessageRequest, by string) error {
	if c.After.Phase == tasks.Idle {
		return g.commit(ctx, c, by)
	}
	g.starting.RLock()
	defer g.starting.RUnlock()
	if g.running.Err() != nil {
		return errStopping
	}
	r := &run{Gateway: g, task: c.After, bearer: c.After.Claims.Bearer, progressed: time.Now()}
	c.After.Runner, c.After.Run = g.runner, c.After.Run+1
	// toSend says that the change takes a caller's message that is to go to the upstream, now or once it is approved.
	toSend := outgoing != nil && c.After.Phase != tasks.Withdrawing
	if toSend {
		c.After.Tentative = c.After.Phase == tasks.Awaiting
	}
	r.ctx, r.cancelCtx = context.WithCancel(trace.ContextWithSpanContext(g.running, trace.SpanContextFromContext(ctx)))
	r.active, r.cancelActive = context.WithCancel(r.ctx)
	changedByOthers := g.ledger.WatchOutsideChanges(r.ctx, c.After.ID)

	// The commit uses the run's context, so that a caller who disconnects cannot leave a stored task with no runner.
	err := g.commit(r.ctx, c, by)
	unconfirmed := errors.Is(err, store.ErrUnavailable)
	if err != nil && !unconfirmed {
		r.cancelCtx()
		return err
	}
	begin, acknowledged := func() error { return nil }, make(chan struct{})
	switch {
	case unconfirmed && toSend:
		begin = func() error { return r.retract(c) }
	case unconfirmed:
		begin = func() error { return r.retryWhileUnavailable(func() error { return g.commit(r.ctx, c, by) }) }
	case toSend && c.After.Tentative:
		begin = func() error { return r.acknowledge(acknowledged) }
		defer awaitAcknowledgement(acknowledged)
	case toSend:
		r.outgoing = outgoing
	}
	g.runs.Go(func() {
		defer r.cancelCtx()
		if begin() == nil {
			go r.watchForOutsideChanges(changedByOthers, c.After)
			r.work()
		}
	})
	return err
}

// token returns the caller's token with its bearer text, which is never stored with the task.
func (r *run) token() *identity.Token {
	token := *r.task.Claims.Token
	token.Bearer = r.bearer
	return &token
}

// watchForOutsideChanges ends the run's contexts when another run takes the task over or someone cancels it.
func (r *run) watchForOutsideChanges(changedByOthers <-chan struct{}, began *tasks.Task) {
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-changedByOthers:
		}
		var t *tasks.Task
		err := r.retryWhileUnavailable(func() (err error) {
			// Stopping a run cannot be undone, and no replica takes over from a live runner, so confirm the read first.
			t, err = r.ledger.GetOne(r.ctx, began.ID)
			if err == nil && (!isSameRun(began, t) || t.Phase == tasks.Withdrawing) {
				t, err = r.ledger.Confirmed(r.ctx, began.ID)
			}
			return err
		})
		if err == nil && !isSameRun(began, t) {
			r.cancelCtx()
		} else if err == nil && t.Phase == tasks.Withdrawing {
			r.cancelActive()
		}
	}
}

// isSameRun reports whether a later head of a task still belongs to the same run as an earlier one.
func isSameRun(earlier, later *tasks.Task) bool {
	return later != nil && later.Runner == earlier.Runner && later.Run == earlier.Run
}

func (r *run) work() {
	for r.task.Phase != tasks.Idle && r.ctx.Err() == nil {
		var err error
		switch r.task.Phase {
		case tasks.Awaiting, tasks.NeedsFreshToken:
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
			err = r.failTask(err)
		}
		if err != nil {
			if r.ctx.Err() == nil && !errors.Is(err, errSuperseded) {
				r.config.Log.ErrorContext(r.ctx, "a task could not be ended", "task", r.task.ID, "error", err)
			}
			return
		}
	}
}

// isTemporary reports whether err is an outage of the store, the audit trail or the service, and so worth a retry.
func isTemporary(err error) bool {
	return errors.Is(err, store.ErrUnavailable) || errors.Is(err, audit.ErrUnwritable) || fault.KindOf(err) == fault.Unavailable
}

// retryWhileUnavailable calls try until its error is not temporary or the run ends. A task survives an outage of any length.
func (r *run) retryWhileUnavailable(try func() error) error {
	for {
		if err := try(); !isTemporary(err) {
			return err
		}
		if err := sleep.For(r.ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}

func (r *run) reload() error {
	return r.retryWhileUnavailable(func() error {
		t, err := r.ledger.Confirmed(r.ctx, r.task.ID)
		if err != nil {
			return err
		}
		if !isSameRun(r.task, t) {
			return errSuperseded
		}
		r.task = t
		return nil
	})
}

// change applies edit to a copy of the head and commits it. After a conflict it reloads the head and calls edit again, so edit
// must check whether the task has ended meanwhile.
func (r *run) change(edit func(*tasks.Task) []a2a.Event) error {
	for {
		after := *r.task
		c := &tasks.Change{Before: r.task, After: &after, Events: edit(&after), ByRunner: true}
		err := r.retryWhileUnavailable(func() error { return r.commit(r.ctx, c, "") })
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

// changeUnlessEnded is like change, but does not call edit once the task has ended.
func (r *run) changeUnlessEnded(edit func(*tasks.Task) []a2a.Event) error {
	return r.change(func(t *tasks.Task) []a2a.Event {
		if t.State.Terminal() {
			return nil
		}
		return edit(t)
	})
}

// explainFailure returns the text of an error for the caller and for the log, and any events that inspection now releases.
func (r *run) explainFailure(cause error) (why, logged string, rest []a2a.Event) {
	why = "The gateway failed, and its log says why."
	if failure, ok := errors.AsType[*upstream.Error](cause); ok {
		why, cause = failure.Message, cmp.Or(failure.Cause, cause)
	} else if errors.Is(cause, tasks.ErrTooLarge) {
		why = "The agent's output is too large: " + cause.Error() + "."
	}
	if remote := string(r.task.RemoteTask); len(remote) >= 8 { // A shorter id could be any word.
		why = strings.ReplaceAll(why, remote, string(r.task.ID))
	}
	return r.answerInspection().Failure(why, cause)
}

// failTask ends the task, saying why.
func (r *run) failTask(cause error) error {
	why, logged, rest := r.explainFailure(cause)
	r.config.Log.WarnContext(r.ctx, "a task failed", "task", r.task.ID, "upstream", r.task.Upstream, "error", logged)
	end := func(t *tasks.Task) []a2a.Event {
		t.Phase = tasks.Idle
		prepareToEnd(t)
		return append(rest, status(t, a2a.TaskStateFailed, why))
	}
	if err := r.changeUnlessEnded(end); !errors.Is(err, tasks.ErrTooLarge) {
		return err
	}
	rest = nil // A task that is full still has room for its final status alone.
	return r.changeUnlessEnded(end)
}

// upstreamRetryWindow is how long a run goes on trying an upstream that cannot be reached.
const upstreamRetryWindow = 10 * time.Second

// withdraw cancels the approvals and the upstream's task of a task that has ended here.
func (r *run) withdraw() error {
	r.cancelApprovals(r.ctx, r.task, nil)
	ctx, cancelUndelivered := r.ctx, false
	if r.task.Aborted {
		ctx = upstream.ForOperator(ctx)
	}
	for deadline := time.Now().Add(6 * upstreamRetryWindow); r.task.RemoteTask != ""; {
		err := r.cancelRemote(ctx, r.task, r.token())
		failure, refused := errors.AsType[*upstream.Error](err)
		if err == nil || errors.Is(err, a2a.ErrTaskNotCancelable) || errors.Is(err, a2a.ErrTaskNotFound) {
			break
		}
		cancelUndelivered = refused && !failure.Retryable || time.Now().After(deadline)
		if cancelUndelivered {
			r.config.Log.WarnContext(r.ctx, "an upstream could not be told to cancel", "task", r.task.ID, "upstream", r.task.Upstream,
				"error", r.answerInspection().Loggable(err))
			break
		}
		if err := sleep.For(r.ctx, time.Second); err != nil {
			return err
		}
	}
	return r.change(func(t *tasks.Task) []a2a.Event {
		t.Phase, t.Approvals, t.CancelUndelivered = tasks.Idle, nil, cancelUndelivered
		return nil
	})
}
