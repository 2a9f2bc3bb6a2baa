package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/sleep"
)

const (
	// maxBatchEvents is the most events in one commit. It also bounds the events that wait in memory.
	maxBatchEvents = 32
	// maxBatchBytes is the size at which a batch is closed, so that the store can commit it within its timeout.
	maxBatchBytes = 1 << 20
)

// send sends the granted message. A run that took the task over never sends, because the message may have been sent already.
func (r *run) send() error {
	message := r.outgoing
	r.outgoing = nil
	if message == nil && r.task.RemoteTask == "" {
		return &upstream.Error{Message: "The replica that was sending this message stopped before the agent answered. " +
			"The agent may or may not have acted on it, so it has not been sent again."}
	}
	var note string
	if message != nil {
		r.progressed = time.Now()
		r.unanswered.Add(1)
		answered, markAnswered := false, sync.OnceFunc(func() { r.unanswered.Add(-1) })
		defer markAnswered()
		err := r.relay(func() { answered = true; markAnswered() }, func(ctx context.Context, agent upstream.Agent) iter.Seq2[a2a.Event, error] {
			return agent.Send(ctx, r.task.RemoteSkill, message)
		})
		switch {
		case !answered && r.task.RemoteTask != "" && isMessageRejected(err):
			why, _, _ := r.explainFailure(err)
			note = "The agent did not take the message: " + why
		case err != nil && (!answered || !isRetryable(err)):
			return err
		case r.task.Phase != tasks.Sending:
			return nil
		case r.task.RemoteTask == "":
			return &upstream.Error{Message: "The agent gave no answer.", Cause: err}
		}
	}
	return r.change(func(t *tasks.Task) []a2a.Event {
		if t.Phase != tasks.Sending {
			return nil
		}
		t.Phase = tasks.Following
		if note == "" {
			return nil
		}
		return []a2a.Event{status(t, a2a.TaskStateWorking, note)}
	})
}

// isMessageRejected reports whether an upstream refused a message without failing its task. That task may still be waiting for
// input, or may have completed.
func isMessageRejected(err error) bool {
	return errors.Is(err, a2a.ErrUnsupportedOperation) || errors.Is(err, a2a.ErrInvalidParams) || errors.Is(err, a2a.ErrUnsupportedContentType)
}

func isRetryable(err error) bool {
	failure, ok := errors.AsType[*upstream.Error](err)
	return ok && failure.Retryable
}

// resume follows the upstream's task again, after a stream broke or after this replica took the task over.
func (r *run) resume() error {
	for lastAnswer, wait := time.Now(), 50*time.Millisecond; r.task.Phase == tasks.Following; wait = min(2*wait, 2*time.Second) {
		reached := false
		err := r.relay(func() { reached = true }, func(ctx context.Context, agent upstream.Agent) iter.Seq2[a2a.Event, error] {
			return agent.Follow(ctx, r.task.RemoteTask)
		})
		if reached {
			lastAnswer = time.Now()
		}
		switch {
		case err != nil && !isRetryable(err):
			return err
		case time.Since(lastAnswer) > upstreamRetryWindow:
			return &upstream.Error{Message: "The agent stopped answering, so how the task ended is not known.", Cause: err}
		case r.task.Phase == tasks.Following:
			if err := sleep.For(r.active, wait); err != nil {
				return err
			}
		}
	}
	return nil
}

type received struct {
	event a2a.Event
	err   error
}

// relay stores the events of one call to the upstream, until the call ends or the task needs no more. It calls onStored after
// each batch has been stored.
func (r *run) relay(onStored func(), call func(context.Context, upstream.Agent) iter.Seq2[a2a.Event, error]) error {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	ctx, u, err := r.upstreamFor(ctx, r.task, r.token())
	if err != nil {
		return err
	}
	incoming := readAhead(ctx, call(ctx, u.Agent))
	x := translator{run: r, followUp: r.task.Phase == tasks.Sending && r.task.RemoteTask != ""}
	cancelled, giveUp := r.active.Done(), (<-chan time.Time)(nil)
	timeout := cmp.Or(u.Timeout, upstream.DefaultTimeout)
	stalled := time.NewTimer(timeout)
	defer stalled.Stop()
	for {
		// The MCP client times tool calls itself, since it alone sees their progress. An agent that waits for a person is not
		// timed.
		stalled.Reset(timeout - time.Since(r.progressed))
		if u.MCP || r.task.State == a2a.TaskStateAuthRequired {
			stalled.Stop()
		}
		var batch []a2a.Event
		var ended bool
		select {
		case <-stalled.C:
			return &upstream.Error{Message: fmt.Sprintf("The agent showed no progress for %v, so the gateway stopped waiting. "+
				"The agent may have acted on the message.", timeout)}
		case first, open := <-incoming:
			batch, ended, err = collectBatch(first, open, incoming)
		case <-r.answerInspection().Paused():
			if err := r.flush(); err != nil {
				return err
			}
			continue
		case <-cancelled:
			if u.MCP || r.task.RemoteTask != "" || r.ctx.Err() != nil {
				return r.active.Err()
			}
			// Wait a little longer for the id of the upstream's task, which is needed to cancel that task.
			cancelled, giveUp = nil, time.After(upstreamRetryWindow)
			continue
		case <-giveUp:
			return r.active.Err()
		}
		if failure := r.storeBatch(&x, batch, ended && err == nil && ctx.Err() == nil); failure != nil {
			return failure
		}
		if len(batch) > 0 {
			onStored()
		}
		// The upstream repeats the whole task on every new connection, so that counts as progress only if it has changed.
		if len(x.events) > 0 || slices.ContainsFunc(batch, isUpdate) {
			r.progressed = time.Now()
		}
		if ended || r.task.Phase == tasks.Idle || r.task.Phase == tasks.Withdrawing {
			return err
		}
	}
}

func isUpdate(event a2a.Event) bool {
	_, whole := event.(*a2a.Task)
	return !whole
}

// readAhead reads events in a goroutine, so that those that arrive during one commit can be stored together in the next.
func readAhead(ctx context.Context, events iter.Seq2[a2a.Event, error]) <-chan received {
	incoming := make(chan received, maxBatchEvents)
	go func() {
		defer close(incoming)
		for event, err := range events {
			select {
			case incoming <- received{event, err}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return incoming
}

// collectBatch returns next and any further events that have already arrived, and reports whether the call has ended.
func collectBatch(next received, open bool, incoming <-chan received) (batch []a2a.Event, ended bool, err error) {
	for size := 0; open && next.err == nil; {
		batch, size = append(batch, next.event), size+tasks.EstimateSize(next.event)
		if len(batch) == maxBatchEvents || size >= maxBatchBytes {
			return batch, false, nil
		}
		select {
		case next, open = <-incoming:
		default:
			return batch, false, nil
		}
	}
	return batch, true, next.err
}

// storeBatch translates and stores a batch of the upstream's events. ended says that the call has finished without an error.
func (r *run) storeBatch(x *translator, batch []a2a.Event, ended bool) error {
	translation, err := x.translate(batch, ended)
	if err != nil || len(translation.events) == 0 && translation.remote == (a2a.TaskInfo{}) {
		return err
	}
	finished := false
	err = r.change(func(t *tasks.Task) []a2a.Event {
		t.RemoteTask, t.RemoteContext = cmp.Or(t.RemoteTask, translation.remote.TaskID), cmp.Or(translation.remote.ContextID, t.RemoteContext)
		finished = !t.State.Terminal() && translation.state.Terminal()
		if t.State.Terminal() {
			return nil
		}
		t.Direct = translation.direct
		if endsStream(translation.state) {
			t.Phase = tasks.Idle
		} else if t.RemoteTask != "" {
			t.Phase = tasks.Following
		}
		return translation.events
	})
	if err == nil && finished {
		// The error is ignored, because the change of state has already been audited.
		_, _ = r.config.Service.ReportOutcome(r.ctx, identity.Gateway(nil), &pdpv1.ReportOutcomeRequest{
			DecisionId: r.task.Decision, Succeeded: new(translation.state == a2a.TaskStateCompleted),
		})
	}
	return err
}
