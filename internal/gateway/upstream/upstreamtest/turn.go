package upstreamtest

import (
	"context"
	"net/http"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

// Turn is one message to an agent, or one call of a tool. A script that returns without ending it completes the task.
type Turn struct {
	// Text joins a message's text parts. For a tool it is the argument "text".
	Text string
	// Data is the data part, or the tool's arguments.
	Data   map[string]any
	Header http.Header
	// Message, TaskID and ContextID are an agent's alone. FollowUp says that the task had asked for input.
	Message   *a2a.Message
	TaskID    a2a.TaskID
	ContextID string
	FollowUp  bool

	ctx      context.Context
	server   *Server
	emit     func(a2a.Event)
	begun    bool
	ended    bool
	artifact a2a.ArtifactID
}

// Text joins the text of the parts.
func Text(parts a2a.ContentParts) string {
	var all strings.Builder
	for _, part := range parts {
		all.WriteString(part.Text())
	}
	return all.String()
}

// Obey is the default script. It runs the commands in the text, which semicolons divide:
//
//	reply TEXT, ask TEXT, fail TEXT, reject TEXT   end the turn that way
//	chunks A B C                                   streams each word as a chunk of one artifact
//	wait                                           waits for Server.Release, or to be cancelled
//
// Anything else comes back as the chunk "echo: TEXT".
func Obey(t *Turn) {
	endings := map[string]func(string){"reply": t.Reply, "ask": t.Ask, "fail": t.Fail, "reject": t.Reject}
	for command := range strings.SplitSeq(t.Text, ";") {
		command = strings.TrimSpace(command)
		switch verb, rest, _ := strings.Cut(command, " "); {
		case endings[verb] != nil:
			endings[verb](rest)
		case verb == "chunks":
			for word := range strings.FieldsSeq(rest) {
				t.Chunk(a2a.NewTextPart(word))
			}
		case verb == "wait":
			t.Wait(nil)
		default:
			t.Chunk(a2a.NewTextPart("echo: " + command))
		}
	}
}

func (s *Server) play(t *Turn) {
	s.mu.Lock()
	s.turns = append(s.turns, t)
	s.mu.Unlock()
	s.options.Script(t)
	t.End(a2a.TaskStateCompleted, "")
}

// Context ends when the turn is cancelled.
func (t *Turn) Context() context.Context { return t.ctx }

// TaskInfo lets a Turn be given to the SDK's constructors of events.
func (t *Turn) TaskInfo() a2a.TaskInfo { return a2a.TaskInfo{TaskID: t.TaskID, ContextID: t.ContextID} }

// Emit sends any event, after those that create the task and set it working. It does nothing once the turn has ended.
func (t *Turn) Emit(event a2a.Event) {
	t.Begin()
	if !t.ended {
		t.emit(event)
	}
}

// Begin creates the task and sets it working, unless that has been done.
func (t *Turn) Begin() {
	if t.begun || t.ended {
		return
	}
	t.begun = true
	if !t.FollowUp && t.Message != nil {
		t.emit(a2a.NewSubmittedTask(t, t.Message))
	}
	t.emit(a2a.NewStatusUpdateEvent(t, a2a.TaskStateWorking, nil))
}

// Chunk adds to the turn's one artifact. A tool's result has text parts as content, and a data part as structured content.
func (t *Turn) Chunk(parts ...*a2a.Part) {
	event := a2a.NewArtifactUpdateEvent(t, t.artifact, parts...)
	if t.artifact == "" {
		event = a2a.NewArtifactEvent(t, parts...)
		t.artifact = event.Artifact.ID
	}
	t.Emit(event)
}

// Wait returns true on the signal, which may be nil, or on Server.Release. If the turn is cancelled first, it ends it.
func (t *Turn) Wait(signal <-chan struct{}) bool {
	t.Begin()
	select {
	case <-signal:
	case <-t.server.released:
	case <-t.ctx.Done():
		t.ended = true
		if t.Message == nil {
			t.server.countCancel()
		}
		return false
	}
	return true
}

// Reply answers with a message and no task or, if there is a task already, completes it with the message.
func (t *Turn) Reply(text string) {
	if t.begun || t.FollowUp || t.ended || t.Message == nil {
		t.End(a2a.TaskStateCompleted, text)
		return
	}
	reply := a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart(text))
	reply.ContextID, t.ended = t.ContextID, true
	t.emit(reply)
}

// Ask ends the turn with the task waiting for input.
func (t *Turn) Ask(text string) { t.End(a2a.TaskStateInputRequired, text) }

// Fail fails the task.
func (t *Turn) Fail(text string) { t.End(a2a.TaskStateFailed, text) }

// Reject rejects the task.
func (t *Turn) Reject(text string) { t.End(a2a.TaskStateRejected, text) }

// End ends the turn in a state, with a message unless text is empty. For a tool, any state but completed is an error.
func (t *Turn) End(state a2a.TaskState, text string) {
	var message *a2a.Message
	if text != "" {
		message = a2a.NewMessageForTask(a2a.MessageRoleAgent, t, a2a.NewTextPart(text))
	}
	t.Emit(a2a.NewStatusUpdateEvent(t, state, message))
	t.ended = true
}
