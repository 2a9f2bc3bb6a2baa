package storetest

import (
	"errors"
	"math"
	"strconv"

	"github.com/agentpdp/agentpdp/internal/store"
)

func summed(tx store.Tx, most int64, keys ...string) store.Tx {
	tx.Sums = append(tx.Sums, store.Sum{Keys: keys, Max: most})
	return tx
}

func sumCases() contract {
	return contract{
		"sum_bounds_counters_as_the_commit_leaves_them": func(s subject) {
			s.commit(add("a", 4, 9))
			s.equal(s.commit(summed(add("b", 5, 9), 10, "a", "b", "none")), []int64{5, 4, 5, 0})
			s.equal(s.over(summed(add("b", 2, 9), 10, "a", "b", "none")), []int64{5, 4, 5, 0})
			s.equal(s.commit(summed(add("a", -1, 0), 8, "b", "a")), []int64{3, 5, 3})
			s.equal(s.over(summed(summed(everything("new"), 2, "a"), 5, "b")), []int64{0, 3, 5})
			s.equal(s.over(summed(summed(everything("new"), 3, "a"), 4, "b")), []int64{0, 3, 5})
			s.hasNothing("new")
			s.equal(s.over(summed(store.Tx{}, -1, "none")), []int64{0})
		},
		"sum_is_exact_and_does_not_wrap_round": func(s subject) {
			s.commit(add("a", math.MaxInt64-2, math.MaxInt64))
			s.commit(summed(add("b", 1, 1), math.MaxInt64-1, "a", "b"))
			s.over(summed(add("c", 1, 1), math.MaxInt64-1, "a", "b", "c"))
			s.over(summed(add("c", math.MaxInt64, math.MaxInt64), 5, "a", "b", "c"))
			s.commit(summed(add("c", math.MaxInt64, math.MaxInt64), math.MaxInt64, "a", "b", "c"))
		},
		"tally_holds_the_counters_of_the_largest_sum": func(s subject) {
			keys, want := make([]string, store.MaxSummed), make([]int64, 1+store.MaxSummed)
			for i := range keys {
				keys[i] = strconv.Itoa(i)
			}
			tx := summed(add("1", 7, 7), 7, keys...)
			tx.Puts, want[0], want[2] = []store.Put{{Key: "k", Tally: true}}, 7, 7
			s.commit(tx)
			s.equal(s.get("k").Tally, want)
			s.is(s.try(summed(store.Tx{}, 7, append(keys, "one more")...)), store.ErrInvalid)
		},
		"racing_adds_to_different_counters_never_pass_their_sum": func(s subject) {
			keys := []string{"a", "b", "c"}
			won := s.winners(func(name string) store.Tx {
				return summed(add(keys[name[len(name)-1]%3], 3, 61), 61, keys...)
			}, func(err error) bool { return errors.As(err, new(*store.OverError)) })
			s.equal(won, int64(20))
			s.equal(store.Total(s.counters(keys...)...), int64(60))
		},
	}
}
