package pdpa2a

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
)

// The keys of a task's metadata that only the guard writes. The owner is kept there too, as a store need not check it.
const (
	skillKey = "agentpdp/skill"
	ownerKey = "agentpdp/owner"
)

const stillWaiting = "The task waits for a person's approval, and goes on by itself. To ask for something else, cancel it."

// admitted is what admission learns of a request.
type admitted struct{ token, owner, skill string }

type admittedKey struct{}

func admittedFrom(ctx context.Context) (admitted, bool) {
	in, ok := ctx.Value(admittedKey{}).(admitted)
	return in, ok
}

// admission comes before every method. It learns who is calling, hides others' tasks, and chooses a message's skill.
type admission struct{ *Agent }

func (a admission) Before(ctx context.Context, call *a2asrv.CallContext, req *a2asrv.Request) (context.Context, any, error) {
	authorization, _ := call.ServiceParams().Get("Authorization")
	in := admitted{token: httpwire.BearerToken(authorization)}
	// The SDK would copy the header into a work queue.
	clear(authorization)
	ctx, who, refusal := a.guard.Precheck(ctx, pdp.Attempt{AccessToken: in.token})
	if refusal != nil {
		return ctx, nil, a2awire.RefusalError(refusal)
	}
	in.owner = who.Owner()
	call.User = a2asrv.NewAuthenticatedUser(in.owner, nil)

	if id := a2awire.TaskOf(req.Payload); id != "" {
		task, err := a.requests.Handler.GetTask(ctx, &a2a.GetTaskRequest{ID: id})
		switch {
		case errors.Is(err, a2a.ErrTaskNotFound), err == nil && task.Metadata[ownerKey] != in.owner:
			return ctx, nil, a2a.ErrTaskNotFound
		case err != nil:
			return ctx, nil, err
		}
		_, sends := req.Payload.(*a2a.SendMessageRequest)
		if _, waits := a.deciding.Load(id); sends && waits && task.Status.State == a2a.TaskStateAuthRequired {
			// The SDK runs one message of a task at a time, and would call a second an internal error.
			return ctx, nil, a2a.NewError(a2a.ErrUnsupportedOperation, stillWaiting)
		}
		in.skill, _ = task.Metadata[skillKey].(string)
	}
	if send, ok := req.Payload.(*a2a.SendMessageRequest); ok {
		if err := a.readMessage(ctx, send, &in); err != nil {
			return ctx, nil, err
		}
	}
	return context.WithValue(ctx, admittedKey{}, in), nil, nil
}

// readMessage refuses a bad message before the SDK sees it, so that it neither makes a task nor ends one.
func (a admission) readMessage(ctx context.Context, req *a2a.SendMessageRequest, in *admitted) (err error) {
	if in.skill, err = a2awire.SkillID(req, in.skill); err != nil {
		return err
	}
	if in.skill == "" {
		open, refusal := a.guard.Open(ctx, in.token, a.actions)
		if refusal != nil {
			return a2awire.RefusalError(refusal)
		}
		if len(open) != 1 {
			return a2awire.InvalidParams("name the skill in metadata.skillId; the extended card lists those open to you")
		}
		in.skill = slices.Collect(maps.Keys(open))[0]
	}
	if _, known := a.actions[in.skill]; !known {
		return a2awire.InvalidParams("there is no such skill; the extended card lists those open to you")
	}
	_, err = a2awire.Arguments(req.Message)
	return err
}

func (admission) After(ctx context.Context, _ *a2asrv.CallContext, res *a2asrv.Response) error {
	if list, ok := res.Payload.(*a2a.ListTasksResponse); ok && list != nil {
		in, _ := admittedFrom(ctx)
		all := len(list.Tasks)
		list.Tasks = slices.DeleteFunc(list.Tasks, func(task *a2a.Task) bool { return task.Metadata[ownerKey] != in.owner })
		list.TotalSize -= all - len(list.Tasks)
	}
	return nil
}
