package authorize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/budgets"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decisionid"
	"github.com/agentpdp/agentpdp/internal/store"
)

// settlement is steps 11 and 12 of one judgement, and the commit that ends it.
type settlement struct {
	*judgement
	ask  *approvals.Ask
	bill budgets.Bill
	// staleReceipts are the versions, by key, of receipts that are too old to repeat, and that the store still has.
	staleReceipts map[string]store.Version
}

// settle finishes a judgement that needs the store. After an error the decision is still a denial.
func (j *judgement) settle(ctx context.Context) error {
	if err := j.recordable(); err != nil {
		return err
	}
	result := j.result
	s := settlement{judgement: j, ask: &approvals.Ask{Request: &j.Request, Result: &result, Key: j.caller.Key, Call: j.call}}
	if result.Rule == nil {
		// The denial is right unless this is a retry, so it does not wait long for a store that is away.
		ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		defer cancel()
		_, _ = s.repeat(ctx)
		return nil
	}
	s.bill = budgets.BillFor(&result, j.Subject, j.now)
	for first := true; ; first = false {
		if err := s.try(ctx, first); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// try reads, and acts on what it read. It gives store.ErrConflict if that has changed meanwhile.
func (s *settlement) try(ctx context.Context, first bool) (err error) {
	awaited := len(s.result.Approvals) > 0
	var standing approvals.Standing
	switch {
	case s.approvalToken != "":
		standing, err = s.approvals.Redeemable(ctx, s.ask, s.approvalToken, s.config.Now())
	case awaited:
		standing, err = s.approvals.Existing(ctx, s.ask, s.config.Now())
	}
	if err != nil {
		return err
	}
	s.approval = standing.Record
	ready := s.approvalToken == "" && !awaited || s.approvalToken != "" && standing.State == approvals.Approved
	// The receipt is read after the approval: a twin that has spent the one has left the other. A grant need not look
	// first, as its commit requires that there is none.
	if !first || !ready {
		if repeated, err := s.repeat(ctx); repeated || err != nil {
			return err
		}
	}
	if ready && !s.dryRun {
		return s.grant(ctx, standing.Record)
	}

	counters, err := s.bill.Read(ctx, s.config.Store)
	if err != nil || s.exceeded(counters) {
		return err
	}
	switch {
	case standing.Denial != nil:
		s.deny(standing.Denial)
	case ready:
		s.allow(pdpv1.Outcome_OUTCOME_GRANTED)
	case s.dryRun:
		s.await(&pdpv1.Approval{Rules: s.awaitedRules(standing)})
	case standing.Record != nil:
		s.await(s.approvals.Summary(standing.Record, standing.State))
	default:
		return s.open(ctx, standing)
	}
	return nil
}

func (s *settlement) awaitedRules(standing approvals.Standing) []string {
	if s.approvalToken != "" {
		return standing.Record.RuleIDs()
	}
	var ids []string
	for _, rule := range s.result.Approvals {
		ids = append(ids, rule.ID)
	}
	return ids
}

func (s *settlement) await(a *pdpv1.Approval) {
	s.allow(pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED)
	s.decision.Approval = a
}

// exceeded is step 11, on counters that the bill has not been added to.
func (s *settlement) exceeded(counters []int64) bool {
	limits, reasons := s.bill.Check(s.policy, counters)
	if s.decision.Limits = limits; reasons != nil {
		s.deny(reasons)
	}
	return reasons != nil
}

func (s *settlement) open(ctx context.Context, standing approvals.Standing) error {
	record, tx, err := s.approvals.Open(s.ask, standing, s.config.Now())
	if err == nil {
		_, err = s.config.Store.Commit(ctx, store.State, tx)
	}
	switch {
	case errors.Is(err, store.ErrFull):
		s.deny(decide.Because(pdpv1.ReasonCode_REASON_CODE_TOO_MANY_PENDING,
			fmt.Sprintf("The limit of %d pending approvals for this subject and agent has been reached.", approvals.MaxPending)))
	case err != nil:
		return fmt.Errorf("open an approval: %w", err)
	default:
		s.approval, s.change = record, approvals.Asked
		s.await(s.approvals.Summary(record, approvals.Pending))
	}
	return nil
}

// grant charges the bill and spends the approval, if there is one, in one commit.
func (s *settlement) grant(ctx context.Context, approved *approvals.Record) (err error) {
	if now := s.config.Now(); now.Sub(s.now) > store.Timeout {
		// The store was slow to get this far, and a bill that is too old would miss the charges made since.
		s.bill = budgets.BillFor(s.ask.Result, s.Subject, now)
	}
	w := decisionid.Granted
	if len(s.bill) > 0 {
		w = decisionid.Charged
	}
	r := receipt{ID: s.ids.New(s.caller.Key, w, s.now), Revision: s.policy.Revision, Rule: s.result.Rule.ID, Time: s.now.UTC(), Bill: s.bill}
	var tx store.Tx
	if approved != nil {
		if r.Approval, tx, err = s.approvals.Spend(approved, s.config.Now()); err != nil {
			return err
		}
	}
	if err := cmp.Or(s.bill.Charge(&tx, r.ID), s.keep(&tx, r)); err != nil {
		return err
	}
	committed, err := s.config.Store.Commit(ctx, store.State, tx)
	if over, ok := errors.AsType[*store.OverError](err); ok && s.exceeded(over.Counters) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("spend and charge: %w", err)
	}
	if s.honour(r, committed.Counters); approved != nil {
		s.change = approvals.Spent
	}
	s.charged = s.bill
	return nil
}
