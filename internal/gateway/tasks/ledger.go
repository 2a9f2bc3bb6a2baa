package tasks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	// MaxOpen is the most tasks that one caller can have that have not ended.
	MaxOpen = 5000
	// MaxBytes bounds the events of one task, but for a last one of up to lastWord that ends it.
	MaxBytes = 64 << 20
	lastWord = 64 << 10
)

// ErrTooLarge means that a change would take its task past MaxBytes.
var ErrTooLarge = fmt.Errorf("a task can hold %d MiB", MaxBytes>>20)

// Config is what a Ledger stands on. Every field is required.
type Config struct {
	Store   store.Store
	Secrets *secret.Ring
	// Announce adds to tx the push notifications for events that leave a task as t. It is called only if t has Push.
	Announce func(tx *store.Tx, t *Task, events []a2a.Event) error
	Now      func() time.Time
}

// Ledger is the tasks in a store. It is safe for concurrent use.
type Ledger struct {
	Config
	box secret.Box
	// swept is the member of dueIndex up to which no task is left that can be read.
	swept atomic.Value
}

// New returns a Ledger.
func New(config Config) *Ledger { return &Ledger{Config: config, box: config.Secrets.Box("tasks")} }

func headKey(id a2a.TaskID) string { return store.Name("task", string(id)) }

func batchKey(id a2a.TaskID, n int) string { return "events/" + string(id) + "/" + strconv.Itoa(n) }

// controlTopic is signalled when anyone but its runner changes a task. Its head's key is, at every change.
func controlTopic(id a2a.TaskID) string { return "task-control/" + string(id) }

// format starts each stored value. The rest is JSON, encrypted.
const format = '1'

func (l *Ledger) seal(key string, value any) ([]byte, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode a task: %w", err)
	}
	return append([]byte{format}, l.box.Seal(key, plain)...), nil
}

func (l *Ledger) open(key string, stored []byte, value any) error {
	if len(stored) == 0 || stored[0] != format {
		return store.ErrFormat
	}
	plain, err := l.box.Open(key, stored[1:])
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, value)
}

// Get returns the task with each id, nil where there is none. One under a secret that has been dropped counts as none,
// so that it holds up no other.
func (l *Ledger) Get(ctx context.Context, ids ...a2a.TaskID) ([]*Task, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = headKey(id)
	}
	stored, err := l.Store.Get(ctx, Space, keys...)
	heads := make([]*Task, len(ids))
	for i := 0; err == nil && i < len(ids); i++ {
		heads[i], err = l.head(keys[i], stored[i])
	}
	if err != nil {
		return nil, fmt.Errorf("read a task: %w", err)
	}
	return heads, nil
}

func (l *Ledger) head(key string, stored store.Record) (*Task, error) {
	if stored.Version == 0 {
		return nil, nil
	}
	t := &Task{read: stored.Version}
	if err := l.open(key, stored.Value, t); errors.Is(err, secret.ErrSealed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return t, nil
}

// One is Get for one task.
func (l *Ledger) One(ctx context.Context, id a2a.TaskID) (*Task, error) {
	heads, err := l.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return heads[0], nil
}

// Confirmed is One for a reader that will answer or give up on the strength of it, with no change of its own. No failover
// takes back what it returns, and it does not come from a master that has been replaced.
func (l *Ledger) Confirmed(ctx context.Context, id a2a.TaskID) (t *Task, _ error) {
	stored, err := l.confirmed(ctx, headKey(id))
	if err == nil {
		t, err = l.head(headKey(id), stored)
	}
	if err != nil {
		return nil, fmt.Errorf("read a task: %w", err)
	}
	return t, nil
}

// find returns the wanted tasks on the first page of an index that has any, and the member after which that page starts.
func (l *Ledger) find(ctx context.Context, r store.Range, idOf func(member string) string, wanted func(*Task) bool) ([]*Task, string, error) {
	for r.Limit = 100; ; {
		lists, err := l.Store.Members(ctx, Space, r)
		if err != nil {
			return nil, r.After, fmt.Errorf("look for tasks: %w", err)
		}
		ids := make([]a2a.TaskID, len(lists[0]))
		for i, member := range lists[0] {
			ids[i] = a2a.TaskID(idOf(member))
		}
		heads, err := l.Get(ctx, ids...)
		heads = slices.DeleteFunc(heads, func(t *Task) bool { return t == nil || !wanted(t) })
		if err != nil || len(heads) > 0 || len(ids) < r.Limit {
			return heads, r.After, err
		}
		r.After = lists[0][r.Limit-1]
	}
}

// Change is a task's next state.
type Change struct {
	// Before is nil for a new task. Commit completes After from the events.
	Before, After *Task
	// Events are status and artifact updates, and messages for the history.
	Events []a2a.Event
	// Message, unless empty, is the id of the caller's message that this takes, which no other change may have taken.
	Message string
	// Released, unless empty, is the id of a message that this takes back, so that it can be sent again.
	Released string
	// ByRunner spares the runner being told of its own change.
	ByRunner bool

	tx    *store.Tx
	batch []byte
}

// Commit makes a change. It fails with store.ErrConflict if the task has changed since Before or the message has been
// taken, and with store.ErrFull past MaxOpen. After store.ErrUnavailable, committing the same Change again is safe.
func (l *Ledger) Commit(ctx context.Context, c *Change) (err error) {
	again := c.tx != nil
	if !again {
		if err := l.prepare(c); err != nil {
			return err
		}
	}
	_, err = l.Store.Commit(ctx, Space, *c.tx)
	if again && errors.Is(err, store.ErrConflict) {
		var batch store.Record
		if batch, err = l.confirmed(ctx, batchKey(c.After.ID, c.After.Batches)); err == nil && !bytes.Equal(batch.Value, c.batch) {
			err = store.ErrConflict
		}
	}
	if err != nil {
		return fmt.Errorf("change a task: %w", err)
	}
	return nil
}

// confirmed returns what is under key, or that nothing is, once the store's replicas agree.
func (l *Ledger) confirmed(ctx context.Context, key string) (store.Record, error) {
	for {
		stored, err := l.Store.Get(ctx, Space, key)
		if err != nil {
			return store.Record{}, err
		}
		if _, err = l.Store.Commit(ctx, Space, store.Confirming(key, stored[0].Version)); !errors.Is(err, store.ErrConflict) {
			return stored[0], err
		}
	}
}

func (l *Ledger) prepare(c *Change) (err error) {
	t, now := c.After, l.Now().UTC()
	batch := make([]entry, len(c.Events))
	for i, event := range c.Events {
		if update, ok := event.(*a2a.TaskStatusUpdateEvent); ok {
			t.State, t.Updated, update.Status.Timestamp = update.Status.State, now, &now
		}
		if batch[i], err = entryOf(event); err != nil {
			return err
		}
	}
	if t.Phase == Idle {
		t.Runner = ""
	}
	// Every change writes the next batch, even an empty one, so that of two changes to the same head one finds it there.
	t.Batches++
	key := batchKey(t.ID, t.Batches)
	if c.batch, err = l.seal(key, batch); err != nil {
		return err
	}
	t.Bytes, t.Active = t.Bytes+len(c.batch), now
	if t.Bytes > MaxBytes && len(batch) > 0 && (!t.State.Terminal() || len(c.batch) > lastWord) {
		return ErrTooLarge
	}
	head, err := l.seal(headKey(t.ID), t)
	if err != nil {
		return err
	}
	tx := store.Tx{
		Checks: []store.Check{{Key: key}}, Notify: []string{headKey(t.ID)},
		Puts: []store.Put{{Key: key, Value: c.batch}, {Key: headKey(t.ID), Value: head}},
	}
	if t.read = 0; c.Before != nil && c.Before.read != 0 {
		tx.Checks = append(tx.Checks, store.Check{Key: headKey(t.ID), Version: c.Before.read})
	}
	tx.Move(c.Before.members(), t.members())
	if c.Before == nil && !t.State.Terminal() {
		tx.Caps = []store.Cap{{Index: t.Owner.name(openIndex), Max: MaxOpen}}
	} else if c.Before != nil && !c.ByRunner {
		tx.Notify = append(tx.Notify, controlTopic(t.ID))
	}
	if t.Runner != "" && (c.Before == nil || c.Before.Runner != t.Runner) {
		tx.Inserts = append(tx.Inserts, store.Member{Index: runnersIndex, Value: t.Runner})
	}
	if err := l.remember(&tx, c); err != nil {
		return err
	}
	if len(t.Push) > 0 && len(c.Events) > 0 {
		if err := l.Announce(&tx, t, c.Events); err != nil {
			return err
		}
	}
	c.tx = &tx
	return nil
}

// Disturbed is signalled when anyone but its runner may have changed a task, until ctx ends.
func (l *Ledger) Disturbed(ctx context.Context, id a2a.TaskID) <-chan struct{} {
	return l.Store.Watch(ctx, controlTopic(id))
}
