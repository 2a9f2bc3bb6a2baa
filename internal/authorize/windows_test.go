package authorize_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

const perMinute = `id: rate, effect: limit, permissions: ["*"], max: 100, window: 1m`

// rush starts 120 racing requests, and returns what waits for them and counts their grants.
func (w *world) rush() (wait func() int64) {
	var racers sync.WaitGroup
	var grants atomic.Int64
	for range 12 {
		racers.Go(func() {
			for range 10 {
				switch d, err := w.try(); {
				case err == nil && answer(d) == granted:
					grants.Add(1)
				case err != nil || answer(d) != "limit_exceeded:rate":
					w.Errorf("got %v, %v", d, err)
				}
			}
		})
	}
	return func() int64 {
		racers.Wait()
		return grants.Load()
	}
}

func TestRacingReplicasHoldARollingLimitAcrossAWindowsEnd(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		early, late := newWorld(t, a, perMinute), newWorld(t, b, perMinute)
		for _, step := range []struct {
			name        string
			early, late time.Duration
			grants      int64
		}{
			{"either side of a minute's end", 59400 * time.Millisecond, 60600 * time.Millisecond, 100},
			{"just within a window of those", 119 * time.Second, 119400 * time.Millisecond, 0},
			{"a window and a tenth after them", 126600 * time.Millisecond, 128 * time.Second, 100},
		} {
			early.elapsed.Store(int64(step.early))
			late.elapsed.Store(int64(step.late))
			first, second := early.rush(), late.rush()
			same(early, step.name, first()+second(), step.grants)
		}
	})
}

func TestADelayedCommitSeesChargesThatWerePricedAfterIt(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		slow, quick := newWorld(t, a, perMinute), newWorld(t, b, perMinute)
		slow.store.stall = func() {
			quick.pass(10 * time.Second)
			same(quick, "grants meanwhile", quick.rush()(), 100)
		}
		slow.expect("limit_exceeded:rate")
	})
}

func TestARefusalSaysWhenThereIsRoomForItsCost(t *testing.T) {
	each(t, func(w *world) {
		cost := func(n string) string { return "arguments: {amount: " + n + "}" }
		w.expect(granted, cost("4"))
		w.pass(30 * time.Second)
		limit := w.expect(granted, cost("5")).GetLimits()[0]
		same(w, "when the first charge stops counting", limit.GetResetsAt().AsTime(), start.Add(63750*time.Millisecond))
		d := w.expect("limit_exceeded:sum", cost("6"))
		same(w, "when both have", d.GetLimits()[0].GetResetsAt().AsTime(), start.Add(93750*time.Millisecond))
		same(w, "message", d.GetReasons()[0].GetMessage(), "The limit sum has no room for this until 2030-01-01T12:01:34Z.")
		w.pass(63750 * time.Millisecond)
		same(w, "left", left(w.expect(granted, cost("6"))), 4)
	}, `id: sum, effect: limit, permissions: [bill.pay], cost: arguments.amount, max: 10, window: 1m`)
}
