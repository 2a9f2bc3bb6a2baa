package authorize_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestWhoMayApprove(t *testing.T) {
	anaTheManager, ben := person("ana", "acme", "manager"), person("ben", "acme")
	asker := person("moe", "acme", "manager")
	asker.Key = guard.Key
	each(t, func(w *world) {
		for i, c := range []struct {
			approvers, change string
			by                *identity.Caller
			want              string
		}{
			{`{roles: [manager]}`, ``, mia, "approved"},
			{`{roles: [lawyer]}`, ``, person("lee", "acme"), "approved"},
			{`{roles: [lawyer]}`, `subject: {id: ana, tenant: globex}`, person("lee", "globex"), "not found"},
			{`{roles: [manager]}`, ``, ben, "not found"},
			{`{roles: [manager]}`, ``, person("moe", "globex", "manager"), "not found"},
			{`{roles: [manager]}`, ``, person("moe", "", "manager"), "not found"},
			{`{roles: [manager]}`, `subject: {id: ana}`, person("moe", "", "manager"), "approved"},
			{`{roles: [manager]}`, `subject: {id: ana}`, moe, "not found"},
			{`{roles: [manager]}`, ``, guard, "forbidden"},
			{`{roles: [manager]}`, ``, asker, "forbidden"},
			{`{roles: [manager]}`, ``, key("root", identity.Capabilities()...), "forbidden"},
			{`{roles: [manager]}`, ``, person("bot", "acme", "manager"), "not found"},
			{`{roles: [manager], subjects: [ben]}`, ``, ben, "approved"},
			{`{subjects: [ben]}`, ``, person("ben", "globex"), "not found"},
			{`{roles: [manager]}`, ``, anaTheManager, "forbidden"},
			{`{roles: [manager], self: true}`, ``, anaTheManager, "approved"},
			{`{roles: [manager], self: true}`, ``, ana, "forbidden"},
			{`{self: true}`, ``, ana, "approved"},
			{`{self: true}`, ``, mia, "not found"},
			{`{when: approver.id == data.owner}`, ``, ana, "forbidden"},
			{`{when: approver.id == data.owner}`, `data: {id: b1, owner: ben}`, ben, "approved"},
			{`{roles: [manager], when: approver.id != data.owner}`, `data: {id: b1, owner: moe}`, moe, "not found"},
			{`{roles: [manager], when: approver.id != data.owner}`, `data: {id: b1}`, moe, "not found"},
			{`{when: actor.id == "bot"}`, ``, ben, "approved"},
			{`{when: actor.id == "bot"}`, `delegation: {scopes: ["bill:pay"], chain: [{actor: {id: x}}]}`, ben, "not found"},
		} {
			w.Logf("%s %s", c.approvers, c.change)
			w.reload(`id: r, effect: require_approval, permissions: [bill.pay], actors: ["*"], approvers: ` + c.approvers)
			w.approve(c.want, c.by, w.open(c.change, fmt.Sprintf("call: {case: %d}", i)))
		}
	})
}

func TestEachRuleNeedsItsQuorumOfDifferentPeople(t *testing.T) {
	each(t, func(w *world) {
		token := w.open()
		w.approve("pending", moe, token)
		withAnotherKey := person("moe", "acme", "manager")
		withAnotherKey.Key = "spare"
		w.approve("too late", withAnotherKey, token)
		w.approve("pending", mia, token)
		w.expect(pending, with(token))
		w.approve("approved", person("lee", "acme"), token)
		w.expect(granted, with(token))

		token = w.open()
		both := w.approve("pending", person("lee", "acme", "manager"), token)
		same(w, "the verdict's rules", fmt.Sprint(both.GetVerdicts()[0].GetRules()), "[pair legal]")
		w.reject("rejected", mia, token)
	},
		`id: pair, effect: require_approval, permissions: ["*"], approvers: {roles: [manager], quorum: 2}`,
		`id: legal, effect: require_approval, permissions: ["*"], approvers: {roles: [lawyer]}`)
}

const private = `data: {id: b1, owner: plain-owner, iban: private-iban}, arguments: {pin: private-pin}, call: {text: private-pin}`

func TestOnlyEligibleApproversSeeSensitiveValues(t *testing.T) {
	each(t, func(w *world) {
		token := w.open(private)
		same(w, "values that an approver sees", strings.Count(w.get("pending", moe, token).String(), "private-"), 3)
		for _, by := range []*identity.Caller{guard, ana, auditor} {
			for _, shown := range []string{w.get("pending", by, token).String(), fmt.Sprint(w.list(by, 0, 10))} {
				if strings.Contains(shown, "private-") || !strings.Contains(shown, "plain-owner") || !strings.Contains(shown, "masked:") {
					w.Errorf("%s sees %s", by.Key, shown)
				}
			}
		}
		foreignAuditor, narrowedGuard := *auditor, *guard
		foreignAuditor.Tenants, narrowedGuard.Tenants = []string{"globex"}, []string{"globex"}
		for _, by := range []*identity.Caller{
			key("other", identity.Decide, identity.Assert, identity.Admin), &foreignAuditor, &narrowedGuard,
			person("ana", "globex"), person("moe", "globex", "manager"), person("ben", "acme"),
		} {
			w.get("not found", by, token)
			same(w, by.Key+" lists", len(w.list(by, 0, 10)), 0)
		}
	}, managers)
}

func TestValuesNeverReachTheStoreInTheClear(t *testing.T) {
	each(t, func(w *world) {
		for _, asked := range []string{private, `permission: chart.read, data: {id: private-patient}`} {
			w.expect(granted, asked, with(w.ready(asked)), `requestId: r1`)
		}
		for _, tx := range w.store.commits() {
			written := fmt.Sprint(tx.Inserts, tx.Adds)
			for _, put := range tx.Puts {
				written += put.Key + string(put.Value)
			}
			for _, entry := range tx.Appends {
				written += string(entry.Value)
			}
			if strings.Contains(written, "private-") || strings.Contains(written, "plain-owner") {
				w.Fatalf("the store was given %s", written)
			}
		}
	}, managers)
}

func TestValuesAreDeletedSevenDaysAfterTheEnd(t *testing.T) {
	each(t, func(w *world) {
		token := w.ready(private)
		w.pass(time.Minute)
		w.expect(granted, private, with(token))
		w.pass(7*24*time.Hour - time.Second)
		same(w, "data is kept", w.get("used", moe, token).GetData() != nil, true)
		w.pass(time.Second)
		same(w, "data is shown", w.get("used", moe, token).GetData() != nil, false)
		w.run()
		testwait.For(w, "the values to be deleted", func() bool {
			stored, err := w.store.Get(w.Context(), store.State, "approval-values/"+token)
			return err == nil && stored[0].Version == 0
		})
		w.get("not found", moe, token)
		w.expect("approval_unknown", private, with(token))
	}, managers)
}
