package gateway

import (
	"cmp"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aevent"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
)

// translator turns the events of one call to an upstream into those of the gateway's task, which hold none of the
// upstream's ids.
type translator struct {
	run *run
	// followUp says that the call sends a further message to a task that was waiting for one.
	followUp bool
	// deferred is the first status of a follow-up, if it showed the task still waiting. It is used only if no other status
	// follows.
	deferred *a2a.TaskStatus
	// previous is the latest event, if that was a whole task.
	previous  *a2a.Task
	remoteIDs a2a.TaskInfo
	translation
}

// translation is the result of translating one batch of events.
type translation struct {
	events []a2a.Event
	// state is the last state that the events give the task, if any.
	state a2a.TaskState
	// remote has the upstream's ids, if this batch is the first to give them.
	remote a2a.TaskInfo
	direct bool
}

func invalidAnswer(what string) error {
	return &upstream.Error{Message: "The agent's answer is not valid: " + what + ".", Cause: a2a.ErrInvalidAgentResponse}
}

func (x *translator) translate(batch []a2a.Event, ended bool) (translation, error) {
	x.translation = translation{}
	for _, event := range batch {
		passed := len(x.events)
		if err := x.add(event); err != nil {
			return translation{}, err
		}
		if err := x.inspect(passed); err != nil {
			return translation{}, err
		}
		x.followUp = false
		if endsStream(x.state) {
			return x.translation, nil
		}
	}
	if passed := len(x.events); ended && x.deferred != nil {
		x.addStatus(*x.deferred, nil)
		if err := x.inspect(passed); err != nil {
			return translation{}, err
		}
	}
	return x.translation, nil
}

func (x *translator) add(event a2a.Event) error {
	if event == nil {
		return invalidAnswer("an event is empty")
	}
	info, known := event.TaskInfo(), cmp.Or(x.run.task.RemoteTask, x.remoteIDs.TaskID)
	if known != "" && info.TaskID != "" && info.TaskID != known {
		return invalidAnswer("it is about another task")
	}
	if message, ok := event.(*a2a.Message); ok && known == "" {
		x.remote.ContextID, x.direct = info.ContextID, true
		x.addStatus(a2a.TaskStatus{State: a2a.TaskStateCompleted, Message: message}, nil)
		return nil
	}
	if known == "" {
		x.remoteIDs, x.remote = info, info
	}
	previous := x.previous
	x.previous = nil
	switch e := event.(type) {
	case *a2a.Task:
		x.previous = e
		return x.addTask(previous, e)
	case *a2a.Message:
		x.events = append(x.events, x.rewriteMessage(e))
	case *a2a.TaskStatusUpdateEvent:
		x.addStatus(e.Status, e.Metadata)
	case *a2a.TaskArtifactUpdateEvent:
		if isMalformedArtifact(e.Artifact) {
			return invalidAnswer("an artifact is empty")
		}
		update := *e
		update.TaskID, update.ContextID = x.run.task.ID, x.run.task.Context
		x.events = append(x.events, &update)
	}
	return nil
}

func (x *translator) addStatus(s a2a.TaskStatus, metadata map[string]any) {
	x.deferred = nil
	current := cmp.Or(x.state, x.run.task.State)
	if s.State != current && !endsStream(s.State) && s.State != a2a.TaskStateAuthRequired {
		s.State = a2a.TaskStateWorking // A task never goes back to submitted, or to a state that has no name here.
	}
	if s.State == current && s.Message == nil && len(metadata) == 0 {
		return
	}
	update := a2a.NewStatusUpdateEvent(x.run.task, s.State, x.rewriteMessage(s.Message))
	update.Metadata, x.state, x.events = metadata, s.State, append(x.events, update)
}

// rewriteMessage returns a copy of an upstream's message with the ids of the gateway's task.
func (x *translator) rewriteMessage(m *a2a.Message) *a2a.Message {
	if m == nil {
		return nil
	}
	return &a2a.Message{
		ID: cmp.Or(m.ID, a2a.NewMessageID()), Role: a2a.MessageRoleAgent, TaskID: x.run.task.ID, ContextID: x.run.task.Context,
		Parts: slices.DeleteFunc(slices.Clone(m.Parts), func(p *a2a.Part) bool { return p == nil }), Metadata: m.Metadata, Extensions: m.Extensions,
	}
}

// addTask adds the events by which a whole task differs from what is known.
func (x *translator) addTask(previous, task *a2a.Task) error {
	if slices.ContainsFunc(task.Artifacts, isMalformedArtifact) {
		return invalidAnswer("an artifact is empty")
	}
	known, err := x.knownTask(previous)
	if err != nil {
		return err
	}
	s := task.Status
	for _, m := range task.History {
		if m != nil && m.Role == a2a.MessageRoleAgent && !known.HasAgentMessage(m.ID) && (s.Message == nil || m.ID != s.Message.ID) {
			x.events = append(x.events, x.rewriteMessage(m))
		}
	}
	var metadata map[string]any
	for _, event := range a2aevent.Recover(&known.Task, task) {
		switch e := event.(type) {
		case *a2a.TaskStatusUpdateEvent:
			metadata = e.Metadata
		case *a2a.TaskArtifactUpdateEvent:
			if !e.Append { // Recover leaves the name out of one that is replaced.
				e.Artifact = task.Artifacts[slices.IndexFunc(task.Artifacts, func(a *a2a.Artifact) bool { return a.ID == e.Artifact.ID })]
			}
			e.TaskID, e.ContextID, e.LastChunk = x.run.task.ID, x.run.task.Context, endsStream(s.State)
			x.events = append(x.events, e)
		}
	}
	switch waiting := s.State == a2a.TaskStateInputRequired || s.State == a2a.TaskStateAuthRequired; {
	case x.followUp && waiting:
		x.deferred = &s
	case s.State == cmp.Or(x.state, x.run.task.State) && s.Message != nil && known.HasAgentMessage(s.Message.ID) && metadata == nil:
	default:
		x.addStatus(s, metadata)
	}
	return nil
}

func isMalformedArtifact(a *a2a.Artifact) bool { return a == nil || slices.Contains(a.Parts, nil) }

// knownTask returns the task as the upstream has reported it so far. If previous is not nil, the store is not read.
func (x *translator) knownTask(previous *a2a.Task) (view *tasks.View, err error) {
	view = tasks.NewView(x.run.task)
	if previous != nil {
		for _, m := range previous.History {
			view.Apply(x.rewriteMessage(m))
		}
		view.Task.Status, view.Task.Artifacts, view.Task.Metadata = previous.Status, previous.Artifacts, previous.Metadata
		return view, nil
	}
	if x.run.task.Batches > 1 {
		err = x.run.retryWhileUnavailable(func() (err error) {
			view, err = x.run.ledger.Load(x.run.ctx, x.run.task)
			return err
		})
	}
	if err == nil {
		view.Apply(x.events...)
		x.run.answerInspection().Resume(view)
	}
	return view, err
}
