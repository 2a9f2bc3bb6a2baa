// Package tasks owns the gateway's tasks in the store. A task is a small head and numbered batches of events, so a change
// costs the same however long the task has grown, and any replica can read or follow one. All of it is encrypted.
package tasks

import (
	"encoding/json"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Space holds tasks, and the push notifications that their commits enqueue.
const Space store.Space = "tasks"

// KeptFor is how long a task lasts once nothing happens to it.
const KeptFor = 7 * 24 * time.Hour

// Owner is a caller, to whom task, context and message ids belong.
type Owner struct {
	Tenant  string `json:"tenant,omitempty"`
	Subject string `json:"subject"`
	Actor   string `json:"actor,omitempty"`
}

// OwnerOf returns the holder of a token.
func OwnerOf(token *identity.Token) Owner {
	return Owner{token.Subject.GetTenant(), token.Subject.GetId(), token.Actor.GetId()}
}

func (o Owner) name(prefix string, more ...string) string {
	return store.Name(prefix, append([]string{o.Tenant, o.Subject, o.Actor}, more...)...)
}

// Phase is what a replica is doing for a task.
type Phase string

// The phases. In each but Idle, one replica is the task's runner.
const (
	// Idle is a task that has ended, or waits for its caller.
	Idle Phase = ""
	// Awaiting holds a message until a person approves.
	Awaiting Phase = "awaiting"
	// NeedsFreshToken holds an approved message whose caller's token has expired or is no longer in memory.
	NeedsFreshToken Phase = "stale"
	// Sending is committed before a message goes to the upstream, so whoever finds it later must not send it again.
	Sending Phase = "sending"
	// Following relays what the upstream says of its task.
	Following Phase = "following"
	// Withdrawing cancels the approval and the upstream's task, for a task that has ended here.
	Withdrawing Phase = "withdrawing"
)

// Task is the head of a task: its current state without its events. A head that has been read or committed may be shared, so
// change only a copy.
type Task struct {
	ID      a2a.TaskID `json:"id"`
	Context string     `json:"context"`
	Owner   Owner      `json:"owner"`
	// Claims is what the caller's latest token said. The token itself is not kept.
	Claims Claims `json:"claims"`

	Skill string `json:"skill"`
	// Upstream and RemoteSkill are what Skill referred to when the latest message was decided.
	Upstream    string `json:"upstream"`
	RemoteSkill string `json:"remoteSkill"`
	Permission  string `json:"permission"`
	// RemoteTask and RemoteContext are the upstream's ids, once it has given them.
	RemoteTask    a2a.TaskID `json:"remoteTask,omitempty"`
	RemoteContext string     `json:"remoteContext,omitempty"`

	State a2a.TaskState `json:"state"`
	// Updated is when the status last changed, and Active when anything did.
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	Active  time.Time `json:"active"`
	// Direct says that the upstream answered with a message, and had no task.
	Direct bool `json:"direct,omitzero"`
	// Aborted says that an administrator cancelled the task.
	Aborted bool `json:"aborted,omitzero"`
	// CancelUndelivered says that the task has ended here, and that the upstream could not be told to cancel its own.
	CancelUndelivered bool `json:"untold,omitzero"`

	Phase  Phase  `json:"phase,omitempty"`
	Runner string `json:"runner,omitempty"`
	// Run counts the times that a runner has taken the task, so that two runs on one replica can be told apart.
	Run int `json:"run"`
	// Turn counts the caller's messages.
	Turn int `json:"turn"`
	// Decision is the id of the latest decision.
	Decision string `json:"decision,omitempty"`
	// Held is the message that waits for approval. Approvals has a token for each permission that has asked for one, and
	// Awaited is the latest of those.
	Held      *a2a.SendMessageRequest `json:"held,omitempty"`
	Approvals map[string]string       `json:"approvals,omitempty"`
	Awaited   string                  `json:"awaited,omitempty"`
	// Tentative says that the caller may have been told that Held was not accepted, so a replica that takes over must not send
	// it.
	Tentative bool `json:"tentative,omitzero"`
	// Notice says what inspection redacted from the latest message. The caller gets it with the answer.
	Notice string `json:"notice,omitempty"`

	Push []Receiver `json:"push,omitempty"`

	// Batches counts the stored batches of events, and Bytes is their total size.
	Batches int `json:"batches"`
	Bytes   int `json:"bytes"`

	// read is the version at which the head was read. Commit checks it, because a failover can undo what was read. It is zero
	// for a head that this replica committed.
	read store.Version
}

// Receiver is where a task's push notifications go.
type Receiver struct {
	a2a.PushConfig
	// Legacy says that it was set through A2A 0.3, and so expects what that sends.
	Legacy bool `json:"legacy,omitzero"`
	// SetBy has the claims of the token that set the receiver, which may differ from those of the task's latest message.
	SetBy Claims `json:"setBy,omitzero"`
}

// TaskInfo implements a2a.TaskInfoProvider.
func (t *Task) TaskInfo() a2a.TaskInfo { return a2a.TaskInfo{TaskID: t.ID, ContextID: t.Context} }

// Claims is what a token says of its holder, in a form that can be stored.
type Claims struct{ *identity.Token }

type storedClaims struct {
	// Identity is a DecideRequest.
	Identity []byte              `json:"identity"`
	IDs      []string            `json:"ids,omitempty"`
	Issuer   string              `json:"issuer"`
	Expires  time.Time           `json:"expires"`
	Standing bool                `json:"standing,omitzero"`
	Key      *identity.KeyOrigin `json:"key,omitzero"`

	Unknown     identity.Unknown     `json:"unknown,omitzero"`
	ScopePrefix identity.ScopePrefix `json:"scopePrefix,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (c Claims) MarshalJSON() ([]byte, error) {
	who, err := (&pdpv1.DecideRequest{Subject: c.Subject, Actor: c.Actor, Delegation: c.Delegation}).MarshalVT()
	if err != nil {
		return nil, err
	}
	return json.Marshal(storedClaims{who, c.IDs, c.Issuer, c.Expires, c.Standing, c.Key, c.Unknown, c.ScopePrefix})
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Claims) UnmarshalJSON(text []byte) error {
	var stored storedClaims
	var who pdpv1.DecideRequest
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	err := who.UnmarshalVT(stored.Identity)
	c.Token = &identity.Token{
		Subject: who.GetSubject(), Actor: who.GetActor(), Delegation: who.GetDelegation(), IDs: stored.IDs, Issuer: stored.Issuer, Expires: stored.Expires,
		Unknown: stored.Unknown, ScopePrefix: stored.ScopePrefix,
		Standing: stored.Standing, Key: stored.Key,
	}
	return err
}
