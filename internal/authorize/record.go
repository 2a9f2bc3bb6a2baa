package authorize

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// recorder gathers the records of one call. Nothing may be answered unless write succeeds.
type recorder struct {
	*Service
	// batch is nil offline, where nothing is granted for real.
	batch   *audit.Batch
	traceID string
}

func (s *Service) recorder(ctx context.Context) recorder {
	r := recorder{Service: s, traceID: telemetry.TraceID(ctx)}
	if s.config.Audit != nil {
		r.batch = s.config.Audit.Begin()
	}
	return r
}

// recordable returns why a call should not spend anything: its record would fail.
func (s *Service) recordable() error {
	if s.config.Audit == nil {
		return nil
	}
	return s.config.Audit.Err()
}

func (r recorder) write() error {
	if r.batch == nil {
		return nil
	}
	return r.batch.Write()
}

// conclude returns a judgement's decision, complete, and adds its records.
func (r recorder) conclude(ctx context.Context, j *judgement) *pdpv1.Decision {
	d := j.conclude()
	if r.batch == nil {
		return d
	}
	record := pdpv1.AuditRecord{
		Time: timestamppb.New(j.now), DecisionId: d.GetId(), Outcome: d.GetOutcome(), Reasons: d.GetReasons(), Rule: d.GetRule(),
		DryRun: j.dryRun, Retry: j.retry, Precheck: j.precheck, Caller: j.caller.Name(), PolicyRevision: d.GetPolicyRevision(),
		TraceId: r.traceID, ApprovalRules: d.GetApproval().GetRules(),
	}
	if j.who.token != nil && len(j.who.token.IDs) > 0 {
		record.TokenId = j.who.token.IDs[0]
	}
	if a := j.approval; a != nil {
		record.ApprovalToken, record.Approvers = a.Token, r.approvals.Approvers(a)
	}
	for _, item := range j.charged {
		if record.Costs == nil {
			record.Costs = map[string]float64{}
		}
		if rule := j.policy.Rule(item.Rule); rule != nil && rule.Budget != nil && !rule.Budget.Sensitive {
			record.Costs[item.Rule] = max(record.Costs[item.Rule], item.Cost.Float())
		}
	}
	if j.change != "" {
		r.config.Telemetry.ApprovalChanged(ctx, j.change)
		transition := approvalRecord(j.approval, j.change, j.caller)
		transition.DecisionId, transition.TraceId = d.GetId(), r.traceID
		r.batch.Add(transition)
	}
	r.batch.AddDecision(&record, &j.Request, j.result.Permission, j.result.Instance)
	return d
}

// approvalRecord describes a change that left an approval as a. by is nil for an expiry.
func approvalRecord(a *approvals.Record, change approvals.Change, by *identity.Caller) *pdpv1.AuditRecord {
	record := &pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_APPROVAL, Event: string(change), ApprovalToken: a.Token, ApprovalRules: a.RuleIDs(),
		Subject: &pdpv1.Subject{Id: a.Subject, Tenant: a.Tenant}, Permission: a.Permission, Instance: a.Instance,
	}
	record.Actor, record.Delegation = a.Delegation()
	for _, v := range a.Verdicts {
		if v.Approves {
			record.Approvers = append(record.Approvers, v.Approver)
		}
	}
	if change == approvals.Signed || change == approvals.Granted || change == approvals.Refused {
		record.Detail = a.Verdicts[len(a.Verdicts)-1].Comment
	}
	if by != nil {
		record.Caller = by.Name()
	}
	return record
}

// recordChange is for the changes that no decision makes. A full journal stops none of them: all but a verdict only
// take something away, and a verdict is refused beforehand.
func (s *Service) recordChange(ctx context.Context, a *approvals.Record, change approvals.Change, by *identity.Caller) error {
	s.config.Telemetry.ApprovalChanged(ctx, change)
	record := approvalRecord(a, change, by)
	record.TraceId = telemetry.TraceID(ctx)
	return s.config.Audit.Force(record)
}
