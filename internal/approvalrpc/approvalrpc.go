// Package approvalrpc answers the RPCs that read and resolve approvals. Package authorize opens and spends them.
package approvalrpc

import (
	"context"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/longcall"
	"github.com/agentpdp/agentpdp/internal/pagetoken"
	"github.com/agentpdp/agentpdp/internal/secret"
)

// Config is what a Service needs. Every field is required.
type Config struct {
	Decisions *authorize.Service
	LongCalls *longcall.Tracker
	Audit     *audit.Trail
	Secrets   *secret.Ring
}

// Service answers the approval RPCs. It is safe for concurrent use.
type Service struct {
	config    Config
	approvals *approvals.Service
	pages     pagetoken.Codec
}

// New returns a Service for the approvals that config.Decisions opens.
func New(config Config) *Service {
	return &Service{config: config, approvals: config.Decisions.Approvals(), pages: pagetoken.New(config.Secrets)}
}

// viewer checks a request's bounds. It asks for no capability, because each approval determines who may see or change it.
func (s *Service) viewer(caller *identity.Caller, req proto.Message) (*approvals.Viewer, error) {
	if err := bounds.Validate(req); err != nil {
		return nil, err
	}
	return approvals.NewViewer(s.config.Decisions.Policy(), caller), nil
}

// GetApproval returns one approval, and can wait until it is no longer pending.
func (s *Service) GetApproval(ctx context.Context, caller *identity.Caller, req *pdpv1.GetApprovalRequest) (*pdpv1.GetApprovalResponse, error) {
	v, err := s.viewer(caller, req)
	if err != nil {
		return nil, err
	}
	var a *pdpv1.Approval
	err = s.config.LongCalls.WhileValid(ctx, caller, func(ctx context.Context) (err error) {
		a, err = s.approvals.Get(ctx, v, req.GetToken(), req.GetWait().AsDuration())
		return err
	})
	if err != nil {
		return nil, err
	}
	current, err := s.config.Decisions.Renew(caller)
	if err == nil && current != caller {
		// A reload during the wait may have narrowed the key.
		a, err = s.approvals.Get(ctx, approvals.NewViewer(s.config.Decisions.Policy(), current), req.GetToken(), 0)
	}
	if err != nil {
		return nil, err
	}
	return &pdpv1.GetApprovalResponse{Approval: a}, nil
}

// ListApprovals returns a page of the approvals that the caller may see.
func (s *Service) ListApprovals(ctx context.Context, caller *identity.Caller, req *pdpv1.ListApprovalsRequest) (*pdpv1.ListApprovalsResponse, error) {
	v, err := s.viewer(caller, req)
	if err != nil {
		return nil, err
	}
	cursor, err := s.pages.Decode("ListApprovals", req.GetPageToken())
	if err != nil {
		return nil, err
	}
	res, err := s.approvals.List(ctx, v, &pdpv1.ListApprovalsRequest{State: req.GetState(), PageSize: req.GetPageSize(), PageToken: cursor})
	if err != nil {
		return nil, err
	}
	res.NextPageToken = s.pages.Encode("ListApprovals", res.GetNextPageToken())
	return res, nil
}

// WatchApprovals sends changes to the approvals that the caller may see, for as long as its credential holds.
func (s *Service) WatchApprovals(ctx context.Context, caller *identity.Caller, req *pdpv1.WatchApprovalsRequest, send func(*pdpv1.WatchApprovalsResponse) error) error {
	if err := bounds.Validate(req); err != nil {
		return err
	}
	viewer := func() (*approvals.Viewer, error) {
		current, err := s.config.Decisions.Renew(caller)
		if err != nil {
			return nil, err
		}
		return approvals.NewViewer(s.config.Decisions.Policy(), current), nil
	}
	return s.config.LongCalls.WhileValid(ctx, caller, func(ctx context.Context) error { return s.approvals.Watch(ctx, viewer, req.GetCursor(), send) })
}

// ResolveApproval records the verdict of the person who calls.
func (s *Service) ResolveApproval(ctx context.Context, caller *identity.Caller, req *pdpv1.ResolveApprovalRequest) (*pdpv1.ResolveApprovalResponse, error) {
	v, err := s.viewer(caller, req)
	if err != nil {
		return nil, err
	}
	if req.GetVerdict() == pdpv1.Verdict_VERDICT_APPROVE {
		if err := s.config.Audit.Err(); err != nil {
			return nil, err
		}
	}
	a, err := s.approvals.Resolve(ctx, v, req.GetToken(), req.GetVerdict() == pdpv1.Verdict_VERDICT_APPROVE, req.GetComment())
	if err != nil {
		return nil, err
	}
	return &pdpv1.ResolveApprovalResponse{Approval: a}, nil
}

// CancelApproval withdraws an approval.
func (s *Service) CancelApproval(ctx context.Context, caller *identity.Caller, req *pdpv1.CancelApprovalRequest) (*pdpv1.CancelApprovalResponse, error) {
	v, err := s.viewer(caller, req)
	if err != nil {
		return nil, err
	}
	a, err := s.approvals.Cancel(ctx, v, req.GetToken())
	if err != nil {
		return nil, err
	}
	return &pdpv1.CancelApprovalResponse{Approval: a}, nil
}
