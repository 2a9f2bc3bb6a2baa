package authorize_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// payAndVoid asks for two permissions together, as a gateway call does.
func (w *world) payAndVoid(requestID string) *pdpv1.Decision {
	token := &identity.Token{Subject: &pdpv1.Subject{Id: "ana", Tenant: "acme"}, Actor: &pdpv1.Actor{Id: "bot"}, Expires: start.Add(time.Hour)}
	data := &structpb.Struct{Fields: map[string]*structpb.Value{"id": structpb.NewStringValue("b1")}}
	d, err := w.service.DecideCall(w.Context(), token, w.service.Policy(), requestID, []authorize.Need{
		{Permission: "bill.pay", Data: data}, {Permission: "bill.void", Data: data},
	})
	same(w, "deciding", err, nil)
	return d
}

func TestSeveralPermissionsAreSpentInOneCommitOrNotAtAll(t *testing.T) {
	each(t, func(w *world) {
		for _, permission := range []string{"bill.pay", "bill.void"} {
			d := w.payAndVoid("")
			same(w, "what is awaited", d.GetPermission()+" "+answer(d), permission+" "+pending)
			_, err := w.approvals.ResolveApproval(w.Context(), moe, &pdpv1.ResolveApprovalRequest{Token: d.GetApproval().GetToken(), Verdict: pdpv1.Verdict_VERDICT_APPROVE})
			same(w, "approving", err, nil)
		}
		before := len(w.store.commits())
		same(w, "charges before the grant", slices.ContainsFunc(w.store.commits(), func(tx store.Tx) bool { return len(tx.Adds) > 0 }), false)

		d := w.payAndVoid("once")
		same(w, "the call", answer(d), granted)
		same(w, "its commits", len(w.store.commits())-before, 1)
		same(w, "what is left of a limit on both", d.GetLimits()[0].GetRemaining(), 1.0)
		same(w, "a retry", w.payAndVoid("once").GetId(), d.GetId())
		// There is room for one permission and not for both, so nobody is asked.
		same(w, "the next call", w.payAndVoid("").GetReasons()[0].GetCode(), pdpv1.ReasonCode_REASON_CODE_LIMIT_EXCEEDED)
	}, managers, `id: thrice, effect: limit, permissions: ["*"], max: 3, window: 1h`)
}
