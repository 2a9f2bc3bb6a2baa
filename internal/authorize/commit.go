package authorize

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/budgets"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/store"
)

// commit grants all the drafts or none of them. Their approvals are spent and their limits charged in one commit to the
// store, which is not touched if there are none. It returns the drafts to record, the last of which is the answer. After
// an error, nothing has been granted.
func (s *Service) commit(ctx context.Context, drafts []*draft) ([]*draft, error) {
	if i := slices.IndexFunc(drafts, func(d *draft) bool { return !d.allowed() }); i >= 0 {
		if retried := s.findRetryOfDenied(ctx, drafts); retried != nil {
			return retried, nil
		}
		return recordsForRefusal(drafts, drafts[i]), nil
	}
	if !slices.ContainsFunc(drafts, (*draft).needsStore) {
		grantAll(drafts)
		return drafts, nil
	}
	if err := s.recordable(); err != nil {
		return nil, err
	}
	t := s.newTransaction(drafts)
	for isFirst := true; ; isFirst = false {
		if decided, err := t.attempt(ctx, isFirst); !errors.Is(err, store.ErrConflict) {
			return decided, err
		}
	}
}

func grantAll(drafts []*draft) {
	for _, d := range drafts {
		d.grant()
	}
}

// recordsForRefusal returns the drafts to record when one of them is not granted. These are the refused draft, and the
// drafts before it that need no approval or limit, which it marks as granted. The remaining drafts get no record.
func recordsForRefusal(drafts []*draft, refusal *draft) []*draft {
	granted := slices.DeleteFunc(slices.Clone(drafts[:slices.Index(drafts, refusal)]), (*draft).needsStore)
	grantAll(granted)
	return append(granted, refusal)
}

// transaction is the work with the store for drafts that are granted together.
type transaction struct {
	service *Service
	drafts  []*draft
	// main is the last draft. Its decision carries the limits, and the receipt for a retry is stored under its request.
	main *draft
	// evaluated and found have, for each draft, its request in the form that package approvals takes, and the approval
	// that the store holds for it.
	evaluated []*approvals.EvaluatedRequest
	found     []approvals.Lookup
	// bills has each draft's charges, and total is their sum.
	bills []budgets.Bill
	total budgets.Bill
	// expiredReceipts has the versions, by key, of receipts that are too old to repeat but are still in the store.
	expiredReceipts map[string]store.Version
}

func (s *Service) newTransaction(drafts []*draft) *transaction {
	t := &transaction{service: s, drafts: drafts, main: drafts[len(drafts)-1], found: make([]approvals.Lookup, len(drafts))}
	for _, d := range drafts {
		t.evaluated = append(t.evaluated, &approvals.EvaluatedRequest{Request: &d.request.input, Result: &d.result, Key: d.request.caller.Key, Call: d.request.call})
	}
	t.computeBills(t.main.state.now)
	return t
}

func (t *transaction) computeBills(now time.Time) {
	t.bills = t.bills[:0]
	for _, d := range t.drafts {
		t.bills = append(t.bills, budgets.BillFor(&d.result, d.request.input.Subject, now))
	}
	t.total = budgets.Sum(t.bills)
}

// attempt reads the store and acts on what it read. It gives store.ErrConflict if the store changed in between.
func (t *transaction) attempt(ctx context.Context, isFirst bool) ([]*draft, error) {
	blocked, err := t.readApprovals(ctx)
	if err != nil {
		return nil, err
	}
	// The receipt is read after the approvals. If a concurrent retry has spent them, its receipt is then visible. A first
	// attempt to grant need not look, because its commit requires that there is no receipt.
	if !isFirst || blocked >= 0 {
		if repeated, err := t.repeatEarlierGrant(ctx); repeated != nil || err != nil {
			return repeated, err
		}
	}
	if blocked < 0 && !t.main.request.dryRun {
		return t.spend(ctx)
	}
	counters, err := t.total.Read(ctx, t.service.config.Store)
	if err != nil {
		return nil, err
	}
	limits, exceeded := t.total.Check(t.main.state.policy, counters)
	switch {
	case exceeded != nil:
		return t.refuseOverLimit(limits, exceeded), nil
	case blocked < 0:
		t.main.decision.Limits = limits
		grantAll(t.drafts)
		return t.drafts, nil
	default:
		t.drafts[blocked].decision.Limits = limits
		return recordsForRefusal(t.drafts, t.drafts[blocked]), t.refuseForApproval(ctx, blocked)
	}
}

// readApprovals reads each draft's approval, and returns the index of a draft that cannot be granted yet, or -1. A draft
// whose approval is denied is returned in preference to one whose approval is pending, so that nobody is asked to approve
// a call that could not go ahead.
func (t *transaction) readApprovals(ctx context.Context) (blocked int, err error) {
	service, blocked := t.service.approvals, -1
	for i, d := range t.drafts {
		token, now := d.request.approvalToken, t.service.config.Now()
		switch {
		case token != "":
			t.found[i], err = service.Redeemable(ctx, t.evaluated[i], token, now)
		case len(d.result.Approvals) > 0:
			t.found[i], err = service.Existing(ctx, t.evaluated[i], now)
		default:
			continue
		}
		if err != nil {
			return 0, err
		}
		d.approval = t.found[i].Record
		if t.found[i].Denial != nil {
			return i, nil
		}
		canSpend := t.found[i].State == approvals.Approved && (token != "" || d.request.redeemsWithoutToken)
		if !canSpend && blocked < 0 {
			blocked = i
		}
	}
	return blocked, nil
}

// refuseOverLimit denies the first draft that is charged under a limit that has no room.
func (t *transaction) refuseOverLimit(limits []*pdpv1.Limit, reasons []*pdpv1.Reason) []*draft {
	i := slices.IndexFunc(t.bills, func(bill budgets.Bill) bool {
		return slices.ContainsFunc(bill, func(item budgets.Item) bool { return item.Rule == reasons[0].GetRule() })
	})
	t.drafts[i].decision.Limits = limits
	t.drafts[i].deny(reasons)
	return recordsForRefusal(t.drafts, t.drafts[i])
}

// refuseForApproval answers for a draft whose approval cannot be spent, and opens one if it has none.
func (t *transaction) refuseForApproval(ctx context.Context, i int) error {
	d, found := t.drafts[i], t.found[i]
	switch {
	case found.Denial != nil:
		d.deny(found.Denial)
	case d.request.dryRun && d.request.approvalToken != "":
		d.requireApproval(&pdpv1.Approval{Rules: found.Record.RuleIDs()})
	case d.request.dryRun:
		d.requireApproval(&pdpv1.Approval{})
		for _, rule := range d.result.Approvals {
			d.decision.Approval.Rules = append(d.decision.Approval.Rules, rule.ID)
		}
	case found.Record != nil:
		d.requireApproval(t.service.approvals.Summary(found.Record, found.State))
	default:
		return t.openApproval(ctx, i)
	}
	return nil
}

func (t *transaction) openApproval(ctx context.Context, i int) error {
	s, d := t.service, t.drafts[i]
	opened, tx, err := s.approvals.Open(t.evaluated[i], t.found[i], s.config.Now())
	if err == nil {
		_, err = t.write(ctx, tx)
	}
	switch {
	case errors.Is(err, store.ErrFull):
		d.deny(decide.Because(pdpv1.ReasonCode_REASON_CODE_TOO_MANY_PENDING,
			fmt.Sprintf("The limit of %d pending approvals for this subject and agent has been reached.", approvals.MaxPending)))
	case err != nil:
		return fmt.Errorf("open an approval: %w", err)
	default:
		d.approval, d.approvalChange = opened, approvals.ChangeRequested
		d.requireApproval(s.approvals.Summary(opened, approvals.Pending))
	}
	return nil
}

// write commits tx, unless the caller has already gone. It then waits for the store's answer even if the caller leaves,
// because an abandoned commit could still be applied, and would have no audit record. The store bounds the wait.
func (t *transaction) write(ctx context.Context, tx store.Tx) (store.Result, error) {
	if ctx.Err() == nil {
		ctx = context.WithoutCancel(ctx)
	}
	return t.service.config.Store.Commit(ctx, store.State, tx)
}

// spend spends every approval, charges every limit and stores the receipt, in one commit.
func (t *transaction) spend(ctx context.Context) ([]*draft, error) {
	s, now := t.service, t.service.config.Now()
	if now.Sub(t.main.state.now) > store.Timeout {
		// The store was slow to get this far, and a bill that is too old would miss the charges made since.
		t.computeBills(now)
	}
	var tx store.Tx
	spent := make([]*approvals.Record, len(t.drafts))
	for i, found := range t.found {
		if found.Record == nil {
			continue
		}
		record, spending, err := s.approvals.Spend(found.Record, now)
		if err != nil {
			return nil, err
		}
		spent[i] = record
		tx.Merge(spending)
	}
	receipt := t.newReceipt(spent)
	if err := errors.Join(t.total.Charge(&tx, receipt.ID), t.addReceipt(&tx, receipt)); err != nil {
		return nil, err
	}
	committed, err := t.write(ctx, tx)
	if over, ok := errors.AsType[*store.OverError](err); ok {
		if limits, exceeded := t.total.Check(t.main.state.policy, over.Counters); exceeded != nil {
			return t.refuseOverLimit(limits, exceeded), nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("spend and charge: %w", err)
	}
	for i, d := range t.drafts {
		d.grant()
		d.charged = t.bills[i]
		if spent[i] != nil {
			d.approval, d.approvalChange, d.decision.Approval = spent[i], approvals.ChangeUsed, s.approvals.Summary(spent[i], approvals.Used)
		}
	}
	for i, other := range receipt.Others {
		t.drafts[i].decision.Id = other.ID
	}
	t.main.decision.Id, t.main.decision.Limits = receipt.ID, t.total.Limits(committed.Counters)
	return t.drafts, nil
}
