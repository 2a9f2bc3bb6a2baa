package scenario

import (
	"encoding/json"
	"iter"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"github.com/agentpdp/agentpdp/internal/testwait"
)

// caller is the official A2A client, holding one token.
type caller struct {
	*a2aclient.Client
	*bearer
	c *scene
}

func (c *scene) caller(but claims) caller { return c.callerWith(c.token(but)) }

func (c *scene) callerWith(token string) caller {
	c.Helper()
	b := c.bearer(token)
	transport := a2aclient.WithJSONRPCTransport(b.client())
	if c.version == "0.3" {
		transport = a2av0.WithJSONRPCTransport(a2av0.JSONRPCTransportConfig{Client: b.client()})
	}
	client, err := a2aclient.NewFromEndpoints(c.ctx, []*a2a.AgentInterface{
		{URL: c.url + "/a2a", ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: a2a.ProtocolVersion(c.version)},
	}, a2aclient.WithDefaultsDisabled(), transport)
	c.must(err)
	return caller{client, b, c}
}

// request is a blocking send. It names no skill if skill is empty.
func request(skill string, arguments object, more ...*a2a.Part) *a2a.SendMessageRequest {
	message := a2a.NewMessage(a2a.MessageRoleUser, append([]*a2a.Part{a2a.NewDataPart(arguments)}, more...)...)
	if message.Metadata = (object{}); skill != "" {
		message.Metadata["skillId"] = skill
	}
	return &a2a.SendMessageRequest{Message: message, Config: &a2a.SendMessageConfig{}}
}

func followUp(task *a2a.Task, req *a2a.SendMessageRequest) *a2a.SendMessageRequest {
	req.Message.TaskID, req.Message.ContextID = task.ID, task.ContextID
	return req
}

func (a caller) send(skill string, arguments object) *a2a.Task {
	a.c.Helper()
	return a.submit(request(skill, arguments))
}

func (a caller) submit(req *a2a.SendMessageRequest) *a2a.Task {
	a.c.Helper()
	result, err := a.SendMessage(a.c.ctx, req)
	task, ok := result.(*a2a.Task)
	if err != nil || !ok {
		a.c.Fatalf("want a task, got %s and the error %v (%s)", show(result), err, a.failed.Load())
	}
	return task
}

// refused sends what may be turned away at any layer, so long as it is answered.
func (a caller) refused(req *a2a.SendMessageRequest) {
	a.c.Helper()
	result, err := a.SendMessage(a.c.ctx, req)
	a.c.must(a.c.ctx.Err())
	if task, ok := result.(*a2a.Task); err == nil && (!ok || task.Status.State != a2a.TaskStateRejected) {
		a.c.Errorf("%s is answered with %s", show(req), show(result))
	}
}

// failure returns the HTTP failure that a call ended in, if it did.
func (a caller) failure(_ any, err error) *response {
	if failed := a.failed.Swap(nil); err != nil {
		return failed
	}
	return nil
}

func (a caller) task(id a2a.TaskID) *a2a.Task {
	a.c.Helper()
	task, err := a.GetTask(a.c.ctx, &a2a.GetTaskRequest{ID: id})
	a.c.must(err)
	if accessToken.MatchString(show(task)) {
		a.c.Errorf("a task holds an access token: %s", show(task))
	}
	return task
}

// ended waits for a task to end, and sends no message.
func (a caller) ended(task *a2a.Task) *a2a.Task {
	a.c.Helper()
	testwait.For(a.c, "the task to end", func() bool {
		task = a.task(task.ID)
		return task.Status.State.Terminal()
	})
	return task
}

// publish returns a task that waits for approval, and the approval's token.
func (a caller) publish(post string) (*a2a.Task, string) {
	a.c.Helper()
	task := a.send("publish_post", object{"postId": post})
	return task, a.c.waiting(task.Status)
}

func (c *scene) waiting(status a2a.TaskStatus) (token string) {
	c.Helper()
	r := c.refusalOf(status, a2a.TaskStateAuthRequired)
	if r.ApprovalToken == "" || r.ApprovalURL == "" {
		c.Fatalf("the refusal does not say where to approve: %+v", r)
	}
	return r.ApprovalToken
}

func (c *scene) wantState(task *a2a.Task, want a2a.TaskState) {
	c.Helper()
	if task.Status.State != want {
		c.Fatalf("want %s, got %s", want, show(task))
	}
}

// answer returns the text of a completed task's artifacts.
func (c *scene) answer(task *a2a.Task) (text string) {
	c.Helper()
	c.wantState(task, a2a.TaskStateCompleted)
	for _, artifact := range task.Artifacts {
		for _, part := range artifact.Parts {
			text += part.Text()
		}
	}
	if text == "" {
		c.Errorf("the task has no text artifact: %s", show(task))
	}
	return text
}

func (c *scene) rejected(task *a2a.Task) refusal {
	c.Helper()
	if len(task.Artifacts) > 0 {
		c.Errorf("a refused task has artifacts: %s", show(task))
	}
	return c.refusalOf(task.Status, a2a.TaskStateRejected)
}

func (c *scene) refusalOf(status a2a.TaskStatus, want a2a.TaskState) refusal {
	c.Helper()
	if status.State != want || status.Message == nil || len(status.Message.Parts) != 2 {
		c.Fatalf("want %s with a text part and a data part, got %s", want, show(status))
	}
	r := c.refusalIn(status.Message.Parts[1].Data())
	c.wantSame("the text part", status.Message.Parts[0].Text(), r.Detail)
	return r
}

// stream reads a task's events.
type stream struct {
	c    *scene
	next func() (a2a.Event, error, bool)
	// text is that of the artifacts so far.
	text string
}

func (c *scene) stream(events iter.Seq2[a2a.Event, error]) *stream {
	next, stop := iter.Pull2(events)
	c.Cleanup(stop)
	return &stream{c: c, next: next}
}

// until reads on to a state.
func (s *stream) until(want a2a.TaskState) (status a2a.TaskStatus) {
	s.c.Helper()
	for status.State != want {
		event, err, open := s.next()
		if err != nil || !open {
			s.c.Fatalf("the stream ended before %s, at %s, with the error %v", want, show(status), err)
		}
		switch e := event.(type) {
		case *a2a.Task:
			status = e.Status
		case *a2a.TaskStatusUpdateEvent:
			status = e.Status
		case *a2a.TaskArtifactUpdateEvent:
			s.text += e.Artifact.Parts[0].Text()
		}
	}
	return status
}

// first returns how a stream begins.
func first(events iter.Seq2[a2a.Event, error]) (a2a.Event, error) {
	for event, err := range events {
		return event, err
	}
	return nil, nil
}

func show(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(text))
}
