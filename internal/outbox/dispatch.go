package outbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

// recheck is how soon a replica looks again at work that it could not take. A lease runs out unannounced.
const recheck = time.Second

// Run delivers until ctx ends, and returns once its attempts have. An empty queue costs the store nothing.
func (q *Queue) Run(ctx context.Context) {
	d := &dispatcher{Queue: q, active: map[string]bool{}, ended: make(chan string, q.config.Slots)}
	defer d.turns.Wait()
	announced := q.config.Store.Watch(ctx, q.agenda)
	for {
		wait, err := d.dispatch(ctx)
		if err != nil {
			q.report(ctx, err)
			wait = recheck
		}
		var again <-chan time.Time
		if wait > 0 {
			again = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return
		case <-announced:
		case <-again:
		case destination := <-d.ended:
			delete(d.active, destination)
		}
	}
}

// report leaves out an outage, which is logged where it fails a call, and a lost race.
func (q *Queue) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) && !errors.Is(err, store.ErrConflict) {
		q.config.Log.ErrorContext(ctx, "queued messages could not be worked on", "error", err)
	}
}

// dispatcher is the state of Run, whose goroutine alone touches active.
type dispatcher struct {
	*Queue
	active map[string]bool
	ended  chan string
	turns  sync.WaitGroup
}

// dispatch starts a turn at each destination that is due and free, longest waiting first. It returns when to look
// again: zero if only an announcement or the end of a turn can bring work.
func (d *dispatcher) dispatch(ctx context.Context) (wait time.Duration, _ error) {
	for len(d.ended) > 0 {
		delete(d.active, <-d.ended)
	}
	sooner := func(w time.Duration) {
		if wait == 0 || w < wait {
			wait = w
		}
	}
	page := store.Range{Index: d.agenda, Limit: 256}
	for len(d.active) < d.config.Slots {
		found, err := d.config.Store.Members(ctx, d.config.Space, page)
		if err != nil {
			return 0, err
		}
		now, more := d.config.Now(), len(found[0]) == page.Limit
		var wanted []string
		calls := map[string][]store.Member{}
		for _, call := range found[0] {
			at, destination := store.Unstamp(call)
			if at.After(now) {
				sooner(at.Sub(now))
				more = false
				break
			}
			page.After = call
			if d.config.Serves != nil && !d.config.Serves(destination) {
				sooner(recheck)
			} else if !d.active[destination] {
				if calls[destination] == nil {
					wanted = append(wanted, destination)
				}
				calls[destination] = append(calls[destination], store.Member{Index: d.agenda, Value: call})
			}
		}
		if err := d.start(ctx, wanted, calls); err != nil {
			return 0, err
		}
		if len(wanted) > 0 {
			sooner(recheck)
		}
		if !more {
			break
		}
	}
	return wait, nil
}

// start begins a turn at each of the destinations that nobody holds, while there are slots.
func (d *dispatcher) start(ctx context.Context, destinations []string, calls map[string][]store.Member) error {
	if len(destinations) == 0 {
		return nil
	}
	keys := make([]string, len(destinations))
	for i, destination := range destinations {
		keys[i] = d.leaseKey(destination)
	}
	leases, err := d.config.Store.Get(ctx, d.config.Space, keys...)
	if err != nil {
		return err
	}
	for i, destination := range destinations {
		if leases[i].Version != 0 || len(d.active) == d.config.Slots {
			continue
		}
		d.active[destination] = true
		d.turns.Go(func() {
			err := d.takeTurn(ctx, destination, calls[destination])
			if d.report(ctx, err); err != nil && !errors.Is(err, store.ErrConflict) {
				// A store that reads but cannot write must not be asked again at once.
				_ = sleep.For(ctx, recheck)
			}
			d.ended <- destination
		})
	}
	return nil
}
