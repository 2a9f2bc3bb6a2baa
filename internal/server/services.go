package server

import (
	"context"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/gen/pdp/v1/pdpv1connect"
	"github.com/agentpdp/agentpdp/internal/admin"
	"github.com/agentpdp/agentpdp/internal/approvalrpc"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspector"
	"github.com/agentpdp/agentpdp/internal/listings"
)

type decisionService struct {
	service    *authorize.Service
	inspection *inspector.Service
}

func (d decisionService) Decide(ctx context.Context, req *pdpv1.DecideRequest) (*pdpv1.DecideResponse, error) {
	return d.service.Decide(ctx, callerOf(ctx), req)
}

func (d decisionService) DecideBatch(ctx context.Context, req *pdpv1.DecideBatchRequest) (*pdpv1.DecideBatchResponse, error) {
	return d.service.DecideBatch(ctx, callerOf(ctx), req)
}

func (d decisionService) Precheck(ctx context.Context, req *pdpv1.PrecheckRequest) (*pdpv1.PrecheckResponse, error) {
	return d.service.Precheck(ctx, callerOf(ctx), req)
}

func (d decisionService) ReportOutcome(ctx context.Context, req *pdpv1.ReportOutcomeRequest) (*pdpv1.ReportOutcomeResponse, error) {
	return d.service.ReportOutcome(ctx, callerOf(ctx), req)
}

func (d decisionService) ListPermissions(ctx context.Context, req *pdpv1.ListPermissionsRequest) (*pdpv1.ListPermissionsResponse, error) {
	return listings.ListPermissions(ctx, d.service, callerOf(ctx), req)
}

func (d decisionService) RenderCard(ctx context.Context, req *pdpv1.RenderCardRequest) (*pdpv1.RenderCardResponse, error) {
	return listings.RenderCard(ctx, d.service, callerOf(ctx), req)
}

func (d decisionService) Inspect(ctx context.Context, req *pdpv1.InspectRequest) (*pdpv1.InspectResponse, error) {
	return d.inspection.Inspect(ctx, callerOf(ctx), req)
}

type approvalService struct{ service *approvalrpc.Service }

func (a approvalService) GetApproval(ctx context.Context, req *pdpv1.GetApprovalRequest) (*pdpv1.GetApprovalResponse, error) {
	return a.service.GetApproval(ctx, callerOf(ctx), req)
}

func (a approvalService) ListApprovals(ctx context.Context, req *pdpv1.ListApprovalsRequest) (*pdpv1.ListApprovalsResponse, error) {
	return a.service.ListApprovals(ctx, callerOf(ctx), req)
}

func (a approvalService) ResolveApproval(ctx context.Context, req *pdpv1.ResolveApprovalRequest) (*pdpv1.ResolveApprovalResponse, error) {
	return a.service.ResolveApproval(ctx, callerOf(ctx), req)
}

func (a approvalService) CancelApproval(ctx context.Context, req *pdpv1.CancelApprovalRequest) (*pdpv1.CancelApprovalResponse, error) {
	return a.service.CancelApproval(ctx, callerOf(ctx), req)
}

func (a approvalService) WatchApprovals(ctx context.Context, req *pdpv1.WatchApprovalsRequest, stream pdpv1connect.ApprovalServiceWatchApprovalsServerStream) error {
	return a.service.WatchApprovals(ctx, callerOf(ctx), req, stream.Send)
}

type adminService struct {
	service *admin.Service
	reload  func(context.Context) (string, error)
}

func (a adminService) ReloadPolicy(ctx context.Context, _ *pdpv1.ReloadPolicyRequest) (*pdpv1.ReloadPolicyResponse, error) {
	if err := callerOf(ctx).Require(identity.Admin); err != nil {
		return nil, err
	}
	revision, err := a.reload(ctx)
	if fault.KindOf(err) == fault.FailedPrecondition && callerOf(ctx).Tenants != nil {
		// The mistakes quote files that may mention any tenant.
		return nil, fault.FailedPrecondition.Errorf("not everything was reloaded; the server's log says why")
	}
	if err != nil {
		return nil, err
	}
	return &pdpv1.ReloadPolicyResponse{PolicyRevision: revision}, nil
}

func (a adminService) GetPolicy(ctx context.Context, req *pdpv1.GetPolicyRequest) (*pdpv1.GetPolicyResponse, error) {
	return a.service.GetPolicy(ctx, callerOf(ctx), req)
}

func (a adminService) Revoke(ctx context.Context, req *pdpv1.RevokeRequest) (*pdpv1.RevokeResponse, error) {
	return a.service.Revoke(ctx, callerOf(ctx), req)
}

func (a adminService) ListRevocations(ctx context.Context, req *pdpv1.ListRevocationsRequest) (*pdpv1.ListRevocationsResponse, error) {
	return a.service.ListRevocations(ctx, callerOf(ctx), req)
}

func (a adminService) LiftRevocation(ctx context.Context, req *pdpv1.LiftRevocationRequest) (*pdpv1.LiftRevocationResponse, error) {
	return a.service.LiftRevocation(ctx, callerOf(ctx), req)
}

func (a adminService) ListBudgets(ctx context.Context, req *pdpv1.ListBudgetsRequest) (*pdpv1.ListBudgetsResponse, error) {
	return a.service.ListBudgets(ctx, callerOf(ctx), req)
}

func (a adminService) CreateAgentToken(ctx context.Context, req *pdpv1.CreateAgentTokenRequest) (*pdpv1.CreateAgentTokenResponse, error) {
	return a.service.CreateAgentToken(ctx, callerOf(ctx), req)
}

type auditService struct{ service *admin.Service }

func (a auditService) QueryAudit(ctx context.Context, req *pdpv1.QueryAuditRequest) (*pdpv1.QueryAuditResponse, error) {
	return a.service.QueryAudit(ctx, callerOf(ctx), req)
}

func (a auditService) StreamAudit(ctx context.Context, req *pdpv1.StreamAuditRequest, stream pdpv1connect.AuditServiceStreamAuditServerStream) error {
	return a.service.StreamAudit(ctx, callerOf(ctx), req, stream.Send)
}

func (a auditService) ExportAudit(ctx context.Context, req *pdpv1.ExportAuditRequest, stream pdpv1connect.AuditServiceExportAuditServerStream) error {
	return a.service.ExportAudit(ctx, callerOf(ctx), req, stream.Send)
}

func (a auditService) GetAuditCheckpoint(ctx context.Context, req *pdpv1.GetAuditCheckpointRequest) (*pdpv1.GetAuditCheckpointResponse, error) {
	return a.service.GetAuditCheckpoint(ctx, callerOf(ctx), req)
}

func (a auditService) GetAuditKeys(ctx context.Context, req *pdpv1.GetAuditKeysRequest) (*pdpv1.GetAuditKeysResponse, error) {
	return a.service.GetAuditKeys(ctx, callerOf(ctx), req)
}

func (a auditService) ArchiveAudit(ctx context.Context, req *pdpv1.ArchiveAuditRequest) (*pdpv1.ArchiveAuditResponse, error) {
	return a.service.ArchiveAudit(ctx, callerOf(ctx), req)
}
