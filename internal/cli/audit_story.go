package cli

import (
	"cmp"
	"io"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/audit/report"
)

func printStory(w io.Writer, s *report.Story) error {
	t, d := newTable(w), s.Decision
	t.row("decision", d.GetDecisionId())
	t.row("time", timeText(d.GetTime()))
	t.row("outcome", report.Result(d))
	t.field("person", subjectText(d.GetSubject()))
	t.field("roles stated", strings.Join(d.GetSubject().GetRoles(), ", "))
	t.row("agents", cmp.Or(report.Agents(d), "none"))
	t.field("scopes", strings.Join(d.GetDelegation().GetScopes(), " "))
	t.field("permission", d.GetPermission())
	t.field("instance", d.GetInstance())
	t.field("asked by key", d.GetCaller())
	t.field("token id", d.GetTokenId())
	t.field("policy revision", d.GetPolicyRevision())
	t.field("rule", d.GetRule())
	for _, reason := range d.GetReasons() {
		t.row("reason", withRemark(report.Words(reason.GetCode()), reason.GetRule())+": "+reason.GetMessage())
	}
	t.field("approval", withRemark(d.GetApprovalToken(), s.Approval.GetEvent()))
	asked := d
	if s.Approval != nil {
		asked = s.Approval
	}
	t.field("approval rules", strings.Join(asked.GetApprovalRules(), ", "))
	t.field("approved by", strings.Join(asked.GetApprovers(), ", "))
	t.field("charged", report.Costs(d))
	if s.Outcome != nil {
		t.row("reported outcome", withRemark(cmp.Or(report.Result(s.Outcome), "costs only"), report.Costs(s.Outcome)))
	}
	t.field("trace id", d.GetTraceId())
	for _, object := range []struct {
		name  string
		value *structpb.Struct
	}{{"data", d.GetData()}, {"arguments", d.GetArguments()}, {"context", d.GetContext()}, {"attributes", d.GetAttributes()}} {
		text, err := report.ObjectText(object.value)
		if err != nil {
			return err
		}
		t.field(object.name+" kept", text)
	}
	t.field("too large to keep", strings.Join(d.GetTooLarge(), ", "))
	if len(s.Records) > 1 {
		t.row()
		t.row("TIME", "KIND", "RESULT", "DECISION", "DETAIL")
		for _, r := range s.Records {
			t.row(timeText(r.GetTime()), report.KindName(r.GetKind()), cmp.Or(report.Result(r), "-"), cmp.Or(r.GetDecisionId(), "-"), report.Summary(r))
		}
	}
	return t.flush()
}
