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
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	if req.Config == nil || !req.Config.ReturnImmediately {
		if err := g.settle(ctx, token, s.change.After, view); err != nil {
			return nil, err
		}
	}
	answer, err := s.answer(ctx, view)
	return answer, interrupted(err, s.change.After)
}

// Call is Send for a caller who cannot come back to a task that waits for approval. Unless the message is granted there
// is only its refusal. If ctx ends first, or the replica can wait no longer, the task is returned as it stands.
func (g *Gateway) Call(ctx context.Context, token *identity.Token, req *a2a.SendMessageRequest) (*a2a.Task, *pdpv1.Refusal, error) {
	g.unanswered.Add(1)
	defer g.unanswered.Add(-1)
	s := submission{Gateway: g, token: token, req: req, bare: true}
	view, err := s.view(ctx)
	if err != nil || s.refusal != nil {
		return nil, s.refusal, err
	}
	if err := g.settle(ctx, token, s.change.After, view); err != nil && ctx.Err() == nil && !passing(err) {
		return nil, nil, err
	}
	return view.Snapshot(nil), nil, nil
}

// view submits the message, and returns its task as that leaves it.
func (s *submission) view(ctx context.Context) (*tasks.View, error) {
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
	return view, interrupted(err, s.change.After)
}

// interrupted words an error that comes after a task has taken its message, so that the caller does not send it again.
func interrupted(err error, t *tasks.Task) error {
	return uncertain(err, goesOn, t.ID)
}

const goesOn = "the task %s goes on and may have run, so get it or subscribe to it, and do not send its message anew"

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

// answer returns the task or, if its upstream answered with only a message, that.
func (s *submission) answer(ctx context.Context, view *tasks.View) (a2a.SendMessageResult, error) {
	task := view.Snapshot(s.history())
	if reply := task.Status.Message; task.Status.State == a2a.TaskStateCompleted && reply != nil && len(task.Artifacts) == 0 && s.req.Message.TaskID == "" {
		t, err := s.ledger.One(ctx, task.ID)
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

// settle brings view up to date until the task has ended or needs something.
func (g *Gateway) settle(ctx context.Context, token *identity.Token, t *tasks.Task, view *tasks.View) error {
	settled := func() bool {
		return final(view.Task.Status.State) || view.Task.Status.State == a2a.TaskStateAuthRequired
	}
	if settled() {
		return nil
	}
	for events, err := range g.follow(ctx, g.life, token, t) {
		if view.Apply(events...); err != nil || settled() {
			return err
		}
	}
	return nil
}

// final reports whether a stream ends at a state. One that waits for authorization stays open.
func final(state a2a.TaskState) bool { return state.Terminal() || state == a2a.TaskStateInputRequired }

// follow yields a task's events after a head, for as long as the caller is not revoked and serving has not ended.
func (g *Gateway) follow(ctx, serving context.Context, token *identity.Token, t *tasks.Task) iter.Seq2[[]a2a.Event, error] {
	return func(yield func([]a2a.Event, error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(serving, func() { cancel(fault.Unavailable.Errorf("the server is stopping; "+goesOn, t.ID)) })()
		for events, err := range g.ledger.Follow(ctx, t) {
			if err != nil && ctx.Err() != nil {
				err = context.Cause(ctx) // A read that this cut short is no outage of the store.
			}
			if revoked, unknown := g.config.Service.Revoked(token); err == nil && (revoked || unknown != nil) {
				events, err = nil, fmt.Errorf("%w: access has been revoked, or can no longer be confirmed; the task %s may have run", a2a.ErrUnauthorized, t.ID)
			}
			if !yield(events, interrupted(err, t)) || err != nil {
				return
			}
		}
	}
}

// replyWindow is how long a stream waits to learn whether its upstream answers with a task or with only a message.
const replyWindow = 250 * time.Millisecond

// Stream is Send that yields the task, and then its changes.
func (g *Gateway) Stream(ctx context.Context, token *identity.Token, req *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		s := submission{Gateway: g, token: token, req: req}
		view, err := s.view(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		t := s.change.After
		if t.Batches == 1 && t.Phase == tasks.Sending || t.Direct {
			if reply := s.reply(ctx, t); reply != nil {
				yield(reply, nil)
				return
			}
		}
		g.stream(ctx, token, t, view.Snapshot(s.history()), yield)
	}
}

// reply returns the upstream's answer if that comes soon and is only a message.
func (s *submission) reply(ctx context.Context, t *tasks.Task) *a2a.Message {
	if !t.Direct {
		soon, cancel := context.WithTimeout(ctx, replyWindow)
		defer cancel()
		for range s.ledger.Follow(soon, t) {
			break
		}
		if t, _ = s.ledger.One(ctx, t.ID); t == nil || !t.Direct {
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
		t, err := g.own(ctx, token, id)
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
			g.changes(ctx, token, t, a2a.TaskState.Terminal, yield)
		}
	}
}

func (g *Gateway) stream(ctx context.Context, token *identity.Token, t *tasks.Task, first *a2a.Task, yield func(a2a.Event, error) bool) {
	if yield(first, nil) && !final(t.State) {
		g.changes(ctx, token, t, final, yield)
	}
}

// changes yields a task's updates after a head, up to the first that puts it in a last state.
func (g *Gateway) changes(ctx context.Context, token *identity.Token, t *tasks.Task, last func(a2a.TaskState) bool, yield func(a2a.Event, error) bool) {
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
