package server

import (
	"context"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/agentpdp/agentpdp/gen/pdp/v1/pdpv1connect"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/server/wire"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// call is one authenticated RPC. To cost one allocation, it is at once the handler's context, the handler's stream and
// what the codec decodes into.
type call struct {
	context.Context
	connect.ServerStream
	caller    *identity.Caller
	shape     *wire.Shape
	quotaHold quotaHold
	// request is the message that Receive is waiting for.
	request proto.Message
}

type header interface {
	telemetry.Header
	Values(name string) []string
}

// intercept surrounds every RPC on every transport. The body is not read until the handler calls Receive.
func (s *Server) intercept(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) (err error) {
		info, _ := connect.CallInfoForServerContext(ctx)
		var request header = info.RequestHeader()
		if own, ok := stream.(*grpcStream); ok {
			request = &own.header
		}
		route := s.routes[spec.Procedure]
		var measured telemetry.Call
		if route != nil {
			ctx, measured = route.Start(ctx, request)
		}
		defer func() {
			if cause := recover(); cause != nil {
				err = panicked(cause)
			}
			code := telemetry.OK
			if err != nil {
				failure := s.translate(ctx, spec.Procedure, err)
				code, err = failure.Code(), failure
			}
			if route != nil {
				measured.End(code)
			}
		}()
		shape := s.shapes[spec.Procedure]
		if shape == nil {
			return next(ctx, spec, stream)
		}
		caller, err := s.authenticate(ctx, request.Values("Authorization"))
		if err != nil {
			info.ResponseHeader().Set("WWW-Authenticate", "Bearer")
			return err
		}
		c := &call{Context: ctx, ServerStream: stream, caller: caller, shape: shape}
		longLived := spec.StreamType != connect.StreamTypeUnary || spec.Procedure == pdpv1connect.ApprovalServiceGetApprovalProcedure
		if c.quotaHold, err = s.admission.takeQuota(caller, longLived); err != nil {
			return err
		}
		defer c.quotaHold.close()
		return next(c, spec, c)
	}
}

// authenticate finds the caller from the values of the Authorization header or, with none, from the client's certificate.
func (s *Server) authenticate(ctx context.Context, authorization []string) (*identity.Caller, error) {
	var bearer string
	if len(authorization) > 0 {
		scheme, credential, _ := strings.Cut(authorization[0], " ")
		bearer = strings.TrimLeft(credential, " ")
		if len(authorization) > 1 || !strings.EqualFold(scheme, "Bearer") || bearer == "" {
			return nil, fault.Unauthenticated.Errorf("send a key in one header, as `Authorization: Bearer KEY`")
		}
	}
	return s.config.Service.Authenticate(ctx, bearer, certificateOf(ctx))
}

type callerKey struct{}

func (c *call) Value(key any) any {
	if key == (callerKey{}) {
		return c.caller
	}
	return c.Context.Value(key)
}

// callerOf returns who is calling a procedure that needs a credential.
func callerOf(ctx context.Context) *identity.Caller {
	caller, _ := ctx.Value(callerKey{}).(*identity.Caller)
	return caller
}

// Receive has the transport's codec call decode.
func (c *call) Receive(msg any) error {
	c.request, _ = msg.(proto.Message)
	err := c.ServerStream.Receive(c)
	c.request = nil
	if err != nil && fault.KindOf(err) == 0 && connect.CodeOf(err) == connect.CodeResourceExhausted {
		return tooLarge()
	}
	return err
}

// decode fills the awaited request from its encoding, once there is room for it.
func (c *call) decode(data []byte, format func(*wire.Shape, []byte, proto.Message) error) error {
	request := c.request
	c.request = nil
	if request == nil {
		return fault.InvalidArgument.Errorf("send one request message, not several")
	}
	if c.shape.Expands() {
		if err := c.quotaHold.acquire(c.Context, len(data)); err != nil {
			return err
		}
	}
	return format(c.shape, data, request)
}

// Send first gives up the request's room, so that a client that does not read cannot hold it.
func (c *call) Send(msg any) error {
	c.quotaHold.release()
	return c.ServerStream.Send(msg)
}
