package server

import (
	"context"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/identity"
)

type gatewayService struct{ gateway *gateway.Gateway }

func (g gatewayService) checkRequestAndGateway(ctx context.Context, req proto.Message, anyOf ...identity.Capability) error {
	if err := authorize.CheckRequest(callerOf(ctx), req, anyOf...); err != nil || g.gateway != nil {
		return err
	}
	return fault.FailedPrecondition.Errorf("the gateway is off; add a gateway section to the configuration, and restart")
}

func (g gatewayService) ListUpstreams(ctx context.Context, req *pdpv1.ListUpstreamsRequest) (*pdpv1.ListUpstreamsResponse, error) {
	if err := g.checkRequestAndGateway(ctx, req, identity.Admin, identity.Audit); err != nil {
		return nil, err
	}
	return g.gateway.Status(callerOf(ctx), req)
}

func (g gatewayService) ListTasks(ctx context.Context, req *pdpv1.ListTasksRequest) (*pdpv1.ListTasksResponse, error) {
	if err := g.checkRequestAndGateway(ctx, req, identity.Admin, identity.Audit); err != nil {
		return nil, err
	}
	state, err := gateway.StateNamed(req.GetState())
	if err != nil {
		return nil, err
	}
	heads, next, err := g.gateway.ListForOperator(ctx, callerOf(ctx), state, int(req.GetPageSize()), req.GetPageToken())
	if err != nil {
		return nil, err
	}
	res := &pdpv1.ListTasksResponse{NextPageToken: next}
	for _, head := range heads {
		res.Tasks = append(res.Tasks, gateway.Summary(head))
	}
	return res, nil
}

func (g gatewayService) CancelTask(ctx context.Context, req *pdpv1.CancelTaskRequest) (*pdpv1.CancelTaskResponse, error) {
	if err := g.checkRequestAndGateway(ctx, req, identity.Admin); err != nil {
		return nil, err
	}
	head, err := g.gateway.Abort(ctx, callerOf(ctx), a2a.TaskID(req.GetId()))
	if err != nil {
		return nil, err
	}
	return &pdpv1.CancelTaskResponse{Task: gateway.Summary(head)}, nil
}
