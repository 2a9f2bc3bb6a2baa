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

// feed reads the event log once for the whole replica, and passes each event to the calls that wait for it.
type feed struct {
	mu      sync.Mutex
	waiters map[string]map[*waiter]bool
	// recent holds the latest events, and last is the number of the newest. Both are valid only once started is set.
	// Readers keep slices of recent, so its elements are never overwritten.
	recent  []Event
	last    uint64
	started bool
	// changed is closed and replaced whenever the fields above change.
	changed chan struct{}
	// resets counts the times that the store has come back with a shorter log, whose numbers are then used again.
	resets atomic.Uint64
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
	return &feed{waiters: map[string]map[*waiter]bool{}, changed: make(chan struct{}), stopped: make(chan struct{})}
}

// subscribe returns a waiter that is signalled whenever the approval changes.
func (f *feed) subscribe(token string) (w *waiter, unsubscribe func()) {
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
		delete(f.waiters[token], w)
		if len(f.waiters[token]) == 0 {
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
	f.advance(events[len(events)-1].Seq)
}

// restart makes the feed continue after the given event. Waiters are told that they may have missed events.
func (f *feed) restart(last uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, waiters := range f.waiters {
		wake(waiters, nil)
	}
	f.recent = nil
	f.advance(last)
}

func (f *feed) advance(last uint64) {
	close(f.changed)
	f.last, f.started, f.changed = last, true, make(chan struct{})
}

// after returns the events after seq, and a channel that is closed when there may be more. If behind is true, the feed no
// longer has those events and the caller must read them from the store.
func (f *feed) after(seq uint64) (events []Event, behind bool, changed <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.started || seq >= f.last {
		return nil, false, f.changed
	}
	if missed := f.last - seq; missed <= uint64(len(f.recent)) {
		return f.recent[uint64(len(f.recent))-missed:], false, f.changed
	}
	return nil, true, f.changed
}

// follow reads the event log for the whole replica.
func (s *Service) follow(ctx context.Context) {
	defer close(s.feed.stopped)
	announced := s.Store.Watch(ctx, EventLog)
	for {
		var retry <-chan time.Time
		if err := s.catchUp(ctx); err != nil {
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

// catchUp publishes the events that the feed has not seen yet. It reads the feed's position without the lock, which is safe
// because only its own goroutine changes that position.
func (s *Service) catchUp(ctx context.Context) error {
	const batch = 256
	f := s.feed
	for f.started {
		events, err := s.Events(ctx, f.last, batch)
		if err != nil {
			return err
		}
		if len(events) == 0 || events[0].Seq != f.last+1 {
			break
		}
		f.publish(events)
		if len(events) < batch {
			return nil
		}
	}
	// The feed is new or up to date, or the store has trimmed or lost what it was following.
	extent, err := s.Store.Extent(ctx, store.State, EventLog)
	if err == nil && (!f.started || f.last > extent.Last || f.last < extent.Trimmed) {
		if f.last > extent.Last {
			f.resets.Add(1)
		}
		f.restart(extent.Last)
	}
	return err
}
