package budgets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	// usageIndex holds each counter under the name of a slot that ends no earlier than its charges do. See listedUntil.
	usageIndex = "budget-counters"
	batch      = 1000
	maxScanned = 20 * batch
	// readTogether is how many counters List reads in one call.
	readTogether = 100
)

// List returns a page of the counters of p's limit rules. Unless tenants is nil, they are counted within one of those.
// The page token may name any tenant's counter.
func List(ctx context.Context, s store.Store, p *policy.Policy, tenants []string, req *pdpv1.ListBudgetsRequest, now time.Time) (*pdpv1.ListBudgetsResponse, error) {
	res := &pdpv1.ListBudgetsResponse{}
	size := int(cmp.Or(req.GetPageSize(), 100))
	cursor := max(req.GetPageToken(), store.Stamp(now.Add(time.Microsecond)))
	for scanned := 0; scanned < maxScanned; scanned += batch {
		members, err := s.Members(ctx, store.State, store.Range{Index: usageIndex, After: cursor, Limit: batch})
		if err != nil {
			return nil, fmt.Errorf("list budgets: %w", err)
		}
		wanted := slices.DeleteFunc(slices.Clone(members[0]), func(name string) bool {
			b := describe(p, name)
			return b == nil || !matches(b, tenants, req)
		})
		for names := range slices.Chunk(wanted, readTogether) {
			budgets, err := readBudgets(ctx, s, p, names, now)
			if err != nil {
				return nil, err
			}
			for i, b := range budgets {
				if b != nil && len(res.GetBudgets()) == size {
					res.NextPageToken = cursor
					return res, nil
				}
				if cursor = names[i]; b != nil {
					res.Budgets = append(res.Budgets, b)
				}
			}
		}
		if len(members[0]) < batch {
			return res, nil
		}
		cursor = members[0][batch-1]
	}
	res.NextPageToken = cursor
	return res, nil
}

// readBudgets returns the counter for each of some members of usageIndex. A counter can have several members, and is
// returned only for the one that its oldest charge made. The others get nil, as does a counter that holds nothing.
func readBudgets(ctx context.Context, s store.Store, p *policy.Policy, names []string, now time.Time) ([]*pdpv1.Budget, error) {
	bill := make(Bill, len(names))
	for i, name := range names {
		rule := ruleOf(p, name)
		resets, counted := slotsAt(rule.Budget, now)
		bill[i] = Item{Rule: rule.ID, Slot: ending(name, resets), Resets: resets, Max: rule.Budget.Max, Counted: counted}
	}
	counters, err := bill.Read(ctx, s)
	if err != nil {
		return nil, err
	}
	budgets := make([]*pdpv1.Budget, len(names))
	for i, c := range bill.balances(counters) {
		oldest := slices.IndexFunc(c.charged, func(amount int64) bool { return amount > 0 })
		if oldest >= 0 && names[i] == ending(names[i], listedUntil(p.Rule(c.Rule).Budget, c.slots.end(oldest))) {
			budgets[i] = describe(p, names[i])
			budgets[i].Used, budgets[i].ResetsAt = c.used().Float(), ruleBalances{c}.limit().GetResetsAt()
		}
	}
	return budgets, nil
}

// ruleOf returns the rule that a slot's name belongs to, or nil if the policy no longer charges that counter.
func ruleOf(p *policy.Policy, name string) *policy.Rule {
	_, parts := store.Parts(name)
	if len(parts) < 2 {
		return nil
	}
	if rule := p.Rule(parts[0]); rule != nil && rule.Budget != nil && periodName(rule.Budget) == parts[1] {
		return rule
	}
	return nil
}

// describe reads a slot's name. It returns nil for one that the policy no longer charges.
func describe(p *policy.Policy, name string) *pdpv1.Budget {
	rule := ruleOf(p, name)
	if rule == nil {
		return nil
	}
	_, parts := store.Parts(name)
	b := &pdpv1.Budget{Rule: rule.ID, Per: map[string]string{}, Max: rule.Budget.Max.Float()}
	for pair := range slices.Chunk(parts[2:], 2) {
		b.Per[pair[0]] = pair[len(pair)-1]
	}
	if kind, _, counted := strings.Cut(b.GetPer()[string(policy.PerInstance)], "/"); counted {
		if r := p.Resource(kind); r == nil || r.SensitiveID() {
			b.Per[string(policy.PerInstance)] = kind + "/masked"
		}
	}
	return b
}

func matches(b *pdpv1.Budget, tenants []string, req *pdpv1.ListBudgetsRequest) bool {
	has := func(dimension policy.Dimension, value string) bool {
		counted, ok := b.GetPer()[string(dimension)]
		return ok && counted == store.Clip(value)
	}
	wanted := func(dimension policy.Dimension, value string) bool { return value == "" || has(dimension, value) }
	return (req.GetRule() == "" || req.GetRule() == b.GetRule()) && wanted(policy.PerTenant, req.GetTenant()) &&
		wanted(policy.PerSubject, req.GetSubject()) && wanted(policy.PerActor, req.GetActor()) &&
		(tenants == nil || slices.ContainsFunc(tenants, func(tenant string) bool { return has(policy.PerTenant, tenant) }))
}

// Sweep takes counters whose charges no longer count off the list.
func Sweep(ctx context.Context, s store.Store, now time.Time) error {
	for {
		members, err := s.Members(ctx, store.State, store.Range{Index: usageIndex, Before: store.Stamp(now), Limit: batch})
		if err != nil || len(members[0]) == 0 {
			return err
		}
		var tx store.Tx
		for _, name := range members[0] {
			tx.Removes = append(tx.Removes, store.Member{Index: usageIndex, Value: name})
		}
		if _, err := s.Commit(ctx, store.State, tx); err != nil {
			return err
		}
	}
}
