package authorize

import (
	"context"
	"fmt"
	"slices"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/budgets"
	"github.com/agentpdp/agentpdp/internal/decisionid"
	"github.com/agentpdp/agentpdp/internal/store"
)

// retryWindow is how long a grant that spent something can be asked for again.
const retryWindow = 60 * time.Second

// receipt is a grant that spent an approval or charged a limit, as it is stored for a retry.
type receipt struct {
	ID       string            `json:"id"`
	Revision string            `json:"revision"`
	Rule     string            `json:"rule"`
	Time     time.Time         `json:"time"`
	Bill     budgets.Bill      `json:"bill,omitempty"`
	Approval *approvals.Record `json:"approval,omitempty"`
	// Others are the grants that the same commit made for the call's other permissions. If the store's answer to that
	// commit was lost, the retry is the only chance to record them.
	Others []otherGrant `json:"others,omitempty"`
}

type otherGrant struct {
	ID         string            `json:"id"`
	Permission string            `json:"permission"`
	Rule       string            `json:"rule"`
	Approval   *approvals.Record `json:"approval,omitempty"`
}

// newReceipt returns the receipt for all the drafts. spent has the approval that each of them spends, or nil.
func (t *transaction) newReceipt(spent []*approvals.Record) receipt {
	last := len(t.drafts) - 1
	var others []otherGrant
	for i, d := range t.drafts[:last] {
		others = append(others, otherGrant{
			ID:         t.service.ids.New(d.request.caller.Key, decisionid.Granted, d.state.now),
			Permission: d.request.input.Permission, Rule: d.result.Rule.ID, Approval: spent[i],
		})
	}
	d, result := t.main, decisionid.Granted
	if len(t.total) > 0 {
		result = decisionid.Charged
	}
	return receipt{
		ID: t.service.ids.New(d.request.caller.Key, result, d.state.now), Revision: d.state.policy.Revision, Rule: d.result.Rule.ID,
		Time: d.state.now.UTC(), Bill: t.total, Approval: spent[last], Others: others,
	}
}

// receiptKeys names the receipt under each secret, the current one first. It is empty if the request has no id.
func (t *transaction) receiptKeys() (keys []string) {
	if req := t.main.request; req.requestID != "" && !req.dryRun {
		for _, binding := range t.service.approvals.Bindings(t.evaluated[len(t.evaluated)-1]) {
			keys = append(keys, store.Name("receipt", binding, req.requestID))
		}
	}
	return keys
}

// addReceipt stores the receipt in the commit that grants the request. That commit fails if there is a receipt already.
func (t *transaction) addReceipt(tx *store.Tx, r receipt) error {
	keys := t.receiptKeys()
	if keys == nil {
		return nil
	}
	for _, key := range keys {
		tx.Checks = append(tx.Checks, store.Check{Key: key, Version: t.expiredReceipts[key]})
	}
	value, err := store.Encode(r)
	tx.Puts = append(tx.Puts, store.Put{Key: keys[0], Value: value, TTL: retryWindow, Tally: true})
	return err
}

// findRetryOfDenied returns the earlier grants of a request that the policy now denies, or nil. A retry gets the same
// answer whatever the policy has become, unless its principal is rejected. The denial is right for any other request, so
// this does not wait long for a store that cannot be reached.
func (s *Service) findRetryOfDenied(ctx context.Context, drafts []*draft) []*draft {
	main := drafts[len(drafts)-1]
	couldHaveSpent := func(d *draft) bool {
		permission, req := d.result.Permission, d.request
		return permission != nil && (req.approvalToken != "" || len(permission.Limit.All) > 0 || req.redeemsWithoutToken && len(permission.Approval.All) > 0)
	}
	if main.request.requestID == "" || main.result.Permission == nil || main.request.input.Subject.GetId() == "" || !slices.ContainsFunc(drafts, couldHaveSpent) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	repeated, _ := s.newTransaction(drafts).repeatEarlierGrant(ctx)
	return repeated
}

// repeatEarlierGrant looks for the request's receipt. It returns the drafts with the grants that the receipt holds, or nil
// if there is no receipt.
func (t *transaction) repeatEarlierGrant(ctx context.Context) ([]*draft, error) {
	s, d, keys := t.service, t.main, t.receiptKeys()
	if keys == nil {
		return nil, nil
	}
	records, err := s.config.Store.Get(ctx, store.State, keys...)
	if err != nil {
		return nil, fmt.Errorf("look for a receipt: %w", err)
	}
	t.expiredReceipts = map[string]store.Version{}
	for i, stored := range records {
		if stored.Version == 0 {
			continue
		}
		var r receipt
		if err := store.Decode(stored.Value, &r); err != nil {
			return nil, fmt.Errorf("read a receipt: %w", err)
		}
		if d.state.now.Sub(r.Time) >= retryWindow {
			t.expiredReceipts[keys[i]] = stored.Version
			continue
		}
		if _, err := s.config.Store.Commit(ctx, store.State, store.Confirming(keys[i], stored.Version)); err != nil {
			return nil, fmt.Errorf("confirm a receipt: %w", err)
		}
		return t.applyReceipt(r, stored.Tally), nil
	}
	return nil, nil
}

// applyReceipt gives the drafts the grants in r, and returns those drafts. counters are as r's commit left them.
func (t *transaction) applyReceipt(r receipt, counters []int64) (repeated []*draft) {
	repeat := func(d *draft, id, rule string, spent *approvals.Record) {
		d.isRetry, d.approval, d.decision = true, spent, &pdpv1.Decision{
			Id: id, Permission: d.request.input.Permission, PolicyRevision: r.Revision, Outcome: pdpv1.Outcome_OUTCOME_GRANTED, Rule: rule,
		}
		if spent != nil {
			d.decision.Approval = t.service.approvals.Summary(spent, approvals.Used)
		}
		repeated = append(repeated, d)
	}
	for _, d := range t.drafts[:len(t.drafts)-1] {
		if i := slices.IndexFunc(r.Others, func(g otherGrant) bool { return g.Permission == d.request.input.Permission }); i >= 0 {
			repeat(d, r.Others[i].ID, r.Others[i].Rule, r.Others[i].Approval)
		}
	}
	repeat(t.main, r.ID, r.Rule, r.Approval)
	t.main.decision.Limits = r.Bill.Limits(counters)
	return repeated
}
