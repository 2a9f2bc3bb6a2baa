package authorize_test

import (
	"slices"
	"testing"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/store"
)

// payAndVoid asks for two permissions together, as a gateway call does.
func (w *world) payAndVoid(requestID string) *pdpv1.Decision {
	d, err := w.decideCall(w.Context(), requestID, "bill.pay", "bill.void")
	same(w, "deciding", err, nil)
	return d
}

func TestSeveralPermissionsAreSpentInOneCommitOrNotAtAll(t *testing.T) {
	each(t, func(w *world) {
		for _, permission := range []string{"bill.pay", "bill.void"} {
			d := w.payAndVoid("")
			same(w, "what is awaited", d.GetPermission()+" "+answer(d), permission+" "+pending)
			w.approve("approved", moe, d.GetApproval().GetToken())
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
