package authorize

import (
	"context"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// Precheck says whom a call is for, or denies the call if it would be denied whatever its instance is. It grants nothing.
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
		if err := caller.RequireMayAsk(req.GetPermission()); err != nil {
			return nil, err
		}
	}
	who, err := s.Identify(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	precheck := &request{caller: caller, principal: who, input: who.Request(req.GetPermission()), isPrecheck: true}
	precheck.input.Arguments = req.GetArguments()
	d := evaluate(s.readState(s.Policy(), who), precheck)
	if d.result.Reasons == nil {
		return &pdpv1.PrecheckResponse{Subject: who.Subject, Actor: who.Actor}, nil
	}
	denial, err := s.record(ctx, []*draft{&d})
	if err != nil {
		return nil, err
	}
	return &pdpv1.PrecheckResponse{Decision: denial}, nil
}
