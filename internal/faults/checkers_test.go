package faults

import (
	"slices"
	"strings"
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

// wantProblems requires a problem with each of the texts, or with no text no problem.
func wantProblems(t *testing.T, problems []string, texts ...string) {
	t.Helper()
	all := strings.Join(problems, "\n")
	if len(texts) == 0 && all != "" {
		t.Errorf("got %s", all)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("no problem says %q among:\n%s", text, all)
		}
	}
}

// then adds a call that begins a while after the last has ended, with the record that its answer needs.
func (h *history) then(wait time.Duration, c call) {
	if c.began = wait + 1; len(h.calls) > 0 {
		c.began += h.calls[len(h.calls)-1].ended
	}
	c.ended = c.began + time.Millisecond
	if c.decision != "" {
		retry := slices.ContainsFunc(h.calls, func(earlier call) bool { return earlier.decision == c.decision })
		h.chain = append(h.chain, &pdpv1.AuditRecord{Kind: pdpv1.AuditKind_AUDIT_KIND_DECISION, DecisionId: c.decision, Retry: retry})
	}
	h.calls = append(h.calls, c)
}

// sound is a history that keeps every promise, in which one lost call happened late and another never.
func sound() *history {
	h := &history{
		chain:       []*pdpv1.AuditRecord{{Kind: pdpv1.AuditKind_AUDIT_KIND_REVOCATION, Revocation: &pdpv1.Revocation{Subject: "eve"}}},
		revocations: []map[string]bool{{"eve": true}}, tasks: map[string]string{"task": "completed"}, delivered: map[string]int{"letter": 1},
	}
	for _, c := range []call{
		{verb: approve, key: "token", answer: done},
		{verb: redeem, key: "token", answer: lost},
		{verb: redeem, key: "token", requestID: "r", answer: granted, decision: "a"},
		{verb: redeem, key: "token", requestID: "r", answer: granted, decision: "a"},
		{verb: redeem, key: "token", answer: used, decision: "b"},
		{verb: charge, key: "bo", answer: lost},
		{verb: charge, key: "bo", requestID: "r", answer: granted, remaining: 3, decision: "c"},
		{verb: charge, key: "bo", answer: granted, remaining: 1, decision: "d"},
		{verb: revoke, key: "eve", answer: done},
		{verb: list, key: "eve", replica: 1, answer: granted, decision: "e"},
		{verb: list, key: "eve", replica: 1, answer: revoked, decision: "f"},
		{verb: send, key: "letter", answer: done, task: "task"},
	} {
		h.then(0, c)
	}
	for range 2 * budgetSize {
		h.then(rateWindow/budgetSize, call{verb: hurry, answer: granted})
	}
	return h
}

func TestTheCheckersPassASoundHistory(t *testing.T) { wantProblems(t, sound().problems()) }

func TestTheCheckersCatchADoctoredHistory(t *testing.T) {
	add := func(wait time.Duration, calls ...call) func(*history) {
		return func(h *history) {
			for i, c := range calls {
				if c.answer == granted {
					c.decision = "new" + strings.Repeat("+", i)
				}
				h.then(wait, c)
			}
		}
	}
	grant := call{verb: charge, key: "bo", answer: granted}
	for name, c := range map[string]struct {
		doctor func(*history)
		want   []string
	}{
		"second_redemption":       {add(0, call{verb: redeem, key: "token", answer: granted}), []string{"spent twice", "not linearizable"}},
		"grant_without_a_verdict": {add(0, call{verb: redeem, key: "other", answer: granted}), []string{"not linearizable"}},
		"verdict_forgotten":       {add(0, call{verb: approve, key: "token", answer: done}), []string{"not linearizable"}},
		"charge_forgotten":        {add(0, call{verb: charge, key: "bo", answer: granted, remaining: 1}), []string{"not linearizable"}},
		"budget_overspent":        {add(0, grant, grant, grant), []string{"overspent", "not linearizable"}},
		"window_overfull":         {add(rateWindow/(2*budgetSize), slices.Repeat([]call{{verb: hurry, answer: granted}}, budgetSize+1)...), []string{"too many grants"}},
		"retry_charged_again":     {add(0, call{verb: charge, key: "bo", requestID: "r", answer: granted}), []string{"granted anew", "not linearizable"}},
		"grant_at_the_revoker":    {add(0, call{verb: list, key: "eve", answer: granted}), []string{"undone"}},
		"grant_after_a_denial":    {add(0, call{verb: list, key: "eve", replica: 1, answer: granted}), []string{"undone"}},
		"grant_past_staleness":    {add(maxStaleness, call{verb: list, key: "eve", replica: 2, answer: granted}), []string{"undone"}},
		"revocation_lost":         {func(h *history) { clear(h.revocations[0]) }, []string{"revocation is gone"}},
		"revocation_unrecorded":   {func(h *history) { h.chain = h.chain[1:] }, []string{"missing from the chain"}},
		"retry_unrecorded":        {func(h *history) { h.chain = slices.Delete(h.chain, 2, 3) }, []string{"missing from the chain"}},
		"record_repeated":         {func(h *history) { h.chain = append(h.chain, h.chain[1]) }, []string{"on the chain twice"}},
		"task_hanging":            {func(h *history) { h.tasks["task"] = "working" }, []string{"hanging"}},
		"task_lost":               {func(h *history) { clear(h.tasks) }, []string{"task is gone"}},
		"task_never_sent":         {func(h *history) { clear(h.delivered) }, []string{"never sent"}},
		"message_repeated":        {func(h *history) { h.delivered["letter"]++ }, []string{"sent twice"}},
		"message_forked":          {add(0, call{verb: send, key: "letter", answer: done, task: "other"}), []string{"two tasks"}},
		"internal_error":          {add(0, call{verb: list, key: "ana", answer: "internal"}), []string{"unexpected"}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, replicated := range []bool{false, true} {
				h := sound()
				h.replicated = replicated
				c.doctor(h)
				wantProblems(t, h.problems(), c.want...)
			}
		})
	}
}

func TestManyLostCallsExplainNoMoreThanTheyCould(t *testing.T) {
	for remaining, want := range map[int][]string{3: nil, 0: nil, 4: {"Illegal"}} {
		h := new(history)
		for i := range 60 {
			h.then(0, call{verb: charge, key: "bo", requestID: strings.Repeat("r", i%20), answer: lost})
		}
		h.then(0, call{verb: charge, key: "bo", answer: granted, remaining: remaining})
		wantProblems(t, h.linearizable(), want...)
	}
	h := new(history)
	for range 3 {
		h.then(0, call{verb: charge, key: "bo", requestID: "r", answer: lost})
	}
	h.then(0, call{verb: charge, key: "bo", answer: granted, remaining: 1})
	wantProblems(t, h.linearizable(), "Illegal")
}

func TestOnlyAFailoverExcusesARefusalThatIsTakenBack(t *testing.T) {
	h := sound()
	h.then(0, call{verb: charge, key: "bo", answer: exceeded})
	wantProblems(t, h.problems(), "not linearizable")
	h.replicated = true
	wantProblems(t, h.problems())
}
