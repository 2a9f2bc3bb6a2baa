package pdp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cenkalti/backoff/v7"
)

// retryWindow is well inside the 60 s for which the PDP remembers a request id. A later retry could spend twice.
const retryWindow = 30 * time.Second

// call makes an RPC within the client's timeout, and makes it again while the PDP is unavailable.
func call[Req, Res any](ctx context.Context, c *Client, rpc func(context.Context, Req) (Res, error), req Req) (Res, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return retry(ctx, func() (Res, error) {
		res, err := rpc(ctx, req)
		if err != nil && !unavailable(err) {
			return res, backoff.Permanent(err)
		}
		return res, err
	}, backoff.WithMaxTries(c.retries+1), backoff.WithMaxElapsedTime(retryWindow))
}

// retry runs attempt with growing pauses. When ctx ends first, the error also says why the last attempt failed.
func retry[T any](ctx context.Context, attempt func() (T, error), options ...backoff.RetryOption) (T, error) {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 2 * time.Second,
	}
	var last error
	remember := backoff.WithNotify(func(err error, _ time.Duration) { last = err })
	res, err := backoff.Retry(ctx, attempt, append(options, backoff.WithBackOff(pauses), remember)...)
	stopped := backoff.AsRetryError(err)
	switch {
	case err == nil:
		return res, nil
	case ctx.Err() != nil && unavailable(last):
		return res, fmt.Errorf("pdp: %w, after %w", ctx.Err(), last)
	case errors.Is(stopped.Cause, context.Cause(ctx)):
		return res, fmt.Errorf("pdp: %w", stopped.Cause)
	default:
		return res, fmt.Errorf("pdp: %w", stopped.LastErr)
	}
}

// unavailable reports whether the PDP said so or could not be heard. Connect gives other codes to a connection that
// breaks in the middle of an answer.
func unavailable(err error) bool {
	_, broken := errors.AsType[*net.OpError](err)
	return broken || errors.Is(err, io.ErrUnexpectedEOF) || connect.CodeOf(err) == connect.CodeUnavailable
}
