package authorize

import (
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decisionid"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// record completes the drafts' decisions and writes them to the trail. It returns the last decision only once they are all
// on record.
func (s *Service) record(ctx context.Context, drafts []*draft) (*pdpv1.Decision, error) {
	records := s.newRecorder(ctx)
	for _, d := range drafts {
		records.add(ctx, d)
	}
	if err := records.write(ctx); err != nil {
		return nil, err
	}
	return drafts[len(drafts)-1].decision, nil
}

// recorder gathers the decisions of one call, and their audit records. Nothing may be answered unless write succeeds.
type recorder struct {
	service *Service
	// batch is nil if the service has no audit trail, in which case nobody acts on its decisions.
	batch     *audit.Batch
	traceID   string
	decisions []*pdpv1.Decision
}

func (s *Service) newRecorder(ctx context.Context) recorder {
	r := recorder{service: s, traceID: telemetry.TraceID(ctx)}
	if s.config.Audit != nil {
		r.batch = s.config.Audit.Begin()
	}
	return r
}

// recordable returns an error if the audit trail cannot be written. A call must then spend nothing.
func (s *Service) recordable() error {
	if s.config.Audit == nil {
		return nil
	}
	return s.config.Audit.Err()
}

func (r *recorder) write(ctx context.Context) error {
	if r.batch != nil {
		if err := r.batch.Write(); err != nil {
			return err
		}
	}
	r.service.config.Telemetry.Decided(ctx, r.decisions...)
	return nil
}

// add completes a draft's decision, and adds its records.
func (r *recorder) add(ctx context.Context, d *draft) {
	r.service.complete(d)
	r.decisions = append(r.decisions, d.decision)
	if r.batch == nil {
		return
	}
	req, decision := d.request, d.decision
	record := pdpv1.AuditRecord{
		Time: timestamppb.New(d.state.now), DecisionId: decision.GetId(), Outcome: decision.GetOutcome(), Reasons: decision.GetReasons(),
		Rule: decision.GetRule(), DryRun: req.dryRun, Retry: d.isRetry, Precheck: req.isPrecheck, Caller: req.caller.Name(),
		PolicyRevision: decision.GetPolicyRevision(), TraceId: r.traceID, ApprovalRules: decision.GetApproval().GetRules(), Costs: recordedCosts(d),
	}
	if token := req.principal.Token; token != nil && len(token.IDs) > 0 {
		record.TokenId = token.IDs[0]
	}
	if d.approval != nil {
		record.ApprovalToken, record.Approvers = d.approval.Token, r.service.approvals.Approvers(d.approval)
	}
	if d.approvalChange != "" {
		r.service.config.Telemetry.ApprovalChanged(ctx, d.approvalChange)
		transition := d.approval.AuditRecord(d.approvalChange, req.caller)
		transition.DecisionId, transition.TraceId = decision.GetId(), r.traceID
		r.batch.Add(transition)
	}
	r.batch.AddDecision(&record, &req.input, d.result.Permission, d.result.Instance)
}

// recordedCosts returns what was charged under each rule, apart from costs that could give a sensitive value away.
func recordedCosts(d *draft) (costs map[string]float64) {
	for _, item := range d.charged {
		if costs == nil {
			costs = map[string]float64{}
		}
		if costIsRecorded(d.state.policy, item.Rule) {
			costs[item.Rule] = max(costs[item.Rule], item.Cost.Float())
		}
	}
	return costs
}

// complete gives a decision its id, its refusal and whatever else the caller is told.
func (s *Service) complete(d *draft) {
	req, decision, result := d.request, d.decision, decisionid.NotGranted
	if decision.GetOutcome() != pdpv1.Outcome_OUTCOME_GRANTED {
		addRefusal(d)
	} else if !req.dryRun {
		result = decisionid.Granted
	}
	if decision.GetId() == "" {
		decision.Id = s.ids.New(req.caller.Key, result, d.state.now)
	}
	if req.principal.Token != nil {
		decision.Subject, decision.Actor = req.input.Subject, req.input.Actor
	}
	if req.explain {
		decision.Trace = decide.Explain(d.state.policy, &req.input, d.state.now)
	}
}

func addRefusal(d *draft) {
	req, decision := d.request, d.decision
	if req.caller.Permissions != nil {
		decision.Alternatives = slices.DeleteFunc(decision.GetAlternatives(), func(name string) bool { return !req.caller.MayAsk(name) })
	}
	facts := decide.RefusalFacts{ArgumentReasons: d.result.ArgumentReasons, OnlyTokenRevoked: d.state.rejection.OnlyTokenRevoked}
	if reasons := decision.GetReasons(); len(reasons) > 0 && reasons[0].GetCode() == pdpv1.ReasonCode_REASON_CODE_INSUFFICIENT_SCOPE {
		scope := d.result.Permission.Scope
		decision.RequiredScope = req.principal.QualifyScope(scope)
		if req.otherScope != "" && req.otherScope != scope {
			facts.OtherScope = req.principal.QualifyScope(req.otherScope)
		}
	}
	decision.Refusal = decide.Refuse(decision, facts)
}

// recordChange records a change to an approval that no decision made. It is recorded even if the journal is full. That is
// safe because an approving verdict is refused beforehand in that case, and every other change only takes something away.
func (s *Service) recordChange(ctx context.Context, a *approvals.Record, change approvals.Change, by *identity.Caller) error {
	s.config.Telemetry.ApprovalChanged(ctx, change)
	record := a.AuditRecord(change, by)
	record.TraceId = telemetry.TraceID(ctx)
	return s.config.Audit.Force(record)
}
