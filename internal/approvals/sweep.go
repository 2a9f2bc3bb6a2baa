package approvals

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	sweepBatch = 100
	// eventsKept is how far back the event log reaches.
	eventsKept = 24 * time.Hour
)

// sweepEverySecond announces expiries and deletes what is old. No answer depends on it: expiry is judged on reading.
func (d *Service) sweepEverySecond(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for tick := 0; ; tick++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		more, err := d.sweep(ctx)
		for more && err == nil {
			more, err = d.sweep(ctx)
		}
		if err == nil && tick%60 == 0 {
			err = d.trimEvents(ctx)
		}
		// An outage is logged where it fails a call.
		if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) && tick%60 == 0 {
			d.Log.ErrorContext(ctx, "old approvals could not be cleared away", "error", err)
		}
	}
}

// sweep deals with one batch of what is due, and reports whether there may be more. Replicas may race in it.
func (d *Service) sweep(ctx context.Context) (more bool, err error) {
	now := d.Now()
	due, err := d.Store.Members(ctx, store.State, store.Range{Index: dueIndex, Before: store.Stamp(now.Add(time.Microsecond)), Limit: sweepBatch})
	if err != nil || len(due[0]) == 0 {
		return false, err
	}
	records, err := d.read(ctx, tokensOf(due[0])...)
	if err != nil {
		return false, err
	}
	// Commits made together share a sync.
	var committing sync.WaitGroup
	failures := make([]error, len(records))
	for i, r := range records {
		committing.Go(func() { failures[i] = d.retire(ctx, r, due[0][i], now) })
	}
	committing.Wait()
	return len(records) == sweepBatch, errors.Join(failures...)
}

// retire expires or deletes r, whose place in the due index is member.
func (d *Service) retire(ctx context.Context, r *Record, member string, now time.Time) (err error) {
	tx := store.Tx{Removes: []store.Member{{Index: dueIndex, Value: member}}}
	var expired *Record
	switch {
	case r == nil:
	case live(r.State):
		if expired, tx, err = d.end(r, Expired, Lapsed, r.Expires); err != nil {
			return err
		}
	case !now.Before(r.Ended.Add(keptFor).Truncate(time.Microsecond)):
		tx = store.Tx{Deletes: []string{recordKey(r.Token), valuesKey(r.Token)}, Removes: r.members()}
	default:
		return nil // Another replica has just ended it.
	}
	if _, err = d.Store.Commit(ctx, store.State, tx); err == nil && expired != nil {
		return d.Changed(ctx, expired, Lapsed, nil)
	} else if err != nil && !errors.Is(err, store.ErrConflict) {
		return fmt.Errorf("retire an approval: %w", err)
	}
	return nil
}

func (d *Service) trimEvents(ctx context.Context) error {
	extent, err := d.Store.Extent(ctx, store.State, EventLog)
	if err != nil {
		return err
	}
	// Events are in order of time, give or take the replicas' clocks.
	old, young := extent.Trimmed, extent.Last+1
	for old+1 < young {
		middle := old + (young-old)/2
		events, err := d.Events(ctx, middle-1, 1)
		if err != nil {
			return err
		}
		if len(events) > 0 && d.Now().Sub(events[0].Time) > eventsKept {
			old = middle
		} else {
			young = middle
		}
	}
	if old > extent.Trimmed {
		_, err = d.Store.Commit(ctx, store.State, store.Tx{Trims: []store.Trim{{Log: EventLog, Through: old}}})
	}
	return err
}
