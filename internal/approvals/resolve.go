package approvals

import (
	"context"
	"slices"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Resolve records the viewer's verdict.
func (s *Service) Resolve(ctx context.Context, v *Viewer, token string, approves bool, comment string) (*pdpv1.Approval, error) {
	var objects values
	after, err := s.update(ctx, v.caller, token, func(r *Record) (_ *Record, _ store.Tx, err error) {
		objects, err = s.readIfVisible(ctx, v, r)
		if err != nil {
			return nil, store.Tx{}, err
		}
		now := s.Now()
		verdict := Verdict{
			Approver: v.person.GetId(), Approves: approves, Comment: comment, Time: now.UTC(), Rules: v.eligibleRules(r, objects.whole, now),
		}
		if err := s.checkVerdict(r, verdict); err != nil {
			return nil, store.Tx{}, err
		}
		return s.addVerdict(r, verdict)
	})
	if err != nil {
		return nil, err
	}
	return s.viewOrState(v, after, objects), nil
}

// checkVerdict returns an error unless the person may give this verdict now.
func (s *Service) checkVerdict(r *Record, verdict Verdict) error {
	hasVerdict := slices.ContainsFunc(r.Verdicts, func(earlier Verdict) bool { return earlier.Approver == verdict.Approver })
	switch state := s.State(r, verdict.Time); {
	case verdict.Approver == "":
		return fault.PermissionDenied.Errorf("only a person, with their own credential, can approve or reject")
	case len(verdict.Rules) == 0 || s.Revoked(r.Tenant, verdict.Approver):
		return fault.PermissionDenied.Errorf("you are not an eligible approver of this request")
	case state != Pending:
		return fault.FailedPrecondition.Errorf("the approval is no longer pending: it is %s", stateName(state))
	case hasVerdict && verdict.Approves:
		return fault.FailedPrecondition.Errorf("you have already approved this; it waits for someone else")
	}
	return nil
}

// addVerdict returns a copy of r with the verdict added, and the transaction that stores the copy.
func (s *Service) addVerdict(r *Record, verdict Verdict) (*Record, store.Tx, error) {
	after := *r
	after.Verdicts = append(slices.Clip(r.Verdicts), verdict)
	if !verdict.Approves {
		rejected, tx, err := s.endTx(&after, Rejected, ChangeRejected, verdict.Time)
		if err == nil {
			// A later approval, opened under other rules, must not hide the rejection from a caller who asks again.
			err = putPointer(&tx, rejected, verdict.Time)
		}
		return rejected, tx, err
	}
	change := ChangeSigned
	after.State = s.State(&after, verdict.Time)
	if after.State == Approved {
		change = ChangeApproved
	}
	tx, err := s.writeTx(r, &after, change)
	return &after, tx, err
}

// Cancel withdraws an approval that is pending or approved.
func (s *Service) Cancel(ctx context.Context, v *Viewer, token string) (*pdpv1.Approval, error) {
	var objects values
	after, err := s.update(ctx, v.caller, token, func(r *Record) (_ *Record, _ store.Tx, err error) {
		admin := r != nil && v.caller.Has(identity.Admin) && v.caller.Reaches(r.Tenant)
		objects, err = s.readIfVisible(ctx, v, r)
		if err != nil && (!admin || fault.KindOf(err) != fault.NotFound) {
			return nil, store.Tx{}, err
		}
		now := s.Now()
		switch state := s.State(r, now); {
		case !admin && !v.isRequester(r) && !v.isSubject(r):
			return nil, store.Tx{}, fault.PermissionDenied.Errorf("only the key that asked, the subject or an administrator can cancel an approval")
		case state == Cancelled:
			return r, store.Confirming(recordKey(token), r.version), nil
		case !isLive(state):
			return nil, store.Tx{}, fault.FailedPrecondition.Errorf("the approval cannot be cancelled: it is %s", stateName(state))
		}
		return s.endTx(r, Cancelled, ChangeCancelled, now)
	})
	if err != nil {
		return nil, err
	}
	return s.viewOrState(v, after, objects), nil
}

// viewOrState returns r for a caller who has just changed it. One who may not see it gets only its token and state.
func (s *Service) viewOrState(v *Viewer, r *Record, objects values) *pdpv1.Approval {
	if a := s.view(v, r, objects, s.Now()); a != nil {
		return a
	}
	return &pdpv1.Approval{Token: r.Token, State: r.State}
}
