package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"runtime/debug"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// translate turns err into the error that the caller gets. Only a fault's text, or the transport's own, leaves the server.
func (s *Server) translate(ctx context.Context, route string, err error) *connect.Error {
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return connect.NewError(codeOf(f.Kind), f.Message)
	}
	switch {
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		return connect.NewError(connect.CodeCanceled, "the call was cancelled")
	case errors.Is(err, audit.ErrUnwritable):
		s.outages.Do(func() { s.config.Log.ErrorContext(ctx, "nothing is decided, as nothing can be recorded", "error", err) })
		return connect.NewError(connect.CodeUnavailable, "the audit journal is full or cannot be written, so nothing was granted")
	case errors.Is(err, store.ErrUnavailable):
		// During an outage every call may fail, so at most one failure a second is logged.
		s.outages.Do(func() { s.config.Log.WarnContext(ctx, "the store cannot be reached", "error", err) })
		if changesState(route) {
			return connect.NewError(connect.CodeUnavailable, "the store cannot be reached, so the change may or may not have been made; try again")
		}
		return connect.NewError(connect.CodeUnavailable, "the store cannot be reached, so nothing was granted; try again")
	case errors.Is(err, secret.ErrSealed):
		s.config.Log.ErrorContext(ctx, "a secret is missing", "route", route, "error", err)
		return connect.NewError(connect.CodeFailedPrecondition,
			"an approval is stored under a secret that this server lacks; its operator must add that secret to old_secret_files")
	case errors.Is(err, context.DeadlineExceeded):
		return connect.NewError(connect.CodeDeadlineExceeded, "the call ran out of time")
	case errors.Is(err, context.Canceled):
		return connect.NewError(connect.CodeUnavailable, "the server is stopping; try again")
	}
	if transport, ok := errors.AsType[*connect.Error](err); ok && !transport.IsRemote() {
		return transport
	}
	s.config.Log.ErrorContext(ctx, "a call failed", "route", route, "error", err)
	return connect.NewError(connect.CodeInternal, "the server failed, and its log says why")
}

// changesState reports whether a call takes effect through the store alone, so that an unconfirmed commit can still act.
// An approval that was stored, for example, lets a gateway's task go on.
func changesState(route string) bool {
	return slices.Contains([]string{"ResolveApproval", "CancelApproval", "Revoke", "LiftRevocation", "ReportOutcome"}, path.Base(route))
}

func panicked(cause any) error {
	return fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
}

func codeOf(kind fault.Kind) connect.Code {
	switch kind {
	case fault.InvalidArgument:
		return connect.CodeInvalidArgument
	case fault.Unauthenticated:
		return connect.CodeUnauthenticated
	case fault.PermissionDenied:
		return connect.CodePermissionDenied
	case fault.NotFound:
		return connect.CodeNotFound
	case fault.FailedPrecondition:
		return connect.CodeFailedPrecondition
	case fault.ResourceExhausted, fault.Overloaded:
		return connect.CodeResourceExhausted
	case fault.Unavailable:
		return connect.CodeUnavailable
	default:
		return connect.CodeInternal
	}
}

// statusOf is the status that a plain HTTP route answers with.
func statusOf(code connect.Code) int {
	switch code {
	case connect.CodeInvalidArgument, connect.CodeFailedPrecondition:
		return http.StatusBadRequest
	case connect.CodeUnauthenticated:
		return http.StatusUnauthorized
	case connect.CodePermissionDenied:
		return http.StatusForbidden
	case connect.CodeNotFound:
		return http.StatusNotFound
	case connect.CodeResourceExhausted:
		return http.StatusRequestEntityTooLarge
	case connect.CodeUnavailable, connect.CodeCanceled, connect.CodeDeadlineExceeded:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
