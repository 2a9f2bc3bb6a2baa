package a2afront

import (
	"context"
	"iter"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/agentpdp/agentpdp/internal/gateway/edge"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// call is what a transport has already learnt of a request.
type call struct {
	token *identity.Token
	// challenged says that the token's scopes have already been checked.
	challenged bool
	// contentTypeErr is returned through the SDK, which renders it in the form that the binding needs.
	contentTypeErr error
}

type callKey struct{}

func withCall(ctx context.Context, c call) context.Context {
	return context.WithValue(ctx, callKey{}, c)
}

func callOf(ctx context.Context) call {
	c, _ := ctx.Value(callKey{}).(call)
	return c
}

// admission intercepts every method. It admits only the holder of a valid token, and makes each error safe to show.
type admission struct{ edge *edge.Edge }

func (a admission) Before(ctx context.Context, transport *a2asrv.CallContext, req *a2asrv.Request) (context.Context, any, error) {
	c := callOf(ctx)
	if c.token == nil {
		authorization, _ := transport.ServiceParams().Get("Authorization")
		token, refusal := a.edge.Authenticate(ctx, authorization)
		if refusal != nil {
			return ctx, nil, a.markForCaller(a2awire.RefusalError(refusal))
		}
		c.token = token
		ctx = withCall(ctx, c)
	}
	if send, ok := req.Payload.(*a2a.SendMessageRequest); ok && !c.challenged {
		if refusal := a.edge.Challenge(ctx, c.token, a.edge.Gateway.SkillOf(ctx, c.token, send)); refusal != nil {
			return ctx, nil, a.markForCaller(a2awire.RefusalError(refusal))
		}
	}
	return ctx, nil, c.contentTypeErr
}

// markForCaller wraps an error so that Edge.Error passes it to the caller unchanged, even if it is an internal one.
func (admission) markForCaller(err error) error { return a2a.NewError(err, err.Error()) }

func (a admission) After(ctx context.Context, _ *a2asrv.CallContext, res *a2asrv.Response) error {
	res.Err = a.edge.Error(ctx, res.Err)
	return nil
}

// handler hands each method to the gateway, once admission has let it in.
type handler struct{ *Front }

func (h handler) SendMessage(ctx context.Context, req *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	return h.edge.Gateway.Send(ctx, callOf(ctx).token, req)
}

func (h handler) SendStreamingMessage(ctx context.Context, req *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return h.edge.Gateway.Stream(ctx, callOf(ctx).token, req)
}

func (h handler) SubscribeToTask(ctx context.Context, req *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	return h.edge.Gateway.Subscribe(ctx, callOf(ctx).token, req.ID)
}

func (h handler) GetTask(ctx context.Context, req *a2a.GetTaskRequest) (*a2a.Task, error) {
	return h.edge.Gateway.Get(ctx, callOf(ctx).token, req)
}

func (h handler) ListTasks(ctx context.Context, req *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	return h.edge.Gateway.List(ctx, callOf(ctx).token, req)
}

func (h handler) CancelTask(ctx context.Context, req *a2a.CancelTaskRequest) (*a2a.Task, error) {
	return h.edge.Gateway.Cancel(ctx, callOf(ctx).token, req.ID)
}

func (h handler) CreateTaskPushConfig(ctx context.Context, req *a2a.PushConfig) (*a2a.PushConfig, error) {
	return h.edge.Gateway.SetPush(ctx, callOf(ctx).token, req)
}

func (h handler) GetTaskPushConfig(ctx context.Context, req *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	return h.edge.Gateway.Push(ctx, callOf(ctx).token, req.TaskID, req.ID)
}

// ListTaskPushConfigs answers with one page, as a task has only a few.
func (h handler) ListTaskPushConfigs(ctx context.Context, req *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	configs, err := h.edge.Gateway.Pushes(ctx, callOf(ctx).token, req.TaskID)
	if err != nil {
		return nil, err
	}
	return &a2a.ListTaskPushConfigResponse{Configs: append([]*a2a.PushConfig{}, configs...)}, nil
}

func (h handler) DeleteTaskPushConfig(ctx context.Context, req *a2a.DeleteTaskPushConfigRequest) error {
	return h.edge.Gateway.DeletePush(ctx, callOf(ctx).token, req.TaskID, req.ID)
}

func (h handler) GetExtendedAgentCard(ctx context.Context, _ *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	_, card, err := h.render(ctx, callOf(ctx).token)
	if err != nil {
		return nil, err
	}
	return a2awire.SignedCard(ctx, h.signer, card)
}
