package revocations

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newList(s store.Store) *List { return New(s, time.Minute, slog.New(slog.DiscardHandler)) }

func agent(id string, at int64) Entry {
	return Entry{Target: Target{Kind: Actor, ID: id, AllTenants: true}, Time: time.Unix(at, 0).UTC()}
}

func lift(e Entry) Entry {
	e.Lifts = true
	return e
}

// fill appends entries in one commit.
func fill(t *testing.T, s store.Store, entries ...Entry) {
	var tx store.Tx
	for _, e := range entries {
		value, err := e.encode()
		check(t, err)
		tx.Appends = append(tx.Appends, store.Append{Log: logName, Value: value})
	}
	_, err := s.Commit(t.Context(), store.State, tx)
	check(t, err)
}

func TestARevocationHoldsForItsKindAndTenantAlone(t *testing.T) {
	l := newList(storetest.Embedded(t))
	if l.Fresh() {
		t.Error("a list that was never read is fresh")
	}
	check(t, l.Change(t.Context(), Entry{Target: Target{Kind: Subject, ID: "ana", Tenant: "acme"}}))
	check(t, l.Change(t.Context(), agent("bot", 1)))
	for target, want := range map[Target]bool{
		{Kind: Subject, ID: "ana", Tenant: "acme"}: true, {Kind: Subject, ID: "ana", Tenant: "globex"}: false, {Kind: Subject, ID: "ana"}: false,
		{Kind: Actor, ID: "ana", Tenant: "acme"}: false, {Kind: Actor, ID: "bot", Tenant: "globex"}: true, {Kind: Actor, ID: "bot"}: true,
	} {
		if l.Has(target.Kind, target.ID, target.Tenant) != want {
			t.Errorf("%+v: want %v", target, want)
		}
	}
}

func TestALiftEndsOnlyTheRevocationsBeforeIt(t *testing.T) {
	s := storetest.Embedded(t)
	fill(t, s, agent("lifted", 1), lift(agent("lifted", 2)), lift(agent("lifted", 2)), agent("raced", 1), agent("raced", 3), lift(agent("raced", 2)))
	l := newList(s)
	check(t, l.Refresh(t.Context()))
	if l.Has(Actor, "lifted", "") || !l.Has(Actor, "raced", "") {
		t.Errorf("in force: %v", l.All())
	}
}

func TestALongListIsReadAndRestoredWhole(t *testing.T) {
	storetest.Each(t, func(t *testing.T, empty, _ store.Store) {
		entries := make([]Entry, 2500)
		for i := range entries {
			entries[i] = agent(strconv.Itoa(i), 1)
		}
		l := newList(storetest.Embedded(t))
		fill(t, l.store, entries...)
		check(t, l.Refresh(t.Context()))
		l.store = empty
		check(t, l.Refresh(t.Context()))
		newcomer := newList(empty)
		check(t, newcomer.Refresh(t.Context()))
		if got := len(newcomer.All()); got != len(entries) {
			t.Errorf("%d were restored", got)
		}
	})
}

func TestWhatAnotherReplicaWritesBackHidesNoRevocation(t *testing.T) {
	before, after := storetest.Embedded(t), storetest.Embedded(t)
	a, b := newList(before), newList(before)
	for range 2 {
		check(t, a.Change(t.Context(), agent("old", 1)))
	}
	check(t, b.Refresh(t.Context()))
	// The old revocation is written back to the very place at which b read it last.
	a.store, b.store = after, after
	fill(t, after, agent("new", 2))
	check(t, a.Refresh(t.Context()))
	check(t, b.Refresh(t.Context()))
	if !b.Has(Actor, "new", "") || !b.Has(Actor, "old", "") {
		t.Errorf("in force: %v", b.All())
	}
}

// failing is a store that goes away after some reads.
type failing struct {
	store.Store
	reads int
}

func (f *failing) Entries(ctx context.Context, space store.Space, log string, from uint64, limit int) ([]store.Entry, error) {
	if f.reads--; f.reads < 0 {
		return nil, store.ErrUnavailable
	}
	return f.Store.Entries(ctx, space, log, from, limit)
}

func TestAnOldLiftInABackupNeverEndsALaterRevocation(t *testing.T) {
	l := newList(storetest.Embedded(t))
	check(t, l.Change(t.Context(), agent("bot", 3)))
	backup := []Entry{agent("bot", 1), lift(agent("bot", 2))}
	for i := range 1000 {
		backup = append(backup, agent(strconv.Itoa(i), 2))
	}
	s := &failing{Store: storetest.Embedded(t), reads: 2}
	fill(t, s, backup...)
	l.store = s
	if err := l.Refresh(t.Context()); !errors.Is(err, store.ErrUnavailable) || !l.Has(Actor, "bot", "") {
		t.Fatalf("part of the way through (%v), the revocation is %v", err, l.Get(agent("bot", 0).Target))
	}
	s.reads = 10
	check(t, l.Change(t.Context(), lift(agent("bot", 4))))
	if l.Has(Actor, "bot", "") {
		t.Error("a new lift did nothing")
	}
}

func TestAnUnreadableEntryLeavesTheListStale(t *testing.T) {
	l := newList(storetest.Embedded(t))
	_, err := l.store.Commit(t.Context(), store.State, store.Tx{Appends: []store.Append{{Log: logName, Value: []byte("9{}")}}})
	check(t, err)
	if err := l.Refresh(t.Context()); !errors.Is(err, store.ErrFormat) || l.Fresh() {
		t.Errorf("got %v, and fresh is %v", err, l.Fresh())
	}
}

func TestAChangeThatIsNotAnnouncedIsFound(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		l, done := newList(a), make(chan struct{})
		ctx, stop := context.WithCancel(t.Context())
		go func() { l.Run(ctx); close(done) }()
		defer func() { stop(); <-done }()
		testwait.For(t, "the first read", l.Fresh)
		fill(t, b, agent("bot", 1))
		testwait.For(t, "the revocation", func() bool { return l.Has(Actor, "bot", "") })
	})
}
