package replay

import (
	"cmp"
	"slices"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/report"
	"github.com/agentpdp/agentpdp/internal/decide"
)

// Answer is what a policy says of a request, before any approval or budget is looked up.
type Answer struct {
	// Outcome is granted, denied or approval_required.
	Outcome string `json:"outcome"`
	// Rule is the allow rule that held or, in a denial, the rule of the first reason.
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Approvals and Limits are the rules of those kinds that hold, sorted.
	Approvals []string `json:"approvals,omitempty"`
	Limits    []string `json:"limits,omitempty"`
}

const (
	granted  = "granted"
	denied   = "denied"
	awaiting = "approval_required"
)

func denial(reason *pdpv1.Reason) Answer {
	return Answer{Outcome: denied, Rule: reason.GetRule(), Reason: report.ReasonName(reason.GetCode())}
}

func answerOf(result *decide.Result) Answer {
	if result.Rule == nil {
		return denial(result.Reasons[0])
	}
	a := Answer{Outcome: granted, Rule: result.Rule.ID}
	for _, rule := range result.Approvals {
		a.Outcome, a.Approvals = awaiting, append(a.Approvals, rule.ID)
	}
	for _, charge := range result.Charges {
		a.Limits = append(a.Limits, charge.Rule.ID)
	}
	slices.Sort(a.Approvals)
	slices.Sort(a.Limits)
	a.Limits = slices.Compact(a.Limits)
	return a
}

// verdict is the result of replaying one decision. If the record lacks something, the answers mean nothing.
type verdict struct {
	changed       bool
	before, after Answer
	lack          Lack
}

// compare judges a record under the candidate, and compares the answer with that of the policy that decided.
func compare(r *record, own, candidate *plan) verdict {
	for _, name := range r.GetRedacted() {
		if name == "subject" || name == "actor" || name == "delegation" || name == "permission" {
			return verdict{lack: Lack{Field: name, Why: Redacted}}
		}
	}
	if r.stage == atSchemas && candidate.sameSchemas() && candidate.sameAttributes(r) {
		return verdict{} // The request still breaks the same schema.
	}
	after, lack := candidate.evaluate(r)
	if lack.found() {
		return verdict{lack: lack}
	}
	if r.stage != passed {
		return verdict{changed: after.Outcome != denied, before: denial(r.GetReasons()[0]), after: after}
	}
	before := Answer{Outcome: granted}
	if own.permission != nil && len(own.permission.Approval.All)+len(own.permission.Limit.All) > 0 {
		// A record lists neither the limits of a call that was not charged, nor the approval rules of one that was denied.
		before, lack = own.evaluate(r)
		switch {
		case before.Outcome == denied:
			return verdict{lack: cmp.Or(lack, Lack{Why: NoPolicy})}
		case lack.found() && after.Outcome != denied:
			return verdict{lack: lack}
		case r.GetApprovalToken() != "" && lack.found():
			before.Outcome = awaiting
		}
	}
	before.Rule = cmp.Or(r.GetRule(), before.Rule)
	same := before.Outcome == after.Outcome && slices.Equal(before.Approvals, after.Approvals) && slices.Equal(before.Limits, after.Limits)
	return verdict{changed: !same, before: before, after: after}
}

// cause names a change by the rule that makes it, and what that rule does differently.
func (v *verdict) cause() Cause {
	before, after := &v.before, &v.after
	c := Cause{From: before.Outcome, To: after.Outcome}
	byRule := func(a *Answer) bool { return a.Reason == "deny_rule" || a.Reason == "condition_error" }
	switch {
	case after.Outcome == denied && byRule(after):
		c.Rule, c.How = after.Rule, Denies
	case after.Reason == "no_grant" || after.Reason == "condition_false":
		c.Rule, c.How = before.Rule, NoLongerAllows
	case after.Outcome == denied:
		c.Reason, c.How = after.Reason, Denies
	case before.Outcome == denied && byRule(before):
		c.Rule, c.How = before.Rule, NoLongerDenies
	case before.Reason == "no_grant" || before.Reason == "condition_false" || before.Reason == "unknown_permission":
		c.Rule, c.How = after.Rule, Allows
	case before.Outcome == denied:
		c.Reason, c.How = before.Reason, NoLongerDenies
	default:
		for _, lists := range []struct {
			has, lacks []string
			how        How
		}{
			{after.Approvals, before.Approvals, Asks},
			{before.Approvals, after.Approvals, NoLongerAsks},
			{after.Limits, before.Limits, Counts},
			{before.Limits, after.Limits, NoLongerCounts},
		} {
			if i := slices.IndexFunc(lists.has, func(id string) bool { return !slices.Contains(lists.lacks, id) }); i >= 0 {
				c.Rule, c.How = lists.has[i], lists.how
				break
			}
		}
	}
	return c
}
