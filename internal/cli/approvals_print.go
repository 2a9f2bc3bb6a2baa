package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

func printApprovals(w io.Writer, approvals []*pdpv1.Approval, now time.Time) error {
	if len(approvals) == 0 {
		_, err := fmt.Fprintln(w, "No approvals.")
		return err
	}
	t := newTable(w)
	t.row("TOKEN", "STATE", "EXPIRES IN", "PERMISSION", "SUBJECT", "AGENT")
	for _, a := range approvals {
		left := "-"
		if a.GetEndedAt() == nil {
			left = max(a.GetExpiresAt().AsTime().Sub(now), 0).Round(time.Second).String()
		}
		t.row(a.GetToken(), stateName(a.GetState()), left, a.GetPermission(), subjectText(a.GetSubject()), cmp.Or(agentsText(a), "-"))
	}
	return t.flush()
}

// printApproval shows the objects whole, as an approver answers for all of them, and last, so that nothing in them can
// pose as one of the rows above.
func printApproval(w io.Writer, a *pdpv1.Approval) error {
	t := newTable(w)
	t.row("token", a.GetToken())
	t.row("state", stateName(a.GetState()))
	t.field("permission", a.GetPermission())
	t.field("subject", subjectText(a.GetSubject()))
	t.field("agents", agentsText(a))
	t.field("asked by key", a.GetKey())
	t.field("asked at", timeText(a.GetCreatedAt()))
	if a.GetEndedAt() == nil {
		t.field("expires at", timeText(a.GetExpiresAt()))
	}
	t.field("ended at", timeText(a.GetEndedAt()))
	for _, r := range a.GetRequirements() {
		t.row("rule", withRemark(fmt.Sprintf("%s: %d of %d approved", r.GetRule(), r.GetApproved(), r.GetQuorum()), r.GetMessage()))
	}
	for _, v := range a.GetVerdicts() {
		label := "rejected by"
		if v.GetVerdict() == pdpv1.Verdict_VERDICT_APPROVE {
			label = "approved by"
		}
		t.row(label, withRemark(v.GetApprover()+" at "+timeText(v.GetTime()), v.GetComment()))
	}
	if err := t.flush(); err != nil {
		return err
	}
	for _, object := range []struct {
		name  string
		value *structpb.Struct
	}{{"data", a.GetData()}, {"arguments", a.GetArguments()}, {"call", a.GetCall()}} {
		if len(object.value.GetFields()) > 0 {
			fmt.Fprintf(w, "\n%s ", object.name)
			if err := printJSON(w, object.value); err != nil {
				return err
			}
		}
	}
	return nil
}

// agentsText names the agents in the order in which the work passed through them.
func agentsText(a *pdpv1.Approval) string {
	var ids []string
	for _, actor := range a.GetChain() {
		ids = append(ids, actor.GetId())
	}
	return strings.Join(append(ids, a.GetActor().GetId()), " -> ")
}
