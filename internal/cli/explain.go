package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/report"
)

// printDecision prints a decision, and its trace if it has one.
func printDecision(w io.Writer, d *pdpv1.Decision) error {
	t := newTable(w)
	outcome := report.OutcomeName(d.GetOutcome())
	if d.GetDryRun() {
		outcome += " (dry run)"
	}
	t.row("outcome", outcome)
	t.field("permission", d.GetPermission())
	t.field("subject", subjectText(d.GetSubject()))
	t.field("agent", d.GetActor().GetId())
	t.field("rule", d.GetRule())
	for _, reason := range d.GetReasons() {
		t.row("reason", withRemark(report.ReasonName(reason.GetCode()), reason.GetRule())+": "+reason.GetMessage())
	}
	t.field("needs scope", d.GetRequiredScope())
	t.field("alternatives", strings.Join(d.GetAlternatives(), ", "))
	t.field("approval rules", strings.Join(d.GetApproval().GetRules(), ", "))
	if approval := d.GetApproval(); approval.GetToken() != "" {
		t.row("approval", withRemark(approval.GetToken(), stateName(approval.GetState())))
	}
	for _, limit := range d.GetLimits() {
		left := strconv.FormatFloat(limit.GetRemaining(), 'f', -1, 64)
		t.row("limit", fmt.Sprintf("%s: %s left until %s", limit.GetRule(), left, timeText(limit.GetResetsAt())))
	}
	t.field("roles held", strings.Join(d.GetTrace().GetRoles(), ", "))
	if rules := d.GetTrace().GetRules(); len(rules) > 0 {
		t.row()
		t.row("RULE", "EFFECT", "RESULT")
		for _, rule := range rules {
			addRuleTrace(t, rule)
		}
	}
	return t.flush()
}

func addRuleTrace(t table, rule *pdpv1.RuleTrace) {
	result := "does not hold"
	switch {
	case rule.GetError() != "":
		result = "error: " + rule.GetError()
	case rule.GetHolds():
		result = "holds"
	case !rule.GetSelected():
		result = "not for these roles or agents"
	}
	t.row(withRemark(rule.GetRule(), rule.GetActor()), rule.GetEffect(), result)
	for _, part := range rule.GetParts() {
		value := part.GetValue()
		if part.GetError() != "" {
			value = "error: " + part.GetError()
		}
		t.row("", "", "  "+part.GetExpression()+"  ->  "+value)
	}
}

// withRemark returns text with the remark, if there is one, in brackets after it.
func withRemark(text, remark string) string {
	if remark == "" {
		return text
	}
	return text + " (" + remark + ")"
}

func subjectText(s *pdpv1.Subject) string { return withRemark(s.GetId(), s.GetTenant()) }

func stateName(s pdpv1.ApprovalState) string {
	return strings.ToLower(strings.TrimPrefix(s.String(), "APPROVAL_STATE_"))
}
