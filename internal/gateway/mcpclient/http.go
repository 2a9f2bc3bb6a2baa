package mcpclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/sleep"
)

// statusError is an HTTP answer that is not a success. answer is the JSON-RPC error in its body, if there is one.
type statusError struct {
	status int
	answer *mcpwire.Message
}

func (e *statusError) Error() string { return fmt.Sprintf("HTTP status %d", e.status) }

// DescribeStatus returns the message for a caller when an upstream answers with an HTTP status that is not a success.
func DescribeStatus(status int) string {
	what := "the upstream answered"
	switch {
	case status < http.StatusBadRequest:
		what = "the upstream answered with a redirect, which is not followed,"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		what = "the upstream refused the gateway's credentials"
	}
	return fmt.Sprintf("%s with HTTP status %d", what, status)
}

func httpFailure(status int, answer *mcpwire.Message) *Error {
	return &Error{
		Message: DescribeStatus(status), Cause: &statusError{status, answer},
		NotRun: status < http.StatusInternalServerError && status != http.StatusRequestTimeout && status != http.StatusSeeOther,
	}
}

// unreachable wraps a failure of the transport. A request was certainly not sent if its connection was never made.
func unreachable(err error) *Error {
	if worded, ok := errors.AsType[*Error](err); ok {
		return worded
	}
	failure, _ := errors.AsType[*net.OpError](err)
	return &Error{Message: "the upstream cannot be reached, or stopped answering", Cause: err, NotRun: failure != nil && failure.Op == "dial"}
}

// do makes one HTTP request in the session. It returns only a successful response.
func (s *Session) do(ctx context.Context, method string, body []byte, header http.Header) (*http.Response, error) {
	config := s.server.config.Load()
	req, err := http.NewRequestWithContext(ctx, method, config.URL, bytes.NewReader(body))
	if err != nil {
		return nil, notRun(err)
	}
	if header != nil {
		req.Header = header.Clone()
	}
	if body == nil {
		req.Header["Accept"] = []string{"text/event-stream"}
	} else {
		req.Header["Accept"], req.Header["Content-Type"] = []string{"application/json, text/event-stream"}, []string{"application/json"}
	}
	if s.version != "" {
		req.Header[mcpwire.HeaderVersion] = []string{s.version}
	}
	if id := s.remoteID(); id != "" {
		req.Header[mcpwire.HeaderSession] = []string{id}
	}
	res, err := config.Transport.RoundTrip(req)
	if err != nil {
		return nil, unreachable(err)
	}
	if res.StatusCode < http.StatusMultipleChoices {
		return res, nil
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(res.Body, 64<<10))
	answer, _ := mcpwire.ParseMessage(text)
	return nil, httpFailure(res.StatusCode, answer)
}

// post sends a message, and gives receive each message in the response.
func (s *Session) post(ctx context.Context, message *mcpwire.Message, header http.Header, receive func(*mcpwire.Message)) error {
	res, err := s.do(ctx, http.MethodPost, message.Line(), header)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if id := res.Header.Get(mcpwire.HeaderSession); id != "" && message.Method == "initialize" {
		s.id.Store(&id)
	}
	switch {
	case !message.IsRequest():
		_, _ = io.CopyN(io.Discard, res.Body, 4<<10) // A response that has been read leaves its connection for the next request.
		return nil
	case isEventStream(res):
		return readEvents(res.Body, receive)
	}
	text, err := readBody(res)
	if err != nil {
		return unreachable(err)
	}
	answer, err := mcpwire.ParseMessage(text)
	if err != nil {
		return unreadable(err)
	}
	receive(answer)
	return nil
}

func isEventStream(res *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(res.Header.Get("Content-Type")), "text/event-stream")
}

// readBody reads a response's body. It allocates once if the length is known.
func readBody(res *http.Response) ([]byte, error) {
	const maxPreallocated = 8 << 20
	if res.ContentLength < 0 || res.ContentLength > maxPreallocated {
		return io.ReadAll(res.Body)
	}
	body := bytes.NewBuffer(make([]byte, 0, res.ContentLength+bytes.MinRead))
	_, err := body.ReadFrom(res.Body)
	return body.Bytes(), err
}

// streamEnd is how an event stream ended, with what is needed to resume it.
type streamEnd struct {
	cause  error
	lastID string
	retry  time.Duration
}

func (e *streamEnd) Error() string { return "the stream ended: " + e.cause.Error() }

func (e *streamEnd) Unwrap() error { return e.cause }

// readEvents gives receive each message of a stream. Its error is always a *streamEnd.
func readEvents(body io.Reader, receive func(*mcpwire.Message)) error {
	for events := mcpwire.NewEvents(body); ; {
		data, err := events.Next()
		if err != nil {
			return &streamEnd{err, events.LastID, events.Retry}
		}
		if message, err := mcpwire.ParseMessage(data); err == nil {
			receive(message)
		}
	}
}

// getEvents opens the session's own stream or, given an event's id, resumes the stream which had that event.
func (s *Session) getEvents(ctx context.Context, after string, opened func(), receive func(*mcpwire.Message)) error {
	header := http.Header{}
	if after != "" {
		header.Set("Last-Event-Id", after)
	}
	res, err := s.do(ctx, http.MethodGet, nil, header)
	if err != nil {
		return err
	}
	opened()
	defer res.Body.Close()
	if !isEventStream(res) {
		return httpFailure(http.StatusMethodNotAllowed, nil)
	}
	return readEvents(res.Body, receive)
}

// lingerAfterAnswer is how long a server has to end a stream that it has answered on. Its connection is then dropped.
const lingerAfterAnswer = time.Second

// exchange sends x's request and reads until it is answered. The request is sent again only if the server has said
// that it does not know the session, and the caller has already been told of that.
func (s *Session) exchange(x *Exchange, message *mcpwire.Message, header http.Header) error {
	var linger *time.Timer
	receive := func(message *mcpwire.Message) {
		s.receive(message, x)
		if linger == nil && x.ended() {
			linger = time.AfterFunc(lingerAfterAnswer, x.cancel)
		}
	}
	defer func() {
		if linger != nil {
			linger.Stop()
		}
	}()
	id := s.remoteID()
	err := s.post(x.ctx, message, header, receive)
	if id != "" && s.isUnknownSession(x.ctx, err) {
		if !s.server.recoverSession(x.ctx, x.client, s, id) {
			x.finish(nil, ErrSessionLost)
			s.end(ErrSessionLost)
			return nil
		}
		err = s.post(x.ctx, message, header, receive)
	}
	if failure, ok := errors.AsType[*statusError](err); ok && failure.isAnswer() {
		x.finish(failure.answer, nil)
	}
	// A server may end a stream early and expect the client to come back for the rest.
	for lastID := ""; !x.ended(); {
		end, ok := errors.AsType[*streamEnd](err)
		if !ok {
			break
		}
		if _, dropped := errors.AsType[net.Error](end); !dropped && !errors.Is(end, io.EOF) && !errors.Is(end, io.ErrUnexpectedEOF) {
			break // An event that was too long would only come again.
		}
		lastID = cmp.Or(end.lastID, lastID)
		if lastID == "" || s.Stateless() || sleep.For(x.ctx, min(max(end.retry, 100*time.Millisecond), time.Minute)) != nil {
			break
		}
		err = s.getEvents(x.ctx, lastID, func() {}, receive)
		if !errors.As(err, &end) {
			// The server accepted the original request, so this error must not say that the call did not run.
			return &Error{Message: "the upstream stopped answering", Cause: fmt.Errorf("resume its stream: %s", err.Error())}
		}
	}
	switch {
	case x.ended():
		return nil
	case err == nil:
		return unreadable(errors.New("the response does not answer the request"))
	default:
		return unreachable(err)
	}
}

// isAnswer reports whether the server refused the request in MCP's own terms, which the caller should then see.
func (e *statusError) isAnswer() bool {
	return e.answer != nil && e.answer.Error != nil && (e.status == http.StatusBadRequest || e.status == http.StatusNotFound)
}

// isUnknownSession reports whether a failure says that the server does not know the session. The specification has 404 for
// that. Many servers answer 400, which is believed if a ping gets the same.
func (s *Session) isUnknownSession(ctx context.Context, err error) bool {
	status := statusOf(err)
	if status == http.StatusBadRequest {
		ping := &mcpwire.Message{ID: s.server.newID(), Method: "ping"}
		return statusOf(s.post(ctx, ping, nil, func(*mcpwire.Message) {})) == http.StatusBadRequest
	}
	return status == http.StatusNotFound
}

func statusOf(err error) int {
	if failure, ok := errors.AsType[*statusError](err); ok {
		return failure.status
	}
	return 0
}

// deleteRemote asks the server to end a session. A server that cannot be told ends it in its own time.
func (s *Session) deleteRemote(ctx context.Context, id string) {
	if res, err := s.do(ctx, http.MethodDelete, nil, http.Header{mcpwire.HeaderSession: {id}}); err == nil {
		_ = res.Body.Close()
	}
}
