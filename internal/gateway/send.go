package gateway

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// Send takes a message, and answers once its task has ended or needs something, or at once if the request says so.
func (g *Gateway) Send(ctx context.Context, token *identity.Token, req *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	g.unanswered.Add(1)
	defer g.unanswered.Add(-1)
	s := submission{Gateway: g, token: token, req: req}
	view, err := s.submitAndLoad(ctx)
	if err != nil {
		return nil, err
	}
	if req.Config == nil || !req.Config.ReturnImmediately {
		if err := g.waitForResult(ctx, token, s.change.After, view); err != nil {
			return nil, err
		}
	}
	answer, err := s.answer(ctx, view)
	return answer, explainInterruption(err, s.change.After)
}

// Call is like Send, for a caller who cannot come back to a task that waits for approval. A message that is not granted gives
// a refusal and no task. If ctx ends first, or the replica is stopping, the task is returned in its current state.
func (g *Gateway) Call(ctx context.Context, token *identity.Token, req *a2a.SendMessageRequest) (*a2a.Task, *pdpv1.Refusal, error) {
	g.unanswered.Add(1)
	defer g.unanswered.Add(-1)
	s := submission{Gateway: g, token: token, req: req, refusalOnly: true}
	view, err := s.submitAndLoad(ctx)
	if err != nil || s.refusal != nil {
		return nil, s.refusal, err
	}
	if err := g.waitForResult(ctx, token, s.change.After, view); err != nil && ctx.Err() == nil && !isTemporary(err) {
		return nil, nil, err
	}
	return view.Snapshot(nil), nil, nil
}

// submitAndLoad submits the message, and returns the full task as it is right afterwards.
func (s *submission) submitAndLoad(ctx context.Context) (*tasks.View, error) {
	if err := checkHistory(s.history()); err != nil {
		return nil, err
	}
	if err := s.submit(ctx); err != nil || s.refusal != nil {
		return nil, err
	}
	if s.change.After.Batches == 1 && s.change.Events != nil {
		view := tasks.NewView(s.change.After)
		view.Apply(s.change.Events...)
		return view, nil
	}
	view, err := s.ledger.Load(ctx, s.change.After)
	return view, explainInterruption(err, s.change.After)
}

// explainInterruption rewrites a store outage that comes after a message was accepted, so that the caller does not send it
// again.
func explainInterruption(err error, t *tasks.Task) error {
	return explainUnknownOutcome(err, taskContinuesFormat, t.ID)
}

const taskContinuesFormat = "the task %s goes on and may have run, so get it or subscribe to it, and do not send its message anew"

func (s *submission) history() *int {
	if s.req.Config == nil {
		return nil
	}
	return s.req.Config.HistoryLength
}

func checkHistory(length *int) error {
	if length != nil && *length < 0 {
		return invalid("historyLength must not be negative")
	}
	return nil
}

// answer returns the task, or only the upstream's message if the upstream answered without a task.
func (s *submission) answer(ctx context.Context, view *tasks.View) (a2a.SendMessageResult, error) {
	task := view.Snapshot(s.history())
	if reply := task.Status.Message; task.Status.State == a2a.TaskStateCompleted && reply != nil && len(task.Artifacts) == 0 && s.req.Message.TaskID == "" {
		t, err := s.ledger.GetOne(ctx, task.ID)
		if err != nil {
			return nil, err
		}
		if t != nil && t.Direct {
			direct := *reply
			direct.TaskID = ""
			return &direct, nil
		}
	}
	return task, nil
}

// waitForResult applies new events to view until the task has ended, or needs input or authorization.
func (g *Gateway) waitForResult(ctx context.Context, token *identity.Token, t *tasks.Task, view *tasks.View) error {
	hasResult := func() bool {
		return endsStream(view.Task.Status.State) || view.Task.Status.State == a2a.TaskStateAuthRequired
	}
	if hasResult() {
		return nil
	}
	for events, err := range g.follow(ctx, g.running, token, t) {
		view.Apply(events...)
		if err != nil || hasResult() {
			return err
		}
	}
	return nil
}

// endsStream reports whether a caller's stream ends at this state. A stream stays open while its task waits for authorization.
func endsStream(state a2a.TaskState) bool {
	return state.Terminal() || state == a2a.TaskStateInputRequired
}

// follow yields the events that come after the head t, until the caller is revoked or serving ends.
func (g *Gateway) follow(ctx, serving context.Context, token *identity.Token, t *tasks.Task) iter.Seq2[[]a2a.Event, error] {
	return func(yield func([]a2a.Event, error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(serving, func() { cancel(fault.Unavailable.Errorf("the server is stopping; "+taskContinuesFormat, t.ID)) })()
		for events, err := range g.ledger.Follow(ctx, t) {
			if err != nil && ctx.Err() != nil {
				err = context.Cause(ctx) // A read that was cancelled must not be reported as an outage of the store.
			}
			if revoked, unknown := g.config.Service.Revoked(token); err == nil && (revoked || unknown != nil) {
				events, err = nil, fmt.Errorf("%w: access has been revoked, or can no longer be confirmed; the task %s may have run", a2a.ErrUnauthorized, t.ID)
			}
			if !yield(events, explainInterruption(err, t)) || err != nil {
				return
			}
		}
	}
}

// replyWindow is how long a stream waits to learn whether its upstream answers with a task or with only a message.
const replyWindow = 250 * time.Millisecond

// Stream is like Send, but yields the task and then its updates.
func (g *Gateway) Stream(ctx context.Context, token *identity.Token, req *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		s := submission{Gateway: g, token: token, req: req}
		view, err := s.submitAndLoad(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		t := s.change.After
		if t.Batches == 1 && t.Phase == tasks.Sending || t.Direct {
			if reply := s.directReply(ctx, t); reply != nil {
				yield(reply, nil)
				return
			}
		}
		if yield(view.Snapshot(s.history()), nil) && !endsStream(t.State) {
			g.yieldUpdates(ctx, token, t, endsStream, yield)
		}
	}
}

// directReply returns the upstream's answer if it is a message with no task and arrives within replyWindow, or else nil.
func (s *submission) directReply(ctx context.Context, t *tasks.Task) *a2a.Message {
	if !t.Direct {
		soon, cancel := context.WithTimeout(ctx, replyWindow)
		defer cancel()
		for range s.ledger.Follow(soon, t) {
			break
		}
		t, _ = s.ledger.GetOne(ctx, t.ID)
		if t == nil || !t.Direct {
			return nil
		}
	}
	view, err := s.ledger.Load(ctx, t)
	if err != nil {
		return nil // The stream that follows says what is wrong.
	}
	answer, _ := s.answer(ctx, view)
	reply, _ := answer.(*a2a.Message)
	return reply
}

// Subscribe yields a task that has not ended, and then its changes.
func (g *Gateway) Subscribe(ctx context.Context, token *identity.Token, id a2a.TaskID) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		t, err := g.loadOwnTask(ctx, token, id)
		if err == nil && t.State.Terminal() {
			err = fmt.Errorf("%w: the task has ended", a2a.ErrUnsupportedOperation)
		}
		var view *tasks.View
		if err == nil {
			view, err = g.ledger.Load(ctx, t)
		}
		if err != nil {
			yield(nil, err)
		} else if yield(view.Snapshot(nil), nil) {
			g.yieldUpdates(ctx, token, t, a2a.TaskState.Terminal, yield)
		}
	}
}

// yieldUpdates yields the updates that come after the head t, up to the first whose state satisfies last.
func (g *Gateway) yieldUpdates(ctx context.Context, token *identity.Token, t *tasks.Task, last func(a2a.TaskState) bool, yield func(a2a.Event, error) bool) {
	for events, err := range g.follow(ctx, g.draining, token, t) {
		if err != nil {
			yield(nil, err)
			return
		}
		for _, event := range events {
			if _, history := event.(*a2a.Message); history {
				continue
			}
			if update, ok := event.(*a2a.TaskStatusUpdateEvent); !yield(event, nil) || ok && last(update.Status.State) {
				return
			}
		}
	}
}
