package storetest

import (
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

// Run checks an adapter against the contract of store.Store. open returns an empty store, and closes it when its
// test ends.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	t.Helper()
	for _, cases := range []contract{recordCases(), counterCases(), sumCases(), indexCases(), logCases(), commitCases(), raceCases(), watchCases()} {
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			t.Run(name, func(t *testing.T) { cases[name](subject{t, open(t), store.State}) })
		}
	}
}

// BenchmarkHotCounter measures commits that all add to one counter, from 1 and from 64 callers.
func BenchmarkHotCounter(b *testing.B, s store.Store) {
	for _, load := range []struct {
		name    string
		callers int
	}{{"1_caller", 1}, {"64_callers", 64}} {
		b.Run(load.name, func(b *testing.B) {
			race(load.callers, func(caller int) {
				for i := caller; i < b.N; i += load.callers {
					if _, err := s.Commit(b.Context(), store.State, add("hot", 1, math.MaxInt64)); err != nil {
						b.Error(err)
						return
					}
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commits/s")
		})
	}
}

type contract map[string]func(subject)

// subject is one space of the store under test. Its methods fail the test on an error.
type subject struct {
	*testing.T
	store store.Store
	space store.Space
}

func (s subject) in(space store.Space) subject { return subject{s.T, s.store, space} }

func (s subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s subject) equal(got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("got %.100v, want %.100v", got, want)
	}
}

func (s subject) try(tx store.Tx) error {
	_, err := s.store.Commit(s.Context(), s.space, tx)
	return err
}

func (s subject) commit(tx store.Tx) []int64 {
	s.Helper()
	result, err := s.store.Commit(s.Context(), s.space, tx)
	s.must(err)
	return result.Counters
}

func (s subject) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got error %v, want %v", err, want)
	}
}

// over commits a tx that must pass a Max, and returns the counters in the error.
func (s subject) over(tx store.Tx) []int64 {
	s.Helper()
	var over *store.OverError
	if err := s.try(tx); !errors.As(err, &over) {
		s.Fatalf("%+v: got error %v, want an OverError", tx.Adds, err)
	}
	return over.Counters
}

func (s subject) get(key string) store.Record {
	s.Helper()
	records, err := s.store.Get(s.Context(), s.space, key)
	s.must(err)
	return records[0]
}

func (s subject) counters(keys ...string) []int64 {
	s.Helper()
	counters, err := s.store.Counters(s.Context(), s.space, keys...)
	s.must(err)
	return counters
}

func (s subject) members(index string) []string {
	s.Helper()
	members, err := s.store.Members(s.Context(), s.space, store.Range{Index: index, Limit: math.MaxInt})
	s.must(err)
	return members[0]
}

func (s subject) entries(log string, from uint64, limit int) []store.Entry {
	s.Helper()
	entries, err := s.store.Entries(s.Context(), s.space, log, from, limit)
	s.must(err)
	return entries
}

func (s subject) extent(log string) store.Extent {
	s.Helper()
	extent, err := s.store.Extent(s.Context(), s.space, log)
	s.must(err)
	return extent
}

func put(key, value string) store.Tx {
	return store.Tx{Puts: []store.Put{{Key: key, Value: []byte(value)}}}
}

func checked(tx store.Tx, key string, version store.Version) store.Tx {
	tx.Checks = append(tx.Checks, store.Check{Key: key, Version: version})
	return tx
}

func add(key string, delta, limit int64) store.Tx {
	return store.Tx{Adds: []store.Add{{Key: key, Delta: delta, Max: limit, TTL: time.Hour}}}
}

func members(index string, values ...string) []store.Member {
	members := make([]store.Member, len(values))
	for i, value := range values {
		members[i] = store.Member{Index: index, Value: value}
	}
	return members
}

func appendAt(log string, at uint64, values ...string) store.Tx {
	var tx store.Tx
	for _, value := range values {
		tx.Appends = append(tx.Appends, store.Append{Log: log, Value: []byte(value), At: at})
		if at != 0 {
			at++
		}
	}
	return tx
}

func entries(first uint64, values ...string) []store.Entry {
	var entries []store.Entry
	for _, value := range values {
		entries = append(entries, store.Entry{Seq: first, Value: []byte(value)})
		first++
	}
	return entries
}

// everything writes a record, a counter, an index and a log that are all called name.
func everything(name string) store.Tx {
	return store.Tx{
		Puts:    put(name, name).Puts,
		Adds:    add(name, 1, 1).Adds,
		Inserts: members(name, name),
		Appends: appendAt(name, 0, name).Appends,
	}
}

func (s subject) hasEverything(name string) {
	s.Helper()
	s.equal(string(s.get(name).Value), name)
	s.equal(s.counters(name), []int64{1})
	s.equal(s.members(name), []string{name})
	s.equal(s.entries(name, 0, 2), entries(1, name))
	s.equal(s.extent(name), store.Extent{Last: 1})
}

func (s subject) hasNothing(name string) {
	s.Helper()
	s.equal(s.get(name), store.Record{})
	s.equal(s.counters(name), []int64{0})
	s.equal(len(s.members(name)), 0)
	s.equal(len(s.entries(name, 0, 1)), 0)
	s.equal(s.extent(name), store.Extent{})
}
