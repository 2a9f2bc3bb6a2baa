// Package httpwire reads requests and writes refusals over HTTP, for both the Go SDK's guards and the gateway.
package httpwire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	pdp "github.com/agentpdp/agentpdp/clients/go"
)

// MaxBodyBytes is the most that [PeekRPC] reads, and so the limit on a guarded A2A or MCP request.
const MaxBodyBytes = 4 << 20

// BearerToken returns the token in the values of an Authorization header. It is empty unless there is exactly one.
func BearerToken(authorization []string) string {
	if len(authorization) != 1 {
		return ""
	}
	scheme, token, _ := strings.Cut(authorization[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	// A protobuf string must be UTF-8. Mended, such a token is refused like any other bad one.
	return strings.ToValidUTF8(strings.TrimSpace(token), "?")
}

// WriteRefusal answers with the refusal's status and challenge, and Problem Details. resourceMetadata is the URL that
// the challenge gives for the protected-resource metadata (RFC 9728), or empty.
func WriteRefusal(w http.ResponseWriter, refusal *pdp.Refusal, resourceMetadata string) {
	if challenge := refusal.GetWwwAuthenticate(); challenge != "" {
		if resourceMetadata != "" {
			if strings.Contains(challenge, " ") {
				challenge += ","
			}
			challenge += " resource_metadata=" + strconv.Quote(resourceMetadata)
		}
		w.Header().Set("WWW-Authenticate", challenge)
	}
	status := int(refusal.GetStatus())
	if status < 400 || status > 599 {
		status = http.StatusForbidden
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(pdp.Problem(refusal)) // It fails only if the caller has gone.
}

// RPC is a JSON-RPC request.
type RPC struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

// PeekRPC reads the body of r and puts it back. The RPC is zero if the body is not one request, which is left for the
// protocol's handler to say. That handler may read a body differently, so refuse on what this returns, and never permit.
func PeekRPC(w http.ResponseWriter, r *http.Request) (RPC, *pdp.Refusal) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return RPC{}, pdp.NewRefusal(http.StatusRequestEntityTooLarge, fmt.Sprintf("A request may have %d MiB at most.", MaxBodyBytes>>20))
	} else if err != nil {
		return RPC{}, pdp.NewRefusal(http.StatusBadRequest, "The request's body could not be read.")
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	var rpc RPC
	if json.Unmarshal(body, &rpc) != nil {
		return RPC{}, nil
	}
	return rpc, nil
}

// WriteResult answers an RPC with a result that is already JSON.
func WriteResult(w http.ResponseWriter, rpc RPC, result json.RawMessage) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"jsonrpc": "2.0", "id": rpc.ID, "result": result}) // It fails only if the caller has gone.
}

// Challenge answers what a JSON-RPC protocol wants answered in HTTP: a bad identity, a missing scope, and a PDP that
// cannot be reached. It permits nothing. peek returns the Action and Arguments of an RPC, or zero if it has none;
// resourceMetadata is as for [WriteRefusal].
func Challenge(guard *pdp.Guard, resourceMetadata string, peek func(RPC) pdp.Attempt, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var attempt pdp.Attempt
		token := BearerToken(r.Header.Values("Authorization"))
		if token != "" {
			rpc, refusal := PeekRPC(w, r)
			if refusal != nil {
				WriteRefusal(w, refusal, resourceMetadata)
				return
			}
			attempt = peek(rpc)
		}
		attempt.AccessToken = token
		ctx, _, refusal := guard.Precheck(r.Context(), attempt)
		if refusal != nil && refusal.GetWwwAuthenticate() == "" && refusal.GetStatus() < http.StatusInternalServerError {
			// The protocol has its own way to deny a caller whose identity is good.
			ctx, _, refusal = guard.Precheck(ctx, pdp.Attempt{AccessToken: token})
		}
		if refusal != nil {
			WriteRefusal(w, refusal, resourceMetadata)
			return
		}
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}
