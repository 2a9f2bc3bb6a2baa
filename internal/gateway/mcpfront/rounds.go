package mcpfront

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/store"
)

// round is the state of a call that has asked a stateless client for input. That client answers by repeating the call,
// with the round sealed in its requestState. The repeat is the same call, so it spends no second approval or budget.
type round struct {
	Name    string `json:"n"`
	Expires int64  `json:"e"`
	// Paused says that the upstream is still working on the first request, which one replica holds open.
	Paused bool `json:"p,omitzero"`
	// State is the upstream's own requestState, if it gave one.
	State    jsontext.Value `json:"s,omitzero"`
	Decision string         `json:"d"`
	// SpentUnder is empty unless the grant used an approval or a budget.
	SpentUnder string `json:"c,omitzero"`
}

// roundPurpose binds a round to the call that it came from.
func (r *request) roundPurpose() string {
	digest := sha256.New()
	for _, name := range []string{"name", "uri", "arguments"} {
		digest.Write(r.params.Get(name))
		digest.Write([]byte{0})
	}
	return store.Name("round", r.method, string(digest.Sum(nil)))
}

// authorityDigest returns a digest of the policy's revision, the call's permission and what the token says of the caller.
func (r *request) authorityDigest(c *call, revision string) string {
	parts := []string{revision, c.permission, strconv.FormatBool(r.token.Standing), strconv.FormatBool(r.token.Delegation == nil)}
	delegation := proto.CloneOf(r.token.Delegation)
	if delegation != nil {
		delegation.ExpiresAt = nil // A client may refresh its token while a person answers.
	}
	for _, message := range []proto.Message{r.token.Subject, r.token.Actor, delegation} {
		text, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
		if err != nil {
			return rand.Text() // It matches no other, so a repeat is decided again.
		}
		parts = append(parts, string(text))
	}
	digest := sha256.Sum256([]byte(store.Name("authority", parts...)))
	return hex.EncodeToString(digest[:])
}

// askForInput answers a call with the requests that the client must fulfil before it repeats the call.
func (r *request) askForInput(c *call, next round, requests mcpwire.Object) {
	next.Expires, next.Decision, next.SpentUnder = time.Now().Add(answerWindow).Unix(), c.decision, c.spentUnder
	result := mcpwire.Object{{Name: "resultType", Value: jsontext.Value(`"input_required"`)}}
	if len(requests) > 0 {
		result = result.With("inputRequests", requests.JSON())
	}
	r.succeed(result.With("requestState", mcpwire.JSON(r.seal(r.roundPurpose(), next))))
}

func inputRequest(method string, params mcpwire.Object) jsontext.Value {
	return mcpwire.Object{{Name: "method", Value: mcpwire.JSON(method)}, {Name: "params", Value: params.JSON()}}.JSON()
}

// passInputRequired passes on the result with which a stateless upstream asks for input.
func (r *request) passInputRequired(c *call, result mcpwire.Object) {
	var failure *mcpwire.Error
	if !r.client.Stateless() {
		failure = mcpwire.Errorf(0, "only a client of MCP %s can give it to this upstream", mcpwire.Stateless)
	}
	requests := result.Object("inputRequests")
	for i := 0; failure == nil && i < len(requests); i++ {
		asked, _ := mcpwire.ParseObject(requests[i].Value)
		var params mcpwire.Object
		params, failure = r.allowQuestion(c, asked.Text("method"), asked.Object("params").JSON())
		requests[i].Value = inputRequest(asked.Text("method"), params)
	}
	if failure != nil {
		r.reportOutcome(c, false)
		r.refuse(pdp.NewRefusal(http.StatusForbidden, "The upstream asked for input, and the call ended without it: "+failure.Message))
		return
	}
	r.askForInput(c, round{Name: rand.Text(), State: result.Get("requestState")}, requests)
}

// continueCall takes the repeat of a call that asked for input.
func (r *request) continueCall(c *call) {
	var last round
	if !r.client.Stateless() || !r.unseal(r.roundPurpose(), r.params.Text("requestState"), &last) || time.Now().Unix() >= last.Expires {
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "requestState has expired, or is not one that the gateway gave for this call"))
		return
	}
	c.decision, c.spentUnder = last.Decision, last.SpentUnder
	if responses := r.params.Get("inputResponses"); responses != nil {
		c.params = c.params.With("inputResponses", responses)
	}
	if !r.inspectParams(c) {
		return
	}
	if last.Paused {
		r.resumeCall(c, last.Name)
		return
	}
	if last.State != nil {
		c.params = c.params.With("requestState", last.State)
	}
	// The upstream runs a repeat as a new request, so the first grant covers it only if the policy and the caller are
	// unchanged.
	covered := last.SpentUnder == r.authorityDigest(c, r.front.edge.Service.Policy().Revision)
	if r.checkSession(c) && (covered && r.useOnce(last) || !covered && r.authorize(c)) {
		r.send(c)
	}
}

// useOnce keeps a round from being sent twice, which would run a call again on one approval or one charge.
func (r *request) useOnce(last round) bool {
	key := store.Name("round", last.Name)
	_, err := r.front.config.Store.Commit(r.ctx, mcpclient.Space, store.Tx{
		Checks: []store.Check{{Key: key}}, Puts: []store.Put{{Key: key, Value: []byte{1}, TTL: 2 * answerWindow}},
	})
	if errors.Is(err, store.ErrConflict) {
		return r.continueUnlessRefused(pdp.NewRefusal(http.StatusConflict, "This requestState has been used. Make the call again without it."), nil)
	}
	return r.continueUnlessRefused(nil, err)
}
