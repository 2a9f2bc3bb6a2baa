package pdpmcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
)

// Tools is the guard of one server's tools.
type Tools struct {
	guard   *pdp.Guard
	actions map[string]pdp.Action
	schemas sync.Map // From a tool's name to its decodedSchema.
}

// Protect makes the server list only the tools that each caller could use, and run one, with its [pdp.Grant] in the
// context, only when that is granted. A tool that is not in actions is neither listed nor run. Prompts and resources
// are not guarded. The decision is on the arguments with the defaults of the tool's input schema filled in. Add any
// middleware that rewrites calls after this, so that it runs before.
func Protect(guard *pdp.Guard, server *mcp.Server, actions map[string]pdp.Action) *Tools {
	t := &Tools{guard: guard, actions: maps.Clone(actions)}
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			switch method {
			case "tools/list":
				return t.list(ctx, method, req, next)
			case "tools/call":
				return t.call(ctx, method, req, next)
			default:
				return next(ctx, method, req)
			}
		}
	})
	return t
}

// Middleware goes around the server's HTTP handler. It answers 401, 403 for a missing scope, and 503, and keeps each
// session to the caller who opened it. resourceMetadata is the URL of the protected-resource metadata.
func (t *Tools) Middleware(resourceMetadata string, next http.Handler) http.Handler {
	owned := auth.RequireBearerToken(func(ctx context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		_, who, refusal := t.guard.Precheck(ctx, pdp.Attempt{AccessToken: token})
		if refusal != nil {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{UserID: who.Owner()}, nil
	}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})
	return httpwire.Challenge(t.guard, resourceMetadata, t.peek, owned(next))
}

func (t *Tools) peek(rpc httpwire.RPC) pdp.Attempt {
	var params *mcp.CallToolParamsRaw
	if rpc.Method != "tools/call" || json.Unmarshal(rpc.Params, &params) != nil || params == nil {
		return pdp.Attempt{}
	}
	arguments, err := pdp.Arguments(params.Arguments)
	if action, known := t.actions[params.Name]; known && err == nil {
		return pdp.Attempt{Action: action, Arguments: arguments}
	}
	return pdp.Attempt{}
}

func (t *Tools) list(ctx context.Context, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	open, refusal := t.guard.Open(ctx, tokenOf(req), t.actions)
	if refusal != nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: refusal.GetDetail()}
	}
	res, err := next(ctx, method, req)
	if err != nil {
		return nil, err
	}
	list, ok := res.(*mcp.ListToolsResult)
	if !ok {
		return nil, fmt.Errorf("pdpmcp: a list of tools is a %T", res)
	}
	// The copy has only this caller's tools, so no cache may give it to another caller.
	private := *list
	private.CacheScope = "private"
	private.Tools = slices.DeleteFunc(slices.Clone(list.Tools), func(tool *mcp.Tool) bool { return !open[tool.Name] })
	return &private, nil
}

func (t *Tools) call(ctx context.Context, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	params, _ := req.GetParams().(*mcp.CallToolParamsRaw)
	if params == nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "the call names no tool"}
	}
	unknown := &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %q", params.Name)}
	action, known := t.actions[params.Name]
	if !known {
		return nil, unknown
	}
	sent, err := pdp.Arguments(params.Arguments)
	if err != nil {
		return badArguments(err), nil
	}
	// This comes first, as what is wrong under the tool's schema would describe a hidden tool.
	attempt := pdp.Attempt{Action: action, AccessToken: tokenOf(req), Arguments: sent, Call: describeCall(params.Name)}
	ctx, _, refusal := t.guard.Precheck(ctx, attempt)
	if refusal != nil {
		return RefusalResult(refusal), nil
	}
	tool, err := registered(ctx, req, params.Name, next)
	if tool == nil {
		return nil, cmp.Or[error](err, unknown)
	}
	if attempt.Arguments, err = t.effectiveArguments(tool, sent); err == nil {
		// The tool reads what is decided on: a number with more digits than a double holds would differ from it.
		params.Arguments, err = json.Marshal(attempt.Arguments.AsMap())
	}
	if err != nil {
		return badArguments(err), nil
	}
	grant, refusal := t.guard.Authorize(ctx, attempt)
	if refusal != nil {
		return RefusalResult(refusal), nil
	}
	succeeded := false
	defer func() { t.guard.Report(ctx, grant, succeeded) }()
	res, err := next(pdp.WithGrant(ctx, grant), method, req)
	result, _ := res.(*mcp.CallToolResult)
	succeeded = err == nil && result != nil && !result.IsError
	return res, err
}

// badArguments is a result and not an error, as a model can act on a result.
func badArguments(err error) *mcp.CallToolResult {
	return RefusalResult(pdp.NewRefusal(http.StatusBadRequest, err.Error()))
}

// registered returns the tool as the server has it now, or nil. The SDK shows its tools only in a list.
func registered(ctx context.Context, call mcp.Request, name string, next mcp.MethodHandler) (*mcp.Tool, error) {
	session, _ := call.GetSession().(*mcp.ServerSession)
	for cursor := ""; ; {
		params := &mcp.ListToolsParams{Meta: call.GetParams().GetMeta(), Cursor: cursor}
		res, err := next(ctx, "tools/list", &mcp.ListToolsRequest{Session: session, Params: params, Extra: call.GetExtra()})
		page, _ := res.(*mcp.ListToolsResult)
		if err != nil || page == nil {
			return nil, err
		}
		if i := slices.IndexFunc(page.Tools, func(tool *mcp.Tool) bool { return tool.Name == name }); i >= 0 {
			return page.Tools[i], nil
		}
		if cursor = page.NextCursor; cursor == "" {
			return nil, nil
		}
	}
}

// tokenOf reads the request's own header. A session's context is that of the request that opened it.
func tokenOf(req mcp.Request) string {
	if extra := req.GetExtra(); extra != nil {
		return httpwire.BearerToken(extra.Header.Values("Authorization"))
	}
	return ""
}
