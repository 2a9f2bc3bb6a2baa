package admin

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decisionid"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// QueryAudit returns a page of the records that the caller may see.
func (s *Service) QueryAudit(ctx context.Context, caller *identity.Caller, req *pdpv1.QueryAuditRequest) (*pdpv1.QueryAuditResponse, error) {
	if err := authorize.CheckRequest(caller, req, identity.Audit); err != nil {
		return nil, err
	}
	req, tenants, err := s.scopeQuery(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	res, err := s.config.Audit.Query(ctx, req, tenants)
	s.withholdForeignData(caller, res.GetRecords())
	return res, err
}

// withholdForeignData removes an instance's data from the denial of a subject who asked about another tenant's
// instance. The subject's tenant may read the record, but not that data.
func (s *Service) withholdForeignData(caller *identity.Caller, records []*pdpv1.AuditRecord) {
	mismatch := func(r *pdpv1.Reason) bool { return r.GetCode() == pdpv1.ReasonCode_REASON_CODE_TENANT_MISMATCH }
	for _, r := range records {
		if caller.Tenants == nil || r.GetOutcome() != pdpv1.Outcome_OUTCOME_DENIED {
			continue
		}
		// The request may have been denied before the tenants were compared.
		p := s.config.Decisions.Policy().Permission(r.GetPermission())
		if p == nil || slices.ContainsFunc(r.GetReasons(), mismatch) ||
			p.Resource.TenantField != "" && !caller.Reaches(decide.IDText(r.GetData().GetFields()[p.Resource.TenantField])) {
			r.Data = nil
		}
	}
}

// scopeQuery returns a query as the trail should run it, with the tenants to confine it to.
func (s *Service) scopeQuery(ctx context.Context, caller *identity.Caller, q *pdpv1.QueryAuditRequest) (*pdpv1.QueryAuditRequest, []string, error) {
	for _, bound := range []*timestamppb.Timestamp{q.GetSince(), q.GetUntil()} {
		if bound != nil && !bound.IsValid() {
			return nil, nil, fault.InvalidArgument.Errorf("since and until must be valid times")
		}
	}
	if q.GetTenant() != "" && !caller.Reaches(q.GetTenant()) {
		return nil, nil, fault.PermissionDenied.Errorf("this credential does not reach that tenant")
	}
	decided := decisionid.Time(q.GetDecisionId())
	if decided.IsZero() {
		return q, caller.Tenants, nil
	}
	if q.GetSince() == nil {
		// No record about a decision is older than the decision. The hour allows for differences between replicas' clocks.
		q = proto.CloneOf(q)
		q.Since = timestamppb.New(decided.Add(-time.Hour))
	}
	if caller.Tenants == nil {
		return q, nil, nil
	}
	// A reported outcome names no tenant. Whoever may see its decision may see the outcome.
	own, err := s.config.Audit.Query(ctx, &pdpv1.QueryAuditRequest{
		DecisionId: q.GetDecisionId(), Since: timestamppb.New(decided.Add(-time.Hour)), PageSize: 1,
	}, caller.Tenants)
	if len(own.GetRecords()) > 0 {
		return q, nil, err
	}
	return q, caller.Tenants, err
}

// StreamAudit sends the records that the caller may see, for as long as its credential holds.
func (s *Service) StreamAudit(ctx context.Context, caller *identity.Caller, req *pdpv1.StreamAuditRequest, send func(*pdpv1.StreamAuditResponse) error) error {
	if err := authorize.CheckRequest(caller, req, identity.Audit); err != nil {
		return err
	}
	query, tenants, err := s.scopeQuery(ctx, caller, req.GetQuery())
	if err != nil {
		return err
	}
	req = &pdpv1.StreamAuditRequest{Query: query, Follow: req.GetFollow(), Cursor: req.GetCursor()}
	guarded := func(message *pdpv1.StreamAuditResponse) error {
		current, err := s.config.Decisions.Renew(caller)
		if err != nil {
			return err
		}
		if !current.Has(identity.Audit) || !slices.Equal(current.Tenants, caller.Tenants) {
			return fault.PermissionDenied.Errorf("what this credential may see has changed; ask again")
		}
		s.withholdForeignData(caller, message.GetRecords())
		return send(message)
	}
	return s.config.LongCalls.WhileValid(ctx, caller, func(ctx context.Context) error { return s.config.Audit.Stream(ctx, req, tenants, guarded) })
}

// AuditTallies gives the counts of recent decisions in the caller's tenants.
func (s *Service) AuditTallies(ctx context.Context, caller *identity.Caller, since time.Time, use func(audit.Tally)) error {
	if err := caller.Require(identity.Audit); err != nil {
		return err
	}
	return s.config.Audit.Tallies(ctx, since, caller.Tenants, use)
}

// AuditStatus returns the state of the audit trail on this replica.
func (s *Service) AuditStatus() audit.Status { return s.config.Audit.Status() }

func checkAllTenantsRequest(caller *identity.Caller, req proto.Message, capability identity.Capability) error {
	if err := authorize.CheckRequest(caller, req, capability); err != nil {
		return err
	}
	if caller.Tenants != nil {
		return fault.PermissionDenied.Errorf("blocks hold every tenant's records, so this needs a key with no `tenants` and no `person`")
	}
	return nil
}

// ExportAudit sends the chain in its verifiable form.
func (s *Service) ExportAudit(ctx context.Context, caller *identity.Caller, req *pdpv1.ExportAuditRequest, send func(*pdpv1.ExportAuditResponse) error) error {
	if err := checkAllTenantsRequest(caller, req, identity.Audit); err != nil {
		return err
	}
	return s.config.Audit.Export(ctx, req.GetAfterBlock(), send)
}

// GetAuditCheckpoint signs the end of the chain.
func (s *Service) GetAuditCheckpoint(ctx context.Context, caller *identity.Caller, req *pdpv1.GetAuditCheckpointRequest) (*pdpv1.GetAuditCheckpointResponse, error) {
	if err := authorize.CheckRequest(caller, req, identity.Audit); err != nil {
		return nil, err
	}
	checkpoint, err := s.config.Audit.Checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	return &pdpv1.GetAuditCheckpointResponse{Checkpoint: checkpoint}, nil
}

// GetAuditKeys returns the public keys.
func (s *Service) GetAuditKeys(_ context.Context, caller *identity.Caller, req *pdpv1.GetAuditKeysRequest) (*pdpv1.GetAuditKeysResponse, error) {
	if err := authorize.CheckRequest(caller, req, identity.Audit); err != nil {
		return nil, err
	}
	return &pdpv1.GetAuditKeysResponse{Pem: s.config.Audit.PublicKeys()}, nil
}

// ArchiveAudit moves old blocks to a file.
func (s *Service) ArchiveAudit(ctx context.Context, caller *identity.Caller, req *pdpv1.ArchiveAuditRequest) (*pdpv1.ArchiveAuditResponse, error) {
	if err := checkAllTenantsRequest(caller, req, identity.Admin); err != nil {
		return nil, err
	}
	if !req.GetBefore().IsValid() {
		return nil, fault.InvalidArgument.Errorf("before must be a valid time")
	}
	return s.config.Audit.Archive(ctx, req.GetBefore().AsTime(), caller.Name())
}
