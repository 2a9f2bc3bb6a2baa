package storetest

import (
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func recordCases() contract {
	return contract{
		"get_answers_each_key_in_order": func(s subject) {
			s.commit(store.Tx{Puts: []store.Put{{Key: "a", Value: []byte("\x00;,\xff")}, {Key: "empty"}}})
			records, err := s.store.Get(s.Context(), s.space, "missing", "a", "empty", "a")
			s.must(err)
			s.equal(len(records), 4)
			s.equal(records[0], store.Record{})
			s.equal(string(records[1].Value), "\x00;,\xff")
			s.equal(len(records[2].Value) == 0 && records[2].Version != 0, true)
			s.equal(records[3], records[1])
			records, err = s.store.Get(s.Context(), s.space)
			s.must(err)
			s.equal(len(records), 0)
		},
		"check_holds_only_at_the_current_version": func(s subject) {
			s.is(s.try(checked(put("k", "0"), "k", 7)), store.ErrConflict)
			s.commit(checked(put("k", "1"), "k", 0))
			s.is(s.try(checked(put("k", "2"), "k", 0)), store.ErrConflict)
			first := s.get("k").Version
			s.is(s.try(checked(put("k", "2"), "k", first^1)), store.ErrConflict)
			s.commit(checked(put("k", "3"), "k", first))
			s.is(s.try(checked(put("k", "4"), "k", first)), store.ErrConflict)
			s.equal(string(s.get("k").Value), "3")
		},
		"version_is_not_used_again_after_a_delete": func(s subject) {
			seen := map[store.Version]bool{0: true}
			for range 10 {
				s.commit(put("k", "same"))
				version := s.get("k").Version
				s.equal(seen[version], false)
				seen[version] = true
				s.commit(store.Tx{Deletes: []string{"k", "missing"}})
				s.equal(s.get("k"), store.Record{})
			}
		},
		"expired_record_is_absent": func(s subject) {
			s.commit(store.Tx{Puts: []store.Put{{Key: "renewed", TTL: 20 * time.Millisecond}}})
			s.commit(store.Tx{Puts: []store.Put{
				{Key: "renewed"}, {Key: "long", TTL: math.MaxInt64}, {Key: "instant", TTL: 1}, {Key: "brief", TTL: 30 * time.Millisecond},
			}})
			testwait.For(s, "expiry", func() bool { return s.get("brief").Version == 0 })
			s.equal(s.get("instant"), store.Record{})
			s.equal(s.get("renewed").Version != 0 && s.get("long").Version != 0, true)
			s.commit(checked(put("brief", "again"), "brief", 0))
		},
		"tally_is_kept_only_when_asked_for": func(s subject) {
			s.commit(store.Tx{
				Adds: append(add("a", math.MaxInt64, math.MaxInt64).Adds, add("b", -1, 0).Adds...),
				Puts: []store.Put{{Key: "with", Value: []byte("1,2;3"), Tally: true}, {Key: "without"}},
			})
			s.commit(add("a", -1, 0))
			s.equal(s.get("with").Tally, []int64{math.MaxInt64, 0})
			s.equal(string(s.get("with").Value), "1,2;3")
			s.equal(len(s.get("without").Tally), 0)
			s.commit(store.Tx{Puts: []store.Put{{Key: "with", Tally: true}}})
			s.equal(len(s.get("with").Tally), 0)
		},
		"values_are_not_shared_with_callers": func(s subject) {
			tx := put("k", "v")
			s.commit(tx)
			tx.Puts[0].Value[0] = 'x'
			s.get("k").Value[0] = 'y'
			s.equal(string(s.get("k").Value), "v")
		},
	}
}

func counterCases() contract {
	return contract{
		"counter_reaches_its_max_and_no_further": func(s subject) {
			s.equal(s.commit(add("c", 4, 10)), []int64{4})
			s.equal(s.over(add("c", 7, 10)), []int64{4})
			s.equal(s.commit(add("c", 6, 10)), []int64{10})
			s.equal(s.commit(add("c", 0, 10)), []int64{10})
			s.equal(s.over(add("c", 0, 9)), []int64{10})
			s.equal(s.counters("missing", "c"), []int64{0, 10})
		},
		"over_error_holds_every_unchanged_counter": func(s subject) {
			s.commit(store.Tx{Adds: append(add("a", 1, 9).Adds, add("c", 3, 9).Adds...)})
			tx := store.Tx{Adds: []store.Add{add("a", 1, 9).Adds[0], add("b", 2, 1).Adds[0], add("c", -1, 9).Adds[0]}}
			s.equal(s.over(tx), []int64{1, 0, 3})
			s.equal(s.counters("a", "b", "c"), []int64{1, 0, 3})
		},
		"counter_is_exact_over_int64_and_stops_at_zero": func(s subject) {
			starts := []int64{0, 999_999_999, 1e9, 1<<53 + 1, math.MaxInt64 - 1, math.MaxInt64}
			deltas := []int64{math.MinInt64, -1 << 53, -1e9, -1, 0, 1, 1e9 + 1, math.MaxInt64}
			for i, start := range starts {
				tx, want := store.Tx{}, []int64{}
				for j, delta := range deltas {
					key := strconv.Itoa(i*len(deltas) + j)
					s.commit(add(key, start, start))
					sum := new(big.Int).Add(big.NewInt(start), big.NewInt(delta))
					switch {
					case !sum.IsInt64():
						s.equal(s.over(add(key, delta, math.MaxInt64)), []int64{start})
						continue
					case delta >= 0:
						s.equal(s.over(add(key, delta, sum.Int64()-1)), []int64{start})
						s.equal(s.over(add(key, delta, math.MinInt64)), []int64{start})
						tx.Adds = append(tx.Adds, add(key, delta, sum.Int64()).Adds...)
					default:
						tx.Adds = append(tx.Adds, add(key, delta, math.MinInt64).Adds...)
					}
					want = append(want, max(sum.Int64(), 0))
				}
				s.equal(s.commit(tx), want)
				for j, a := range tx.Adds {
					s.equal(s.counters(a.Key), want[j:j+1])
				}
			}
		},
		"counter_lasts_from_its_last_change": func(s subject) {
			brief := func(key string) store.Tx {
				return store.Tx{Adds: []store.Add{{Key: key, Delta: 1, Max: 9, TTL: 20 * time.Millisecond}}}
			}
			s.commit(brief("extended"))
			extended := s.commit(add("extended", 1, 9))
			s.commit(add("shortened", 5, 9))
			s.commit(brief("shortened"))
			testwait.For(s, "expiry", func() bool { return s.counters("shortened")[0] == 0 })
			s.equal(s.counters("extended"), extended)
			s.equal(s.commit(add("shortened", 9, 9)), []int64{9})
		},
	}
}
