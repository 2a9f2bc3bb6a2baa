package approvals

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// CancelAll cancels every pending or approved approval, and returns how many there were. It is for a store restored from a
// backup, where any of them may have been used or rejected since. It misses approvals opened while it runs.
func (s *Service) CancelAll(ctx context.Context, by *identity.Caller) (int, error) {
	cancelled := 0
	for after := ""; ; {
		due, err := s.Store.Members(ctx, store.State, store.Range{Index: dueIndex, After: after, Limit: sweepBatch})
		if err != nil || len(due[0]) == 0 {
			return cancelled, err
		}
		after = due[0][len(due[0])-1]
		records, err := s.read(ctx, tokensOf(due[0])...)
		if err != nil {
			return 0, err
		}
		// Concurrent commits share one sync to disk.
		var committing errgroup.Group
		for _, found := range records {
			if found == nil || !isLive(found.State) {
				continue
			}
			cancelled++
			committing.Go(func() error {
				_, err := s.update(ctx, by, found.Token, func(r *Record) (*Record, store.Tx, error) {
					if r == nil || !isLive(r.State) {
						return r, store.Tx{}, nil
					}
					return s.endTx(r, Cancelled, ChangeCancelled, s.Now())
				})
				return err
			})
		}
		if err := committing.Wait(); err != nil {
			return 0, fmt.Errorf("cancel approvals: %w", err)
		}
	}
}
