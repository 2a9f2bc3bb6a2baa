package gateway

import (
	"cmp"
	"context"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/screen"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
)

// scopeOf says which pipeline inspects a task, and for whom its findings are recorded.
func (g *Gateway) scopeOf(t *tasks.Task) screen.Scope {
	scope := screen.Scope{Token: t.Claims.Token, Permission: t.Permission, TaskID: string(t.ID)}
	if u := g.config.Catalogue().Upstreams[t.Upstream]; u != nil {
		scope.Pipeline = u.Pipeline
	}
	return scope
}

// inspect returns the request as it may be decided, stored and sent, or the refusal if none of it may be. It notes in t
// what the sender is to be told.
func (s *submission) inspect(ctx context.Context, t *tasks.Task) (*a2a.SendMessageRequest, *pdpv1.Refusal, error) {
	req, notice, refusal, err := s.screener.Message(ctx, s.scopeOf(t), s.req)
	if t.Held == nil { // Otherwise it is the held message that will be sent.
		t.Notice = notice
	}
	return req, refusal, err
}

// reject ends a task whose message was blocked by inspection. Only the message's id is stored.
func (s *submission) reject(ctx context.Context, c tasks.Change, refusal *pdpv1.Refusal) error {
	if s.refusalOnly {
		s.refusal = refusal
		return nil
	}
	if c.Before != nil {
		c.After.Approvals = c.Before.Approvals // They are withdrawn with the task.
	}
	denial := &pdpv1.Decision{Outcome: pdpv1.Outcome_OUTCOME_DENIED, Refusal: refusal}
	c.Events = []a2a.Event{applyDecision(c.After, denial, nil, a2a.TaskStateRejected)}
	if err := s.commitAndRun(ctx, &c, nil, ""); err != nil {
		return err
	}
	s.change = c
	return nil
}

// answerInspection returns the inspection of the upstream's answer. It uses the pipeline that was in force at the first call.
func (r *run) answerInspection() *screen.Answer {
	if r.answer == nil {
		r.answer = r.screener.Answer(r.ctx, r.scopeOf(r.task), r.task)
	}
	return r.answer
}

// inspect replaces the events after the first count with those that can now be passed on.
func (x *translator) inspect(count int) error {
	ready, err := x.run.answerInspection().Pass(x.events[count:])
	x.events = append(x.events[:count], ready...)
	if err != nil && x.run.task.RemoteTask == "" && x.remoteIDs.TaskID != "" {
		// Store the id of the upstream's task, which is needed to cancel that task.
		return cmp.Or(x.run.change(func(t *tasks.Task) []a2a.Event {
			t.RemoteTask = x.remoteIDs.TaskID
			return nil
		}), err)
	}
	return err
}

// flush stores the events that inspection was holding back and can release without more text from the upstream.
func (r *run) flush() error {
	events, err := r.answerInspection().Flush()
	if err != nil || events == nil {
		return err
	}
	return r.changeUnlessEnded(func(*tasks.Task) []a2a.Event { return events })
}
