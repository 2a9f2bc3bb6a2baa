package replay

import (
	"testing"

	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/policy"
)

func TestAStoredPolicyThatWouldNowBeRefusedStillReplays(t *testing.T) {
	file := policy.File{Name: "policy.yaml", Text: []byte(bank +
		`  - {id: old, effect: deny, permissions: [bill.pay], when: 'data.memo.startsWith("/etc/") || !data.memo.matches("a")'}`)}
	if _, err := policy.Parse(file); err == nil {
		t.Fatal("the policy loads as a new one")
	}
	old, err := policy.ParseStored(file)
	must(t, err)
	w := newWorld(t, old)
	w.decide(t, decidetest.ParseRequest(t, "subject: {id: ana, tenant: acme}, permission: bill.pay, data: {id: b, org: acme, memo: /etc/a}"))
	found, err := Run(w.blocks(t), decidetest.ParsePolicy(t, bank), Options{})
	must(t, err)
	if found.Decisions != 1 || found.Changed != 1 || found.Undetermined != 0 {
		t.Errorf("got %+v, want one decision that changes", found)
	}
}
