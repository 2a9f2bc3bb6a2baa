// Package server is the network front: the RPCs over Connect, gRPC and gRPC-Web, AuthZEN, health and metrics. It
// authenticates each call, decodes it and turns its failure into a response. The services below it check what a caller may do.
package server

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/grpcreflect/v2"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/agentpdp/agentpdp/gen/pdp/v1/pdpv1connect"
	"github.com/agentpdp/agentpdp/internal/admin"
	"github.com/agentpdp/agentpdp/internal/approvalrpc"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/inspector"
	"github.com/agentpdp/agentpdp/internal/quota"
	"github.com/agentpdp/agentpdp/internal/server/wire"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// Config is what a Server needs. Every field but Gateway is required.
type Config struct {
	Service    *authorize.Service
	Admin      *admin.Service
	Approvals  *approvalrpc.Service
	Inspection *inspector.Service
	Telemetry  *telemetry.Telemetry
	// Reload rereads the configuration and the policy, tells the other replicas, and returns the policy's revision.
	Reload func(context.Context) (string, error)
	// PublicURL is where others reach the server, with no trailing slash.
	PublicURL string
	// Certificates says which client certificates count.
	Certificates *Certificates
	// Origins returns the origins whose pages may now call the RPCs.
	Origins func() []string
	Limits  quota.Limits
	// Gateway is nil when that is off.
	Gateway *gateway.Gateway
	// Ready reports whether the replica's other parts are ready for calls.
	Ready func() bool
	// Stopping is closed when the replica should be sent no more calls.
	Stopping <-chan struct{}
	Log      *slog.Logger
}

// Server answers for one replica.
type Server struct {
	config Config
	rpc    *connect.Server
	mux    *http.ServeMux
	// shapes holds the request's shape for each procedure that needs a credential.
	shapes map[string]*wire.Shape
	// routes measures the same procedures.
	routes    map[string]*telemetry.Route
	admission *admission
	outages   rate.Sometimes
	mounted   []mounted
}

// compressMinBytes keeps single decisions and modest batches uncompressed: gzip would cost more than deciding them.
const compressMinBytes = 64 << 10

const (
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 128 << 10
)

// New returns a server with every route in place.
func New(config Config) *Server {
	s := &Server{config: config, mux: http.NewServeMux(), shapes: map[string]*wire.Shape{}, admission: newAdmission(config.Limits)}
	s.routes = map[string]*telemetry.Route{}
	s.outages.Interval = time.Second
	s.rpc = connect.NewServer(s.intercept)
	pdpv1connect.RegisterDecisionServiceHandler(s.rpc, decisionService{config.Service, config.Inspection})
	pdpv1connect.RegisterApprovalServiceHandler(s.rpc, approvalService{config.Approvals})
	pdpv1connect.RegisterAuditServiceHandler(s.rpc, auditService{config.Admin})
	pdpv1connect.RegisterAdminServiceHandler(s.rpc, adminService{config.Admin, config.Reload})
	pdpv1connect.RegisterGatewayServiceHandler(s.rpc, gatewayService{config.Gateway})
	for spec := range s.rpc.Specs() {
		method, _ := spec.Schema.(protoreflect.MethodDescriptor)
		s.shapes[spec.Procedure] = wire.ShapeOf(method.Input())
		s.routes[spec.Procedure] = config.Telemetry.Route(spec.Procedure)
	}
	// What is registered from here on is open to anyone.
	s.registerHealth()
	grpcreflect.Register(s.rpc)

	connecthttp.Mount(s.mux, s.rpc,
		connecthttp.WithCodecs(protoCodec{}, jsonCodec{}),
		connecthttp.WithCompressMinBytes(compressMinBytes),
		connecthttp.WithReadMaxBytes(bounds.MaxRequestBytes),
		connecthttp.WithConditionalOptions(func(spec connect.Spec) []connecthttp.Option {
			if s.shapes[spec.Procedure] == nil {
				return []connecthttp.Option{connecthttp.WithReadMaxBytes(quota.SmallBody)}
			}
			return nil
		}))
	s.registerAuthZEN()
	s.handlePlain("GET /metrics", s.metrics)
	s.handlePlain("GET /backup", s.backup)
	return s
}

// HTTP returns an http.Server for HTTP/1.1 and HTTP/2, with or without TLS.
func (s *Server) HTTP() *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:           s.withCORS(s.withCertificate(s.mux)),
		Protocols:         &protocols,
		ReadHeaderTimeout: 10 * time.Second,
		// This stops counting once the body is in. A WriteTimeout would not, and would cut long-polls.
		ReadTimeout:    time.Minute,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		HTTP2:          &http.HTTP2Config{WriteByteTimeout: time.Minute},
		ErrorLog:       slog.NewLogLogger(s.config.Log.Handler(), slog.LevelWarn),
	}
}
