package budgets

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testseed"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// limits returns a policy with limit rules that count per subject.
func limits(t *testing.T, rules ...string) *policy.Policy {
	text := "version: 1\nresources: {call: {actions: {make: {collection: true}}}}\nrules:\n"
	for _, rule := range rules {
		text += "  - {effect: limit, permissions: [call.make], per: [subject], " + rule + "}\n"
	}
	return decidetest.ParsePolicy(t, text)
}

func billOf(p *policy.Policy, subject string, cost int, now time.Time) Bill {
	var result decide.Result
	for _, rule := range p.Rules {
		result.Charges = append(result.Charges, decide.Charge{Rule: rule, Cost: policy.AmountOf(float64(cost))})
	}
	return BillFor(&result, &pdpv1.Subject{Id: subject}, now)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pay commits a bill, and returns its first limit and whether there was room.
func pay(t *testing.T, s store.Store, p *policy.Policy, bill Bill, decision string) (*pdpv1.Limit, bool) {
	t.Helper()
	var tx store.Tx
	must(t, bill.Charge(&tx, decision))
	result, err := s.Commit(t.Context(), store.State, tx)
	if over, ok := errors.AsType[*store.OverError](err); ok {
		limits, reasons := bill.Check(p, over.Counters)
		if reasons == nil {
			t.Fatalf("%+v was refused with no reason at %v", bill, over.Counters)
		}
		return limits[0], false
	}
	must(t, err)
	return bill.Limits(result.Counters)[0], true
}

func listed(t *testing.T, s store.Store, p *policy.Policy, pageSize int32, now time.Time) (all []*pdpv1.Budget) {
	t.Helper()
	req := &pdpv1.ListBudgetsRequest{PageSize: pageSize}
	for {
		res, err := List(t.Context(), s, p, nil, req, now)
		must(t, err)
		all = append(all, res.GetBudgets()...)
		if req.PageToken = res.GetNextPageToken(); req.GetPageToken() == "" {
			return all
		}
	}
}

// ledger is the plain model of a counter: every grant, with the time at which it was priced.
type ledger []grant

type grant struct {
	at   time.Time
	cost int
}

func (l ledger) between(from, to time.Time) (total int) {
	for _, g := range l {
		if !g.at.Before(from) && !g.at.After(to) {
			total += g.cost
		}
	}
	return total
}

func TestARollingWindowAgreesWithAPlainLedger(t *testing.T) {
	const most = 20
	storetest.Each(t, func(t *testing.T, s, _ store.Store) {
		for _, window := range []time.Duration{time.Second, 7 * time.Second, time.Minute, day, 365 * day} {
			p := limits(t, fmt.Sprintf("id: r, max: %d, window: %s, adjustable: true", most, window))
			seed := testseed.Get(t)
			random, now, refusals := rand.New(rand.NewPCG(seed, uint64(window))), noon, 0
			var model ledger
			for range 150 {
				now = now.Add(time.Duration(random.Int64N(int64(window / 6))))
				// One request in four was priced a while ago, so it commits after some that were priced later.
				priced, cost, decision := now, 1+random.IntN(6), fmt.Sprint(seed, "/", len(model))
				if random.IntN(4) == 0 {
					priced = now.Add(-time.Duration(random.Int64N(int64(lag(window)))))
				}
				limit, granted := pay(t, s, p, billOf(p, "ana", cost, priced), decision)
				oldest := priced.Add(-window - window/10 + 1)
				if granted {
					model = append(model, grant{priced, cost})
				} else if refusals++; model.between(oldest, now)+cost <= most {
					t.Fatalf("%s: refused %d at %v, with room to spare in %v", window, cost, priced, model)
				}
				for _, g := range model {
					if total := model.between(g.at, g.at.Add(window)); total > most {
						t.Fatalf("%s: the window from %v holds %d", window, g.at, total)
					}
				}
				if !priced.Equal(now) {
					continue
				}
				used := most - int(limit.GetRemaining())
				if used < min(model.between(now.Add(-window), now), most) || used > model.between(oldest, now) {
					t.Fatalf("%s: %v at %v, after %v", window, limit, now, model)
				}
				if got := listed(t, s, p, 1, now); len(got) != 1 || min(int(got[0].GetUsed()), most) != used {
					t.Fatalf("%s: listed %v, and %d is used", window, got, used)
				}
				if !granted {
					wantRoomFrom(t, s, p, cost, limit.GetResetsAt().AsTime())
				} else if i := len(model) - 1 - random.IntN(min(len(model), 4)); random.IntN(3) == 0 && model[i].cost > 1 {
					_, err := Report(t.Context(), s, p, fmt.Sprint(seed, "/", i), map[string]float64{"r": 1}, now)
					must(t, err)
					model[i].cost = 1
				}
			}
			if refusals < 10 || len(model) < 30 {
				t.Errorf("%s: %d grants and %d refusals show too little", window, len(model), refusals)
			}
		}
	})
}

// wantRoomFrom checks that a cost fits at a time, and not just before.
func wantRoomFrom(t *testing.T, s store.Store, p *policy.Policy, cost int, from time.Time) {
	t.Helper()
	for at, fits := range map[time.Time]bool{from.Add(-1): false, from: true} {
		bill := billOf(p, "ana", cost, at)
		counters, err := bill.Read(t.Context(), s)
		must(t, err)
		if _, reasons := bill.Check(p, counters); (reasons == nil) != fits {
			t.Fatalf("room for %d was promised from %v, and at %v the reasons are %v", cost, from, at, reasons)
		}
	}
}

func TestEachCounterIsListedOnceAndTakesLittleRoom(t *testing.T) {
	s, p, now := storetest.Embedded(t), limits(t, "id: r, max: 1000, window: 1h"), noon
	subjects := []string{"ana", "ben", "cyd"}
	for range 20 {
		now = now.Add(3 * time.Minute)
		for _, subject := range subjects {
			pay(t, s, p, billOf(p, subject, 1, now), "d")
		}
	}
	for _, pageSize := range []int32{1, 2, 3, 100} {
		if got := listed(t, s, p, pageSize, now); !slices.EqualFunc(got, subjects, func(b *pdpv1.Budget, subject string) bool {
			return b.GetPer()["subject"] == subject && b.GetUsed() == 20
		}) {
			t.Errorf("pages of %d list %v", pageSize, got)
		}
	}
	members, err := s.Members(t.Context(), store.State, store.Range{Index: usageIndex, Limit: 100})
	if err != nil || len(members[0]) > 3*len(subjects) {
		t.Errorf("the index holds %v, %v", members, err)
	}
	if got := listed(t, s, p, 100, now.Add(66*time.Minute)); got != nil {
		t.Errorf("charges that no longer count are listed: %v", got)
	}
}

func TestChargesInAFixedWindowCountUntilItsEnd(t *testing.T) {
	midnight := noon.Add(12 * time.Hour)
	storetest.Each(t, func(t *testing.T, s, _ store.Store) {
		for i, period := range []string{"window: 24h", "resets: day", "resets: day, timezone: America/Chicago", "resets: day, timezone: Asia/Tokyo"} {
			// This is what a version with fixed windows stored for a charge of 7.
			id := fmt.Sprint("r", i)
			counter := store.Stamp(midnight) + "/2:" + id + "/7:24h0m0s/7:subject/3:ana/6:tenant/0:"
			estimate := fmt.Sprintf(`1[{"rule":%q,"counter":%q,"cost":7000000,"max":10000000,"resets":"2030-01-02T00:00:00Z"}]`, id, counter)
			_, err := s.Commit(t.Context(), store.State, store.Tx{
				Adds:    []store.Add{{Key: counter, Delta: 7e6, Max: 10e6, TTL: time.Hour}},
				Inserts: []store.Member{{Index: usageIndex, Value: counter}},
				Puts:    []store.Put{{Key: "estimate/old", Value: []byte(estimate)}},
			})
			must(t, err)

			p := limits(t, "id: "+id+", max: 10, "+period)
			if limit, granted := pay(t, s, p, billOf(p, "ana", 4, noon), "d"); granted || !limit.GetResetsAt().AsTime().Equal(midnight) {
				t.Errorf("%s: a cost of 4 got %v, %v", period, granted, limit)
			}
			if limit, granted := pay(t, s, p, billOf(p, "ana", 1, noon), "d"); !granted || limit.GetRemaining() != 2 {
				t.Errorf("%s: a cost of 1 got %v, %v", period, granted, limit)
			}
			left, err := Report(t.Context(), s, p, "old", map[string]float64{id: 8}, noon)
			if err != nil || left[0].GetRemaining() != 1 {
				t.Errorf("%s: the report left %v, %v", period, left, err)
			}
			if got := listed(t, s, p, 1, noon); len(got) != 1 || got[0].GetUsed() != 9 {
				t.Errorf("%s: listed %v", period, got)
			}
		}
	})
}

func TestPeriodsEndAtLocalMidnight(t *testing.T) {
	for name, c := range map[string]string{
		"at_midnight":           "day UTC 2030-01-01T00:00:00Z 2030-01-02T00:00:00Z",
		"day_of_23_hours":       "day Europe/Berlin 2024-03-30T23:00:00Z 2024-03-31T22:00:00Z",
		"day_of_25_hours":       "day Europe/Berlin 2024-10-26T22:00:00Z 2024-10-27T23:00:00Z",
		"midnight_is_skipped":   "day America/Santiago 2024-09-07T12:00:00Z 2024-09-08T04:00:00Z",
		"midnight_is_put_off":   "day America/Santiago 2024-04-06T12:00:00Z 2024-04-07T04:00:00Z",
		"midnight_comes_twice":  "day America/Havana 2024-11-02T12:00:00Z 2024-11-03T04:00:00Z",
		"date_is_skipped":       "day Pacific/Apia 2011-12-29T20:00:00Z 2011-12-30T10:00:00Z",
		"end_of_far_leap_year":  "day Europe/Berlin 2040-12-31T12:00:00Z 2040-12-31T23:00:00Z",
		"week_from_sunday":      "week UTC 2030-01-06T23:59:59Z 2030-01-07T00:00:00Z",
		"week_from_monday":      "week Asia/Kolkata 2030-01-06T18:30:00Z 2030-01-13T18:30:00Z",
		"leap_february":         "month UTC 2028-02-29T12:00:00Z 2028-03-01T00:00:00Z",
		"month_with_a_change":   "month America/New_York 2024-03-01T05:00:00Z 2024-04-01T04:00:00Z",
		"december_in_its_place": "month America/New_York 2031-01-01T02:00:00Z 2031-01-01T05:00:00Z",
	} {
		words := strings.Fields(c)
		now, err := time.Parse(time.RFC3339, words[2])
		must(t, err)
		p := limits(t, "id: r, max: 1, resets: "+words[0]+", timezone: "+words[1])
		if got := billOf(p, "ana", 1, now)[0].Resets.Format(time.RFC3339); got != words[3] {
			t.Errorf("%s: got %s, want %s", name, got, words[3])
		}
	}
}
