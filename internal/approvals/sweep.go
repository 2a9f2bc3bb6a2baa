package approvals

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	sweepBatch = 100
	// eventsKept is how far back the event log reaches.
	eventsKept = 24 * time.Hour
)

// sweepEverySecond announces expiries and deletes old approvals. No decision depends on it, because State checks the expiry
// time whenever an approval is read.
func (s *Service) sweepEverySecond(ctx context.Context) {
	for tick := 0; sleep.For(ctx, time.Second) == nil; tick++ {
		more, err := s.sweep(ctx)
		for more && err == nil {
			more, err = s.sweep(ctx)
		}
		if err == nil && tick%60 == 0 {
			err = s.trimEvents(ctx)
		}
		// A store outage is not logged here, because the calls that it fails log it.
		if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) && tick%60 == 0 {
			s.Log.ErrorContext(ctx, "old approvals could not be cleared away", "error", err)
		}
	}
}

// sweep expires or deletes one batch of approvals, and reports whether more may be due. Replicas can safely sweep at once.
func (s *Service) sweep(ctx context.Context) (more bool, err error) {
	now := s.Now()
	due, err := s.Store.Members(ctx, store.State, store.Range{Index: dueIndex, Before: store.Stamp(now.Add(time.Microsecond)), Limit: sweepBatch})
	if err != nil || len(due[0]) == 0 {
		return false, err
	}
	records, err := s.read(ctx, tokensOf(due[0])...)
	if err != nil {
		return false, err
	}
	// Concurrent commits share one sync to disk.
	var committing sync.WaitGroup
	failures := make([]error, len(records))
	for i, r := range records {
		committing.Go(func() { failures[i] = s.expireOrDelete(ctx, r, due[0][i], now) })
	}
	committing.Wait()
	return len(records) == sweepBatch, errors.Join(failures...)
}

// expireOrDelete expires r if it is live, and deletes it if its retention is over. member is its entry in the due index.
func (s *Service) expireOrDelete(ctx context.Context, r *Record, member string, now time.Time) (err error) {
	tx := store.Tx{Removes: []store.Member{{Index: dueIndex, Value: member}}}
	var expired *Record
	switch {
	case r == nil:
	case isLive(r.State):
		expired, tx, err = s.endTx(r, Expired, ChangeExpired, r.Expires)
		if err != nil {
			return err
		}
	case !now.Before(r.Ended.Add(retention).Truncate(time.Microsecond)):
		tx = store.Tx{Deletes: []string{recordKey(r.Token), valuesKey(r.Token)}, Removes: r.indexEntries()}
	default:
		return nil // Another replica has just ended it.
	}
	_, err = s.Store.Commit(ctx, store.State, tx)
	if err == nil && expired != nil {
		return s.Changed(ctx, expired, ChangeExpired, nil)
	} else if err != nil && !errors.Is(err, store.ErrConflict) {
		return fmt.Errorf("retire an approval: %w", err)
	}
	return nil
}

func (s *Service) trimEvents(ctx context.Context) error {
	extent, err := s.Store.Extent(ctx, store.State, EventLog)
	if err != nil {
		return err
	}
	// Binary search works because events are in order of time, apart from small differences between the replicas' clocks.
	old, young := extent.Trimmed, extent.Last+1
	for old+1 < young {
		middle := old + (young-old)/2
		events, err := s.Events(ctx, middle-1, 1)
		if err != nil {
			return err
		}
		if len(events) > 0 && s.Now().Sub(events[0].Time) > eventsKept {
			old = middle
		} else {
			young = middle
		}
	}
	if old > extent.Trimmed {
		_, err = s.Store.Commit(ctx, store.State, store.Tx{Trims: []store.Trim{{Log: EventLog, Through: old}}})
	}
	return err
}
