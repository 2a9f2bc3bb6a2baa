package approvals

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/jsonvalue"
)

// notFound is also the answer for an approval that the caller may not see.
func notFound() error {
	return fault.NotFound.Errorf("there is no approval with this token that you may see")
}

// Summary returns what a decision says of an approval.
func (d *Service) Summary(r *Record, state State) *pdpv1.Approval {
	return &pdpv1.Approval{Token: r.Token, State: state, Rules: r.RuleIDs(), ExpiresAt: timestamppb.New(r.Expires), Url: d.URL(r.Token)}
}

// Describe returns all of an approval but the request's objects.
func (d *Service) Describe(r *Record, now time.Time) *pdpv1.Approval {
	a := d.Summary(r, d.State(r, now))
	a.Subject, a.Permission, a.Key = &pdpv1.Subject{Id: r.Subject, Tenant: r.Tenant}, r.Permission, r.Key
	a.Actor, a.Chain = r.actors()
	a.CreatedAt = timestamppb.New(r.Created)
	if a.GetState() == Expired {
		a.EndedAt = a.GetExpiresAt()
	} else if !r.Ended.IsZero() {
		a.EndedAt = timestamppb.New(r.Ended)
	}
	for _, rule := range r.Rules {
		a.Requirements = append(a.Requirements, &pdpv1.Requirement{
			Rule: rule.ID, Message: rule.Message, Quorum: int32(rule.Approvers.Quorum), Approved: int32(d.count(r, rule.ID)),
		})
	}
	for _, v := range r.Verdicts {
		given := &pdpv1.GivenVerdict{
			Approver: v.Approver, Verdict: pdpv1.Verdict_VERDICT_REJECT, Comment: v.Comment, Time: timestamppb.New(v.Time), Rules: v.Rules,
		}
		if v.Approves {
			given.Verdict = pdpv1.Verdict_VERDICT_APPROVE
		}
		a.Verdicts = append(a.Verdicts, given)
	}
	return a
}

// view returns r as the viewer may see it, or nil.
func (d *Service) view(v *Viewer, r *Record, held values, now time.Time) *pdpv1.Approval {
	eligible := len(v.eligibleUnder(r, held.whole, now)) > 0
	if !eligible && !v.observes(r) {
		return nil
	}
	a, shown := d.Describe(r, now), held.masked
	if eligible {
		a.Eligible, shown = true, held.whole
	}
	if a.GetEndedAt() == nil || now.Before(a.GetEndedAt().AsTime().Add(keptFor)) {
		a.Data, a.Arguments, a.Call = shown.GetData(), jsonvalue.Spelt(shown.GetArguments()), jsonvalue.Spelt(shown.GetCall())
	}
	return a
}

// visible returns r's values, or notFound unless the viewer may see it.
func (d *Service) visible(ctx context.Context, v *Viewer, r *Record) (values, error) {
	if !v.maySee(r) {
		return values{}, notFound()
	}
	held, err := d.readValues(ctx, r)
	if err != nil {
		return values{}, err
	}
	if !v.observes(r) && len(v.eligibleUnder(r, held[0].whole, d.Now())) == 0 {
		return values{}, notFound()
	}
	return held[0], nil
}

// Get returns an approval: at once unless it is pending, and otherwise when it no longer is or wait has passed. While it
// waits it costs the store nothing.
func (d *Service) Get(ctx context.Context, v *Viewer, token string, wait time.Duration) (*pdpv1.Approval, error) {
	w, leave := d.feed.await(token)
	defer leave()
	r, err := d.readOne(ctx, token)
	if err != nil {
		return nil, err
	}
	held, err := d.visible(ctx, v, r)
	if err != nil {
		return nil, err
	}
	if wait > 0 && d.State(r, d.Now()) == Pending {
		const keptWhileWaiting = 4 << 10
		if r.Size > keptWhileWaiting {
			held = values{}
		}
		if r, err = d.wait(ctx, w, r, wait); err == nil && (r == nil || held.whole == nil) {
			held, err = d.visible(ctx, v, r)
		}
		if err != nil {
			return nil, err
		}
	}
	if a := d.view(v, r, held, d.Now()); a != nil {
		return a, nil
	}
	return nil, notFound()
}

// wait returns r as it stands once it is no longer pending, or the time is up.
func (d *Service) wait(ctx context.Context, w *waiter, r *Record, wait time.Duration) (_ *Record, err error) {
	over := time.NewTimer(min(wait, r.Expires.Sub(d.Now())))
	defer over.Stop()
	for token := r.Token; err == nil && r != nil && d.State(r, d.Now()) == Pending; {
		select {
		case <-w.signal:
			// The feed can be behind what was read, and a pending approval changes only by gaining verdicts.
			if latest := w.latest.Load(); latest == nil {
				r, err = d.readOne(ctx, token)
			} else if !live(latest.State) || len(latest.Verdicts) > len(r.Verdicts) {
				r = latest
			}
		case <-over.C:
			return r, nil
		case <-d.feed.stopped:
			return r, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return r, err
}
