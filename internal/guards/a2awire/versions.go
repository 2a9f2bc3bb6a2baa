package a2awire

import (
	"cmp"
	"encoding/json"
	"net/http"

	legacy "github.com/a2aproject/a2a-go/a2a"
	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
)

// IsLegacy reports whether r speaks A2A 0.3, as a request that names no version does.
func IsLegacy(r *http.Request) bool {
	version := cmp.Or(r.Header.Get(a2a.SvcParamVersion), r.URL.Query().Get(a2a.SvcParamVersion))
	return version == "" || version == string(a2av0.Version)
}

// JSONRPCHandler serves A2A 1.0 and 0.3 at one path. It guards nothing.
func JSONRPCHandler(handler a2asrv.RequestHandler, options ...a2asrv.TransportOption) http.Handler {
	current, old := a2asrv.NewJSONRPCHandler(handler, options...), a2av0.NewJSONRPCHandler(handler, options...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !IsLegacy(r) {
			current.ServeHTTP(w, r)
			return
		}
		rpc, refusal := httpwire.PeekRPC(w, r)
		switch {
		case refusal != nil:
			httpwire.WriteRefusal(w, refusal, "")
		case r.Method == http.MethodPost && rpc.Method == "agent/getAuthenticatedExtendedCard" && serveLegacyCard(w, r, rpc, handler):
		default:
			old.ServeHTTP(w, r)
		}
	})
}

// serveLegacyCard answers with the extended card, since the SDK's own conversion drops each skill's scopes. If it cannot,
// it writes nothing, and leaves the SDK to word the error.
func serveLegacyCard(w http.ResponseWriter, r *http.Request, rpc httpwire.RPC, handler a2asrv.RequestHandler) bool {
	ctx, call := a2asrv.NewCallContext(r.Context(), a2av0.ToServiceParams(r.Header))
	call.ProtocolVersion = a2av0.Version
	card, err := handler.GetExtendedAgentCard(ctx, &a2a.GetExtendedAgentCardRequest{})
	if err != nil {
		return false
	}
	src, err := LegacyCardJSON(ctx, card)
	if err != nil {
		return false
	}
	httpwire.WriteResult(w, rpc, src)
	return true
}

// PeekMessage returns the request of an RPC that sends a message, in either version. It is nil for any other RPC, and
// for one that has no readable message.
func PeekMessage(rpc httpwire.RPC) *a2a.SendMessageRequest {
	var req *a2a.SendMessageRequest
	var err error
	switch rpc.Method {
	case "SendMessage", "SendStreamingMessage":
		err = json.Unmarshal(rpc.Params, &req)
	case "message/send", "message/stream":
		var params legacy.MessageSendParams
		if err = json.Unmarshal(rpc.Params, &params); err == nil {
			req, err = a2av0.ToV1SendMessageRequest(&params)
		}
	}
	if err != nil || req == nil || req.Message == nil {
		return nil
	}
	return req
}
