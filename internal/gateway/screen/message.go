package screen

import (
	"context"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

// Message inspects an A2A request on its way to an upstream, and returns it as it may be decided, stored and sent. Its
// data part is treated as arguments. The rest is redacted, and notice then says so for the sender. A refusal means that
// none of it may be sent.
func (s *Screener) Message(ctx context.Context, scope Scope, sent *a2a.SendMessageRequest) (_ *a2a.SendMessageRequest, notice string, _ *pdpv1.Refusal, _ error) {
	req, in := *sent, s.inspection(ctx, scope)
	if holdsSecret(req.Message.ID, req.Message.ContextID) || holdsSecret(req.Message.ReferenceTasks...) {
		return nil, "", nil, fmt.Errorf("%w: an id in the message holds a secret; use a random one, such as a UUID", a2a.ErrInvalidParams)
	}
	in.arguments = &inspect.Handling{Arguments: true, Shape: s.argumentsShape(scope)}
	rest := fields{"metadata": &req.Metadata}
	if req.Config != nil {
		req.Config = new(*req.Config)
		rest["acceptedOutputModes"] = &req.Config.AcceptedOutputModes
	}
	in.fields("request", rest)
	req.Message = in.messageExceptText("message", req.Message)
	(&joinedText{inspection: in, place: "message.text"}).add(req.Message.Parts, true)

	if err := ctx.Err(); err != nil {
		// Detectors fail when the caller hangs up. A task rejected for that would be the answer to the caller's retry.
		return nil, "", nil, err
	}
	if err := s.record(ctx, scope, outbound, in.report); err != nil {
		return nil, "", nil, err
	}
	if in.report.Blocked {
		return nil, "", refuseSending("message", in.report), nil
	}
	return &req, messageNotice(in.report), nil, nil
}
