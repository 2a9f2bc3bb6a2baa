package screen

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

const (
	// maxHeldBytes bounds the events of a task that wait in memory for their text to pass.
	maxHeldBytes = 64 << 20
	// flushDelay is how long an upstream must be silent before the held events are flushed.
	flushDelay = 200 * time.Millisecond
)

// NoticeKey is in the metadata of the part that tells an A2A caller what was redacted.
const NoticeKey = "agentpdp/redacted"

var errBlocked = errors.New("inspection blocked the answer")

// Answer inspects the events that an upstream gives for a task during one run. Events that it holds back stay in memory across
// a broken stream, and are read from the upstream again after a takeover. It is not safe for concurrent use.
type Answer struct {
	*inspection
	screener *Screener
	scope    Scope
	task     a2a.TaskInfo
	// notice says what was redacted from the caller's own message, until it has been passed to the caller.
	notice    string
	messages  *queue
	artifacts map[a2a.ArtifactID]*queue
	// order has the artifacts' ids in order of arrival, which is the order in which they are released.
	order []a2a.ArtifactID
	// stored has the stored artifacts, while the upstream's full task is being compared with them.
	stored map[a2a.ArtifactID]*a2a.Artifact
	// state is the latest task state that was passed on.
	state a2a.TaskState
	held  int
	// flushed says that nothing has come since Flush.
	flushed  bool
	recorded map[inspect.Finding]bool
}

// Answer starts the inspection of an upstream's answer to a task, under the pipeline that is now in force.
func (s *Screener) Answer(ctx context.Context, scope Scope, task *tasks.Task) *Answer {
	return &Answer{
		inspection: s.inspection(ctx, scope), screener: s, scope: scope, task: task.TaskInfo(), state: task.State, notice: task.Notice,
		artifacts: map[a2a.ArtifactID]*queue{}, recorded: map[inspect.Finding]bool{},
	}
}

// Pass takes events of the gateway's task, and returns those that can now be passed on. An error ends the task.
func (in *Answer) Pass(events []a2a.Event) (ready []a2a.Event, err error) {
	for _, event := range events {
		ready = append(ready, in.pass(event)...)
	}
	in.stored = nil
	return ready, in.check()
}

func (in *Answer) pass(event a2a.Event) []a2a.Event {
	switch e := event.(type) {
	case *a2a.Message:
		return in.put(in.messageQueue(), in.message("history", e), false)
	case *a2a.TaskStatusUpdateEvent:
		return in.status(*e)
	case *a2a.TaskArtifactUpdateEvent:
		return in.artifact(*e)
	}
	return nil
}

func (in *Answer) put(q *queue, event a2a.Event, last bool) []a2a.Event {
	before := q.size
	ready := q.put(event, last)
	in.held += q.size - before
	return ready
}

func (in *Answer) message(place string, m *a2a.Message) *a2a.Message {
	in.checkID(place, m.ID)
	return in.messageExceptText(place, m)
}

func (in *Answer) checkID(place, id string) {
	if holdsSecret(id) {
		in.report.Merge(place+".id", inspect.Report{Findings: []inspect.Finding{
			{Detector: inspect.Secrets, Kind: "in_an_id", Action: inspect.ActionBlock, Count: 1},
		}})
	}
}

func (in *Answer) messageQueue() *queue {
	if in.messages == nil {
		in.messages = &queue{joinedText: joinedText{inspection: in.inspection, place: "status.text"}, blank: func(part *a2a.Part) a2a.Event {
			return a2a.NewMessageForTask(a2a.MessageRoleAgent, in.task, part)
		}}
	}
	return in.messages
}

func (in *Answer) status(e a2a.TaskStatusUpdateEvent) []a2a.Event {
	in.fields("task", fields{"metadata": &e.Metadata})
	if e.Status.Message != nil {
		e.Status.Message = in.message("status", e.Status.Message)
	}
	state, changed := e.Status.State, e.Status.State != in.state
	in.state = state
	if state.Terminal() || state == a2a.TaskStateInputRequired || state == a2a.TaskStateAuthRequired {
		ready := in.release(&e)
		in.addNotice(&e.Status)
		return ready
	}
	q := in.messageQueue()
	ready := in.put(q, &e, false)
	if changed && len(q.events) > 0 {
		// A change of state is passed on at once. The queued updates get the new state, so that they do not undo it.
		for _, waiting := range q.events {
			if update, ok := waiting.event.(*a2a.TaskStatusUpdateEvent); ok {
				update.Status.State = state
			}
		}
		ready = append(ready, a2a.NewStatusUpdateEvent(in.task, state, nil))
	}
	return ready
}

// addNotice ends the message of a status with a part that says what has been redacted, if anything has.
func (in *Answer) addNotice(status *a2a.TaskStatus) {
	notice := in.takeNotice()
	if notice == "" {
		return
	}
	if status.Message == nil {
		status.Message = a2a.NewMessageForTask(a2a.MessageRoleAgent, in.task)
	} else {
		notice = "\n\n" + notice
	}
	status.Message.Parts = append(status.Message.Parts, &a2a.Part{Content: a2a.Text(notice), Metadata: map[string]any{NoticeKey: true}})
}

func (in *Answer) takeNotice() string {
	notice := strings.TrimSpace(in.notice + " " + answerNotice(in.report))
	in.notice = ""
	return notice
}

// release ends every text, and returns all that was held back, followed by last unless that is nil.
func (in *Answer) release(last a2a.Event) (ready []a2a.Event) {
	for _, id := range in.order {
		if q := in.artifacts[id]; q != nil {
			ready = append(ready, in.put(q, nil, true)...)
			delete(in.artifacts, id)
		}
	}
	ready = append(ready, in.put(in.messageQueue(), last, true)...)
	in.order, in.messages = nil, nil
	return ready
}

func (in *Answer) artifact(e a2a.TaskArtifactUpdateEvent) []a2a.Event {
	a := *e.Artifact
	in.checkID("artifact", string(a.ID))
	in.fields("update", fields{"metadata": &e.Metadata})
	a.Parts = in.partsExceptText("artifact", fields{"name": &a.Name, "description": &a.Description, "metadata": &a.Metadata, "extensions": &a.Extensions}, a.Parts)
	e.Artifact = &a

	q := in.artifacts[a.ID]
	if q == nil {
		in.order = append(in.order, a.ID)
	} else if !e.Append {
		in.held -= q.size // Drop the replaced artifact's queue, which may end in half of a secret.
	}
	if q == nil || !e.Append {
		q = &queue{joinedText: joinedText{inspection: in.inspection, place: "artifact.text"}, stored: in.stored[a.ID], blank: func(part *a2a.Part) a2a.Event {
			return a2a.NewArtifactUpdateEvent(in.task, a.ID, part)
		}}
		in.artifacts[a.ID] = q
	}
	if e.LastChunk {
		delete(in.artifacts, a.ID)
	}
	return in.put(q, &e, e.LastChunk)
}

// Resume prepares the stored view for comparison with the upstream's full task. Messages that are held back are added to the
// view. Artifacts are removed from it, because a stored one is redacted and may stop just before a secret: each is inspected
// again from its start, and only then compared.
func (in *Answer) Resume(view *tasks.View) {
	if last := view.Task.Status.Message; last != nil && len(last.Parts) > 0 && in.state == a2a.TaskStateWorking {
		in.messageQueue().resume(last.Parts[len(last.Parts)-1].Text())
	}
	for _, waiting := range in.messageQueue().events {
		view.Apply(waiting.event)
	}
	in.stored = map[a2a.ArtifactID]*a2a.Artifact{}
	for _, a := range view.Task.Artifacts {
		in.stored[a.ID] = a
	}
	view.Task.Artifacts = nil
}

// Paused fires if the upstream falls silent while something is held back.
func (in *Answer) Paused() <-chan time.Time {
	if in.held == 0 || in.flushed {
		return nil
	}
	return time.After(flushDelay)
}

// Flush returns the events that need not wait for the upstream to say more. An error ends the task.
func (in *Answer) Flush() (events []a2a.Event, err error) {
	queues := []*queue{in.messages}
	for _, id := range in.order {
		queues = append(queues, in.artifacts[id])
	}
	for _, q := range queues {
		if q != nil {
			in.held -= q.size
			events = append(events, q.flush()...)
			in.held += q.size
		}
	}
	err = in.check()
	in.flushed = true
	return events, err
}

// check records each kind and place of finding once, and returns the error that ends the task if one does.
func (in *Answer) check() error {
	fresh := inspect.Report{Blocked: in.report.Blocked, Err: in.report.Err}
	for _, found := range in.report.Findings {
		key := found
		key.Count = 0
		if !in.recorded[key] {
			in.recorded[key], fresh.Findings = true, append(fresh.Findings, found)
		}
	}
	in.report.Err, in.flushed = nil, false
	if err := in.screener.record(in.ctx, in.scope, inbound, fresh); err != nil {
		in.screener.log.ErrorContext(in.ctx, "findings could not be recorded yet", "task", in.task.TaskID, "error", err)
	}
	switch {
	case in.report.Blocked:
		return &upstream.Error{Message: "Inspection blocked the agent's answer: " + describeFindings(in.report, inspect.ActionBlock) + ".", Cause: errBlocked}
	case in.held > maxHeldBytes:
		return &upstream.Error{Message: "The agent's output is too large to inspect.", Cause: errBlocked}
	}
	return nil
}

// Failure inspects a failure whose text may quote the upstream. It returns the text for the caller and the text for the log.
// It releases the held events only if the upstream itself ended the call, since a broken stream may end inside a secret.
func (in *Answer) Failure(why string, cause error) (said, logged string, rest []a2a.Event) {
	if errors.Is(cause, errBlocked) {
		return why, why, nil
	}
	if _, answered := errors.AsType[*a2a.Error](cause); answered && !errors.Is(cause, a2a.ErrTaskNotFound) {
		rest = in.release(nil)
	}
	in.fields("error", fields{"message": &why})
	if err := in.check(); err != nil {
		return err.Error(), err.Error(), nil
	}
	return strings.TrimSpace(why + "\n\n" + in.takeNotice()), in.Loggable(cause), rest
}

// Loggable returns the text of an error that may quote the upstream.
func (in *Answer) Loggable(err error) string {
	if in.pipeline != nil {
		if text, report := in.pipeline.Text(in.ctx, err.Error()); !report.Blocked {
			return inspect.Redact(text)
		}
	}
	return "withheld by inspection"
}
