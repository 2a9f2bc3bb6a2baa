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

	"github.com/agentpdp/agentpdp/clients/go/pdpa2a"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/quota"
	"github.com/agentpdp/agentpdp/internal/store"
)

const maxIDBytes = 1024

var errStopping = fault.Unavailable.Errorf("the server is stopping, so nothing was done; try again")

// submission is a caller's message on its way into a task.
type submission struct {
	*Gateway
	token *identity.Token
	req   *a2a.SendMessageRequest
	// bare answers a message that is not granted with its refusal, and leaves no task or change for it.
	bare bool

	// change is what has been committed, or refusal why nothing has.
	change  tasks.Change
	refusal *pdpv1.Refusal
}

// submit takes the message, unless it has been taken before. Then the change has only After: the task that took it.
func (s *submission) submit(ctx context.Context) error {
	defer quota.EndTurn(ctx)
	if s.draining.Err() != nil {
		return errStopping
	}
	err := checkMessage(s.req.Message)
	for again := err == nil; again; again = errors.Is(err, store.ErrConflict) {
		err = s.takeOnce(ctx)
	}
	for _, kind := range []error{a2a.ErrInvalidParams, a2a.ErrUnsupportedOperation, store.ErrFull, tasks.ErrTooLarge} {
		if errors.Is(err, kind) {
			s.refused(ctx, s.token, "", "a message was not taken: "+kind.Error())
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
	case slices.ContainsFunc(m.Parts, hollow):
		return invalid("a part needs text, bytes, a URL or data")
	}
	return nil
}

// hollow reports whether a part has no form in A2A 1.0's JSON, in which a message is held. Other bindings let one in.
func hollow(p *a2a.Part) bool {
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

func (s *submission) takeOnce(ctx context.Context) error {
	if repeated, err := s.repeat(ctx); repeated || err != nil {
		return err
	}
	err := s.take(ctx)
	if errors.Is(err, a2a.ErrUnsupportedOperation) {
		// What has just put the task to work may be this same message.
		if repeated, err := s.repeat(ctx); repeated {
			return err
		}
	}
	return err
}

// repeat finds the task that has taken the message, and reports whether one has.
func (s *submission) repeat(ctx context.Context) (bool, error) {
	id, err := s.ledger.TaskOfMessage(ctx, tasks.OwnerOf(s.token), s.req.Message.ID)
	if id != "" {
		s.change.After, err = s.own(ctx, s.token, id)
	}
	if !s.bare {
		err = uncertain(err, "send the message again with the same messageId, since a message that was already taken does not run twice")
	}
	return id != "", err
}

func (s *submission) take(ctx context.Context) (err error) {
	c := tasks.Change{Message: s.req.Message.ID}
	if c.Before, c.After, err = s.task(ctx); err != nil {
		return err
	}
	t := c.After
	skill, err := s.skill(ctx, t)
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
	said := *req.Message
	said.TaskID, said.ContextID = t.ID, t.Context
	outgoing, err := s.outgoing(ctx, t, req, &said)
	if err != nil {
		return err
	}
	questions, err := s.questions(skill, outgoing)
	if err != nil {
		return err
	}
	// The id is the caller's, but a message with it runs once, so repeating it can only repeat its charge.
	attempt := sha256.Sum256([]byte(store.Name("", string(s.req.Message.TaskID), s.req.Message.ID)))
	d, err := s.decide(ctx, t, questions, hex.EncodeToString(attempt[:]))
	if err != nil {
		return err
	}
	if s.bare && !granted(d) {
		s.refusal = d.GetRefusal()
		return nil
	}
	state := a2a.TaskStateWorking
	if c.Before == nil {
		state = a2a.TaskStateSubmitted
	}
	c.Events = []a2a.Event{&said, act(t, d, outgoing, state)}
	if err := s.hand(ctx, &c, outgoing, ""); err != nil {
		return err
	}
	s.change = c
	if c.Before != nil {
		s.cancelApprovals(ctx, c.Before, t.Approvals)
	}
	return nil
}

// task returns the task that the message is for, if it has one, and its next head.
func (s *submission) task(ctx context.Context) (before, after *tasks.Task, err error) {
	m := s.req.Message
	if m.TaskID == "" {
		now := s.config.Now().UTC()
		return nil, &tasks.Task{
			ID: a2a.NewTaskID(), Context: cmp.Or(m.ContextID, a2a.NewContextID()), Owner: tasks.OwnerOf(s.token),
			Claims: tasks.Claims{Token: s.token}, Created: now, Turn: 1,
		}, nil
	}
	if before, err = s.own(ctx, s.token, m.TaskID); err != nil {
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
	if before.Phase != tasks.Stale {
		next.Approvals, next.Awaited, next.Held = nil, "", nil // An approval covers one call.
	}
	return before, &next, nil
}

// skill finds the one that the message is for, and notes it in t.
func (s *submission) skill(ctx context.Context, t *tasks.Task) (*upstream.Skill, error) {
	id, err := pdpa2a.SkillID(s.req, t.Skill)
	if err != nil {
		return nil, err
	}
	skill, err := s.Skill(id)
	if err != nil {
		return nil, err
	}
	if id == "" {
		open, err := s.Open(ctx, s.token)
		if err != nil {
			return nil, err
		}
		if len(open) != 1 {
			return nil, invalid("name a skill in metadata.skillId; %d are open to you, and the extended card lists them", len(open))
		}
		skill = open[0]
	}
	if skill == nil || t.Skill != "" && !leadsTo(t, skill) {
		return nil, invalid("there is no skill %.100q; the extended card lists those open to you", id)
	}
	t.Skill, t.Upstream, t.RemoteSkill, t.Permission = skill.ID, skill.Upstream.Name, skill.Remote, skill.Permission
	return skill, nil
}

// leadsTo reports whether a task's skill is still the one that it began with, whatever has been reloaded since.
func leadsTo(t *tasks.Task, skill *upstream.Skill) bool {
	return skill != nil && skill.Upstream.Name == t.Upstream && skill.Remote == t.RemoteSkill
}

// outgoing returns what is to be decided and sent. It has none of the caller's ids: the upstream could take them for
// those of another caller's.
func (s *submission) outgoing(ctx context.Context, t *tasks.Task, req *a2a.SendMessageRequest, said *a2a.Message) (_ *a2a.SendMessageRequest, err error) {
	if t.Held != nil {
		return t.Held, nil // The task has its approval, and this message only brings a fresh token.
	}
	if t.RemoteContext == "" && s.req.Message.ContextID != "" {
		if t.RemoteContext, err = s.ledger.RemoteContext(ctx, t.Owner, t.Context, t.Upstream); err != nil {
			return nil, err
		}
	}
	m := &a2a.Message{
		ID: a2a.NewMessageID(), Role: said.Role, Parts: said.Parts, Metadata: said.Metadata, TaskID: t.RemoteTask, ContextID: t.RemoteContext,
	}
	const maxReferences = 100
	referred, err := s.ledger.Get(ctx, said.ReferenceTasks[:min(len(said.ReferenceTasks), maxReferences)]...)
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
