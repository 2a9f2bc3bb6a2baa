package authorize

import (
	"context"
	"maps"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/budgets"
	"github.com/agentpdp/agentpdp/internal/decisionid"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// ReportOutcome records how a granted action ended, and its real costs. Only the key that got the grant may report.
func (s *Service) ReportOutcome(ctx context.Context, caller *identity.Caller, req *pdpv1.ReportOutcomeRequest) (*pdpv1.ReportOutcomeResponse, error) {
	if err := CheckRequest(caller, req, identity.Decide); err != nil {
		return nil, err
	}
	now := s.config.Now()
	result, valid := s.ids.Verify(req.GetDecisionId(), caller.Key)
	switch {
	case !valid:
		return nil, fault.NotFound.Errorf("this key has had no decision with this id")
	case result == decisionid.NotGranted:
		return nil, fault.FailedPrecondition.Errorf("that decision granted nothing, so it has no outcome")
	case now.Sub(decisionid.Time(req.GetDecisionId())) > budgets.ReportWindow:
		return nil, fault.FailedPrecondition.Errorf("an outcome must be reported within 24 hours of its decision")
	case result != decisionid.Charged && len(req.GetCosts()) > 0:
		return nil, fault.InvalidArgument.Errorf("that decision charged no limit, so it has no costs")
	}
	if err := s.recordable(); err != nil {
		return nil, err
	}
	res := &pdpv1.ReportOutcomeResponse{}
	if len(req.GetCosts()) > 0 {
		limits, err := budgets.Report(ctx, s.config.Store, s.Policy(), req.GetDecisionId(), req.GetCosts(), now)
		if err != nil {
			return nil, err
		}
		res.Limits = limits
	}
	costs := maps.Clone(req.GetCosts())
	maps.DeleteFunc(costs, func(rule string, _ float64) bool { return !costIsRecorded(s.Policy(), rule) })
	err := s.config.Audit.Force(&pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_OUTCOME, DecisionId: req.GetDecisionId(), Caller: caller.Name(), TraceId: telemetry.TraceID(ctx),
		Succeeded: req.Succeeded, Costs: costs,
	})
	if err != nil {
		return nil, err
	}
	return res, nil
}

// costIsRecorded reports whether a limit's cost is known not to give a sensitive value away.
func costIsRecorded(p *policy.Policy, id string) bool {
	rule := p.Rule(id)
	return rule != nil && rule.Budget != nil && !rule.Budget.Sensitive
}
