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
	"github.com/agentpdp/agentpdp/internal/inspect"
)

var errTooLong = errors.New("the answer is too long")

// call is one use of an SDK. The SDKs turn HTTP's failures into text, so the link notes the latest one here.
type call struct {
	noted atomic.Pointer[Error]
}

type callKey struct{}

func begin(ctx context.Context) (context.Context, *call) {
	c := new(call)
	return context.WithValue(ctx, callKey{}, c), c
}

// note records how the latest request under ctx went. It went well if err is nil.
func note(ctx context.Context, err *Error) {
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		c.noted.Store(err)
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
	switch said, noted := quoted(err), c.noted.Load(); {
	case noted != nil && (said == "" || noted.Passing || noted.Cause != nil):
		failed.Message, failed.Passing, failed.Cause = noted.Message, noted.Passing, errors.Join(err, noted.Cause)
	case said != "":
		failed.Message = "the upstream answered: " + excerpt(said)
	case errors.Is(err, context.DeadlineExceeded):
		return unreachable(err)
	}
	return failed
}

// quoted returns the text of the protocol error that an upstream sent, if it sent one. The SDK also makes such errors
// of HTTP's, and puts in the whole page, which may be a proxy's and name addresses.
func quoted(err error) string {
	if said, ok := errors.AsType[*a2a.Error](err); ok && !strings.HasPrefix(said.Error(), "unexpected HTTP status") {
		return said.Error()
	}
	return ""
}

// explained is failure for an operator, who may see addresses.
func (c *call) explained(err error) error {
	if noted := c.noted.Load(); noted != nil && noted.Cause != nil {
		return fmt.Errorf("%w: %w", noted, noted.Cause)
	} else if noted != nil {
		return noted
	}
	return err
}

func unreachable(err error) *Error {
	if own, ok := errors.AsType[*Error](err); ok {
		return own
	}
	return &Error{Message: "the upstream cannot be reached, or stopped answering", Cause: err, Passing: true}
}

// statusError returns nil for a success.
func statusError(status int) *Error {
	what := "the upstream answered"
	switch {
	case status < http.StatusMultipleChoices:
		return nil
	case status < http.StatusBadRequest:
		what = "the upstream answered with a redirect, which is not followed,"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		what = "the upstream refused the gateway's credentials"
	}
	return &Error{
		Message: fmt.Sprintf("%s with HTTP status %d", what, status),
		Passing: status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout,
	}
}

func undelegated(err error) *Error {
	failed := &Error{Message: "the call cannot be delegated to the upstream", Cause: err}
	if kind := fault.KindOf(err); kind == fault.Unauthenticated || kind == fault.FailedPrecondition {
		failed.Message += ": " + err.Error()
	}
	return failed
}

// excerpt bounds text that an upstream wrote. Secrets go first, since one that has been cut is no longer recognised.
func excerpt(text string) string {
	const most = 500
	if text = inspect.Redact(text); len(text) > most {
		text = text[:most] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// safely turns a panic into an error. The SDKs trust their peer not to send null, and one upstream must not be able to
// end the process.
func safely(decode func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the answer cannot be decoded: %v", cause)
		}
	}()
	return decode()
}
