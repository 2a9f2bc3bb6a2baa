package tasks

import (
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

// Config holds a Ledger's dependencies. Every field is required.
type Config struct {
	Store   store.Store
	Secrets *secret.Ring
	// Announce adds to tx the push notifications for events that leave a task as t. It is called only if t has Push.
	Announce func(tx *store.Tx, t *Task, events []a2a.Event) error
	Now      func() time.Time
}

// Ledger reads and changes the tasks in a store. It is safe for concurrent use.
type Ledger struct {
	Config
	box secret.Box
	// swept is the entry of dueIndex after which Due resumes. The entries before it are of tasks that are gone or unreadable.
	swept atomic.Value
}

// New returns a Ledger.
func New(config Config) *Ledger { return &Ledger{Config: config, box: config.Secrets.Box("tasks")} }

func headKey(id a2a.TaskID) string { return store.Name("task", string(id)) }

func batchKey(id a2a.TaskID, n int) string { return "events/" + string(id) + "/" + strconv.Itoa(n) }

// controlTopic is signalled when anyone but the runner changes a task. The head's key is signalled at every change.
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

// Get returns the head of each task, or nil where there is none. A task that is encrypted with a dropped secret counts as
// missing, so that it does not stop the others from being read.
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
		heads[i], err = l.decodeHead(keys[i], stored[i])
	}
	if err != nil {
		return nil, fmt.Errorf("read a task: %w", err)
	}
	return heads, nil
}

func (l *Ledger) decodeHead(key string, stored store.Record) (*Task, error) {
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

// GetOne returns the head of one task, or nil if there is none.
func (l *Ledger) GetOne(ctx context.Context, id a2a.TaskID) (*Task, error) {
	heads, err := l.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return heads[0], nil
}

// Confirmed is like GetOne, but a failover cannot undo what it returns, and it never reads from a replaced master. Use it
// before acting on a head without committing a change to it.
func (l *Ledger) Confirmed(ctx context.Context, id a2a.TaskID) (t *Task, _ error) {
	stored, err := l.readConfirmed(ctx, headKey(id))
	if err == nil {
		t, err = l.decodeHead(headKey(id), stored)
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

// readConfirmed returns what is under key, or that nothing is, once the store's replicas agree.
func (l *Ledger) readConfirmed(ctx context.Context, key string) (store.Record, error) {
	for {
		stored, err := l.Store.Get(ctx, Space, key)
		if err != nil {
			return store.Record{}, err
		}
		_, err = l.Store.Commit(ctx, Space, store.Confirming(key, stored[0].Version))
		if !errors.Is(err, store.ErrConflict) {
			return stored[0], err
		}
	}
}
