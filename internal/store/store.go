// Package store is the one interface to durable state: versioned records, bounded counters, ordered indexes and
// append-only logs, all changed by one conditional commit. It knows nothing of what is stored; lifecycle rules are
// written above it, once, for both adapters.
package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// Store is durable state shared by every replica. It is safe for concurrent use.
//
// Records, counters, indexes and logs have separate name spaces. Names and index members are any non-empty bytes, up
// to MaxName. A store that cannot answer gives ErrUnavailable within Timeout.
type Store interface {
	// Get returns one Record for each key, the zero Record where there is none.
	Get(ctx context.Context, space Space, keys ...string) ([]Record, error)
	// Counters returns the value of each counter, zero where there is none.
	Counters(ctx context.Context, space Space, keys ...string) ([]int64, error)
	// Members answers each Range, in one round trip.
	Members(ctx context.Context, space Space, ranges ...Range) ([][]string, error)
	// Entries returns up to limit entries of a log, in order, starting with the first whose Seq is at least from.
	Entries(ctx context.Context, space Space, log string, from uint64, limit int) ([]Entry, error)
	// Extent tells how far a log reaches.
	Extent(ctx context.Context, space Space, log string) (Extent, error)

	// Commit applies all of tx or none of it. When it returns nil, the change and everything committed to the space
	// before it survive a crash or a failover; that holds for an empty tx too. After ErrUnavailable the change may
	// or may not stand, and it is never applied twice.
	//
	// Conditions are judged in this order: Checks and Append.At (ErrConflict), Caps (ErrFull), Adds and Sums
	// (*OverError).
	Commit(ctx context.Context, space Space, tx Tx) (Result, error)

	// Watch signals after any replica commits a Tx that notifies topic, and whenever a notification may have been
	// missed. Signals coalesce, and the channel is never closed. Watching ends with ctx. It does no I/O of its own.
	Watch(ctx context.Context, topic string) <-chan struct{}

	// Ping reports whether the store can be reached.
	Ping(ctx context.Context) error
	// Close waits for the store's own goroutines and releases it.
	Close() error
}

const (
	// Timeout bounds every call, leaving the server time to answer `unavailable` within two seconds.
	Timeout = 1500 * time.Millisecond
	// MaxName is the longest name or index member, in bytes.
	MaxName = 8192
	// MaxSummed is the most counters in one Sum.
	MaxSummed = 1000
)

// Space is a set of names that one commit can change together. On Redis Cluster it is a hash tag.
type Space string

// State holds approvals, counters and retry receipts, which change together.
const State Space = "state"

// Version identifies one write of a record. It is never used again for the same key, even after the record is deleted.
// Zero means that there is no record.
type Version uint64

// Record is a stored value.
type Record struct {
	Value   []byte
	Version Version
	// Tally is Result.Counters of the commit that wrote the record, if its Put asked for it.
	Tally []int64
}

// Range selects members of an index, which are ordered bytewise.
type Range struct {
	Index string
	// After and Before are exclusive bounds; an empty one does not bound.
	After, Before string
	// Reverse returns the highest members first.
	Reverse bool
	// Limit is the most members returned. It must be positive.
	Limit int
}

// Entry is one value in a log. Seq counts from 1, with no gaps.
type Entry struct {
	Seq   uint64
	Value []byte
}

// Extent describes a log. One that was never written is the zero Extent.
type Extent struct {
	// Trimmed is the Seq of the last entry removed from the front, and Last that of the last one appended.
	Trimmed, Last uint64
}

// Tx is a conditional change. Within it a record or a counter is changed at most once; index removals are applied
// before insertions, and appends before trims.
type Tx struct {
	Checks  []Check
	Caps    []Cap
	Puts    []Put
	Deletes []string
	Adds    []Add
	Sums    []Sum
	Inserts []Member
	Removes []Member
	Appends []Append
	Trims   []Trim
	// Notify lists the topics to signal once the change is applied.
	Notify []string
}

// Confirming returns the commit that must succeed before a record that was only read is answered as done. Its writer may
// never have had a confirmation, so a failover could still take it back; if one has, the commit gives ErrConflict.
func Confirming(key string, read Version) Tx { return Tx{Checks: []Check{{Key: key, Version: read}}} }

// Merge adds the conditions and changes of another Tx, which must change other records and counters.
func (tx *Tx) Merge(other Tx) {
	tx.Checks, tx.Caps, tx.Sums = append(tx.Checks, other.Checks...), append(tx.Caps, other.Caps...), append(tx.Sums, other.Sums...)
	tx.Puts, tx.Deletes, tx.Adds = append(tx.Puts, other.Puts...), append(tx.Deletes, other.Deletes...), append(tx.Adds, other.Adds...)
	tx.Inserts, tx.Removes = append(tx.Inserts, other.Inserts...), append(tx.Removes, other.Removes...)
	tx.Appends, tx.Trims, tx.Notify = append(tx.Appends, other.Appends...), append(tx.Trims, other.Trims...), append(tx.Notify, other.Notify...)
}

// Move adds the removals and insertions that take something from some places in indexes to others.
func (tx *Tx) Move(from, to []Member) {
	left := make(map[Member]bool, len(from))
	for _, m := range from {
		left[m] = true
	}
	for _, m := range to {
		if !left[m] {
			tx.Inserts = append(tx.Inserts, m)
		}
		delete(left, m)
	}
	for m := range left {
		tx.Removes = append(tx.Removes, m)
	}
}

// Check requires a record to be at a version, or with version zero to be absent.
type Check struct {
	Key     string
	Version Version
}

// Cap requires an index to have, before the commit, fewer than Max members above After.
type Cap struct {
	Index, After string
	Max          int
}

// Put writes a record.
type Put struct {
	Key   string
	Value []byte
	// TTL is how long the record lasts; zero is for ever. An expired record is absent.
	TTL time.Duration
	// Tally stores the commit's Result.Counters with the record, which its writer cannot know beforehand.
	Tally bool
}

// Add changes a counter. One with a negative Delta always succeeds, and stops at zero.
type Add struct {
	Key string
	// Delta, unless negative, must leave the counter at or below Max. Both are exact over all of int64.
	Delta, Max int64
	// TTL is how long the counter lasts from this change; it must be positive. An expired counter is zero.
	TTL time.Duration
}

// Sum requires some counters, as the commit would leave them, to total at most Max. It changes none of them.
type Sum struct {
	// Keys names 1 to MaxSummed counters.
	Keys []string
	Max  int64
}

// Total adds up counters as a Sum does. It stops at math.MaxInt64, so a Sum with that Max always holds.
func Total(counters ...int64) (total int64) {
	for _, counter := range counters {
		total += min(counter, math.MaxInt64-total)
	}
	return total
}

// Member is a value in an index. Inserting one that is there, or removing one that is not, does nothing.
type Member struct {
	Index, Value string
}

// Append adds an entry to a log.
type Append struct {
	Log   string
	Value []byte
	// At, unless zero, is the Seq that the entry must get.
	At uint64
}

// Trim removes the entries of a log up to and including Through. Later entries keep their Seq.
type Trim struct {
	Log     string
	Through uint64
}

// Result is what a commit came to.
type Result struct {
	// Counters holds the new value for each of Tx.Adds, and then for each key of each of Tx.Sums.
	Counters []int64
}

var (
	// ErrConflict means that a Check or an Append.At did not hold: read again and retry.
	ErrConflict = errors.New("store: changed meanwhile")
	// ErrFull means that a Cap did not hold.
	ErrFull = errors.New("store: index is full")
	// ErrUnavailable wraps every failure to reach or to write the store.
	ErrUnavailable = errors.New("store: unavailable")
)

// OverError means that an Add or a Sum would have passed its Max.
type OverError struct {
	// Counters holds the unchanged values, in the order of Result.Counters.
	Counters []int64
}

func (e *OverError) Error() string {
	return fmt.Sprintf("store: a counter has no room (at %v)", e.Counters)
}
