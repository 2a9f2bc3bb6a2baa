package faults

import (
	"fmt"
	"slices"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

// problems returns every way in which the history breaks a promise.
func (h *history) problems() []string {
	return slices.Concat(h.expected(), h.linearizable(), h.spentOnce(), h.rateHolds(), h.revocationsHold(), h.recordedOnce(), h.tasksEnd())
}

// expected finds answers that the workload should never get, and that would leave the other checks with nothing to see.
func (h *history) expected() (problems []string) {
	answers := map[verb][]string{
		list: {granted, revoked}, open: {pending}, approve: {done, settled}, redeem: {granted, pending, used},
		charge: {granted, exceeded}, hurry: {granted, exceeded}, revoke: {done}, send: {done},
	}
	if h.replicated {
		// A second ask can be given the token of a first that a failover then loses.
		answers[approve], answers[redeem] = append(answers[approve], "not_found"), append(answers[redeem], "approval_unknown")
	}
	for _, c := range h.calls {
		if c.answer != lost && !slices.Contains(answers[c.verb], c.answer) {
			problems = append(problems, fmt.Sprintf("an unexpected answer: %+v", c))
		}
	}
	return problems
}

// spentOnce counts grants, with no model. A retry has the id of the decision that it repeats.
func (h *history) spentOnce() (problems []string) {
	for key, calls := range h.purses() {
		grants, byRequest := map[string]bool{}, map[string]string{}
		for _, c := range calls {
			if c.answer != granted {
				continue
			}
			if earlier := byRequest[c.requestID]; c.requestID != "" && earlier != "" && earlier != c.decision {
				problems = append(problems, fmt.Sprintf("request %s was granted anew:%s", c.requestID, describe(calls)))
			}
			grants[c.decision], byRequest[c.requestID] = true, c.decision
		}
		if calls[0].verb != charge && len(grants) > 1 {
			problems = append(problems, fmt.Sprintf("approval %s was spent twice:%s", key, describe(calls)))
		} else if len(grants) > budgetSize {
			problems = append(problems, fmt.Sprintf("budget %s was overspent:%s", key, describe(calls)))
		}
	}
	return problems
}

// rateHolds checks the rolling limit. It looks for too many grants that were all asked for and answered within one window.
func (h *history) rateHolds() (problems []string) {
	grants := slices.DeleteFunc(slices.Clone(h.calls), func(c call) bool { return c.verb != hurry || c.answer != granted })
	for _, first := range grants {
		within := slices.DeleteFunc(slices.Clone(grants), func(c call) bool { return c.began < first.began || c.ended > first.began+rateWindow })
		if len(within) > budgetSize {
			problems = append(problems, "a window held too many grants:"+describe(within))
		}
	}
	return problems
}

// revocationsHold checks each revocation that was confirmed. It holds at once on the replica that took it, on any other
// from its first denial, and everywhere after max_staleness.
func (h *history) revocationsHold() (problems []string) {
	lists := map[string][]call{}
	for _, c := range h.calls {
		if c.verb == list {
			lists[c.key] = append(lists[c.key], c)
		}
	}
	for _, r := range h.calls {
		if r.verb != revoke || r.answer != done {
			continue
		}
		for _, c := range lists[r.key] {
			denied := func(d call) bool { return d.answer == revoked && d.replica == c.replica && d.ended < c.began }
			if c.answer == granted && c.began > r.ended &&
				(c.replica == r.replica || c.began > r.ended+maxStaleness || slices.ContainsFunc(lists[r.key], denied)) {
				problems = append(problems, fmt.Sprintf("a revocation was undone:%s", describe([]call{r, c})))
			}
		}
		for replica, listed := range h.revocations {
			if !listed[r.key] {
				problems = append(problems, fmt.Sprintf("a revocation is gone from replica %d: %+v", replica, r))
			}
		}
	}
	return problems
}

// recordedOnce checks that each answer has a record, and that no decision has two but for those marked as retries.
func (h *history) recordedOnce() (problems []string) {
	records, originals, revocations := map[string]int{}, map[string]int{}, map[string]bool{}
	for _, r := range h.chain {
		if r.GetKind() == pdpv1.AuditKind_AUDIT_KIND_REVOCATION {
			revocations[r.GetRevocation().GetSubject()] = true
		}
		if id := r.GetDecisionId(); r.GetKind() == pdpv1.AuditKind_AUDIT_KIND_DECISION {
			if records[id]++; r.GetRetry() {
				continue
			}
			if originals[id]++; originals[id] > 1 {
				problems = append(problems, fmt.Sprintf("decision %s is on the chain twice", id))
			}
		}
	}
	for _, c := range h.calls {
		if records[c.decision]--; c.decision != "" && records[c.decision] < 0 || c.verb == revoke && c.answer == done && !revocations[c.key] {
			problems = append(problems, fmt.Sprintf("an answer is missing from the chain: %+v", c))
		}
	}
	return problems
}

func ended(state string) bool { return state == "completed" || state == "failed" }

// tasksEnd checks that every task ended, and that each message reached the upstream once at most. A message can have a
// second task only if one of the two failed, because a task that the store does not confirm fails and frees its message id.
func (h *history) tasksEnd() (problems []string) {
	taskOf := map[string]string{}
	for _, c := range h.calls {
		if c.verb != send || c.answer != done {
			continue
		}
		switch earlier := taskOf[c.key]; {
		case earlier != "" && earlier != c.task && h.tasks[c.task] != "failed":
			problems = append(problems, fmt.Sprintf("message %s made two tasks", c.key))
		case h.tasks[c.task] == "":
			problems = append(problems, fmt.Sprintf("a task is gone: %+v", c))
		case h.tasks[c.task] == "completed" && h.delivered[c.key] == 0:
			problems = append(problems, fmt.Sprintf("a task was completed and never sent: %+v", c))
		}
		if h.tasks[c.task] != "failed" {
			taskOf[c.key] = c.task
		}
	}
	for task, state := range h.tasks {
		if !ended(state) {
			problems = append(problems, fmt.Sprintf("task %s is hanging or was turned away: %s", task, state))
		}
	}
	for message, times := range h.delivered {
		if times > 1 {
			problems = append(problems, fmt.Sprintf("message %s was sent twice", message))
		}
	}
	return problems
}
