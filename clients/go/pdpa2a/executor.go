package pdpa2a

import (
	"context"
	"errors"
	"iter"
	"maps"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
)

var errNotAdmitted = errors.New("pdpa2a: the caller is not known here; cluster mode is not supported")

// executor decides on a message and hands it to its skill.
type executor struct{ *Agent }

func (e *executor) Execute(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		in, ok := admittedFrom(ctx)
		if !ok {
			yield(nil, errNotAdmitted)
			return
		}
		if grant := e.decide(ctx, in, call, yield); grant != nil {
			e.run(pdp.WithGrant(ctx, grant), e.skills[in.skill], call, yield)
		}
	}
}

// decide returns the grant once the task is working, and nil if nothing more may be yielded.
func (e *executor) decide(ctx context.Context, in admitted, call *a2asrv.ExecutorContext, yield func(a2a.Event, error) bool) *pdp.Grant {
	e.deciding.Store(call.TaskID, true)
	defer e.deciding.Delete(call.TaskID)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	send := func(event a2a.Event) bool {
		if ctx.Err() != nil || !yield(event, nil) {
			stop()
		}
		return ctx.Err() == nil
	}

	// The message is read here, as the skill will get it: the agent's own interceptors may have changed it.
	attempt := pdp.Attempt{Action: e.actions[in.skill], AccessToken: in.token}
	var err error
	if attempt.Arguments, err = a2awire.Arguments(call.Message); err == nil {
		attempt.Call, err = a2awire.Call(in.skill, &a2a.SendMessageRequest{Message: call.Message, Metadata: call.Metadata})
	}
	if err != nil {
		yield(nil, err)
		return nil
	}
	if call.StoredTask == nil {
		task := a2a.NewSubmittedTask(call, call.Message)
		task.Metadata = map[string]any{skillKey: in.skill, ownerKey: in.owner}
		if !send(task) {
			return nil
		}
	}
	grant, refusal := e.guard.AuthorizeAndWait(ctx, attempt, func(pending *pdp.Refusal) {
		send(a2awire.RefusalEvent(call, a2a.TaskStateAuthRequired, pending))
	})
	switch {
	case refusal.GetStatus() >= http.StatusInternalServerError:
		send(a2awire.RefusalEvent(call, a2a.TaskStateFailed, refusal))
	case refusal != nil:
		send(a2awire.RefusalEvent(call, a2a.TaskStateRejected, refusal))
	case send(a2a.NewStatusUpdateEvent(call, a2a.TaskStateWorking, nil)):
		return grant
	default:
		e.guard.Report(ctx, grant, false)
	}
	return nil
}

func (e *executor) run(ctx context.Context, skill Skill, call *a2asrv.ExecutorContext, yield func(a2a.Event, error) bool) {
	var state a2a.TaskState
	defer func() {
		e.guard.Report(ctx, pdp.GrantFrom(ctx), state == a2a.TaskStateCompleted || state == a2a.TaskStateInputRequired)
	}()
	for event, err := range skill.Executor.Execute(ctx, call) {
		if err != nil {
			yield(nil, err)
			return
		}
		for _, update := range asUpdates(call, event) {
			if status, ok := update.(*a2a.TaskStatusUpdateEvent); ok {
				state = status.Status.State
			}
			if !yield(update, nil) {
				return
			}
		}
	}
}

// asUpdates returns what a skill's event means for a task that already exists, and keeps the guard's metadata as it is.
func asUpdates(call *a2asrv.ExecutorContext, event a2a.Event) []a2a.Event {
	var updates []a2a.Event
	var status a2a.TaskStatusUpdateEvent
	switch event := event.(type) {
	case *a2a.Message:
		status = *a2a.NewStatusUpdateEvent(call, a2a.TaskStateCompleted, event)
	case *a2a.Task:
		for _, artifact := range event.Artifacts {
			updates = append(updates, &a2a.TaskArtifactUpdateEvent{TaskID: call.TaskID, ContextID: call.ContextID, Artifact: artifact})
		}
		status = *a2a.NewStatusUpdateEvent(call, event.Status.State, event.Status.Message)
		if status.Metadata = event.Metadata; status.Status.State == a2a.TaskStateSubmitted {
			status.Status.State = a2a.TaskStateWorking
		}
	case *a2a.TaskStatusUpdateEvent:
		status = *event
	default:
		return []a2a.Event{event}
	}
	status.Metadata = maps.Clone(status.Metadata)
	delete(status.Metadata, skillKey)
	delete(status.Metadata, ownerKey)
	return append(updates, &status)
}

// Cancel ends the execution's context, by which the guard knows to cancel an approval that it is waiting for.
func (e *executor) Cancel(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	in, _ := admittedFrom(ctx)
	skill, known := e.skills[in.skill]
	if _, deciding := e.deciding.Load(call.TaskID); deciding || !known {
		return a2asrv.AgentExecutorFunc(nil).Cancel(ctx, call)
	}
	return skill.Executor.Cancel(ctx, call)
}

func (e *executor) Cleanup(ctx context.Context, call *a2asrv.ExecutorContext, result a2a.SendMessageResult, err error) {
	in, _ := admittedFrom(ctx)
	if cleaner, ok := e.skills[in.skill].Executor.(a2asrv.AgentExecutionCleaner); ok {
		cleaner.Cleanup(ctx, call, result, err)
	}
}
