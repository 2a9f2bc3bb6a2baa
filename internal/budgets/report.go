package budgets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
)

// ReportWindow is how long after a decision its real costs can be reported.
const ReportWindow = 24 * time.Hour

// estimateKey names a decision's bill, which is there until its real costs are reported.
func estimateKey(decision string) string { return "estimate/" + decision }

// Report replaces a decision's estimated costs with the real ones, once, and returns what that leaves.
func Report(
	ctx context.Context, s store.Store, p *policy.Policy, decision string, costs map[string]float64, now time.Time,
) ([]*pdpv1.Limit, error) {
	key := estimateKey(decision)
	stored, err := s.Get(ctx, store.State, key)
	if err != nil {
		return nil, fmt.Errorf("read an estimate: %w", err)
	}
	reported := fault.FailedPrecondition.Errorf("the costs of that decision have already been reported")
	if stored[0].Version == 0 {
		return nil, reported
	}
	var bill Bill
	if err := store.Decode(stored[0].Value, &bill); err != nil {
		return nil, fmt.Errorf("read an estimate: %w", err)
	}
	for _, rule := range slices.Sorted(maps.Keys(costs)) {
		if !slices.ContainsFunc(bill, func(item Item) bool { return item.Rule == rule }) {
			return nil, fault.InvalidArgument.Errorf("that decision charged nothing under the rule %.100q", rule)
		}
	}
	bill = slices.DeleteFunc(bill, func(item Item) bool {
		_, named := costs[item.Rule]
		return !named || !now.Before(item.Resets)
	})

	tx := store.Tx{Checks: []store.Check{{Key: key, Version: stored[0].Version}}, Deletes: []string{key}}
	for i := range bill {
		item := &bill[i]
		// The charge is corrected in its own slot, but what is left depends on the slots that count now.
		item.Counted = slots{}
		keep := maxLag
		if rule := ruleOf(p, item.Slot); rule != nil {
			_, item.Counted = slotsAt(rule.Budget, now)
			keep = lag(rule.Budget.Window)
		}
		delta := policy.AmountOf(costs[item.Rule]) - item.Cost
		if !item.Adjustable {
			delta = max(delta, 0)
		}
		item.add(&tx, delta, math.MaxInt64, item.Resets.Add(keep).Sub(now))
	}
	for {
		result, err := s.Commit(ctx, store.State, tx)
		over, overflows := errors.AsType[*store.OverError](err)
		switch {
		case err == nil:
			return bill.Limits(result.Counters), nil
		case errors.Is(err, store.ErrConflict):
			return nil, reported
		case !overflows:
			return nil, fmt.Errorf("report costs: %w", err)
		}
		for i, counter := range over.Counters[:len(tx.Adds)] {
			tx.Adds[i].Delta = min(tx.Adds[i].Delta, math.MaxInt64-counter) // It is far past any budget already.
		}
	}
}
