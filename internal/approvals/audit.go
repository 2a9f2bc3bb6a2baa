package approvals

import (
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// AuditRecord returns the audit record of a change. r is the approval after the change, and by is nil for an expiry.
func (r *Record) AuditRecord(change Change, by *identity.Caller) *pdpv1.AuditRecord {
	record := &pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_APPROVAL, Event: string(change), ApprovalToken: r.Token, ApprovalRules: r.RuleIDs(),
		Subject: &pdpv1.Subject{Id: r.Subject, Tenant: r.Tenant}, Permission: r.Permission, Instance: r.Instance,
	}
	record.Actor, record.Delegation = r.Delegation()
	for _, v := range r.Verdicts {
		if v.Approves {
			record.Approvers = append(record.Approvers, v.Approver)
		}
	}
	if change == ChangeSigned || change == ChangeApproved || change == ChangeRejected {
		record.Detail = r.Verdicts[len(r.Verdicts)-1].Comment
	}
	if by != nil {
		record.Caller = by.Name()
	}
	return record
}
