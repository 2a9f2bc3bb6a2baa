package storetest

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

func commitCases() contract {
	return contract{
		"names_are_any_bytes_in_separate_name_spaces": func(s subject) {
			names := []string{"a", "a:b", "b", "{a}", "}", "%7D", "\x00", "\xff\r\n *", strings.Repeat("\xff", store.MaxName)}
			for _, name := range names {
				s.hasNothing(name)
				s.commit(everything(name))
				s.in(store.Space(name)).hasNothing(name)
				s.in(store.Space(name)).commit(everything(name))
			}
			for _, name := range names {
				s.hasEverything(name)
				s.in(store.Space(name)).hasEverything(name)
			}
			s.in("a}:r:b").commit(put("c", "v"))
			s.equal(s.in("a").get("b}:r:c"), store.Record{})
			s.in("%7D").hasNothing("}")
		},
		"conditions_are_judged_in_order_and_a_refusal_changes_nothing": func(s subject) {
			s.commit(everything("old"))
			tx := checked(everything("new"), "old", 0)
			tx.Deletes, tx.Removes, tx.Trims = []string{"old"}, members("old", "old"), []store.Trim{{Log: "old", Through: 1}}
			tx.Caps = []store.Cap{{Index: "old", Max: 1}}
			tx.Adds = append(tx.Adds, add("old", 1, 1).Adds...)
			s.is(s.try(tx), store.ErrConflict)
			tx.Checks, tx.Appends[0].At = nil, 2
			s.is(s.try(tx), store.ErrConflict)
			tx.Appends[0].At = 1
			s.is(s.try(tx), store.ErrFull)
			tx.Caps = nil
			s.equal(s.over(tx), []int64{0, 1})
			s.hasEverything("old")
			s.hasNothing("new")
		},
		"empty_commit_succeeds": func(s subject) {
			s.equal(len(s.commit(store.Tx{})), 0)
			s.must(s.store.Ping(s.Context()))
		},
		"invalid_call_is_refused_and_changes_nothing": func(s subject) {
			for _, spoil := range []func(*store.Tx){
				func(tx *store.Tx) { tx.Deletes = []string{""} },
				func(tx *store.Tx) { tx.Removes = members("i", strings.Repeat("x", store.MaxName+1)) },
				func(tx *store.Tx) { tx.Deletes = []string{"k"} },
				func(tx *store.Tx) { tx.Adds = append(tx.Adds, tx.Adds...) },
				func(tx *store.Tx) { tx.Adds[0].TTL = 0 },
				func(tx *store.Tx) { tx.Sums = []store.Sum{{Max: 1}} },
				func(tx *store.Tx) { tx.Sums = []store.Sum{{Keys: []string{""}}} },
				func(tx *store.Tx) { tx.Puts[0].TTL = -time.Second },
			} {
				tx := everything("k")
				spoil(&tx)
				s.is(s.try(tx), store.ErrInvalid)
			}
			s.hasNothing("k")
			for _, err := range Calls(s.Context(), s.store, "") {
				s.is(err, store.ErrInvalid)
			}
			_, err := s.store.Members(s.Context(), s.space, store.Range{Index: "i"})
			s.is(err, store.ErrInvalid)
			_, err = s.store.Entries(s.Context(), s.space, "l", 1, 0)
			s.is(err, store.ErrInvalid)
		},
		"ended_context_is_unavailable": func(s subject) {
			ctx, cancel := context.WithCancel(s.Context())
			cancel()
			for _, err := range Calls(ctx, s.store, s.space) {
				s.is(err, store.ErrUnavailable)
				s.is(err, context.Canceled)
			}
		},
		"closed_store_is_unavailable": func(s subject) {
			s.must(s.store.Close())
			for _, err := range append(Calls(s.Context(), s.store, s.space), s.store.Ping(s.Context())) {
				s.is(err, store.ErrUnavailable)
			}
		},
	}
}

// Calls makes every kind of read, and an empty commit, all at once. It returns the error of each.
func Calls(ctx context.Context, s store.Store, space store.Space) []error {
	calls := []func() (any, error){
		func() (any, error) { return s.Get(ctx, space, "k") },
		func() (any, error) { return s.Counters(ctx, space, "k") },
		func() (any, error) { return s.Members(ctx, space, store.Range{Index: "k", Limit: 1}) },
		func() (any, error) { return s.Entries(ctx, space, "k", 1, 1) },
		func() (any, error) { return s.Extent(ctx, space, "k") },
		func() (any, error) { return s.Commit(ctx, space, store.Tx{}) },
	}
	errs := make([]error, len(calls))
	race(len(calls), func(i int) { _, errs[i] = calls[i]() })
	return errs
}

func race(callers int, call func(caller int)) {
	var group sync.WaitGroup
	start := make(chan struct{})
	for i := range callers {
		group.Go(func() {
			<-start
			call(i)
		})
	}
	close(start)
	group.Wait()
}

const racers = 50

// winners races commits and counts those that succeed. The others must fail in the way that lost tells.
func (s subject) winners(tx func(name string) store.Tx, lost func(error) bool) int64 {
	var won atomic.Int64
	race(racers, func(i int) {
		if err := s.try(tx(strconv.Itoa(i))); err == nil {
			won.Add(1)
		} else if !lost(err) {
			s.Errorf("racer %d: %v", i, err)
		}
	})
	return won.Load()
}

func raceCases() contract {
	conflict := func(err error) bool { return errors.Is(err, store.ErrConflict) }
	return contract{
		"racing_checks_have_one_winner": func(s subject) {
			for range 2 {
				version := s.get("k").Version
				s.equal(s.winners(func(name string) store.Tx { return checked(put("k", name), "k", version) }, conflict), int64(1))
			}
		},
		"racing_appends_at_one_seq_have_one_winner": func(s subject) {
			s.equal(s.winners(func(name string) store.Tx { return appendAt("l", 1, name) }, conflict), int64(1))
			s.equal(s.winners(func(name string) store.Tx { return appendAt("l", 0, name) }, conflict), int64(racers))
			s.equal(s.entries("l", 0, 99)[racers].Seq, uint64(racers+1))
		},
		"racing_adds_never_pass_the_max_and_losers_leave_nothing": func(s subject) {
			won := s.winners(func(name string) store.Tx {
				return store.Tx{Adds: add("c", 3, 61).Adds, Inserts: members("winners", name)}
			}, func(err error) bool { return errors.As(err, new(*store.OverError)) })
			s.equal(won, int64(20))
			s.equal(s.counters("c"), []int64{60})
			s.equal(len(s.members("winners")), 20)
		},
		"racing_inserts_never_pass_the_cap": func(s subject) {
			won := s.winners(func(name string) store.Tx {
				return store.Tx{Caps: []store.Cap{{Index: "i", Max: 7}}, Inserts: members("i", name)}
			}, func(err error) bool { return errors.Is(err, store.ErrFull) })
			s.equal(won, int64(7))
			s.equal(len(s.members("i")), 7)
		},
		"reader_never_sees_half_a_commit": func(s subject) {
			tx := store.Tx{Adds: append(add("a", 1, racers).Adds, add("b", 1, racers).Adds...)}
			race(racers, func(int) {
				err := s.try(tx)
				counters, readErr := s.store.Counters(s.Context(), s.space, "a", "b")
				if err = errors.Join(err, readErr); err != nil || counters[0] != counters[1] || counters[0] == 0 {
					s.Errorf("read %v, error %v", counters, err)
				}
			})
		},
	}
}
