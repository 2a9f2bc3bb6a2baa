package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/quota"
	"github.com/agentpdp/agentpdp/internal/store"
)

const maxIDBytes = 1024

var errStopping = fault.Unavailable.Errorf("the server is stopping, so nothing was done; try again")

// submission holds the state of accepting one message from a caller into a task.
type submission struct {
	*Gateway
	token *identity.Token
	req   *a2a.SendMessageRequest
	// refusalOnly says that a message which is not granted gets only a refusal, and creates or changes no task.
	refusalOnly bool

	// change is the change that was committed. If none was, refusal says why.
	change  tasks.Change
	refusal *pdpv1.Refusal
}

// submit accepts the message into a task. For a message that was accepted before, it only sets change.After to that task.
func (s *submission) submit(ctx context.Context) error {
	defer quota.EndTurn(ctx)
	if s.draining.Err() != nil {
		return errStopping
	}
	err := checkMessage(s.req.Message)
	for again := err == nil; again; again = errors.Is(err, store.ErrConflict) {
		err = s.acceptOnce(ctx)
	}
	for _, kind := range []error{a2a.ErrInvalidParams, a2a.ErrUnsupportedOperation, store.ErrFull, tasks.ErrTooLarge} {
		if errors.Is(err, kind) {
			s.recordRefusal(ctx, s.token, "", "a message was not taken: "+kind.Error())
		}
	}
	switch {
	case errors.Is(err, store.ErrFull):
		return fault.ResourceExhausted.Errorf("a caller can have %d tasks open; finish or cancel some", tasks.MaxOpen)
	case errors.Is(err, tasks.ErrTooLarge):
		return fault.ResourceExhausted.Errorf("%v; start another", err)
	}
	return err
}

func checkMessage(m *a2a.Message) error {
	switch {
	case m == nil || m.ID == "" || len(m.Parts) == 0 || m.Role != a2a.MessageRoleUser:
		return invalid("a message needs a messageId, the user's role and at least one part")
	case len(m.ID) > maxIDBytes || len(m.ContextID) > maxIDBytes:
		return invalid("an id may have %d bytes at most", maxIDBytes)
	case slices.ContainsFunc(m.Parts, isEmptyPart):
		return invalid("a part needs text, bytes, a URL or data")
	}
	return nil
}

// isEmptyPart reports whether a part has no content. Held messages are stored as A2A 1.0 JSON, which cannot express such a
// part.
func isEmptyPart(p *a2a.Part) bool {
	if p == nil {
		return true
	}
	switch content := p.Content.(type) {
	case a2a.Text:
		return false
	case a2a.Raw:
		return content == nil
	case a2a.URL:
		return content == ""
	case a2a.Data:
		object, isObject := content.Value.(map[string]any)
		return content.Value == nil || isObject && object == nil
	}
	return true
}

func (s *submission) acceptOnce(ctx context.Context) error {
	if repeated, err := s.findDuplicate(ctx); repeated || err != nil {
		return err
	}
	err := s.accept(ctx)
	if errors.Is(err, a2a.ErrUnsupportedOperation) {
		// The task may be busy because a concurrent copy of this same message has just been accepted.
		if repeated, err := s.findDuplicate(ctx); repeated {
			return err
		}
	}
	return err
}

// findDuplicate reports whether a task has already accepted a message with this id, and sets change.After to that task.
func (s *submission) findDuplicate(ctx context.Context) (bool, error) {
	id, err := s.ledger.TaskOfMessage(ctx, tasks.OwnerOf(s.token), s.req.Message.ID)
	if id != "" {
		s.change.After, err = s.loadOwnTask(ctx, s.token, id)
	}
	if !s.refusalOnly {
		err = explainUnknownOutcome(err, "send the message again with the same messageId, since a message that was already taken does not run twice")
	}
	return id != "", err
}

func (s *submission) accept(ctx context.Context) (err error) {
	c := tasks.Change{Message: s.req.Message.ID}
	c.Before, c.After, err = s.loadOrCreateTask(ctx)
	if err != nil {
		return err
	}
	t := c.After
	skill, err := s.resolveSkill(ctx, t)
	if err != nil {
		return err
	}
	if s.req.Config != nil && s.req.Config.PushConfig != nil {
		if _, err := s.addPush(ctx, s.token, t, s.req.Config.PushConfig); err != nil {
			return err
		}
	}
	req, refusal, err := s.inspect(ctx, t)
	if err != nil {
		return err
	} else if refusal != nil {
		return s.reject(ctx, c, refusal)
	}
	message := *req.Message
	message.TaskID, message.ContextID = t.ID, t.Context
	outgoing, err := s.outgoingRequest(ctx, t, req, &message)
	if err != nil {
		return err
	}
	call, err := s.prepareMessage(skill, outgoing)
	if err != nil {
		return err
	}
	// The request id comes from the caller's message id. A message id runs only once, so reusing it gains the caller no free
	// call.
	requestID := sha256.Sum256([]byte(store.Name("", string(s.req.Message.TaskID), s.req.Message.ID)))
	d, err := s.decide(ctx, t, call, hex.EncodeToString(requestID[:]))
	if err != nil {
		return err
	}
	if s.refusalOnly && !granted(d) {
		s.refusal = d.GetRefusal()
		return nil
	}
	state := a2a.TaskStateWorking
	if c.Before == nil {
		state = a2a.TaskStateSubmitted
	}
	c.Events = []a2a.Event{&message, applyDecision(t, d, outgoing, state)}
	if err := s.commitAndRun(ctx, &c, outgoing, ""); err != nil {
		return err
	}
	s.change = c
	if c.Before != nil {
		s.cancelApprovals(ctx, c.Before, t.Approvals)
	}
	return nil
}

// loadOrCreateTask returns the head of the task that the message continues, or nil for a new task, and a head to store in
// its place.
func (s *submission) loadOrCreateTask(ctx context.Context) (before, after *tasks.Task, err error) {
	m := s.req.Message
	if m.TaskID == "" {
		now := s.config.Now().UTC()
		return nil, &tasks.Task{
			ID: a2a.NewTaskID(), Context: cmp.Or(m.ContextID, a2a.NewContextID()), Owner: tasks.OwnerOf(s.token),
			Claims: tasks.Claims{Token: s.token}, Created: now, Turn: 1,
		}, nil
	}
	before, err = s.loadOwnTask(ctx, s.token, m.TaskID)
	if err != nil {
		return nil, nil, err
	}
	switch {
	case m.ContextID != "" && m.ContextID != before.Context:
		return nil, nil, invalid("the task is in another context than the message names")
	case before.State.Terminal():
		return nil, nil, fmt.Errorf("%w: the task has ended; send a message with no taskId", a2a.ErrUnsupportedOperation)
	case before.State != a2a.TaskStateInputRequired && before.State != a2a.TaskStateAuthRequired:
		return nil, nil, fmt.Errorf("%w: the task is at work; wait until it asks for more", a2a.ErrUnsupportedOperation)
	}
	next := *before
	next.Claims.Token, next.Turn, next.Phase = s.token, before.Turn+1, tasks.Idle
	if before.Phase != tasks.NeedsFreshToken {
		next.Approvals, next.Awaited, next.Held = nil, "", nil // An approval covers one call.
	}
	return before, &next, nil
}

// resolveSkill finds the skill that the message is for, and records it in t.
func (s *submission) resolveSkill(ctx context.Context, t *tasks.Task) (*upstream.Skill, error) {
	id, err := a2awire.SkillID(s.req, t.Skill)
	if err != nil {
		return nil, err
	}
	skill, err := s.Skill(id)
	if err != nil {
		return nil, err
	}
	if id == "" {
		open, err := s.UsableSkills(ctx, s.token)
		if err != nil {
			return nil, err
		}
		if len(open) != 1 {
			return nil, invalid("name a skill in metadata.skillId; %d are open to you, and the extended card lists them", len(open))
		}
		skill = open[0]
	}
	if skill == nil || t.Skill != "" && !isSameSkill(t, skill) {
		return nil, invalid("there is no skill %.100q; the extended card lists those open to you", id)
	}
	t.Skill, t.Upstream, t.RemoteSkill, t.Permission = skill.ID, skill.Upstream.Name, skill.Remote, skill.Permission
	return skill, nil
}

// isSameSkill reports whether skill is the upstream's skill that the task began with. A reload can change what an id refers
// to.
func isSameSkill(t *tasks.Task, skill *upstream.Skill) bool {
	return skill != nil && skill.Upstream.Name == t.Upstream && skill.Remote == t.RemoteSkill
}

// outgoingRequest returns the request to decide and send. It has none of the caller's ids, because two callers could choose
// the same id and the upstream would confuse them.
func (s *submission) outgoingRequest(ctx context.Context, t *tasks.Task, req *a2a.SendMessageRequest, message *a2a.Message) (_ *a2a.SendMessageRequest, err error) {
	if t.Held != nil {
		return t.Held, nil // The task has its approval, and this message only brings a fresh token.
	}
	if t.RemoteContext == "" && s.req.Message.ContextID != "" {
		t.RemoteContext, err = s.ledger.RemoteContext(ctx, t.Owner, t.Context, t.Upstream)
		if err != nil {
			return nil, err
		}
	}
	m := &a2a.Message{
		ID: a2a.NewMessageID(), Role: message.Role, Parts: message.Parts, Metadata: message.Metadata, TaskID: t.RemoteTask, ContextID: t.RemoteContext,
	}
	const maxReferences = 100
	referred, err := s.ledger.Get(ctx, message.ReferenceTasks[:min(len(message.ReferenceTasks), maxReferences)]...)
	for _, other := range referred {
		if other != nil && other.Owner == t.Owner && other.Upstream == t.Upstream && other.RemoteTask != "" {
			m.ReferenceTasks = append(m.ReferenceTasks, other.RemoteTask)
		}
	}
	out := &a2a.SendMessageRequest{Message: m, Metadata: req.Metadata}
	if req.Config != nil {
		out.Config = &a2a.SendMessageConfig{AcceptedOutputModes: req.Config.AcceptedOutputModes}
	}
	return out, err
}
