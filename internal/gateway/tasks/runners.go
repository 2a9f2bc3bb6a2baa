package tasks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

// A runner is one replica's process. It holds one lease for all its tasks, and when the lease lapses any replica may take them
// over. Safety does not depend on the lease: every change is conditional, so two runners cannot both advance a task.
const (
	// Lease is how long a runner's lease lasts after it is renewed.
	Lease        = 8 * time.Second
	runnersIndex = "runners"
)

func leaseKey(runner string) string { return "runner/" + runner }

func runningIndex(runner string) string { return "running/" + runner }

// Renew starts or extends a runner's lease.
func (l *Ledger) Renew(ctx context.Context, runner string) error {
	return l.commitLease(ctx, store.Tx{
		Puts:    []store.Put{{Key: leaseKey(runner), Value: []byte{format}, TTL: Lease}},
		Inserts: []store.Member{{Index: runnersIndex, Value: runner}},
	})
}

// Resign gives up a runner's tasks at once.
func (l *Ledger) Resign(ctx context.Context, runner string) error {
	return l.commitLease(ctx, store.Tx{Deletes: []string{leaseKey(runner)}, Notify: []string{runnersIndex}})
}

// Resigned is signalled when a runner may have resigned, until ctx ends.
func (l *Ledger) Resigned(ctx context.Context) <-chan struct{} {
	return l.Store.Watch(ctx, runnersIndex)
}

func (l *Ledger) commitLease(ctx context.Context, tx store.Tx) error {
	if _, err := l.Store.Commit(ctx, Space, tx); err != nil {
		return fmt.Errorf("change a runner's lease: %w", err)
	}
	return nil
}

// Orphans returns some of the tasks whose runner has no lease.
func (l *Ledger) Orphans(ctx context.Context) ([]*Task, error) {
	lists, err := l.Store.Members(ctx, Space, store.Range{Index: runnersIndex, Limit: scanBatch})
	if err != nil || len(lists[0]) == 0 {
		return nil, err
	}
	runners, keys := lists[0], make([]string, len(lists[0]))
	for i, runner := range runners {
		keys[i] = leaseKey(runner)
	}
	leases, err := l.Store.Get(ctx, Space, keys...)
	if err != nil {
		return nil, err
	}
	for i, runner := range runners {
		if leases[i].Version != 0 {
			continue
		}
		orphans, _, err := l.find(ctx, store.Range{Index: runningIndex(runner)}, func(id string) string { return id }, func(t *Task) bool { return t.Runner == runner })
		if err != nil || len(orphans) > 0 {
			return orphans, err
		}
		err = l.commitLease(ctx, store.Tx{
			Checks: []store.Check{{Key: leaseKey(runner)}}, Caps: []store.Cap{{Index: runningIndex(runner), Max: 1}},
			Removes: []store.Member{{Index: runnersIndex, Value: runner}},
		})
		if errors.Is(err, store.ErrUnavailable) {
			return nil, err
		}
	}
	return nil, nil
}
