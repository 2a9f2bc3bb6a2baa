package authorize

import (
	"context"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// Precheck says who a call is from, or denies one that no instance could save.
func (s *Service) Precheck(ctx context.Context, caller *identity.Caller, req *pdpv1.PrecheckRequest) (*pdpv1.PrecheckResponse, error) {
	if err := CheckRequest(caller, req, identity.Decide); err != nil {
		return nil, err
	}
	if err := bounds.CheckIdentity(req); err != nil {
		return nil, err
	}
	if err := bounds.CheckObjects("arguments", req.GetArguments()); err != nil {
		return nil, err
	}
	if req.GetPermission() == "" && req.GetArguments() != nil {
		return nil, fault.InvalidArgument.Errorf("arguments can be checked only for a permission; name it")
	}
	if req.GetPermission() != "" {
		if err := mayAsk(caller, req.GetPermission()); err != nil {
			return nil, err
		}
	}
	w, err := s.identify(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	q := question{who: w, Request: w.request()}
	q.Permission, q.Arguments = req.GetPermission(), req.GetArguments()
	j := s.judge(decide.Precheck, s.Policy(), caller, &q)
	if j.result.Reasons == nil {
		return &pdpv1.PrecheckResponse{Subject: w.subject, Actor: w.actor}, nil
	}
	j.precheck = true
	d, err := s.publish(ctx, &j)
	if err != nil {
		return nil, err
	}
	return &pdpv1.PrecheckResponse{Decision: d}, nil
}
