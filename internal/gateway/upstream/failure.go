package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

var errTooLong = errors.New("the answer is too long")

// call is one use of an SDK. The SDKs turn HTTP failures into text, so the link records the latest one here as a typed error.
type call struct {
	httpFailure atomic.Pointer[Error]
}

type callKey struct{}

func trackCall(ctx context.Context) (context.Context, *call) {
	c := new(call)
	return context.WithValue(ctx, callKey{}, c), c
}

// recordHTTPFailure records the result of the latest request under ctx. A nil err clears an earlier failure.
func recordHTTPFailure(ctx context.Context, err *Error) {
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		c.httpFailure.Store(err)
	}
}

// failure translates an SDK's error, which may be nil, into an *Error or that of the caller's ctx.
func (c *call) failure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if own, ok := errors.AsType[*Error](err); ok {
		return own
	}
	failed := &Error{Message: "the upstream's answer does not follow the protocol", Cause: err}
	switch said, httpFailure := protocolErrorText(err), c.httpFailure.Load(); {
	case httpFailure != nil && (said == "" || httpFailure.Retryable || httpFailure.Cause != nil):
		failed.Message, failed.Retryable, failed.Cause = httpFailure.Message, httpFailure.Retryable, errors.Join(err, httpFailure.Cause)
	case said != "":
		failed.Message = "the upstream answered: " + excerpt(said)
	case errors.Is(err, context.DeadlineExceeded):
		return unreachable(err)
	}
	return failed
}

// protocolErrorText returns the text of the protocol error that an upstream sent, if it sent one. The SDK also makes such errors
// from HTTP statuses, with the whole page, which may be a proxy's and name addresses. Only their text tells them apart.
func protocolErrorText(err error) string {
	if said, ok := errors.AsType[*a2a.Error](err); ok && !strings.HasPrefix(said.Error(), "unexpected HTTP status") {
		return said.Error()
	}
	return ""
}

// errorForOperator returns the recorded HTTP failure with its cause, which may name addresses, or else err.
func (c *call) errorForOperator(err error) error {
	if httpFailure := c.httpFailure.Load(); httpFailure != nil && httpFailure.Cause != nil {
		return fmt.Errorf("%w: %w", httpFailure, httpFailure.Cause)
	} else if httpFailure != nil {
		return httpFailure
	}
	return err
}

func unreachable(err error) *Error {
	if own, ok := errors.AsType[*Error](err); ok {
		return own
	}
	return &Error{Message: "the upstream cannot be reached, or stopped answering", Cause: err, Retryable: true}
}

// statusError returns nil for a success.
func statusError(status int) *Error {
	if status < http.StatusMultipleChoices {
		return nil
	}
	return &Error{
		Message:   mcpclient.DescribeStatus(status),
		Retryable: status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout,
	}
}

func delegationError(err error) *Error {
	failed := &Error{Message: "the call cannot be delegated to the upstream", Cause: err}
	if kind := fault.KindOf(err); kind == fault.Unauthenticated || kind == fault.FailedPrecondition {
		failed.Message += ": " + err.Error()
	}
	return failed
}

// excerpt bounds text that an upstream wrote. Secrets go first, since one that has been cut is no longer recognised.
func excerpt(text string) string {
	const most = 500
	text = inspect.Redact(text)
	if len(text) > most {
		text = text[:most] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// recoverPanic turns a panic into an error. The SDKs trust their peer not to send null, and one upstream must not be able to
// end the process.
func recoverPanic(decode func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the answer cannot be decoded: %v", cause)
		}
	}()
	return decode()
}
