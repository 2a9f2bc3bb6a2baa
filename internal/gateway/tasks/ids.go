package tasks

import (
	"cmp"
	"context"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/store"
)

// idsKeptFor covers the longest life of a task: KeptFor while it waits, and KeptFor again after it has been failed.
const idsKeptFor = 2 * KeptFor

// idMapping maps a caller's message id to a task, or a caller's context id to the upstream's.
type idMapping struct {
	To string `json:"to"`
}

func (o Owner) messageKey(id string) string { return o.name("message", id) }

func (o Owner) contextKey(id, upstream string) string { return o.name("context", id, upstream) }

// addIDMappings adds to tx the mappings of message and context ids that a change creates or removes.
func (l *Ledger) addIDMappings(tx *store.Tx, c *Change) (err error) {
	put := func(key, to string) {
		value, failure := store.Encode(idMapping{to})
		tx.Puts, err = append(tx.Puts, store.Put{Key: key, Value: value, TTL: idsKeptFor}), cmp.Or(err, failure)
	}
	t := c.After
	if c.Message != "" {
		tx.Checks = append(tx.Checks, store.Check{Key: t.Owner.messageKey(c.Message)})
		put(t.Owner.messageKey(c.Message), string(t.ID))
	}
	if c.Released != "" {
		tx.Deletes = append(tx.Deletes, t.Owner.messageKey(c.Released))
	}
	if t.RemoteContext != "" && (c.Message != "" || c.Before.RemoteContext != t.RemoteContext) {
		put(t.Owner.contextKey(t.Context, t.Upstream), t.RemoteContext)
	}
	return err
}

// lookUpID returns the id that key maps to, or "". With confirm, a failover cannot undo a mapping that it returns.
func (l *Ledger) lookUpID(ctx context.Context, key string, confirm bool) (string, error) {
	var p idMapping
	stored, err := l.Store.Get(ctx, Space, key)
	if err == nil && stored[0].Version != 0 && confirm {
		stored[0], err = l.readConfirmed(ctx, key)
	}
	if err == nil && stored[0].Version != 0 {
		err = store.Decode(stored[0].Value, &p)
	}
	if err != nil {
		return "", fmt.Errorf("look up a caller's id: %w", err)
	}
	return p.To, nil
}

// TaskOfMessage returns the id of the task that took a caller's message, if one did.
func (l *Ledger) TaskOfMessage(ctx context.Context, owner Owner, message string) (a2a.TaskID, error) {
	id, err := l.lookUpID(ctx, owner.messageKey(message), true)
	return a2a.TaskID(id), err
}

// RemoteContext returns an upstream's id for a caller's context, if it has given one. Another caller who uses the same
// id has another context.
func (l *Ledger) RemoteContext(ctx context.Context, owner Owner, id, upstream string) (string, error) {
	return l.lookUpID(ctx, owner.contextKey(id, upstream), false)
}
