package tasks

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

// fenceKeptFor outlasts any commit that is still on its way to the store.
const fenceKeptFor = time.Hour

// Applied is for a change whose Commit gave store.ErrUnavailable. It returns the task's latest head if the store shows the
// change, and otherwise nil. A failover or a late commit can still overturn either answer.
func (l *Ledger) Applied(ctx context.Context, c *Change) (*Task, error) {
	head := headKey(c.After.ID)
	stored, err := l.Store.Get(ctx, Space, head, batchKey(c.After.ID, c.After.Batches))
	if err != nil || !bytes.Equal(stored[1].Value, c.batch) {
		return nil, err
	}
	return l.head(head, stored[0])
}

// Settle is Applied with an answer that is final. If the change has not been made, it never will be.
func (l *Ledger) Settle(ctx context.Context, c *Change) (*Task, error) {
	key := batchKey(c.After.ID, c.After.Batches)
	// Whatever writes the change's batch first keeps the change out.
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
	batch, err := l.confirmed(ctx, key)
	if err != nil || !bytes.Equal(batch.Value, c.batch) {
		return nil, err
	}
	return l.Confirmed(ctx, c.After.ID)
}
