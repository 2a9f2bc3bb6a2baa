package authorize_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

const full = "limit_exceeded:twice"

func left(d *pdpv1.Decision) float64 { return d.GetLimits()[0].GetRemaining() }

func TestEachDimensionHasItsOwnCounters(t *testing.T) {
	changes := map[string]string{
		"subject": `subject: {id: ben, tenant: acme}`, "tenant": `subject: {id: ana, tenant: globex}`,
		"actor": `actor: {id: other}`, "permission": `permission: bill.void`, "instance": `data: {id: b2}`,
	}
	each(t, func(w *world) {
		for per, apart := range map[string][]string{
			"": nil, "subject": {"subject", "tenant"}, "tenant": {"tenant"}, "actor": {"actor"}, "permission": {"permission"},
			"instance": {"instance", "tenant"}, "actor, permission": {"actor", "permission"},
		} {
			w.Logf("per [%s]", per)
			w.reload(`id: once, effect: limit, permissions: ["*"], max: 1, window: 1h, per: [` + per + `]`)
			w.expect(granted)
			for name, change := range changes {
				if slices.Contains(apart, name) {
					w.expect(granted, change)
				}
				w.expect("limit_exceeded:once", change)
			}
			w.pass(66 * time.Minute)
		}
	})
}

func TestBudgetsAreListedWithoutSensitiveIDs(t *testing.T) {
	each(t, func(w *world) {
		w.expect(granted)
		w.expect(granted, `permission: chart.read, data: {id: private-patient}`)
		res, err := w.admin.ListBudgets(w.Context(), auditor, &pdpv1.ListBudgetsRequest{})
		if err != nil || len(res.GetBudgets()) != 2 || !strings.Contains(res.String(), "bill/b1") || strings.Contains(res.String(), "private-") {
			w.Fatalf("got %v, %v", res, err)
		}
	}, twice+", per: [instance]")
}

func TestPassingWorkOnResetsNothing(t *testing.T) {
	each(t, func(w *world) {
		const passedOn = `actor: {id: fresh}, delegation: {scopes: ["bill:pay"], chain: [{actor: {id: bot}}]}`
		w.expect(granted)
		same(w, "the least that an agent has left", left(w.expect(granted, passedOn)), 0)
		w.expect(full, passedOn)
		same(w, "left to the later agent", left(w.expect(granted, `actor: {id: fresh}`)), 0)
	}, twice+", per: [actor]")
}

func TestACalendarBudgetResetsAtLocalMidnightAndOutlastsAReload(t *testing.T) {
	const daily = `id: twice, effect: limit, permissions: ["*"], max: 2, resets: day, timezone: Australia/Sydney`
	each(t, func(w *world) {
		w.pass(59 * time.Minute)
		same(w, "resets", w.expect(granted).GetLimits()[0].GetResetsAt().AsTime(), start.Add(time.Hour))
		w.expect(granted)
		same(w, "status", w.expect(full).GetRefusal().GetStatus(), 429)
		w.reload(strings.Replace(daily, "max: 2", "max: 3, message: Enough.", 1))
		w.expect(granted)
		w.pass(time.Minute - time.Nanosecond)
		same(w, "message", w.expect(full).GetReasons()[0].GetMessage(), "Enough.")
		w.pass(time.Nanosecond)
		same(w, "left in the next day", left(w.expect(granted)), 2)
	}, daily)
}

func TestCostsAreExactToSixDecimals(t *testing.T) {
	each(t, func(w *world) {
		cost := func(n string) string { return "arguments: {amount: " + n + "}" }
		w.expect("limit_exceeded:sum", cost("9007199254740991"))
		w.expect(granted, cost("0.1"))
		same(w, "left", left(w.expect(granted, cost("0.2"))), 0.000001)
		w.expect("limit_exceeded:sum", cost("0.000002"))
		w.expect("condition_error:sum", cost("-1"))
		w.expect(granted, cost("0.000001"))
		w.expect(granted, cost("0"))
	}, `id: sum, effect: limit, permissions: [bill.pay], cost: arguments.amount, max: 0.300001, window: 24h`)
}

func TestOnlyAGrantSpends(t *testing.T) {
	each(t, func(w *world) {
		w.expect("deny_rule:cafe", `context: {network: cafe}`)
		first, second := w.ready(), w.ready(`data: {id: b2}`)
		same(w, "left", left(w.expect(granted, with(first))), 1)
		w.expect("limit_exceeded:once", with(second), `data: {id: b2}`)
		w.expect("limit_exceeded:once", `data: {id: b3}`)
		w.pass(66 * time.Second)
		same(w, "left", left(w.expect(granted, with(second), `data: {id: b2}`)), 0)
	}, managers, twice, `id: once, effect: limit, permissions: ["*"], max: 1, window: 1m`)
}

func TestARetryGetsTheSameDecisionForSixtySeconds(t *testing.T) {
	each(t, func(w *world) {
		const id = `requestId: r1`
		token := w.ready()
		first := w.expect(granted, with(token), id)
		w.expect(granted, with(w.ready(`data: {id: b2}`)), `data: {id: b2}`, id)
		w.pass(time.Minute - time.Nanosecond)
		for _, change := range []string{``, `context: {network: cafe}`} {
			if again := w.expect(granted, with(token), id, change); !proto.Equal(again, first) {
				w.Fatalf("got %v, and at first %v", again, first)
			}
		}
		w.expect(full, with(token))
		w.expect(full, with(token), `requestId: r2`)
		w.expect(full, with(token), id, `arguments: {amount: 1}`)
		w.expect(full, with(token), id, `dryRun: true`)
		w.expect("anonymous", with(token), id, `subject: null`)
		w.as(key("other", identity.Decide, identity.Assert)).expect(full, with(token), id)
		w.pass(time.Nanosecond)
		w.expect(full, with(token), id)
		w.reload(managers)
		w.expect("approval_used", with(token), id)
	}, managers, twice)
}

func TestARetryAfterALostAnswerChargesOnce(t *testing.T) {
	each(t, func(w *world) {
		w.store.deaf.Store(true)
		for range 2 {
			_, err := w.try(`requestId: r1`)
			same(w, "unavailable", errors.Is(err, store.ErrUnavailable), true)
		}
		w.store.deaf.Store(false)
		same(w, "left", left(w.expect(granted, `requestId: r1`)), 1)
		w.pass(time.Minute)
		same(w, "left once the id is old", left(w.expect(granted, `requestId: r1`)), 0)
	}, twice)
}

func TestARetryWhoseReceiptAFailoverTakesBackIsChargedAfresh(t *testing.T) {
	each(t, func(w *world) {
		w.expect(granted, `requestId: r1`)
		commits := w.store.commits()
		w.store.failover.Store(&commits[len(commits)-1])
		w.expect(granted, `requestId: r1`)
		same(w, "there was a failover", w.store.failover.Load() == nil, true)
		same(w, "left", left(w.expect(granted, `requestId: r2`)), 0)
	}, twice)
}

func TestADryRunWritesNothing(t *testing.T) {
	each(t, func(w *world) {
		const dry = `dryRun: true, requestId: r1`
		token := w.ready()
		writes := len(w.store.commits())
		for _, change := range []string{``, `data: {id: b2}`} {
			d := w.expect("approval_required unspecified", dry, change)
			same(w, "rules", fmt.Sprint(d.GetApproval().GetRules()), "[managers]")
			same(w, "a token is shown", strings.Contains(d.String(), "apr_"), false)
		}
		same(w, "marked", w.expect(granted, dry, with(token)).GetDryRun(), true)
		same(w, "writes", len(w.store.commits()), writes)
		same(w, "left", left(w.expect(granted, with(token), `requestId: r1`)), 1)
		w.expect("approval_used", dry, with(token))
	}, managers, twice)
}
