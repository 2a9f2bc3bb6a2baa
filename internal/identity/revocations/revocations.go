// Package revocations owns the kill switch: the agents, subjects and tokens to which everything is denied. The list is
// a log in the store, and each replica answers from its own copy.
package revocations

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

// Kind is what a revocation names.
type Kind string

// The kinds.
const (
	Actor   Kind = "actor"
	Subject Kind = "subject"
	Token   Kind = "token"
)

// Target is what is revoked, and where.
type Target struct {
	Kind       Kind   `json:"kind"`
	ID         string `json:"id"`
	Tenant     string `json:"tenant,omitempty"`
	AllTenants bool   `json:"allTenants,omitzero"`
}

// Entry is one change to the list, as it is stored.
type Entry struct {
	Target `json:"target"`
	Lifts  bool      `json:"lifts,omitzero"`
	Reason string    `json:"reason,omitempty"`
	By     string    `json:"by"`
	Time   time.Time `json:"time"`
}

// encode gives bytes that no other entry has, not even e written again: a reader knows its place in the log by them.
func (e Entry) encode() ([]byte, error) {
	return store.Encode(struct {
		Entry
		Nonce string `json:"nonce"`
	}{e, rand.Text()})
}

const (
	// logName also names the topic on which changes are announced.
	logName = "revocations"
	// pollEvery bounds the delay of a change whose announcement was lost.
	pollEvery = 400 * time.Millisecond
	// DefaultMaxStaleness is how long a copy serves while the store is away.
	DefaultMaxStaleness = time.Minute
)

// List is a replica's copy. It is safe for concurrent use, and its readers take no lock.
type List struct {
	store        store.Store
	log          *slog.Logger
	maxStaleness time.Duration

	// entries maps each Target in force to its *Entry, and size counts them.
	entries sync.Map
	size    atomic.Int64
	// places counts the entries for each kind and id, whatever their tenants.
	places sync.Map
	// freshUntil is a time since born, so that no change to the wall clock keeps a copy fresh.
	born       time.Time
	freshUntil atomic.Int64

	// reading lets one goroutine read the log at a time, and guards last and restored.
	reading chan struct{}
	last    store.Entry
	// restored holds the entries that this replica has written back and not yet read again.
	restored map[Target][]byte
}

// New returns a copy that is stale until it has been refreshed.
func New(s store.Store, maxStaleness time.Duration, log *slog.Logger) *List {
	return &List{store: s, log: log, maxStaleness: maxStaleness, born: time.Now(), reading: make(chan struct{}, 1)}
}

// Fresh reports whether the copy is recent enough to decide with.
func (l *List) Fresh() bool { return int64(time.Since(l.born)) < l.freshUntil.Load() }

// Has reports whether something is revoked in a tenant.
func (l *List) Has(kind Kind, id, tenant string) bool {
	return l.size.Load() > 0 &&
		(l.Get(Target{Kind: kind, ID: id, AllTenants: true}) != nil || l.Get(Target{Kind: kind, ID: id, Tenant: tenant}) != nil)
}

// HasInAnyTenant reports whether something is revoked in at least one tenant.
func (l *List) HasInAnyTenant(kind Kind, id string) bool {
	if l.size.Load() == 0 {
		return false
	}
	_, found := l.places.Load(Target{Kind: kind, ID: id})
	return found
}

// count notes that a revocation has come into force or has ended.
func (l *List) count(target Target, change int64) {
	key := Target{Kind: target.Kind, ID: target.ID}
	value, _ := l.places.Load(key)
	if places, _ := value.(int64); places+change > 0 {
		l.places.Store(key, places+change)
	} else {
		l.places.Delete(key)
	}
	l.size.Add(change)
}

// Get returns the revocation of exactly this target, or nil.
func (l *List) Get(target Target) *Entry {
	value, _ := l.entries.Load(target)
	entry, _ := value.(*Entry)
	return entry
}

// All returns the revocations in force, in no order.
func (l *List) All() []*Entry {
	var all []*Entry
	l.entries.Range(func(_, value any) bool {
		entry, _ := value.(*Entry)
		all = append(all, entry)
		return true
	})
	return all
}

// Change stores e. On return it is durable, and in force on this replica.
func (l *List) Change(ctx context.Context, e Entry) error {
	value, err := e.encode()
	if err != nil {
		return err
	}
	tx := store.Tx{Appends: []store.Append{{Log: logName, Value: value}}, Notify: []string{logName}}
	if _, err := l.store.Commit(ctx, store.State, tx); err != nil {
		return fmt.Errorf("change the revocations: %w", err)
	}
	return l.Refresh(ctx)
}

// Run keeps the copy fresh until ctx ends.
func (l *List) Run(ctx context.Context) {
	announced := l.store.Watch(ctx, logName)
	ticker := time.NewTicker(min(pollEvery, l.maxStaleness/3))
	defer ticker.Stop()
	for serving := true; ; {
		err := l.Refresh(ctx)
		if ctx.Err() != nil {
			return
		}
		if fresh := l.Fresh(); fresh && !serving {
			l.log.InfoContext(ctx, "the revocation list has been read, so decisions go on")
		} else if !fresh && serving {
			l.log.ErrorContext(ctx, "the revocation list is older than max_staleness, so nothing is decided", "error", err)
		}
		serving = l.Fresh()
		select {
		case <-ctx.Done():
			return
		case <-announced:
		case <-ticker.C:
		}
	}
}

// Refresh brings the copy up to date.
func (l *List) Refresh(ctx context.Context) error {
	const batch = 1000
	select {
	case l.reading <- struct{}{}:
		defer func() { <-l.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		asked := time.Since(l.born)
		// The last entry is read again, to see that this is still the log that it came from.
		entries, err := l.store.Entries(ctx, store.State, logName, max(l.last.Seq, 1), batch)
		if err != nil {
			return fmt.Errorf("read the revocations: %w", err)
		}
		if l.last.Seq > 0 && (len(entries) == 0 || !bytes.Equal(entries[0].Value, l.last.Value)) {
			if err := l.restore(ctx); err != nil {
				return err
			}
			continue
		}
		for _, entry := range entries {
			if entry.Seq > l.last.Seq {
				if err := l.apply(entry); err != nil {
					return err
				}
			}
		}
		if len(entries) < batch && len(l.restored) > 0 {
			// What was written back has been lost in its turn.
			if err := l.restore(ctx); err != nil {
				return err
			}
		} else if len(entries) < batch {
			l.freshUntil.Store(int64(asked + l.maxStaleness))
			return nil
		}
	}
}

func (l *List) apply(stored store.Entry) error {
	e := &Entry{}
	if err := store.Decode(stored.Value, e); err != nil {
		return fmt.Errorf("read a revocation: %w", err)
	}
	if bytes.Equal(l.restored[e.Target], stored.Value) {
		delete(l.restored, e.Target)
	}
	switch held := l.Get(e.Target); {
	case l.restored[e.Target] != nil:
		// This comes before what was written back. An old lift must not end that, even for a moment.
	case !e.Lifts:
		if l.entries.Store(e.Target, e); held == nil {
			l.count(e.Target, 1)
		}
	case held != nil && !held.Time.After(e.Time): // A lift gives way to a later revocation that raced it.
		l.entries.Delete(e.Target)
		l.count(e.Target, -1)
	}
	l.last = stored
	return nil
}

// restore writes the revocations in force back to a store that has lost some, and starts reading it afresh.
func (l *List) restore(ctx context.Context) error {
	held := l.All()
	l.log.ErrorContext(ctx, "the store has lost part of the revocation list; writing back what this replica holds", "revocations", len(held))
	tx, restored := store.Tx{Notify: []string{logName}}, map[Target][]byte{}
	for _, e := range held {
		value, err := e.encode()
		if err != nil {
			return err
		}
		tx.Appends = append(tx.Appends, store.Append{Log: logName, Value: value})
		restored[e.Target] = value
	}
	if _, err := l.store.Commit(ctx, store.State, tx); err != nil {
		return fmt.Errorf("restore the revocations: %w", err)
	}
	l.last, l.restored = store.Entry{}, restored
	return nil
}
