package budgets

import (
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
)

// balance is what the counter of one item holds.
type balance struct {
	Item
	slots slots
	// charged has the amount in each of the slots.
	charged []int64
}

func (c balance) used() policy.Amount { return policy.Amount(store.Total(c.charged...)) }

// roomAt returns when the counter will have room for a cost, if nothing more is charged. It returns the zero time if
// there is room now. For a cost above Max it returns when the counter will be empty.
func (c balance) roomAt(cost policy.Amount) time.Time {
	var later int64
	for i := len(c.charged) - 1; i >= 0; i-- {
		if later = store.Total(later, c.charged[i]); policy.Amount(later) > max(c.Max-cost, 0) {
			return c.slots.end(i)
		}
	}
	return time.Time{}
}

// ruleBalances are the counters that one rule charges for one request. There are several if it counts per actor.
type ruleBalances []balance

// byRule yields the balances of each rule, which stand together.
func byRule(balances []balance) iter.Seq[ruleBalances] {
	return func(yield func(ruleBalances) bool) {
		start := 0
		for i, c := range balances {
			if i+1 < len(balances) && balances[i+1].Rule == c.Rule {
				continue
			}
			if !yield(balances[start : i+1]) {
				return
			}
			start = i + 1
		}
	}
}

// roomAt returns when all the counters will have room for their costs, or the zero time if they have now.
func (r ruleBalances) roomAt(cost func(balance) policy.Amount) (latest time.Time) {
	for _, c := range r {
		if at := c.roomAt(cost(c)); at.After(latest) {
			latest = at
		}
	}
	return latest
}

// limit returns what the fullest counter leaves, and when that next grows. If nothing is charged, the time is when a
// charge made now would stop counting.
func (r ruleBalances) limit() *pdpv1.Limit {
	remaining := r[0].Max
	for _, c := range r {
		remaining = min(remaining, max(c.Max-c.used(), 0))
	}
	grows := r.roomAt(func(balance) policy.Amount { return remaining + 1 })
	if grows.IsZero() {
		grows = r[0].Resets
	}
	return &pdpv1.Limit{Rule: r[0].Rule, Remaining: new(remaining.Float()), ResetsAt: timestamppb.New(grows)}
}
