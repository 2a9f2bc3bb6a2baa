package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

const renewEvery = tasks.Lease / 4

// Run keeps this replica's lease, takes over the tasks of replicas that have gone, and clears away old tasks. When ctx
// ends it ends callers' streams, lets blocking calls finish, and returns once its tasks have been handed back.
func (g *Gateway) Run(ctx context.Context) {
	g.runs.Go(func() {
		for sleep.For(g.running, renewEvery) == nil {
			_ = g.ledger.Renew(g.running, g.runner) // An outage is logged where it fails a call.
		}
	})
	g.maintain(ctx)

	g.startDraining(errStopping)
	for deadline := time.Now().Add(g.config.StopTimeout); g.unanswered.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	g.starting.Lock()
	g.stopRunning(errStopping)
	g.starting.Unlock()
	g.runs.Wait()
	_ = g.ledger.Resign(context.WithoutCancel(ctx), g.runner) // Otherwise the lease lapses.
}

func (g *Gateway) maintain(ctx context.Context) {
	resigned, ticker := g.ledger.Resigned(ctx), time.NewTicker(renewEvery)
	// An outage makes every lease lapse, so takeovers wait until notBefore to let each replica renew its own.
	var notBefore, swept time.Time
	for {
		var err error
		if time.Now().After(notBefore) {
			err = g.adoptOrphans(ctx)
		} else {
			err = g.config.Store.Ping(ctx)
		}
		if err == nil && time.Since(swept) > time.Minute {
			var more bool
			more, err = g.sweep(ctx)
			if !more {
				swept = time.Now()
			}
		}
		if isTemporary(err) {
			notBefore = time.Now().Add(2 * renewEvery)
		} else if err != nil && ctx.Err() == nil {
			g.config.Log.ErrorContext(ctx, "tasks could not be taken over or cleared away", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-resigned:
		case <-ticker.C:
		}
	}
}

func (g *Gateway) adoptOrphans(ctx context.Context) error {
	for {
		orphans, err := g.ledger.Orphans(ctx)
		if err != nil || len(orphans) == 0 {
			return err
		}
		if orphans[0].Runner == g.runner {
			return g.ledger.Renew(ctx, g.runner)
		}
		for _, t := range orphans {
			after := *t
			if err := g.commitAndRun(ctx, &tasks.Change{Before: t, After: &after}, nil, ""); err != nil && !errors.Is(err, store.ErrConflict) {
				return err
			}
		}
	}
}

// sweep fails open tasks, and deletes ended ones, that have not changed for tasks.KeptFor. It stops early, and reports that
// more are left, so that it does not delay a takeover.
func (g *Gateway) sweep(ctx context.Context) (more bool, _ error) {
	for deadline := time.Now().Add(renewEvery / 2); time.Now().Before(deadline); {
		due, err := g.ledger.Due(ctx)
		if err != nil || len(due) == 0 {
			return false, err
		}
		for _, t := range due {
			if t.State.Terminal() {
				err = g.ledger.Delete(ctx, t)
			} else {
				_, err = g.endTask(ctx, t, a2a.TaskStateFailed, "Nothing happened to the task for seven days.", "", func(*tasks.Task) {})
			}
			if err != nil && !errors.Is(err, store.ErrConflict) {
				return false, err
			}
		}
	}
	return true, nil
}
