package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

// Request is one request for a server, in the revision of the client that made it.
type Request struct {
	// ID is the client's own id for the request, if it has one.
	ID     jsontext.Value
	Method string
	Params mcpwire.Object
	// InputSchema is that of the tool that is called, which says what to repeat in HTTP headers.
	InputSchema jsontext.Value
}

// Exchange is one request that is under way. It must be closed.
type Exchange struct {
	session *Session
	client  *Client
	// ctx has the caller's credentials, and ends with the Exchange.
	ctx    context.Context
	cancel context.CancelFunc
	began  time.Time
	// id and token are the request's id and progress token as the server knows them. callersToken is the caller's own.
	id, token, callersToken jsontext.Value
	// relays says that someone reads Messages, and listens that the request is a subscriptions/listen.
	relays, listens bool
	timeout         time.Duration
	timer           *time.Timer

	messages chan *mcpwire.Message
	finished sync.Once
	done     chan struct{}
	response *mcpwire.Message
	err      error
}

const (
	// maxWaiting is how many notifications wait for a slow caller before later ones are dropped.
	maxWaiting = 256
	// maxWaitingBytes shortens the queue for large messages: a message is dropped if its size times the queue's length exceeds
	// this.
	maxWaitingBytes = 4 << 20
)

// Start sends a request, once, and returns without waiting for the answer. The Exchange outlives ctx.
func (s *Session) Start(ctx context.Context, client *Client, request Request) *Exchange {
	return s.start(ctx, client, request, true)
}

// Call sends a request and returns its result. An error that the server answered with is a *mcpwire.Error, and holds
// text that has not been inspected. Anything else that the server sends meanwhile is declined.
func (s *Session) Call(ctx context.Context, client *Client, request Request) (mcpwire.Object, error) {
	x := s.start(ctx, client, request, false)
	defer x.Close()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-x.done:
	}
	if x.err != nil {
		return nil, x.err
	}
	if x.response.Error != nil {
		return nil, mcpwire.ParseError(x.response.Error)
	}
	result, err := mcpwire.ParseObject(x.response.Result)
	if err != nil {
		return nil, unreadable(err)
	}
	return result, nil
}

func unreadable(cause error) *Error {
	return &Error{Message: "the upstream's answer does not follow the protocol", Cause: cause}
}

func (s *Session) start(ctx context.Context, client *Client, request Request, relays bool) *Exchange {
	config := s.server.config.Load()
	x := &Exchange{
		session: s, client: client, began: time.Now(), relays: relays, listens: request.Method == mcpwire.Listen, timeout: config.Timeout, done: make(chan struct{}),
	}
	x.ctx, x.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if relays {
		x.messages = make(chan *mcpwire.Message, maxWaiting)
	}
	if !x.listens {
		s.server.active.Add(1)
		x.timer = time.AfterFunc(x.timeout, func() {
			x.finish(nil, &Error{Message: fmt.Sprintf("the upstream made no progress for %s, which is its timeout, so the call was cancelled", x.timeout), Cause: ErrTimeout})
			x.cancel()
		})
	}
	if request.Method == mcpwire.Subscribe {
		s.subscribed.Store(true)
	}
	meta := request.Params.Object("_meta")
	x.callersToken = meta.Get(mcpwire.MetaProgressToken)
	s.register(x, client, request.ID)
	message := &mcpwire.Message{ID: x.id, Method: request.Method}
	if params := s.withMeta(request.Params, meta, client, x.token); len(params) > 0 {
		message.Params = params.JSON()
	}
	var header http.Header
	if s.Stateless() && s.process == nil {
		header = http.Header{}
		mcpwire.SetHeaders(header, request.Method, request.Params, request.InputSchema)
	}
	go x.run(message, header, relays && len(config.capabilities(client)) > 0)
	return x
}

// register chooses the id and the progress token that the server will see. The caller's own are kept where no other
// client could have chosen the same, which also lets any replica pass on the client's cancellation.
func (s *Session) register(x *Exchange, client *Client, callersID jsontext.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls, s.progress = map[string]*Exchange{}, map[string]*Exchange{}
	}
	x.id = callersID
	ownSession := client.Session != "" && s.remoteID() != ""
	mayCollide := !ownSession && (!s.Stateless() || s.process != nil)
	if !isPlainID(x.id) || mayCollide || s.calls[mcpwire.Key(x.id)] != nil {
		x.id = s.server.newID()
	}
	s.calls[mcpwire.Key(x.id)] = x
	x.token = x.callersToken
	if x.token != nil {
		if s.server.Shared() || s.progress[mcpwire.Key(x.token)] != nil {
			x.token = s.server.newID()
		}
		s.progress[mcpwire.Key(x.token)] = x
	}
	if s.key != (sessionKey{}) {
		s.credentials = context.WithoutCancel(x.ctx)
		s.touch()
	}
}

// isPlainID reports whether a caller's id may go to a server as it is. An id is not inspected, so it must be short, and
// a server must be able to repeat it exactly, which JavaScript cannot do for 1.0 or for an integer past 2^53.
func isPlainID(id jsontext.Value) bool {
	if id.Kind() == '"' {
		return len(id) <= 128
	}
	_, err := strconv.ParseUint(string(id), 10, 53)
	return err == nil
}

// withMeta returns params with their _meta in the session's revision.
func (s *Session) withMeta(params, meta mcpwire.Object, client *Client, token jsontext.Value) mcpwire.Object {
	if token != nil {
		meta = meta.With(mcpwire.MetaProgressToken, token)
	}
	if s.Stateless() {
		var capabilities mcpwire.Object
		if client.Stateless() { // Any other client could not answer the server's questions.
			capabilities = s.server.config.Load().capabilities(client)
		}
		meta = meta.With(mcpwire.MetaVersion, mcpwire.JSON(mcpwire.Stateless)).With(mcpwire.MetaCapabilities, capabilities.JSON())
		if meta.Get(mcpwire.MetaClientInfo) == nil && (client.Info != nil || !client.Stateless()) {
			meta = meta.With(mcpwire.MetaClientInfo, client.info())
		}
		return params.With("_meta", meta.JSON())
	}
	if len(meta) == 0 {
		return params
	}
	meta = meta.Without(mcpwire.MetaVersion, mcpwire.MetaCapabilities, mcpwire.MetaClientInfo, mcpwire.MetaLogLevel)
	if len(meta) == 0 {
		return params.Without("_meta")
	}
	return params.With("_meta", meta.JSON())
}

// run sends the request, and tells the server if the Exchange is closed, times out or breaks off before it is answered.
func (x *Exchange) run(message *mcpwire.Message, header http.Header, mayBeAsked bool) {
	s := x.session
	defer x.cancel()
	defer context.AfterFunc(s.life, func() {
		x.finish(nil, stopped(context.Cause(s.life)))
		x.cancel()
	})()
	if mayBeAsked {
		defer s.holdStream(x.ctx)()
	}
	var err error
	if s.process != nil {
		err = s.process.write(x.ctx, message)
	} else {
		err = s.exchange(x, message, header)
	}
	if err != nil && x.ctx.Err() == nil {
		x.finish(nil, err)
		if failure, ok := errors.AsType[*Error](err); ok && failure.NotRun {
			return
		}
	}
	method := message.Method
	<-x.done
	// In the stateless revision over HTTP, closing the response is the cancellation. A handshake is never cancelled.
	if x.response == nil && s.life.Err() == nil && method != "initialize" && (s.process != nil || s.remoteID() != "") {
		s.cancel(context.WithoutCancel(x.ctx), x.id)
	}
}

// cancel tells the server that a request is no longer wanted. If that fails, there is nobody left to tell.
func (s *Session) cancel(ctx context.Context, id jsontext.Value) {
	_ = s.send(ctx, &mcpwire.Message{Method: mcpwire.Cancelled, Params: mcpwire.Object{{Name: "requestId", Value: id}}.JSON()})
}

// stopped returns the failure of a call that was under way when its session ended.
func stopped(cause error) error {
	failure, ok := errors.AsType[*Error](cause)
	switch {
	case !ok:
		return errStopped
	case failure.NotRun: // NotRun is true of the call that found the session gone, but this call may have run.
		return &Error{Message: failure.Message, Cause: failure}
	default:
		return failure
	}
}

// deliver hands the caller a notification or a request of the server's, and reports whether there was room for it.
func (x *Exchange) deliver(message *mcpwire.Message) bool {
	if len(x.messages)*len(message.Params) > maxWaitingBytes {
		return false
	}
	select {
	case x.messages <- message:
		return true
	default:
		return false
	}
}

// finish ends the Exchange with a response or a failure. Only the first call counts.
func (x *Exchange) finish(response *mcpwire.Message, err error) {
	x.finished.Do(func() {
		s := x.session
		s.mu.Lock()
		delete(s.calls, mcpwire.Key(x.id))
		delete(s.progress, mcpwire.Key(x.token))
		s.mu.Unlock()
		if !x.listens {
			s.touch()
			s.server.active.Add(-1)
		}
		x.response, x.err = response, err
		close(x.done)
	})
}

// Session returns the session that the request was sent in.
func (x *Exchange) Session() *Session { return x.session }

// Messages yields the notifications and requests that the server sends for this request. Some may still be waiting
// when Done is closed.
func (x *Exchange) Messages() <-chan *mcpwire.Message { return x.messages }

// Done is closed once Response has something to return.
func (x *Exchange) Done() <-chan struct{} { return x.done }

// Response returns the server's response, or why there is none.
func (x *Exchange) Response() (*mcpwire.Message, error) {
	<-x.done
	return x.response, x.err
}

// progressed starts the upstream's timeout again.
func (x *Exchange) progressed() {
	if x.timer != nil && !x.ended() {
		x.timer.Reset(x.timeout)
	}
}

// Close releases the Exchange, and cancels the request if it has not been answered.
func (x *Exchange) Close() {
	x.finish(nil, context.Canceled)
	if x.timer != nil {
		x.timer.Stop()
	}
	// An answered request is ended by its own goroutine, which keeps the HTTP connection for the next request.
	if x.response == nil {
		x.cancel()
	}
}

func (x *Exchange) ended() bool {
	select {
	case <-x.done:
		return true
	default:
		return false
	}
}
