package approvals

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
)

// MaxPending is the most approvals that one subject and agent can have pending.
const MaxPending = 100

// Lookup is the result of looking up the approval for a request. If it has neither Denial nor Record, an approval must be
// opened.
type Lookup struct {
	Denial []*pdpv1.Reason
	// Record is the approval for the request, and State is Pending or Approved.
	Record *Record
	State  State

	// pointers are the versions of the binding pointers that Existing read. Open requires that none has changed.
	pointers []store.Check
}

type pointer struct {
	Token string `json:"token"`
}

func denied(code pdpv1.ReasonCode, message string) Lookup {
	return Lookup{Denial: decide.Because(code, message)}
}

// Redeemable checks that the token names a live approval for this request. It changes nothing.
func (s *Service) Redeemable(ctx context.Context, req *EvaluatedRequest, token string, now time.Time) (Lookup, error) {
	r, err := s.readOne(ctx, token)
	switch {
	case err != nil:
		return Lookup{}, err
	case r == nil:
		return denied(pdpv1.ReasonCode_REASON_CODE_APPROVAL_UNKNOWN, "No approval has this token."), nil
	case !slices.Contains(s.Bindings(req), r.Binding):
		// If the approval's secret has been removed, even the right request does not match. Reading its values
		// fails in that case, so the caller gets an error and not a misleading denial.
		if _, err := s.readValues(ctx, r); err != nil {
			return Lookup{}, err
		}
		return denied(pdpv1.ReasonCode_REASON_CODE_APPROVAL_MISMATCH, "The approval is for another request."), nil
	}
	switch state := s.State(r, now); {
	case state == Rejected:
		return rejected(), nil
	case state == Expired:
		return denied(pdpv1.ReasonCode_REASON_CODE_APPROVAL_EXPIRED, "The approval has expired."), nil
	case state == Cancelled:
		return denied(pdpv1.ReasonCode_REASON_CODE_APPROVAL_CANCELLED, "The approval was cancelled."), nil
	case !isLive(state):
		return denied(pdpv1.ReasonCode_REASON_CODE_APPROVAL_USED, "The approval has been used."), nil
	case !r.coversRules(req.Result.Approvals):
		return denied(pdpv1.ReasonCode_REASON_CODE_APPROVAL_MISMATCH, "Other rules now ask for approval than those that it records."), nil
	default:
		return Lookup{Record: r, State: state}, nil
	}
}

func rejected() Lookup {
	return denied(pdpv1.ReasonCode_REASON_CODE_APPROVAL_REJECTED, "An approver rejected this.")
}

// Existing looks for the approval of a request that came with no token.
func (s *Service) Existing(ctx context.Context, req *EvaluatedRequest, now time.Time) (Lookup, error) {
	var keys []string
	for _, binding := range s.Bindings(req) {
		keys = append(keys, bindingKey(binding))
	}
	pointers, err := s.Store.Get(ctx, store.State, keys...)
	if err != nil {
		return Lookup{}, fmt.Errorf("look for an approval: %w", err)
	}
	var found Lookup
	for i, stored := range pointers {
		found.pointers = append(found.pointers, store.Check{Key: keys[i], Version: stored.Version})
		if stored.Version == 0 {
			continue
		}
		var to pointer
		if err := store.Decode(stored.Value, &to); err != nil {
			return Lookup{}, fmt.Errorf("look for an approval: %w", err)
		}
		r, err := s.readOne(ctx, to.Token)
		if err != nil {
			return Lookup{}, err
		}
		if r == nil {
			continue
		}
		if state := s.State(r, now); state == Rejected && now.Before(r.Expires) {
			return rejected(), nil
		} else if isLive(state) && r.coversRules(req.Result.Approvals) {
			found.Record, found.State = r, state
		}
	}
	return found, nil
}

// Open returns a new approval and the transaction that stores it. The transaction fails with store.ErrConflict if another
// approval was opened since Existing did its lookup, and with store.ErrFull if MaxPending are already pending.
func (s *Service) Open(req *EvaluatedRequest, found Lookup, now time.Time) (*Record, store.Tx, error) {
	r := &Record{
		Token: "apr_" + strings.ToLower(rand.Text()), Binding: s.Bindings(req)[0], State: Pending, Key: req.Key,
		Tenant: req.Subject.GetTenant(), Subject: req.Subject.GetId(), Permission: req.Permission, Created: now.UTC(),
	}
	if !req.Result.Permission.Resource.SensitiveID() {
		r.Instance = store.Clip(req.Result.Instance)
	}
	for _, a := range req.Agents() {
		r.Agents = append(r.Agents, Agent{ID: a.GetId(), Kind: a.GetKind()})
	}
	ttl := req.Result.Approvals[0].TTL
	for _, rule := range req.Result.Approvals {
		recorded := Rule{ID: rule.ID, Fingerprint: rule.Fingerprint, Message: rule.Message, Approvers: *rule.Approvers, Listed: policy.Actors{}}
		for _, a := range r.Agents {
			if rule.Actors.Lists(a.ID) {
				recorded.Listed[a.ID] = true
			}
		}
		r.Rules, ttl = append(r.Rules, recorded), min(ttl, rule.TTL)
	}
	r.Expires = r.Created.Add(ttl)

	values, err := s.seal(r.Token, req)
	if err != nil {
		return nil, store.Tx{}, err
	}
	r.Size = len(values)
	tx, err := s.writeTx(nil, r, ChangeRequested)
	if err != nil {
		return nil, store.Tx{}, err
	}
	tx.Checks = append(tx.Checks, found.pointers...)
	tx.Caps = []store.Cap{{Index: r.pendingIndex(), After: store.Stamp(now.Add(time.Microsecond)), Max: MaxPending}}
	// The sweeper deletes the values on time. Their TTL removes them even if no replica is running.
	tx.Puts = append(tx.Puts, store.Put{Key: valuesKey(r.Token), Value: values, TTL: ttl + retention})
	return r, tx, putPointer(&tx, r, now)
}

// putPointer adds to tx the pointer by which a request with the same binding finds r.
func putPointer(tx *store.Tx, r *Record, now time.Time) error {
	const skew = time.Minute
	value, err := store.Encode(pointer{Token: r.Token})
	tx.Puts = append(tx.Puts, store.Put{Key: bindingKey(r.Binding), Value: value, TTL: r.Expires.Sub(now) + skew})
	return err
}

// Spend returns a copy of an approved record that is marked as used, and the transaction that stores it. If several such
// transactions race, exactly one succeeds and the rest fail with store.ErrConflict.
func (s *Service) Spend(r *Record, now time.Time) (*Record, store.Tx, error) {
	spent := *r
	spent.Verdicts = slices.DeleteFunc(slices.Clone(r.Verdicts), func(v Verdict) bool { return !s.isValidApproval(r, v) })
	return s.endTx(&spent, Used, ChangeUsed, now)
}
