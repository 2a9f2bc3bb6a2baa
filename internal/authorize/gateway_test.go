package authorize_test

import (
	"context"
	"errors"
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// decideCall decides a gateway call that needs two permissions, in this order.
func (w *world) decideCall(ctx context.Context, requestID, first, second string) (*pdpv1.Decision, error) {
	req := decidetest.ParseRequest(w, usual)
	token := &identity.Token{Subject: req.GetSubject(), Actor: req.GetActor(), Expires: start.Add(time.Hour)}
	return w.service.DecideCall(ctx, token, w.service.Policy(), requestID, []authorize.Need{
		{Permission: first, Data: req.GetData()}, {Permission: second, Data: req.GetData()},
	})
}

// recordedGrants returns the audit records of the grants of a permission.
func (w *world) recordedGrants(permission string) (grants []*pdpv1.AuditRecord) {
	same(w, "flushing the trail", w.service.Trail().Flush(w.Context()), nil)
	res, err := w.service.Trail().Query(w.Context(), &pdpv1.QueryAuditRequest{Kind: pdpv1.AuditKind_AUDIT_KIND_DECISION}, nil)
	same(w, "querying the trail", err, nil)
	for _, r := range res.GetRecords() {
		if r.GetPermission() == permission && r.GetOutcome() == pdpv1.Outcome_OUTCOME_GRANTED {
			grants = append(grants, r)
		}
	}
	return grants
}

func TestARetryAfterALostAnswerRecordsEveryPermissionOfACall(t *testing.T) {
	each(t, func(w *world) {
		d, _ := w.decideCall(w.Context(), "r1", "bill.void", "bill.pay")
		same(w, "the first answer", answer(d), pending)
		token := d.GetApproval().GetToken()
		w.approve("approved", moe, token)

		w.store.deaf.Store(true)
		_, err := w.decideCall(w.Context(), "r1", "bill.void", "bill.pay")
		same(w, "unavailable", errors.Is(err, store.ErrUnavailable), true)
		w.store.deaf.Store(false)
		d, _ = w.decideCall(w.Context(), "r1", "bill.void", "bill.pay")
		same(w, "the retry", answer(d), granted)

		grants := w.recordedGrants("bill.void")
		same(w, "records of the grant that spent the approval", len(grants), 1)
		same(w, "its approval", grants[0].GetApprovalToken(), token)
		same(w, "its approvers", len(grants[0].GetApprovers()), 1)
	}, `id: managers, effect: require_approval, permissions: [bill.void], approvers: {roles: [manager]}`)
}

func TestACallerWhoLeavesDuringTheCommitIsChargedAndRecorded(t *testing.T) {
	each(t, func(w *world) {
		ctx, leave := context.WithCancel(w.Context())
		defer leave()
		w.store.stall = leave
		d, err := w.decideCall(ctx, "", "bill.void", "bill.pay")
		same(w, "the error", err, nil)
		same(w, "left", left(d), 0)
		same(w, "records", len(w.recordedGrants("bill.pay")), 1)
	}, twice)
}

func TestACallerWhoHasAlreadyLeftIsNotCharged(t *testing.T) {
	each(t, func(w *world) {
		ctx, leave := context.WithCancel(w.Context())
		leave()
		_, err := w.decideCall(ctx, "", "bill.void", "bill.pay")
		same(w, "the call failed", err != nil, true)
		same(w, "left after another call", left(w.expect(granted)), 1)
	}, twice)
}
