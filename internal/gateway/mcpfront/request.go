package mcpfront

import (
	"context"
	"errors"
	"mime"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/clients/go/pdpmcp"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/quota"
)

// request is one HTTP request from a caller whose token has been accepted.
type request struct {
	front *Front
	// ctx ends when the caller has gone or has cancelled.
	ctx    context.Context
	header http.Header
	token  *identity.Token
	bearer string
	client mcpclient.Client
	reply  reply
	place  *quota.Place

	id     jsontext.Value
	method string
	params mcpwire.Object
}

// post reads one message and acts on it.
func (r *request) post(req *http.Request) {
	if kind, _, _ := mime.ParseMediaType(r.header.Get("Content-Type")); kind != "application/json" {
		r.front.refuse(r.reply.w, pdp.NewRefusal(http.StatusUnsupportedMediaType, "The Content-Type must be application/json."))
		return
	}
	body, place, refusal := r.front.edge.ReadBody(r.reply.w, req, r.token)
	if refusal != nil {
		r.front.refuse(r.reply.w, refusal)
		return
	}
	r.place, r.reply.place = place, place
	defer place.Leave()
	message, failure := r.read(body)
	if failure != nil {
		r.reply.end(http.StatusBadRequest, failure.Answer(r.id))
		return
	}
	if !r.identifyClient() {
		return
	}
	switch {
	case message.IsResponse():
		r.passAnswer(message)
	case message.IsRequest():
		r.dispatch()
	default:
		if r.method == mcpwire.Cancelled {
			r.cancelCall()
		}
		r.reply.w.WriteHeader(http.StatusAccepted)
	}
}

func (r *request) read(body []byte) (*mcpwire.Message, *mcpwire.Error) {
	message, err := mcpwire.ParseMessage(body)
	switch {
	case jsontext.Value(body).Kind() == '[':
		return nil, mcpwire.Errorf(mcpwire.CodeInvalidRequest, "batches are not supported; send each message in a request of its own")
	case errors.Is(err, mcpwire.ErrNotJSONRPC):
		return nil, mcpwire.Errorf(mcpwire.CodeInvalidRequest, "%v", err)
	case err != nil:
		return nil, mcpwire.Errorf(mcpwire.CodeParseError, "the body must be one JSON object, with no name repeated")
	}
	r.method = message.Method
	if message.IsRequest() {
		r.id = message.ID
	}
	if message.Params != nil {
		r.params, err = mcpwire.ParseObject(message.Params)
		if err != nil {
			return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "params must be a JSON object, with no name repeated")
		}
	}
	return message, nil
}

// identifyClient learns the client's revision and capabilities, from the request or from its session. It answers a
// request for which that fails, and reports whether the request can go on.
func (r *request) identifyClient() bool {
	meta := r.params.Object("_meta")
	inHeader, inBody := r.header.Get(mcpwire.HeaderVersion), meta.Text(mcpwire.MetaVersion)
	r.client = mcpclient.Client{Caller: gateway.CallerName(r.token), Version: inHeader}
	var failure *mcpwire.Error
	switch {
	case r.method == "initialize":
		r.client.Version = mcpwire.LatestWithHandshake
		return true
	case inHeader != "" && !slices.Contains(mcpwire.Versions(), inHeader):
		failure = mcpwire.Errorf(mcpwire.CodeUnsupportedVersion, "the gateway does not speak the revision %.40q of MCP", inHeader)
		failure.Data = mcpwire.JSON(map[string]any{"supported": mcpwire.Versions(), "requested": inHeader})
	case r.id != nil && inHeader != inBody && (inHeader == mcpwire.Stateless || inBody == mcpwire.Stateless):
		failure = mcpwire.Errorf(mcpwire.CodeHeaderMismatch, "the header %s does not match the revision in _meta", mcpwire.HeaderVersion)
	case inHeader == mcpwire.Stateless:
		r.client.Info, r.client.Capabilities = meta.Get(mcpwire.MetaClientInfo), meta.Object(mcpwire.MetaCapabilities)
	default:
		if inHeader == "" {
			r.client.Version = mcpwire.Unstated
		}
		return r.resumeSession()
	}
	if failure != nil {
		r.reply.end(http.StatusBadRequest, failure.Answer(r.id))
	}
	return failure == nil
}

func (r *request) dispatch() {
	var inputSchema jsontext.Value
	if r.method == mcpwire.CallTool {
		if skill := r.front.edge.Catalogue().Skill(r.params.Text("name")); skill != nil && skill.Tool != nil {
			inputSchema = skill.Tool.InputSchema
		}
	}
	if failure := mcpwire.CheckHeaders(r.header, r.client.Stateless(), r.method, r.params, inputSchema); failure != nil {
		r.reply.end(http.StatusBadRequest, failure.Answer(r.id))
		return
	}
	handle := handlerOf(r.method, r.client.Stateless())
	if handle == nil {
		r.fail(mcpwire.Errorf(mcpwire.CodeMethodNotFound, "the gateway has no method %.100q", r.method))
		return
	}
	done, isNew := r.track()
	if !isNew {
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidRequest, "another request of this session has the same id"))
		return
	}
	defer done()
	handle(r)
}

// handlerOf returns nil for a method that the client's revision lacks, or that the gateway does not pass on.
func handlerOf(method string, stateless bool) func(*request) {
	switch method {
	case mcpwire.CallTool:
		return (*request).callTool
	case "tools/list":
		return (*request).listTools
	case "resources/list", "resources/templates/list", "prompts/list":
		return (*request).listOfUpstreams
	case mcpwire.ReadResource:
		return (*request).useResource
	case mcpwire.GetPrompt:
		return (*request).getPrompt
	case "completion/complete":
		return (*request).complete
	}
	if stateless {
		return map[string]func(*request){"server/discover": (*request).discover, mcpwire.Listen: (*request).listenStateless}[method]
	}
	return map[string]func(*request){
		"initialize": (*request).initialize, "ping": func(r *request) { r.succeed(nil) }, "logging/setLevel": (*request).setLogLevel,
		mcpwire.Subscribe: (*request).useResource, "resources/unsubscribe": (*request).unsubscribe,
	}[method]
}

// asCaller returns the context for a request to an upstream, from which the caller's credential there is made.
func (r *request) asCaller(u *upstream.Upstream) context.Context {
	return r.front.edge.Gateway.AsCaller(r.ctx, r.token, u)
}

// succeed answers with a result, in the form that the client's revision wants.
func (r *request) succeed(result mcpwire.Object) {
	if !r.client.Stateless() {
		result = result.Without("resultType")
	} else if result.Get("resultType") == nil {
		result = result.With("resultType", jsontext.Value(`"complete"`))
	}
	r.reply.end(http.StatusOK, &mcpwire.Message{ID: r.id, Result: result.JSON()})
}

// markPrivate marks a result that a client may cache as this caller's alone, and as one to ask for again each time.
func (r *request) markPrivate(result mcpwire.Object) mcpwire.Object {
	if !r.client.Stateless() {
		return result
	}
	return result.With("ttlMs", jsontext.Value("0")).With("cacheScope", jsontext.Value(`"private"`))
}

// fail answers with an error. The stateless revision gives some of them an HTTP status of their own.
func (r *request) fail(failure *mcpwire.Error) {
	r.reply.end(r.statusOf(failure.Code), failure.Answer(r.id))
}

func (r *request) statusOf(code int) int {
	switch {
	case r.client.Stateless() && code == mcpwire.CodeMethodNotFound:
		return http.StatusNotFound
	case r.client.Stateless() && code == mcpwire.CodeMissingCapability:
		return http.StatusBadRequest
	default:
		return http.StatusOK
	}
}

// refuse answers with a refusal. For a tool it is an error result, which a model can act on. A token that lacks a scope
// is told so in HTTP, where its client looks for that.
func (r *request) refuse(refusal *pdp.Refusal) {
	switch {
	case refusal.GetWwwAuthenticate() != "" && !r.reply.streaming:
		r.front.refuse(r.reply.w, refusal)
	case r.method == mcpwire.CallTool:
		r.succeedWith(pdpmcp.RefusalResult(refusal))
	default:
		r.fail(refusalError(refusal))
	}
}

// refusalError has the refusal's HTTP status as its code, as JSON-RPC leaves positive codes to applications.
func refusalError(refusal *pdp.Refusal) *mcpwire.Error {
	return &mcpwire.Error{Code: int(refusal.GetStatus()), Message: refusal.GetDetail(), Data: mcpwire.JSON(pdp.Problem(refusal))}
}

// refuseFor answers with the refusal for one of the gateway's own errors.
func (r *request) refuseFor(err error) { r.refuse(r.front.edge.Refusal(r.ctx, err)) }
