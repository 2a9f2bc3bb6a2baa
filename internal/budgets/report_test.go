package budgets

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

// twoLimits has a rule that is adjustable, and one that is not.
func twoLimits(t *testing.T) *policy.Policy {
	return limits(t, "id: adjustable, max: 100, window: 1h, adjustable: true", "id: fixed, max: 100, window: 1h")
}

// charged charges 10 for each decision to both of twoLimits.
func charged(t *testing.T, s store.Store, now time.Time, decisions ...string) Bill {
	bill := billOf(twoLimits(t), "ana", 10, now)
	for _, decision := range decisions {
		var tx store.Tx
		must(t, bill.Charge(&tx, decision))
		_, err := s.Commit(t.Context(), store.State, tx)
		must(t, err)
	}
	return bill
}

func TestRacingReportsCountOnceAndLowerOnlyWhatIsAdjustable(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		now, p := time.Now(), twoLimits(t)
		bill := charged(t, a, now, "reported", "other")
		var racers sync.WaitGroup
		var counted atomic.Int64
		for i := range 16 {
			racers.Go(func() {
				_, err := Report(t.Context(), []store.Store{a, b}[i%2], p, "reported", map[string]float64{"adjustable": 4, "fixed": 4}, now)
				if err == nil {
					counted.Add(1)
				} else if fault.KindOf(err) != fault.FailedPrecondition {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		got, err := bill.Read(t.Context(), a)
		if err != nil || counted.Load() != 1 || got[0] != int64(policy.AmountOf(14)) || got[1] != int64(policy.AmountOf(20)) {
			t.Errorf("%d reports counted, and left %v, %v", counted.Load(), got, err)
		}
	})
}

func TestHugeReportsDoNotWrapACounterRound(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s, _ store.Store) {
		now, decisions := time.Now(), []string{"a", "b", "c", "d", "e", "f", "g", "h"}
		bill, last := charged(t, s, now, decisions...), int64(0)
		for _, decision := range decisions {
			_, err := Report(t.Context(), s, twoLimits(t), decision, map[string]float64{"fixed": 1<<53 - 1}, now)
			must(t, err)
			got, err := bill.Read(t.Context(), s)
			if err != nil || got[1] <= last && got[1] != math.MaxInt64 {
				t.Fatalf("after %d the counters are %v, %v", last, got, err)
			}
			last = got[1]
		}
	})
}

func TestSweepingLeavesOnlyCurrentCountersOnTheList(t *testing.T) {
	s, now := storetest.Embedded(t), time.Now()
	charged(t, s, now, "early")
	later := now.Add(3 * time.Hour)
	current := charged(t, s, later, "late")
	must(t, Sweep(t.Context(), s, later))
	got, err := s.Members(t.Context(), store.State, store.Range{Index: usageIndex, Limit: 10})
	if err != nil || len(got[0]) != 2 || got[0][0] != ending(current[0].Slot, current[0].listed) {
		t.Errorf("the list is %v, %v", got, err)
	}
}
