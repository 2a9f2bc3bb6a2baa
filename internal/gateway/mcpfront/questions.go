package mcpfront

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

// answerWindow is how long a client has to answer an upstream's question. The upstream's timeout is usually shorter.
const answerWindow = time.Hour

// question says where the answer to an upstream's request goes. It is sealed into the id that the client is given, so
// the answer may come through any replica.
type question struct {
	Upstream   string         `json:"u"`
	Permission string         `json:"p"`
	ID         jsontext.Value `json:"i"`
	Expires    int64          `json:"e"`
}

// allowQuestion returns the params of an upstream's request for elicitation or sampling as the client may see them, or
// the error with which the upstream is answered. Sampling spends the caller's model, so it is decided like a call.
func (r *request) allowQuestion(c *call, method string, params jsontext.Value) (mcpwire.Object, *mcpwire.Error) {
	switch {
	case method == mcpwire.Elicit && r.client.Capabilities.Get("elicitation") != nil:
	case method == mcpwire.Sample && r.client.Capabilities.Get("sampling") != nil && c.upstream.Sampling != "":
	default:
		return nil, mcpwire.Errorf(mcpwire.CodeMethodNotFound, "the gateway does not pass %.60q on to this client", method)
	}
	passed, refusal := r.inspectIncoming(c, "question", params)
	if refusal == nil && method == mcpwire.Sample {
		d, err := r.front.edge.Gateway.Authorize(r.ctx, r.token, gateway.ProxyCall{
			Upstream: c.upstream, Permission: c.upstream.Sampling, Method: method, Arguments: passed.Without("_meta").JSON(),
		})
		refusal = refusalOf(d)
		if err != nil {
			refusal = r.front.edge.Refusal(r.ctx, err)
		}
	}
	if refusal != nil {
		return nil, refusalError(refusal)
	}
	return passed, nil
}

// ask passes an upstream's request on to a client that has a session, or declines it.
func (r *request) ask(c *call, session *mcpclient.Session, message *mcpwire.Message) {
	params, failure := r.allowQuestion(c, message.Method, message.Params)
	if failure == nil {
		id := mcpwire.JSON(r.seal("question "+r.client.Session, question{
			Upstream: c.upstream.Name, Permission: c.permission, ID: message.ID, Expires: time.Now().Add(answerWindow).Unix(),
		}))
		const mostRemembered = 64
		if c.questions == nil || len(c.questions) == mostRemembered {
			c.questions = map[string]jsontext.Value{}
		}
		c.questions[mcpwire.Key(message.ID)] = id
		if r.reply.send(&mcpwire.Message{ID: id, Method: message.Method, Params: params.JSON()}) {
			return
		}
		failure = mcpwire.Errorf(mcpwire.CodeInternalError, "the client cannot be reached")
	}
	r.decline(c, session, message.ID, failure)
}

// decline answers an upstream's request with an error. If that cannot be sent, the call that asked will time out.
func (r *request) decline(c *call, session *mcpclient.Session, id jsontext.Value, failure *mcpwire.Error) {
	_ = session.Answer(r.asCaller(c.upstream), failure.Answer(id))
}

// passAnswer inspects a client's answer to an upstream's request, and passes it on.
func (r *request) passAnswer(answer *mcpwire.Message) {
	var q question
	var session *mcpclient.Session
	c := &call{}
	id := mcpwire.Object{{Name: "id", Value: answer.ID}}.Text("id")
	if r.unseal("question "+r.client.Session, id, &q) && time.Now().Unix() < q.Expires {
		c.upstream, c.permission = r.front.edge.Catalogue().Upstreams[q.Upstream], q.Permission
	}
	if c.upstream != nil && c.upstream.Server != nil {
		session = c.upstream.Server.Existing(r.asCaller(c.upstream), &r.client)
	}
	if session == nil {
		r.front.refuse(r.reply.w, pdp.NewRefusal(http.StatusBadRequest, "No upstream is waiting for this answer."))
		return
	}
	out := &mcpwire.Message{ID: q.ID, Result: answer.Result, Error: answer.Error}
	part := &out.Result
	if out.Error != nil {
		part = &out.Error
	}
	passed, refusal, err := r.front.config.Screener.Arguments(r.ctx, r.scope(c), "answer", *part)
	*part = passed
	if err != nil {
		refusal = r.front.edge.Refusal(r.ctx, err)
	}
	r.place.EndTurn()
	if refusal != nil {
		r.decline(c, session, q.ID, refusalError(refusal))
	} else if err := session.Answer(r.asCaller(c.upstream), out); err != nil {
		refusal = r.upstreamFailure(c, err)
	}
	if refusal != nil {
		r.front.refuse(r.reply.w, refusal)
		return
	}
	r.reply.w.WriteHeader(http.StatusAccepted)
}
