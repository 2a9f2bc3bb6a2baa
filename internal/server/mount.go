package server

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// Handle adds a measured route to the HTTP port, before it is served. The handler authenticates its own callers.
func (s *Server) Handle(pattern string, handler http.Handler) {
	s.mux.Handle(pattern, s.config.Telemetry.Handler(pattern, handler))
}

// Explain returns the HTTP status and the text that a caller may be given for err. It logs any cause that it hides.
func (s *Server) Explain(ctx context.Context, route string, err error) (status int, text string) {
	failure := s.translate(ctx, route, err)
	return statusOf(failure.Code()), failure.Message()
}

// Authenticator authenticates a gRPC call before its request is decoded, and returns its handler's context.
type Authenticator func(context.Context) (context.Context, error)

type mounted struct {
	desc    *grpc.ServiceDesc
	service any
}

// HandleGRPC adds a measured grpc-go service to both ports, before they are served.
func (s *Server) HandleGRPC(desc *grpc.ServiceDesc, service any, authenticate Authenticator) {
	guarded := &grpc.ServiceDesc{ServiceName: desc.ServiceName, HandlerType: desc.HandlerType, Metadata: desc.Metadata}
	for _, method := range desc.Methods {
		intercept, next := s.interceptorFor("/"+desc.ServiceName+"/"+method.MethodName, authenticate), method.Handler
		method.Handler = func(service any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (res any, err error) { //nolint:revive // The order is grpc-go's.
			err = intercept(ctx, func(ctx context.Context) (err error) {
				res, err = next(service, ctx, decode, nil)
				return err
			})
			return res, err
		}
		guarded.Methods = append(guarded.Methods, method)
	}
	for _, method := range desc.Streams {
		intercept, next := s.interceptorFor("/"+desc.ServiceName+"/"+method.StreamName, authenticate), method.Handler
		method.Handler = func(service any, stream grpc.ServerStream) error {
			return intercept(stream.Context(), func(ctx context.Context) error { return next(service, authenticatedStream{stream, ctx}) })
		}
		guarded.Streams = append(guarded.Streams, method)
	}
	s.mounted = append(s.mounted, mounted{guarded, service})
	overHTTP := grpc.NewServer(grpc.MaxRecvMsgSize(bounds.MaxRequestBytes))
	overHTTP.RegisterService(guarded, service)
	s.mux.Handle("POST /"+desc.ServiceName+"/", overHTTP)
}

// interceptorFor returns the wrapper for each call of a procedure. It recovers panics, which grpc-go does not.
func (s *Server) interceptorFor(procedure string, authenticate Authenticator) func(context.Context, func(context.Context) error) error {
	route := s.config.Telemetry.Route(procedure)
	return func(ctx context.Context, next func(context.Context) error) (err error) {
		ctx, measured := route.Start(ctx, &grpcHeader{ctx})
		defer func() {
			if cause := recover(); cause != nil {
				err = status.Error(codes.Internal, s.translate(ctx, procedure, panicked(cause)).Message())
			}
			if err == nil {
				measured.End(telemetry.OK)
			} else {
				measured.End(connect.Code(status.Code(err)))
			}
		}()
		authenticated, err := authenticate(ctx)
		if err != nil {
			return err
		}
		return next(authenticated)
	}
}

type authenticatedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (a authenticatedStream) Context() context.Context { return a.ctx }
