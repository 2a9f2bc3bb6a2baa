package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"runtime"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/encoding/gzip" // The other port takes gzip too.
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/quota"
	"github.com/agentpdp/agentpdp/internal/server/wire"
)

// GRPC returns a grpc-go server for every RPC. It is only another transport: each call goes through the same
// interceptor and handler as on the HTTP port. secure is nil for plaintext.
func (s *Server) GRPC(secure *tls.Config) *grpc.Server {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(grpcCodec{}), grpc.MaxRecvMsgSize(bounds.MaxRequestBytes), grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(4096), grpc.ConnectionTimeout(10 * time.Second), grpc.WaitForHandlers(true),
		// Workers keep their grown stacks. When all are busy, a call gets a goroutine of its own.
		grpc.NumStreamWorkers(uint32(16 * runtime.GOMAXPROCS(0))),
		// With fixed windows, grpc-go does not send a ping for each burst in order to size them.
		grpc.StaticStreamWindowSize(256 << 10), grpc.StaticConnWindowSize(4 << 20),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	services := map[string]*grpc.ServiceDesc{}
	for spec := range s.rpc.Specs() {
		service, method, _ := strings.Cut(strings.TrimPrefix(spec.Procedure, "/"), "/")
		if services[service] == nil {
			services[service] = &grpc.ServiceDesc{ServiceName: service}
		}
		services[service].Streams = append(services[service].Streams, grpc.StreamDesc{
			StreamName: method, ClientStreams: spec.StreamType&connect.StreamTypeClient != 0, ServerStreams: spec.StreamType&connect.StreamTypeServer != 0,
			Handler: func(_ any, stream grpc.ServerStream) error { return s.serveGRPC(spec, stream, secure != nil) },
		})
	}
	server := grpc.NewServer(options...)
	for _, service := range services {
		server.RegisterService(service, nil)
	}
	for _, m := range s.mounted {
		server.RegisterService(m.desc, m.service)
	}
	return server
}

func (s *Server) serveGRPC(spec connect.Spec, transport grpc.ServerStream, secure bool) error {
	stream := &grpcStream{transport: transport, info: connect.CallInfo{Spec: spec, Protocol: "grpc", Codec: connect.CodecNameProto}}
	ctx := transport.Context()
	stream.header.ctx = ctx
	if secure {
		client, _ := peer.FromContext(ctx)
		if handshake, ok := client.AuthInfo.(credentials.TLSInfo); ok {
			ctx = s.withClient(ctx, &handshake.State)
		}
	}
	err := s.rpc.Call(ctx, spec.Procedure, &stream.info, stream)
	if failure, ok := errors.AsType[*connect.Error](err); ok {
		return status.Error(codes.Code(failure.Code()), failure.Message())
	}
	return err
}

// grpcHeader reads a call's metadata, which spares copying it into a header.
type grpcHeader struct{ ctx context.Context }

func (h *grpcHeader) Values(name string) []string {
	if name == "Authorization" {
		name = "authorization" // The lookup ignores case, but is faster for lower case.
	}
	return metadata.ValueFromIncomingContext(h.ctx, name)
}

func (h *grpcHeader) Get(name string) string { return cmp.Or(h.Values(name)...) }

// grpcStream shows a grpc-go stream as a connect one. It is also what the codec decodes into: grpc-go would report a
// codec's error as an internal one, before the interceptor could translate it.
type grpcStream struct {
	transport grpc.ServerStream
	info      connect.CallInfo
	header    grpcHeader
	into      any
	failure   error
}

func (g *grpcStream) Receive(msg any) error {
	g.into, g.failure = msg, nil
	err := g.transport.RecvMsg(g)
	if failure, ok := status.FromError(err); ok && err != nil {
		return connect.NewError(connect.Code(failure.Code()), failure.Message())
	}
	return cmp.Or(err, g.failure)
}

func (g *grpcStream) SendHeaders() error { return g.transport.SendHeader(nil) }

func (g *grpcStream) Send(msg any) error {
	if err := g.transport.SendMsg(msg); err != nil {
		return cmp.Or(context.Cause(g.transport.Context()), err)
	}
	return nil
}

type grpcCodec struct{}

func (grpcCodec) Name() string { return connect.CodecNameProto }

func (grpcCodec) Unmarshal(data mem.BufferSlice, into any) error {
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	if msg, ofMounted := into.(proto.Message); ofMounted {
		return proto.Unmarshal(buffer.ReadOnlyData(), msg)
	}
	stream, _ := into.(*grpcStream)
	switch msg := stream.into.(type) {
	case *call:
		stream.failure = msg.decode(buffer.ReadOnlyData(), (*wire.Shape).DecodeProto)
	case proto.Message:
		if buffer.Len() > quota.SmallBody || proto.Unmarshal(buffer.ReadOnlyData(), msg) != nil {
			stream.failure = fault.InvalidArgument.Errorf("the request is not valid protobuf of at most %d KiB", quota.SmallBody>>10)
		}
	}
	return nil
}

func (grpcCodec) Marshal(msg any) (mem.BufferSlice, error) {
	generated, fast := msg.(marshaler)
	if !fast {
		message, _ := msg.(proto.Message)
		data, err := proto.Marshal(message)
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	size := generated.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		data := make([]byte, size)
		_, err := generated.MarshalToSizedBufferVT(data)
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	pool := mem.DefaultBufferPool()
	data := pool.Get(size)
	_, err := generated.MarshalToSizedBufferVT(*data)
	return mem.BufferSlice{mem.NewBuffer(data, pool)}, err
}
