package gateway

import (
	"errors"
	"fmt"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/store"
)

// When the store does not confirm the commit of a message, the caller is told that nothing was granted, although the
// commit may stand. Such a message must never be sent. A granted message is sent only by the run that saw its commit
// confirmed. A message that waits for approval can be sent by any replica, so it is stored as tentative at first.

const notSent = "The store did not confirm the last message, so it was not sent to the agent. Send it again."

// acknowledge clears Tentative, once the held message's commit has been confirmed. It closes done when it returns.
func (r *run) acknowledge(done chan<- struct{}) error {
	defer close(done)
	return r.change(func(t *tasks.Task) []a2a.Event {
		t.Tentative = false
		return nil
	})
}

// awaitAcknowledgement delays the answer until Tentative is cleared, so that another replica can take over any task that
// the caller has been told about. The task is stored by now, so if the store is slow the caller is answered all the same.
func awaitAcknowledgement(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(store.Timeout):
	}
}

// dropTentative fails a task that was taken over while its held message was tentative.
func (r *run) dropTentative() error {
	err := r.change(func(t *tasks.Task) []a2a.Event {
		t.Approvals = nil // The caller's retry may be waiting for the same approval, so it must not be withdrawn.
		return nil
	})
	if err != nil {
		return err
	}
	return &upstream.Error{Message: "A replica stopped while it was storing the last message, so it was not sent to the agent. " +
		"Send it again, with a new messageId and no taskId."}
}

// retract undoes a message whose commit was not confirmed. It returns errSuperseded if the task is then no longer this run's.
func (r *run) retract(c *tasks.Change) error {
	isStillStored := func(t *tasks.Task) bool {
		return isSameRun(c.After, t) && t.Turn == c.After.Turn && !t.State.Terminal()
	}
	return r.retryWhileUnavailable(func() error {
		for {
			// This does not wait for the store to recover, so that the message is gone before the caller's retry can succeed.
			t, err := r.ledger.Applied(r.ctx, c)
			if err == nil && isStillStored(t) {
				err = r.commit(r.ctx, undoChange(c, t), "")
			}
			if err == nil {
				t, err = r.ledger.ResolveUnconfirmed(r.ctx, c)
			}
			switch {
			case errors.Is(err, store.ErrConflict) || err == nil && isStillStored(t):
			case err != nil:
				return err
			case !isSameRun(c.After, t):
				return errSuperseded
			default:
				r.task = t
				return nil
			}
		}
	})
}

// undoChange returns the change that removes c's message from the head t. A new task fails, and an older one goes back to
// waiting.
func undoChange(c *tasks.Change, t *tasks.Task) *tasks.Change {
	after, state := *t, a2a.TaskStateFailed
	after.Phase, after.Held, after.Approvals, after.Awaited, after.Tentative = tasks.Idle, nil, nil, "", false
	if was := c.Before; was != nil {
		state, after.Phase, after.Held, after.Approvals, after.Awaited = was.State, was.Phase, was.Held, was.Approvals, was.Awaited
		after.Claims, after.Turn, after.Decision, after.Push, after.Tentative = was.Claims, was.Turn, was.Decision, was.Push, was.Tentative
	}
	return &tasks.Change{Before: t, After: &after, Events: []a2a.Event{status(t, state, notSent)}, Released: c.Message, ByRunner: true}
}

// explainUnknownOutcome replaces the message of a store outage, because the usual message says that nothing was done.
func explainUnknownOutcome(err error, format string, args ...any) error {
	if !errors.Is(err, store.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", fault.Unavailable.Errorf("the store cannot be reached; "+format, args...), err)
}
