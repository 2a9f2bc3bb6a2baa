// Package budgets owns the counters behind limit rules: which ones a request is charged to, and what is left of each.
//
// The store holds a counter as slots. A slot is the total of the charges that stop counting at one time, its end, and
// its name starts with that time. A calendar budget has one slot for each period. A rolling window has several.
package budgets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Bill is what one request would add to each counter. Those of one rule stand together. It is stored in this JSON form.
type Bill []Item

// Item is a charge to one counter.
type Item struct {
	Rule string `json:"rule"`
	// Slot is the name in the store of the slot that is charged, and Resets is when that slot ends.
	Slot       string        `json:"counter"`
	Resets     time.Time     `json:"resets"`
	Cost       policy.Amount `json:"cost"`
	Max        policy.Amount `json:"max"`
	Adjustable bool          `json:"adjustable,omitzero"`
	// Counted is the slots that count toward Max. If it is the zero value, only Slot does.
	Counted slots `json:"counted,omitzero"`

	// listed is until when the charge keeps its counter in usageIndex, and ttl is how long the store keeps its slot.
	listed time.Time
	ttl    time.Duration
}

// BillFor returns the bill for a request that the engine let through.
func BillFor(result *decide.Result, subject *pdpv1.Subject, now time.Time) Bill {
	bill := make(Bill, len(result.Charges))
	for i, charge := range result.Charges {
		budget := charge.Rule.Budget
		resets, counted := slotsAt(budget, now)
		bill[i] = Item{
			Rule: charge.Rule.ID, Slot: slotName(charge, result, subject, resets), Resets: resets,
			Cost: charge.Cost, Max: budget.Max, Adjustable: budget.Adjustable, Counted: counted,
			listed: listedUntil(budget, resets), ttl: resets.Add(lag(budget.Window)).Sub(now),
		}
	}
	return bill
}

// Sum returns the bills as one, in which each slot is charged once.
func Sum(bills []Bill) Bill {
	total := slices.Clone(bills[0])
	for _, item := range slices.Concat(bills[1:]...) {
		sameSlot := slices.IndexFunc(total, func(other Item) bool { return other.Slot == item.Slot })
		sameRule := slices.IndexFunc(total, func(other Item) bool { return other.Rule == item.Rule })
		switch {
		case sameSlot >= 0:
			total[sameSlot].Cost += item.Cost
		case sameRule >= 0:
			total = slices.Insert(total, sameRule, item)
		default:
			total = append(total, item)
		}
	}
	return total
}

// slotName starts with the end of the slot, and then names the rule, its period and each dimension with its value.
// It leaves out max, cost and condition, so that editing them refills nothing.
func slotName(charge decide.Charge, result *decide.Result, subject *pdpv1.Subject, resets time.Time) string {
	budget := charge.Rule.Budget
	parts := []string{charge.Rule.ID, periodName(budget)}
	inTenant := false
	for _, dimension := range budget.Per {
		switch dimension {
		case policy.PerActor:
			parts = append(parts, string(dimension), charge.Actor)
		case policy.PerPermission:
			parts = append(parts, string(dimension), result.Permission.Name)
		case policy.PerSubject:
			parts, inTenant = append(parts, string(dimension), subject.GetId()), true
		case policy.PerInstance:
			parts, inTenant = append(parts, string(dimension), result.Permission.Resource.Name+"/"+result.Instance), true
		case policy.PerTenant:
			inTenant = true
		}
	}
	if inTenant {
		parts = append(parts, string(policy.PerTenant), subject.GetTenant())
	}
	return store.Name(store.Stamp(resets), parts...)
}

// Charge adds a decision's bill, as BillFor made it, to tx, which must have no other counters. The commit's counters
// are then the bill's.
func (b Bill) Charge(tx *store.Tx, decision string) error {
	if len(b) == 0 {
		return nil
	}
	for _, item := range b {
		item.add(tx, item.Cost, item.Max, item.ttl)
		tx.Inserts = append(tx.Inserts, store.Member{Index: usageIndex, Value: ending(item.Slot, item.listed)})
	}
	estimate, err := store.Encode(b)
	tx.Puts = append(tx.Puts, store.Put{Key: estimateKey(decision), Value: estimate, TTL: ReportWindow + maxLag})
	return err
}

// add changes the item's slot, on condition that the slots that count then total no more than most.
func (i Item) add(tx *store.Tx, delta, most policy.Amount, ttl time.Duration) {
	tx.Adds = append(tx.Adds, store.Add{Key: i.Slot, Delta: int64(delta), Max: int64(most), TTL: ttl})
	if i.Counted.Count > 0 {
		tx.Sums = append(tx.Sums, store.Sum{Keys: i.Counted.names(i.Slot), Max: int64(most)})
	}
}

// Read returns the bill's counters as they stand, in the order in which its commit would give them.
func (b Bill) Read(ctx context.Context, s store.Store) ([]int64, error) {
	if len(b) == 0 {
		return nil, nil
	}
	names := make([]string, len(b))
	for i, item := range b {
		names[i] = item.Slot
		names = append(names, item.Counted.names(item.Slot)...)
	}
	counters, err := s.Counters(ctx, store.State, names...)
	if err != nil {
		return nil, fmt.Errorf("read budgets: %w", err)
	}
	return counters, nil
}

// balances divides the counters of a commit, or of Read, among the items.
func (b Bill) balances(counters []int64) []balance {
	balances, summed := make([]balance, len(b)), counters[len(b):]
	for i, item := range b {
		balances[i] = balance{item, slots{First: item.Resets, Count: 1}, counters[i : i+1]}
		if n := item.Counted.Count; n > 0 {
			balances[i], summed = balance{item, item.Counted, summed[:n]}, summed[n:]
		}
	}
	return balances
}

// Limits returns what the counters leave of each rule, and when that next grows.
func (b Bill) Limits(counters []int64) []*pdpv1.Limit {
	var limits []*pdpv1.Limit
	for rule := range byRule(b.balances(counters)) {
		limits = append(limits, rule.limit())
	}
	return limits
}

// Check is Limits for counters that the bill has not been added to. It also gives a reason for each rule that has no
// room for the bill, and that rule's limit then says when it will have.
func (b Bill) Check(p *policy.Policy, counters []int64) (limits []*pdpv1.Limit, reasons []*pdpv1.Reason) {
	for rule := range byRule(b.balances(counters)) {
		limit := rule.limit()
		limits = append(limits, limit)
		if !slices.ContainsFunc(rule, func(c balance) bool { return c.Cost > c.Max-c.used() }) {
			continue
		}
		message := "This is more than the limit " + limit.GetRule() + " ever allows."
		if !slices.ContainsFunc(rule, func(c balance) bool { return c.Cost > c.Max }) {
			until := rule.roomAt(func(c balance) policy.Amount { return c.Cost })
			limit.ResetsAt = timestamppb.New(until)
			wholeSecond := until.Add(time.Second - 1).Truncate(time.Second)
			message = "The limit " + limit.GetRule() + " has no room for this until " + wholeSecond.Format(time.RFC3339) + "."
		}
		reasons = append(reasons, &pdpv1.Reason{
			Code: pdpv1.ReasonCode_REASON_CODE_LIMIT_EXCEEDED, Rule: limit.GetRule(), Message: cmp.Or(p.Rule(limit.GetRule()).Message, message),
		})
	}
	return limits, reasons
}
