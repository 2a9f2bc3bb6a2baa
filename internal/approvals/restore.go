package approvals

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// CancelAll cancels every approval that is stored as pending or approved, and counts them. In a store that has been
// restored, any of them may since have been spent or rejected. It misses those that are opened meanwhile.
func (d *Service) CancelAll(ctx context.Context, by *identity.Caller) (int, error) {
	cancelled := 0
	for after := ""; ; {
		due, err := d.Store.Members(ctx, store.State, store.Range{Index: dueIndex, After: after, Limit: sweepBatch})
		if err != nil || len(due[0]) == 0 {
			return cancelled, err
		}
		after = due[0][len(due[0])-1]
		records, err := d.read(ctx, tokensOf(due[0])...)
		if err != nil {
			return 0, err
		}
		// Commits made together share a sync.
		var committing errgroup.Group
		for _, found := range records {
			if found == nil || !live(found.State) {
				continue
			}
			cancelled++
			committing.Go(func() error {
				_, err := d.update(ctx, by, found.Token, func(r *Record) (*Record, store.Tx, error) {
					if r == nil || !live(r.State) {
						return r, store.Tx{}, nil
					}
					return d.end(r, Cancelled, Withdrawn, d.Now())
				})
				return err
			})
		}
		if err := committing.Wait(); err != nil {
			return 0, fmt.Errorf("cancel approvals: %w", err)
		}
	}
}
