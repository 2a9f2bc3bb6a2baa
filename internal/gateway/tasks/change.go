package tasks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	// MaxOpen is the most tasks that one caller can have that have not ended.
	MaxOpen = 5000
	// MaxBytes bounds the events of one task. The batch that ends a task may exceed it by maxFinalBatchBytes.
	MaxBytes           = 64 << 20
	maxFinalBatchBytes = 64 << 10
)

// ErrTooLarge means that a change would take its task past MaxBytes.
var ErrTooLarge = fmt.Errorf("a task can hold %d MiB", MaxBytes>>20)

// Change is a task's next state.
type Change struct {
	// Before is nil for a new task. Commit completes After from the events.
	Before, After *Task
	// Events are status and artifact updates, and messages for the history.
	Events []a2a.Event
	// Message, unless empty, is the id of the caller's message that the change accepts. Each id can be accepted only once.
	Message string
	// Released, unless empty, is the id of a message that the change takes back, so that the caller can send it again.
	Released string
	// ByRunner says that the task's runner makes the change, so WatchOutsideChanges is not signalled.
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
		batch, err = l.readConfirmed(ctx, batchKey(c.After.ID, c.After.Batches))
		if err == nil && !bytes.Equal(batch.Value, c.batch) {
			err = store.ErrConflict
		}
	}
	if err != nil {
		return fmt.Errorf("change a task: %w", err)
	}
	return nil
}

func (l *Ledger) prepare(c *Change) (err error) {
	t, now := c.After, l.Now().UTC()
	batch := make([]entry, len(c.Events))
	for i, event := range c.Events {
		if update, ok := event.(*a2a.TaskStatusUpdateEvent); ok {
			t.State, t.Updated, update.Status.Timestamp = update.Status.State, now, &now
		}
		batch[i], err = entryOf(event)
		if err != nil {
			return err
		}
	}
	if t.Phase == Idle {
		t.Runner = ""
	}
	// Every change writes the next batch, even an empty one. Of two changes to the same head, the second then conflicts.
	t.Batches++
	key := batchKey(t.ID, t.Batches)
	c.batch, err = l.seal(key, batch)
	if err != nil {
		return err
	}
	t.Bytes, t.Active = t.Bytes+len(c.batch), now
	if t.Bytes > MaxBytes && len(batch) > 0 && (!t.State.Terminal() || len(c.batch) > maxFinalBatchBytes) {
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
	t.read = 0
	if c.Before != nil && c.Before.read != 0 {
		tx.Checks = append(tx.Checks, store.Check{Key: headKey(t.ID), Version: c.Before.read})
	}
	tx.Move(c.Before.indexEntries(), t.indexEntries())
	if c.Before == nil && !t.State.Terminal() {
		tx.Caps = []store.Cap{{Index: t.Owner.name(openIndex), Max: MaxOpen}}
	} else if c.Before != nil && !c.ByRunner {
		tx.Notify = append(tx.Notify, controlTopic(t.ID))
	}
	if t.Runner != "" && (c.Before == nil || c.Before.Runner != t.Runner) {
		tx.Inserts = append(tx.Inserts, store.Member{Index: runnersIndex, Value: t.Runner})
	}
	if err := l.addIDMappings(&tx, c); err != nil {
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

// WatchOutsideChanges is signalled when anyone but its runner may have changed a task, until ctx ends.
func (l *Ledger) WatchOutsideChanges(ctx context.Context, id a2a.TaskID) <-chan struct{} {
	return l.Store.Watch(ctx, controlTopic(id))
}

// fenceKeptFor outlasts any commit that is still on its way to the store.
const fenceKeptFor = time.Hour

// Applied checks on a change whose Commit gave store.ErrUnavailable. It returns the task's latest head if the store shows the
// change, and otherwise nil. A failover or a late commit can still overturn either answer.
func (l *Ledger) Applied(ctx context.Context, c *Change) (*Task, error) {
	head := headKey(c.After.ID)
	stored, err := l.Store.Get(ctx, Space, head, batchKey(c.After.ID, c.After.Batches))
	if err != nil || !bytes.Equal(stored[1].Value, c.batch) {
		return nil, err
	}
	return l.decodeHead(head, stored[0])
}

// ResolveUnconfirmed is like Applied, but its answer is final: if it returns nil, the change will never be applied.
func (l *Ledger) ResolveUnconfirmed(ctx context.Context, c *Change) (*Task, error) {
	key := batchKey(c.After.ID, c.After.Batches)
	// Write something else under the key of the change's batch, so that the change conflicts if it arrives late.
	var err error
	if c.Before == nil {
		_, err = l.Store.Commit(ctx, Space, store.Tx{
			Checks: []store.Check{{Key: key}}, Puts: []store.Put{{Key: key, Value: []byte{format}, TTL: fenceKeptFor}},
		})
	} else {
		err = l.Commit(ctx, &Change{Before: c.Before, After: new(*c.Before)})
	}
	if !errors.Is(err, store.ErrConflict) {
		return nil, err
	}
	batch, err := l.readConfirmed(ctx, key)
	if err != nil || !bytes.Equal(batch.Value, c.batch) {
		return nil, err
	}
	return l.Confirmed(ctx, c.After.ID)
}
