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
func (d *Service) Resolve(ctx context.Context, v *Viewer, token string, approves bool, comment string) (*pdpv1.Approval, error) {
	var held values
	after, err := d.update(ctx, v.caller, token, func(r *Record) (_ *Record, _ store.Tx, err error) {
		if held, err = d.visible(ctx, v, r); err != nil {
			return nil, store.Tx{}, err
		}
		now := d.Now()
		verdict := Verdict{
			Approver: v.person.GetId(), Approves: approves, Comment: comment, Time: now.UTC(), Rules: v.eligibleUnder(r, held.whole, now),
		}
		if err := d.checkVerdict(r, verdict); err != nil {
			return nil, store.Tx{}, err
		}
		return d.record(r, verdict)
	})
	if err != nil {
		return nil, err
	}
	return d.viewOrState(v, after, held), nil
}

func (d *Service) checkVerdict(r *Record, verdict Verdict) error {
	again := slices.ContainsFunc(r.Verdicts, func(earlier Verdict) bool { return earlier.Approver == verdict.Approver })
	switch state := d.State(r, verdict.Time); {
	case verdict.Approver == "":
		return fault.PermissionDenied.Errorf("only a person, with their own credential, can approve or reject")
	case len(verdict.Rules) == 0 || d.Revoked(r.Tenant, verdict.Approver):
		return fault.PermissionDenied.Errorf("you are not an eligible approver of this request")
	case state != Pending:
		return fault.FailedPrecondition.Errorf("the approval is no longer pending: it is %s", word(state))
	case again && verdict.Approves:
		return fault.FailedPrecondition.Errorf("you have already approved this; it waits for someone else")
	}
	return nil
}

func (d *Service) record(r *Record, verdict Verdict) (*Record, store.Tx, error) {
	after := *r
	after.Verdicts = append(slices.Clip(r.Verdicts), verdict)
	if !verdict.Approves {
		rejected, tx, err := d.end(&after, Rejected, Refused, verdict.Time)
		if err == nil {
			// A later approval, opened under other rules, must not hide the rejection from a caller who asks again.
			err = point(&tx, rejected, verdict.Time)
		}
		return rejected, tx, err
	}
	change := Signed
	if after.State = d.State(&after, verdict.Time); after.State == Approved {
		change = Granted
	}
	tx, err := d.write(r, &after, change)
	return &after, tx, err
}

// Cancel withdraws an approval that is pending or approved.
func (d *Service) Cancel(ctx context.Context, v *Viewer, token string) (*pdpv1.Approval, error) {
	var held values
	after, err := d.update(ctx, v.caller, token, func(r *Record) (_ *Record, _ store.Tx, err error) {
		admin := r != nil && v.caller.Has(identity.Admin) && v.caller.Reaches(r.Tenant)
		if held, err = d.visible(ctx, v, r); err != nil && (!admin || fault.KindOf(err) != fault.NotFound) {
			return nil, store.Tx{}, err
		}
		now := d.Now()
		switch state := d.State(r, now); {
		case !admin && !v.asked(r) && !v.isSubject(r):
			return nil, store.Tx{}, fault.PermissionDenied.Errorf("only the key that asked, the subject or an administrator can cancel an approval")
		case state == Cancelled:
			return r, store.Confirming(recordKey(token), r.version), nil
		case !live(state):
			return nil, store.Tx{}, fault.FailedPrecondition.Errorf("the approval cannot be cancelled: it is %s", word(state))
		}
		return d.end(r, Cancelled, Withdrawn, now)
	})
	if err != nil {
		return nil, err
	}
	return d.viewOrState(v, after, held), nil
}

// viewOrState answers a caller who changed r, and who may not be able to see it.
func (d *Service) viewOrState(v *Viewer, r *Record, held values) *pdpv1.Approval {
	if a := d.view(v, r, held, d.Now()); a != nil {
		return a
	}
	return &pdpv1.Approval{Token: r.Token, State: r.State}
}
