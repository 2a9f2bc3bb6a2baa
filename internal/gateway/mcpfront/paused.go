package mcpfront

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/store"
)

// pausedCall is a call whose upstream has asked a question on the call's own response, as servers did before the
// stateless revision. A stateless client cannot be asked that way, so the client's request is ended while this replica
// keeps the request to the upstream open. The call resumes when the client repeats it.
type pausedCall struct {
	exchange *mcpclient.Exchange
	question jsontext.Value
	// taken tells holdPausedCall that a request has taken the call over.
	taken context.CancelFunc
}

// takePaused returns a paused call to at most one caller.
func (f *Front) takePaused(name string) *pausedCall {
	value, _ := f.paused.LoadAndDelete(name)
	paused, _ := value.(*pausedCall)
	if paused != nil {
		paused.taken()
	}
	return paused
}

// questionKey names the one request in the inputRequests of a paused call.
const questionKey = "question"

// pauseCall puts an upstream's request to a stateless client, and reports whether it did. Otherwise it declines it.
func (r *request) pauseCall(c *call, x *mcpclient.Exchange, message *mcpwire.Message) bool {
	params, failure := r.allowQuestion(c, message.Method, message.Params)
	if failure != nil {
		r.decline(c, x.Session(), message.ID, failure)
		return false
	}
	share, refusal := r.front.edge.CountRequest(r.token)
	if refusal != nil {
		r.decline(c, x.Session(), message.ID, refusalError(refusal))
		return false
	}
	name := rand.Text()
	waiting, taken := context.WithCancel(context.WithoutCancel(r.ctx))
	r.front.paused.Store(name, &pausedCall{exchange: x, question: message.ID, taken: taken})
	posted, later := r.front.config.Store.Watch(waiting, store.Name("answer", name)), *r
	go func() {
		defer share.Release()
		later.holdPausedCall(waiting, c, name, x, posted)
	}()
	r.askForInput(c, round{Name: name, Paused: true}, mcpwire.Object{{Name: questionKey, Value: inputRequest(message.Method, params)}})
	return true
}

// resumeCall gives the upstream the client's answer, and goes on relaying the call.
func (r *request) resumeCall(c *call, name string) {
	answer := c.params.Object("inputResponses").Get(questionKey)
	if answer.Kind() != '{' {
		r.fail(mcpwire.Errorf(mcpwire.CodeInvalidParams, "inputResponses must have the answer to %q", questionKey))
		return
	}
	r.place.EndTurn()
	if paused := r.front.takePaused(name); paused != nil {
		r.resume(c, paused, answer)
	} else {
		r.resumeElsewhere(c, name, answer)
	}
}

func (r *request) resume(c *call, paused *pausedCall, answer jsontext.Value) {
	// If the answer cannot be sent, the call's own failure or its timeout says so.
	_ = paused.exchange.Session().Answer(r.asCaller(c.upstream), &mcpwire.Message{ID: paused.question, Result: answer})
	r.relay(c, paused.exchange)
}

// A repeat that reaches another replica is served by the one that has the call. The two pass the client's answer and
// the gateway's response through the store, encrypted, and each is deleted as it is read.
const (
	// pickUpTimeout is how long the replica that has a call is given to take its answer.
	pickUpTimeout = 3 * time.Second
	// handoffTTL is how long an answer or a response that nobody reads stays in the store.
	handoffTTL = time.Minute
)

func (f *Front) putHandoff(ctx context.Context, key string, text []byte) error {
	_, err := f.config.Store.Commit(ctx, mcpclient.Space, store.Tx{
		Checks: []store.Check{{Key: key}}, Puts: []store.Put{{Key: key, Value: f.box.Seal(key, text), TTL: handoffTTL}}, Notify: []string{key},
	})
	return err
}

// takeHandoff reads and deletes what another replica stored under key, so that at most one caller gets it. It returns nil if
// there is nothing.
func (f *Front) takeHandoff(ctx context.Context, key string) ([]byte, error) {
	stored, err := f.config.Store.Get(ctx, mcpclient.Space, key)
	if err != nil || stored[0].Version == 0 {
		return nil, err
	}
	_, err = f.config.Store.Commit(ctx, mcpclient.Space, store.Tx{Checks: []store.Check{{Key: key, Version: stored[0].Version}}, Deletes: []string{key}})
	if errors.Is(err, store.ErrConflict) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return f.box.Open(key, stored[0].Value)
}

// holdPausedCall waits until a request on this replica takes a paused call. Meanwhile it serves a repeat that has
// reached another replica, and it gives the call up if the client does not come back. r is a copy of the request that
// paused the call.
func (r *request) holdPausedCall(waiting context.Context, c *call, name string, x *mcpclient.Exchange, posted <-chan struct{}) {
	giveUp := time.NewTimer(answerWindow)
	defer giveUp.Stop()
	for ended := x.Done(); ; {
		select {
		case <-waiting.Done():
			return
		case <-ended:
			// A client that comes back soon is still told how the call ended.
			ended = nil
			giveUp.Reset(handoffTTL)
		case <-giveUp.C:
			if r.front.takePaused(name) != nil {
				x.Close()
			}
		case <-posted:
			answer, _ := r.front.takeHandoff(waiting, store.Name("answer", name)) // After an error, the sender withdraws the answer.
			if answer == nil {
				continue
			}
			response := new(bufferedResponse)
			r.ctx, r.reply = context.WithoutCancel(waiting), reply{w: response}
			if paused := r.front.takePaused(name); paused != nil {
				r.resume(c, paused, answer)
			} else {
				r.refuse(notWaiting())
			}
			if err := r.front.putHandoff(r.ctx, store.Name("response", name), response.Bytes()); err != nil {
				r.front.config.Log.WarnContext(r.ctx, "a call's response could not be passed to the replica that waits for it", "error", err)
			}
		}
	}
}

// bufferedResponse keeps the body of a response.
type bufferedResponse struct{ bytes.Buffer }

func (*bufferedResponse) Header() http.Header { return http.Header{} }

func (*bufferedResponse) WriteHeader(int) {}

func notWaiting() *pdp.Refusal {
	return pdp.NewRefusal(http.StatusGone, "The call that asked for this input is no longer waiting: it has been answered, "+
		"it has timed out, or its replica has stopped. The input was not passed on.")
}

// resumeElsewhere has the replica that holds a paused call serve this request. Progress is not passed on.
func (r *request) resumeElsewhere(c *call, name string, answer jsontext.Value) {
	answerKey, responseKey := store.Name("answer", name), store.Name("response", name)
	posted := r.front.config.Store.Watch(r.ctx, responseKey)
	if err := r.front.putHandoff(r.ctx, answerKey, answer); err != nil {
		r.refuse(pdp.NewRefusal(http.StatusServiceUnavailable, "The input may or may not have been passed on, because the gateway's store could not take it."))
		return
	}
	pickUp, giveUp, keepAlive := time.After(pickUpTimeout), time.After(answerWindow), time.NewTicker(keepAliveEvery)
	defer keepAlive.Stop()
	for {
		select {
		case <-pickUp:
			if unread, _ := r.front.takeHandoff(r.ctx, answerKey); unread != nil {
				r.refuse(notWaiting())
				return
			}
		case <-keepAlive.C:
			r.reply.keepAlive()
		case <-posted:
		case <-giveUp:
			r.refuse(pdp.NewRefusal(http.StatusGatewayTimeout, "The replica that has the call did not answer. The call may or may not have run."))
			return
		case <-r.ctx.Done():
			r.refuse(r.upstreamFailure(c, r.ctx.Err()))
			return
		}
		// After an error, the next keep-alive looks again.
		if text, _ := r.front.takeHandoff(r.ctx, responseKey); text != nil {
			if response, err := mcpwire.ParseMessage(text); err == nil {
				response.ID = r.id
				r.reply.end(http.StatusOK, response)
				return
			}
		}
	}
}
