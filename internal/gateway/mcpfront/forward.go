package mcpfront

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/gateway/screen"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// redactedKey is where the _meta of a result says that inspection has changed it.
const redactedKey = "io.github.agentpdp/redacted"

// call is a request on its way to an MCP upstream.
type call struct {
	upstream *upstream.Upstream
	// skill is nil unless a tool is called.
	skill      *upstream.Skill
	permission string
	// params are those that the upstream gets. They have only members that the gateway knows: a server could read
	// "Arguments" in place of the "arguments" that were decided.
	params mcpwire.Object

	// decision is the id of the grant. If the grant used an approval or a budget, spentUnder is the caller's authorityDigest
	// at that time.
	decision, spentUnder string
	// questions has the ids under which the client knows the upstream's requests, by the upstream's own ids.
	questions map[string]jsontext.Value
}

func (r *request) scope(c *call) screen.Scope {
	return screen.Scope{Token: r.token, Pipeline: c.upstream.Pipeline, Permission: c.permission, DecisionID: c.decision}
}

// forward inspects and decides a call, sends it if it is granted, and passes on what comes back.
func (r *request) forward(c *call) {
	if r.params.Get("requestState") != nil || r.params.Get("inputResponses") != nil {
		r.continueCall(c)
	} else if r.inspectParams(c) && r.checkSession(c) && r.authorize(c) {
		r.send(c)
	}
}

// inspectParams inspects what the caller wrote in a call's params. Like the other steps of forward, it answers a call
// that cannot go on and reports whether this one can.
func (r *request) inspectParams(c *call) bool {
	for _, member := range c.params {
		if member.Name == "name" && c.skill != nil || member.Name == "_meta" && isOnlyProtocol(member.Value) {
			continue
		}
		passed, refusal, err := r.front.config.Screener.Arguments(r.ctx, r.scope(c), member.Name, member.Value)
		if !r.continueUnlessRefused(refusal, err) {
			return false
		}
		c.params = c.params.With(member.Name, passed)
	}
	return true
}

// isOnlyProtocol reports whether a _meta has nothing but what a client's library fills in.
func isOnlyProtocol(raw jsontext.Value) bool {
	meta, err := mcpwire.ParseObject(raw)
	return err == nil && len(raw) < 1024 &&
		len(meta.Without(mcpwire.MetaVersion, mcpwire.MetaCapabilities, mcpwire.MetaClientInfo, mcpwire.MetaLogLevel, mcpwire.MetaProgressToken)) == 0
}

// continueUnlessRefused answers the request with the refusal or the error, if there is one. It reports whether there was
// neither.
func (r *request) continueUnlessRefused(refusal *pdp.Refusal, err error) bool {
	if err != nil {
		r.refuseFor(err)
	} else if refusal != nil {
		r.refuse(refusal)
	}
	return err == nil && refusal == nil
}

// checkSession comes before the decision, so that no approval or budget is spent on a call that could not be sent.
func (r *request) checkSession(c *call) bool {
	err := c.upstream.Server.Check(r.asCaller(c.upstream), &r.client)
	if err != nil {
		r.refuse(r.upstreamFailure(c, err))
	}
	return err == nil
}

// authorize decides a call. Rules see a tool's arguments, or for any other method its params.
func (r *request) authorize(c *call) bool {
	arguments := c.params.Get("arguments")
	if c.skill == nil {
		arguments = c.params.Without("_meta", "inputResponses", "requestState").JSON()
	}
	policy := r.front.edge.Service.Policy()
	d, err := r.front.edge.Gateway.Authorize(r.ctx, r.token, gateway.ProxyCall{
		Upstream: c.upstream, Skill: c.skill, Permission: c.permission, Method: r.method, Arguments: arguments,
	})
	if !r.continueUnlessRefused(refusalOf(d), err) {
		return false
	}
	c.decision, c.spentUnder = d.GetId(), ""
	spent := d.GetApproval() != nil || len(d.GetLimits()) > 0
	if gate := policy.Permission(r.front.edge.Permission); gate != nil {
		spent = spent || len(gate.Approval.All)+len(gate.Limit.All) > 0
	}
	if spent {
		c.spentUnder = r.authorityDigest(c, policy.Revision)
	}
	return true
}

// refusalOf returns nil only for a grant.
func refusalOf(d *pdpv1.Decision) *pdp.Refusal {
	switch {
	case d.GetOutcome() == pdpv1.Outcome_OUTCOME_GRANTED:
		return nil
	case d.GetRefusal() != nil:
		return d.GetRefusal()
	default:
		return pdp.NewRefusal(http.StatusForbidden, "The call was not granted.")
	}
}

// send sends a call that has been granted.
func (r *request) send(c *call) {
	r.place.EndTurn()
	ctx := r.asCaller(c.upstream)
	session, err := c.upstream.Server.Session(ctx, &r.client)
	if err == nil {
		err = r.ctx.Err()
	}
	if err != nil {
		r.answer(c, nil, err)
		return
	}
	request := mcpclient.Request{ID: r.id, Method: r.method, Params: c.params}
	if c.skill != nil {
		request.InputSchema = c.skill.Tool.InputSchema
	}
	r.relay(c, session.Start(ctx, &r.client, request))
}

// relay passes on what the upstream sends until it has answered. It closes x, unless the call is paused for input.
func (r *request) relay(c *call, x *mcpclient.Exchange) {
	keepAlive := time.NewTicker(keepAliveEvery)
	defer keepAlive.Stop()
	for {
		var message *mcpwire.Message
		select {
		case message = <-x.Messages():
		case <-keepAlive.C:
			r.reply.keepAlive()
			continue
		case <-r.ctx.Done():
			x.Close()
			r.answer(c, nil, r.ctx.Err())
			return
		case <-x.Done():
			if len(x.Messages()) > 0 {
				continue // They were sent before the answer.
			}
			x.Close()
			response, err := x.Response()
			r.answer(c, response, err)
			return
		}
		if !message.IsRequest() {
			r.notify(c, message)
		} else if !r.client.Stateless() {
			r.ask(c, x.Session(), message)
		} else if r.pauseCall(c, x, message) {
			return
		}
	}
}

// notify passes on a notification that concerns a call, once it has been inspected. Any other is dropped.
func (r *request) notify(c *call, message *mcpwire.Message) {
	params, _ := mcpwire.ParseObject(message.Params)
	// An id or a token is the client's own, and is put in after inspection.
	var own mcpwire.Member
	switch message.Method {
	case mcpwire.Progress:
		own = mcpwire.Member{Name: mcpwire.MetaProgressToken, Value: r.params.Object("_meta").Get(mcpwire.MetaProgressToken)}
	case mcpwire.Cancelled:
		own = mcpwire.Member{Name: "requestId", Value: c.questions[mcpwire.Key(params.Get("requestId"))]}
	case mcpwire.Log:
		if !r.wantsLog(params.Text("level")) {
			return
		}
	case "notifications/elicitation/complete":
		if r.client.Stateless() {
			return
		}
	default:
		return
	}
	if own.Name != "" && own.Value == nil {
		return
	}
	params, refusal := r.inspectIncoming(c, "notification", params.Without(own.Name).JSON())
	if refusal != nil {
		return
	}
	if own.Name != "" {
		params = params.With(own.Name, own.Value)
	}
	r.reply.send(&mcpwire.Message{Method: message.Method, Params: params.JSON()})
}

// inspectIncoming returns an object from the upstream as the caller may see it, or why the caller may not.
func (r *request) inspectIncoming(c *call, place string, raw jsontext.Value) (mcpwire.Object, *pdp.Refusal) {
	if revoked, err := r.front.edge.Service.Revoked(r.token); revoked || err != nil {
		return nil, pdp.NewRefusal(http.StatusForbidden, "The call was sent, but its answer is withheld: access has been revoked, or can no longer be confirmed.")
	}
	passed, notice, refusal, err := r.front.config.Screener.Result(r.ctx, r.scope(c), place, raw)
	if err != nil {
		// The gateway's usual message for a failure would invite a retry, but the call has already run.
		refusal = r.front.edge.Refusal(r.ctx, err)
		return nil, pdp.NewRefusal(refusal.GetStatus(), "The call was sent, but its answer is withheld because the gateway could not inspect it.")
	} else if refusal != nil {
		return nil, refusal
	}
	object, err := mcpwire.ParseObject(passed)
	if err != nil {
		return nil, pdp.NewRefusal(http.StatusBadGateway, "The upstream's answer does not follow the protocol. The call may or may not have run.")
	}
	if notice == "" || place != "result" {
		return object, nil
	}
	if content, err := mcpwire.ParseArray(object.Get("content")); err == nil {
		object = object.With("content", mcpwire.Array(append(content, mcpwire.JSON(map[string]string{"type": "text", "text": notice}))))
	}
	return object.With("_meta", object.Object("_meta").With(redactedKey, mcpwire.JSON(notice)).JSON()), nil
}

// answer passes on the upstream's response, or says why there is none.
func (r *request) answer(c *call, response *mcpwire.Message, err error) {
	if err != nil {
		r.reportOutcome(c, false)
		r.refuse(r.upstreamFailure(c, err))
		return
	}
	if response.Error != nil {
		r.reportOutcome(c, false)
		if failure, refusal := r.inspectIncoming(c, "error", response.Error); r.continueUnlessRefused(refusal, nil) {
			r.reply.end(r.statusOf(mcpwire.ParseError(response.Error).Code), &mcpwire.Message{ID: r.id, Error: failure.JSON()})
		}
		return
	}
	result, _ := mcpwire.ParseObject(response.Result)
	if result.Text("resultType") == "input_required" {
		r.passInputRequired(c, result)
		return
	}
	r.reportOutcome(c, result.Get("isError").Kind() != 't')
	result, refusal := r.inspectIncoming(c, "result", response.Result)
	if !r.continueUnlessRefused(refusal, nil) {
		return
	}
	if r.method == mcpwire.ReadResource {
		result = r.markPrivate(result)
	}
	r.succeed(result)
}

// reportOutcome puts on the trail how a granted call ended. The caller is answered whether or not that can be written.
func (r *request) reportOutcome(c *call, succeeded bool) {
	if c.decision != "" {
		_, _ = r.front.edge.Service.ReportOutcome(context.WithoutCancel(r.ctx), identity.Gateway(nil), &pdpv1.ReportOutcomeRequest{DecisionId: c.decision, Succeeded: &succeeded})
	}
}

// upstreamFailure returns the refusal for a failure to get an upstream's answer, and logs its cause.
func (r *request) upstreamFailure(c *call, err error) *pdp.Refusal {
	status := int32(http.StatusBadGateway)
	switch {
	case r.ctx.Err() != nil:
		return pdp.NewRefusal(http.StatusRequestTimeout, "The call was cancelled.")
	case errors.Is(err, store.ErrUnavailable):
		return r.front.edge.Refusal(r.ctx, err)
	case errors.Is(err, mcpclient.ErrTimeout):
		status = http.StatusGatewayTimeout
	case errors.Is(err, mcpclient.ErrTooManyProcesses):
		status = http.StatusTooManyRequests
	case errors.Is(err, mcpclient.ErrSessionLost):
		status = http.StatusGone
	}
	failure := upstream.ExplainMCP(err)
	r.front.config.Log.WarnContext(r.ctx, "an upstream gave no answer", "upstream", c.upstream.Name, "method", r.method, "error", failure.Loggable())
	return pdp.NewRefusal(status, strings.ToUpper(failure.Message[:1])+failure.Message[1:]+".")
}
