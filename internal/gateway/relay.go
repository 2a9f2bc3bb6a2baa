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
)

const (
	// maxGathered is the most events that share a commit, and so that wait in memory.
	maxGathered = 32
	// fullBatch is the size at which a commit takes no more, so that the store can make it in time.
	fullBatch = 1 << 20
)

// send sends the granted message. If the run was taken over, the message may have gone already, so it never goes again.
func (r *run) send() error {
	message := r.outgoing
	if r.outgoing = nil; message == nil && r.task.RemoteTask == "" {
		return &upstream.Error{Message: "The replica that was sending this message stopped before the agent answered. " +
			"The agent may or may not have acted on it, so it has not been sent again."}
	}
	var note string
	if message != nil {
		r.progressed = time.Now()
		r.unanswered.Add(1)
		answered, settle := false, sync.OnceFunc(func() { r.unanswered.Add(-1) })
		defer settle()
		err := r.relay(func() { answered = true; settle() }, func(ctx context.Context, agent upstream.Agent) iter.Seq2[a2a.Event, error] {
			return agent.Send(ctx, r.task.RemoteSkill, message)
		})
		switch {
		case !answered && r.task.RemoteTask != "" && declined(err):
			why, _, _ := r.explain(err)
			note = "The agent did not take the message: " + why
		case err != nil && (!answered || !isPassing(err)):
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
		if t.Phase = tasks.Following; note == "" {
			return nil
		}
		return []a2a.Event{status(t, a2a.TaskStateWorking, note)}
	})
}

// declined reports whether an upstream turned a message away. Its task is none the worse: it may still wait, or have
// ended well meanwhile.
func declined(err error) bool {
	return errors.Is(err, a2a.ErrUnsupportedOperation) || errors.Is(err, a2a.ErrInvalidParams) || errors.Is(err, a2a.ErrUnsupportedContentType)
}

func isPassing(err error) bool {
	failure, ok := errors.AsType[*upstream.Error](err)
	return ok && failure.Passing
}

// resume takes the task up from the upstream, after a broken stream or on another replica's behalf.
func (r *run) resume() error {
	for heard, wait := time.Now(), 50*time.Millisecond; r.task.Phase == tasks.Following; wait = min(2*wait, 2*time.Second) {
		reached := false
		err := r.relay(func() { reached = true }, func(ctx context.Context, agent upstream.Agent) iter.Seq2[a2a.Event, error] {
			return agent.Follow(ctx, r.task.RemoteTask)
		})
		if reached {
			heard = time.Now()
		}
		switch {
		case err != nil && !isPassing(err):
			return err
		case time.Since(heard) > patience:
			return &upstream.Error{Message: "The agent stopped answering, so how the task ended is not known.", Cause: err}
		case r.task.Phase == tasks.Following:
			if err := pause(r.active, wait); err != nil {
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

// relay stores what one call to the upstream yields, until it ends or the task needs no more. It calls heard at each
// batch that has been stored.
func (r *run) relay(heard func(), call func(context.Context, upstream.Agent) iter.Seq2[a2a.Event, error]) error {
	ctx, hangUp := context.WithCancel(r.ctx)
	defer hangUp()
	ctx, u, err := r.agent(ctx, r.task, r.token())
	if err != nil {
		return err
	}
	incoming := pump(ctx, call(ctx, u.Agent))
	x := translator{run: r, followUp: r.task.Phase == tasks.Sending && r.task.RemoteTask != ""}
	halted, giveUp := r.active.Done(), (<-chan time.Time)(nil)
	timeout := cmp.Or(u.Timeout, upstream.DefaultTimeout)
	stalled := time.NewTimer(timeout)
	defer stalled.Stop()
	for {
		// A tool's progress does not come as events, so its client keeps the time. An agent may wait long for a person.
		if stalled.Reset(timeout - time.Since(r.progressed)); u.MCP || r.task.State == a2a.TaskStateAuthRequired {
			stalled.Stop()
		}
		var batch []a2a.Event
		var ended bool
		select {
		case <-stalled.C:
			return &upstream.Error{Message: fmt.Sprintf("The agent showed no progress for %v, so the gateway stopped waiting. "+
				"The agent may have acted on the message.", timeout)}
		case first, open := <-incoming:
			batch, ended, err = gather(first, open, incoming)
		case <-r.incoming().Paused():
			if err := r.flush(); err != nil {
				return err
			}
			continue
		case <-halted:
			if u.MCP || r.task.RemoteTask != "" || r.ctx.Err() != nil {
				return r.active.Err()
			}
			// To cancel the upstream's task, its id must be known.
			halted, giveUp = nil, time.After(patience)
			continue
		case <-giveUp:
			return r.active.Err()
		}
		if failure := r.keep(&x, batch, ended && err == nil && ctx.Err() == nil); failure != nil {
			return failure
		}
		if len(batch) > 0 {
			heard()
		}
		// A whole task comes again with every new connection, so it counts only if it has changed.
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

// pump reads ahead, so that events that arrive during a commit share the next.
func pump(ctx context.Context, events iter.Seq2[a2a.Event, error]) <-chan received {
	incoming := make(chan received, maxGathered)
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

// gather returns next and what else has arrived, and whether the call has ended.
func gather(next received, open bool, incoming <-chan received) (batch []a2a.Event, ended bool, err error) {
	for size := 0; open && next.err == nil; {
		if batch, size = append(batch, next.event), size+tasks.Weight(next.event); len(batch) == maxGathered || size >= fullBatch {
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

// keep stores what a batch of the upstream's events says. ended is whether the upstream has said all that it meant to.
func (r *run) keep(x *translator, batch []a2a.Event, ended bool) error {
	news, err := x.translate(batch, ended)
	if err != nil || len(news.events) == 0 && news.remote == (a2a.TaskInfo{}) {
		return err
	}
	finished := false
	err = r.change(func(t *tasks.Task) []a2a.Event {
		t.RemoteTask, t.RemoteContext = cmp.Or(t.RemoteTask, news.remote.TaskID), cmp.Or(news.remote.ContextID, t.RemoteContext)
		if finished = !t.State.Terminal() && news.state.Terminal(); t.State.Terminal() {
			return nil
		}
		if t.Direct = news.direct; final(news.state) {
			t.Phase = tasks.Idle
		} else if t.RemoteTask != "" {
			t.Phase = tasks.Following
		}
		return news.events
	})
	if err == nil && finished {
		// The transition is on the trail whatever comes of this.
		_, _ = r.config.Service.ReportOutcome(r.ctx, identity.Gateway(nil), &pdpv1.ReportOutcomeRequest{
			DecisionId: r.task.Decision, Succeeded: new(news.state == a2a.TaskStateCompleted),
		})
	}
	return err
}
