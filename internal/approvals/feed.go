package approvals

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

// recentKept is how many events a watcher can be behind before it reads the store itself.
const recentKept = 2048

// feed hands each event, read once for the whole replica, to those who wait.
type feed struct {
	mu      sync.Mutex
	waiters map[string]map[*waiter]bool
	// recent ends with the event numbered last, and is only ever appended to. Both mean nothing unless placed.
	recent []Event
	last   uint64
	placed bool
	// moved is closed, and replaced, when any of those changes.
	moved chan struct{}
	// losses counts the times that the store has come back with a shorter log, whose numbers are then used again.
	losses atomic.Uint64
	// stopped is closed when the feed will wake nobody any more.
	stopped chan struct{}
}

// waiter waits on one approval.
type waiter struct {
	signal chan struct{}
	// latest is the approval as the last event left it, or nil if events may have been missed.
	latest atomic.Pointer[Record]
}

func newFeed() *feed {
	return &feed{waiters: map[string]map[*waiter]bool{}, moved: make(chan struct{}), stopped: make(chan struct{})}
}

func (f *feed) await(token string) (w *waiter, leave func()) {
	w = &waiter{signal: make(chan struct{}, 1)}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiters[token] == nil {
		f.waiters[token] = map[*waiter]bool{}
	}
	f.waiters[token][w] = true
	return w, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if delete(f.waiters[token], w); len(f.waiters[token]) == 0 {
			delete(f.waiters, token)
		}
	}
}

func wake(waiters map[*waiter]bool, latest *Record) {
	for w := range waiters {
		w.latest.Store(latest)
		select {
		case w.signal <- struct{}{}:
		default:
		}
	}
}

func (f *feed) publish(events []Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range events {
		wake(f.waiters[e.Record.Token], e.Record)
	}
	f.recent = append(f.recent[max(len(f.recent)-recentKept, 0):], events...)
	f.move(events[len(events)-1].Seq)
}

// restart goes on from an event, with no knowledge of those before it.
func (f *feed) restart(last uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, waiters := range f.waiters {
		wake(waiters, nil)
	}
	f.recent = nil
	f.move(last)
}

func (f *feed) move(last uint64) {
	close(f.moved)
	f.last, f.placed, f.moved = last, true, make(chan struct{})
}

// after returns the events after one, and a channel that is closed when there may be more. With behind set, those
// events are in the store alone.
func (f *feed) after(seq uint64) (events []Event, behind bool, moved <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.placed || seq >= f.last {
		return nil, false, f.moved
	}
	if missed := f.last - seq; missed <= uint64(len(f.recent)) {
		return f.recent[uint64(len(f.recent))-missed:], false, f.moved
	}
	return nil, true, f.moved
}

// follow reads the event log for the whole replica.
func (d *Service) follow(ctx context.Context) {
	defer close(d.feed.stopped)
	announced := d.Store.Watch(ctx, EventLog)
	for {
		var retry <-chan time.Time
		if d.catchUp(ctx) != nil {
			retry = time.After(250 * time.Millisecond)
		}
		select {
		case <-ctx.Done():
			return
		case <-announced:
		case <-retry:
		}
	}
}

// catchUp publishes the events that the feed has not had. Only follow calls it, so it reads the feed's place unlocked.
func (d *Service) catchUp(ctx context.Context) error {
	const batch = 256
	f := d.feed
	for f.placed {
		events, err := d.Events(ctx, f.last, batch)
		if err != nil {
			return err
		}
		if len(events) == 0 || events[0].Seq != f.last+1 {
			break
		}
		if f.publish(events); len(events) < batch {
			return nil
		}
	}
	// The feed is new or up to date, or the store has trimmed or lost what it was following.
	extent, err := d.Store.Extent(ctx, store.State, EventLog)
	if err == nil && (!f.placed || f.last > extent.Last || f.last < extent.Trimmed) {
		if f.last > extent.Last {
			f.losses.Add(1)
		}
		f.restart(extent.Last)
	}
	return err
}
