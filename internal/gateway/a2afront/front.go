// Package a2afront serves the gateway as one A2A agent: its cards, JSON-RPC in 1.0 and 0.3, and HTTP+JSON and gRPC in 1.0.
package a2afront

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/agentpdp/agentpdp/internal/gateway/edge"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/quota"
)

// Path is where JSON-RPC is served, and the base of HTTP+JSON.
const Path = "/a2a"

// keepAlive is well within the minute after which proxies commonly drop a silent stream.
const keepAlive = 15 * time.Second

// Front serves the A2A endpoints. It is safe for concurrent use.
type Front struct {
	edge     *edge.Edge
	signer   *a2acrypto.Signer
	keyID    string
	requests a2asrv.RequestHandler

	rendering sync.Mutex
	public    *publicCard
}

// New returns a front whose cards are signed with the key, which is published at jwksURL.
func New(e *edge.Edge, key *tokens.SigningKey, jwksURL string) (*Front, error) {
	signer, err := a2acrypto.NewSigner(a2acrypto.SignerConfig{PrivateKey: key.Private, KeyID: key.ID, JWKSURL: jwksURL})
	if err != nil {
		return nil, fmt.Errorf("the key for cards: %w", err)
	}
	f := &Front{edge: e, signer: signer, keyID: key.ID}
	f.requests = &a2asrv.InterceptedHandler{Handler: handler{f}, Interceptors: []a2asrv.CallInterceptor{admission{e}}}
	return f, nil
}

// Routes returns the handler for each pattern of an http.ServeMux.
func (f *Front) Routes() map[string]http.Handler {
	options := []a2asrv.TransportOption{
		a2asrv.WithTransportKeepAlive(keepAlive),
		a2asrv.WithTransportPanicHandler(func(cause any) error {
			return f.edge.Error(context.Background(), fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}),
	}
	rpc := f.binding(peekRPC, a2awire.JSONRPCHandler(f.requests, options...))
	return map[string]http.Handler{
		"GET " + a2asrv.WellKnownAgentCardPath: http.HandlerFunc(f.serveCard),
		"POST " + Path:                         rpc,
		"POST " + Path + "/{$}":                rpc,
		Path + "/":                             f.binding(peekREST, http.StripPrefix(Path, a2asrv.NewRESTHandler(f.requests, options...))),
	}
}

// binding answers 401, 403, 413 and 429 in HTTP, where clients look for them, and passes any other request to next with its
// body bounded. peek finds the message that a request sends, if any. next may read the body differently, so that message is
// used only to refuse, never to grant.
func (f *Front) binding(peek func(*http.Request, httpwire.RPC, []byte) *a2a.SendMessageRequest, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, refusal := f.edge.Enter(r.Context(), r.Header.Values("Authorization"))
		if refusal != nil {
			httpwire.WriteRefusal(w, refusal, "")
			return
		}
		body, place, refusal := f.edge.ReadBody(w, r, token)
		if refusal != nil {
			httpwire.WriteRefusal(w, refusal, "")
			return
		}
		defer place.Leave()
		var rpc httpwire.RPC
		if json.Unmarshal(body, &rpc) != nil {
			rpc = httpwire.RPC{} // The SDK's handler says what is wrong.
		}
		contentTypeErr := checkContentType(r)
		r = r.Clone(withCall(quota.WithPlace(r.Context(), place), call{token: token, challenged: true, contentTypeErr: contentTypeErr}))
		r.Body = io.NopCloser(bytes.NewReader(body))
		if req := peek(r, rpc, body); req != nil {
			if refusal := f.edge.Challenge(r.Context(), token, f.edge.Gateway.SkillOf(r.Context(), token, req)); refusal != nil {
				httpwire.WriteRefusal(w, refusal, "")
				return
			}
		}
		w.Header().Set("Cache-Control", "no-store")
		normalise(r, rpc)
		switch isRPC := strings.TrimSuffix(r.URL.Path, "/") == Path; {
		case isRPC && contentTypeErr != nil && rpc.Method == "":
			writeError(w, rpc, codeContentTypeNotSupported, contentTypeErr.Error()) // The SDK would call it a parse error.
		case isRPC && isVersion1Method(rpc.Method) && a2awire.IsLegacy(r):
			writeError(w, rpc, codeMethodNotFound, "method not found in A2A 0.3, which a request with no version speaks; for 1.0, send `A2A-Version: 1.0`")
		case isRPC && emptyResults[rpc.Method] != "":
			next.ServeHTTP(withResult{w, rpc}, r)
		case isRPC && rpc.Method == "tasks/list" && a2awire.IsLegacy(r):
			f.serveLegacyList(w, r, token, rpc)
		case isRPC && rpc.Method == "agent/getAuthenticatedExtendedCard" && a2awire.IsLegacy(r):
			f.serveLegacyExtendedCard(w, r, token, rpc)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func peekRPC(_ *http.Request, rpc httpwire.RPC, _ []byte) *a2a.SendMessageRequest {
	return a2awire.PeekMessage(rpc)
}

func peekREST(r *http.Request, _ httpwire.RPC, body []byte) *a2a.SendMessageRequest {
	if !strings.HasPrefix(r.URL.Path, Path+"/message:") {
		return nil
	}
	return a2awire.PeekMessage(httpwire.RPC{Method: "SendMessage", Params: json.RawMessage(body)})
}

// GRPC returns the gRPC service, and a function that refuses unauthenticated callers before the request is decoded.
func (f *Front) GRPC() (desc *grpc.ServiceDesc, service any, authenticate func(context.Context) (context.Context, error)) {
	return &a2apb.A2AService_ServiceDesc, a2agrpc.NewHandler(f.requests), func(ctx context.Context) (context.Context, error) {
		token, refusal := f.edge.Enter(ctx, metadata.ValueFromIncomingContext(ctx, "authorization"))
		switch {
		case refusal == nil:
			return withCall(ctx, call{token: token}), nil
		case refusal.GetStatus() == http.StatusUnauthorized:
			return nil, status.Error(codes.Unauthenticated, refusal.GetDetail())
		case refusal.GetStatus() == http.StatusTooManyRequests:
			return nil, status.Error(codes.ResourceExhausted, refusal.GetDetail())
		case refusal.GetStatus() >= http.StatusInternalServerError:
			return nil, status.Error(codes.Unavailable, refusal.GetDetail())
		default:
			return nil, status.Error(codes.PermissionDenied, refusal.GetDetail())
		}
	}
}
