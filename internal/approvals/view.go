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

// Summary returns the fields of an approval that a decision includes.
func (s *Service) Summary(r *Record, state State) *pdpv1.Approval {
	return &pdpv1.Approval{Token: r.Token, State: state, Rules: r.RuleIDs(), ExpiresAt: timestamppb.New(r.Expires), Url: s.URL(r.Token)}
}

// Describe returns all of an approval but the request's objects.
func (s *Service) Describe(r *Record, now time.Time) *pdpv1.Approval {
	a := s.Summary(r, s.State(r, now))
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
			Rule: rule.ID, Message: rule.Message, Quorum: int32(rule.Approvers.Quorum), Approved: int32(s.approvalCount(r, rule.ID)),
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

// view returns as much of r as the viewer may see, or nil if they may not see it.
func (s *Service) view(v *Viewer, r *Record, objects values, now time.Time) *pdpv1.Approval {
	eligible := len(v.eligibleRules(r, objects.whole, now)) > 0
	if !eligible && !v.isObserver(r) {
		return nil
	}
	a, shown := s.Describe(r, now), objects.masked
	if eligible {
		a.Eligible, shown = true, objects.whole
	}
	if a.GetEndedAt() == nil || now.Before(a.GetEndedAt().AsTime().Add(retention)) {
		a.Data, a.Arguments, a.Call = shown.GetData(), jsonvalue.Spelt(shown.GetArguments()), jsonvalue.Spelt(shown.GetCall())
	}
	return a
}

// readIfVisible returns r's request objects, or a not-found error if the viewer may not see r.
func (s *Service) readIfVisible(ctx context.Context, v *Viewer, r *Record) (values, error) {
	if !v.mightSee(r) {
		return values{}, notFound()
	}
	objects, err := s.readValues(ctx, r)
	if err != nil {
		return values{}, err
	}
	if !v.isObserver(r) && len(v.eligibleRules(r, objects[0].whole, s.Now())) == 0 {
		return values{}, notFound()
	}
	return objects[0], nil
}

// Get returns an approval. If it is pending, Get first waits up to the given time for that to change, without polling the
// store.
func (s *Service) Get(ctx context.Context, v *Viewer, token string, wait time.Duration) (*pdpv1.Approval, error) {
	w, unsubscribe := s.feed.subscribe(token)
	defer unsubscribe()
	r, err := s.readOne(ctx, token)
	if err != nil {
		return nil, err
	}
	objects, err := s.readIfVisible(ctx, v, r)
	if err != nil {
		return nil, err
	}
	if wait > 0 && s.State(r, s.Now()) == Pending {
		const maxBytesKeptWhileWaiting = 4 << 10
		if r.Size > maxBytesKeptWhileWaiting {
			objects = values{}
		}
		r, err = s.wait(ctx, w, r, wait)
		if err == nil && (r == nil || objects.whole == nil) {
			objects, err = s.readIfVisible(ctx, v, r)
		}
		if err != nil {
			return nil, err
		}
	}
	if a := s.view(v, r, objects, s.Now()); a != nil {
		return a, nil
	}
	return nil, notFound()
}

// wait returns r as it stands once it is no longer pending, or the time is up.
func (s *Service) wait(ctx context.Context, w *waiter, r *Record, wait time.Duration) (_ *Record, err error) {
	timeout := time.NewTimer(min(wait, r.Expires.Sub(s.Now())))
	defer timeout.Stop()
	for token := r.Token; err == nil && r != nil && s.State(r, s.Now()) == Pending; {
		select {
		case <-w.signal:
			// The event may be older than r. It is newer only if the approval has ended or has more verdicts.
			if latest := w.latest.Load(); latest == nil {
				r, err = s.readOne(ctx, token)
			} else if !isLive(latest.State) || len(latest.Verdicts) > len(r.Verdicts) {
				r = latest
			}
		case <-timeout.C:
			return r, nil
		case <-s.feed.stopped:
			return r, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return r, err
}
