// Package edge has what the A2A and MCP fronts share: authentication, quotas, the list of skills that a caller is shown,
// and the wording of errors.
package edge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/quota"
)

// Version is the version that the gateway reports in its card and as an MCP server.
const Version = "1"

// Edge holds the dependencies of the A2A and MCP fronts. Every field but Permission is required.
type Edge struct {
	Gateway *gateway.Gateway
	Service *authorize.Service
	// Catalogue and Permission are the Gateway's.
	Catalogue  func() *upstream.Catalogue
	Permission string
	Name       string
	// Audience is the audience that callers' tokens must have.
	Audience string
	// PublicURL is where callers reach the server, with no trailing slash.
	PublicURL string
	// Requests limits how many requests each caller has open. Any of them may be a stream, or wait for its task.
	Requests *quota.Quota
	// Room limits how many large requests are decoded at once. The gateway shares it with the API.
	Room *quota.Room
	// Started is closed once the upstreams have had their time to say what they offer. Callers wait for that, because a
	// client that connects as the server starts would otherwise keep a list that lacks some tools.
	Started chan struct{}
	// Explain returns the HTTP status and the text that a caller may be given for an error, and logs the rest.
	Explain func(ctx context.Context, route string, err error) (status int, text string)
}

// Authenticate returns the holder of the token in an Authorization header's values, or the refusal.
func (e *Edge) Authenticate(ctx context.Context, authorization []string) (*identity.Token, *pdp.Refusal) {
	token, refusal, err := e.Service.AuthenticateToken(ctx, httpwire.BearerToken(authorization), e.Audience)
	switch {
	case err != nil:
		return nil, e.Refusal(ctx, err)
	case token == nil && refusal == nil:
		return nil, pdp.NewRefusal(http.StatusUnauthorized, "The access token was not accepted.")
	case token != nil:
		select {
		case <-e.Started:
		case <-ctx.Done():
		}
	}
	return token, refusal
}

// Enter calls Authenticate, and counts the request against the caller's quota until ctx ends.
func (e *Edge) Enter(ctx context.Context, authorization []string) (*identity.Token, *pdp.Refusal) {
	token, refusal := e.Authenticate(ctx, authorization)
	if refusal != nil {
		return nil, refusal
	}
	share, refusal := e.CountRequest(token)
	if refusal != nil {
		return nil, refusal
	}
	context.AfterFunc(ctx, share.Release)
	return token, nil
}

// CountRequest counts one more open request against a caller, until the share is released.
func (e *Edge) CountRequest(token *identity.Token) (quota.Share, *pdp.Refusal) {
	share, ok := e.Requests.Take(1, token.Subject.GetTenant(), token.Subject.GetId(), token.Actor.GetId())
	if !ok {
		return share, pdp.NewRefusal(http.StatusTooManyRequests,
			fmt.Sprintf("Too many requests are open: a caller may have %d. Try again when one has ended.", e.Requests.Each()))
	}
	return share, nil
}

// Challenge returns the refusal for a skill if a token with another scope would help, and otherwise nil.
func (e *Edge) Challenge(ctx context.Context, token *identity.Token, skill string) *pdp.Refusal {
	refusal, err := e.Gateway.Challenge(ctx, token, skill)
	if err != nil {
		return e.Refusal(ctx, err)
	}
	return refusal
}

// Listed returns the skills that a caller is shown, on either front.
func (e *Edge) Listed(ctx context.Context, token *identity.Token) ([]*upstream.Skill, error) {
	skills, err := e.Gateway.UsableSkills(ctx, token)
	if err != nil {
		return nil, err
	}
	open := make(map[string]bool, len(skills))
	for _, s := range skills {
		open[s.ID] = true
	}
	listed := slices.DeleteFunc(e.Gateway.Published(), func(s *upstream.Skill) bool {
		if s.Advertise != nil {
			return !*s.Advertise
		}
		return !open[s.ID]
	})
	if len(listed) == 0 {
		e.Gateway.NoteEmptyListing(ctx, token)
	}
	return listed, nil
}

// Refusal turns an error into a refusal that is safe to show to a caller.
func (e *Edge) Refusal(ctx context.Context, err error) *pdp.Refusal {
	if isForCaller(err) {
		return pdp.NewRefusal(http.StatusBadRequest, err.Error())
	}
	status, text := e.Explain(ctx, "gateway", err)
	return pdp.NewRefusal(int32(status), text) //nolint:gosec // It is an HTTP status.
}

// Error is like Refusal, but returns one of package a2a's errors.
func (e *Edge) Error(ctx context.Context, err error) error {
	if err == nil || isForCaller(err) {
		return err
	}
	refusal := e.Refusal(ctx, err)
	switch fault.KindOf(err) {
	case fault.InvalidArgument:
		return a2a.NewError(a2a.ErrInvalidParams, refusal.GetDetail())
	case fault.NotFound:
		return a2a.NewError(a2a.ErrTaskNotFound, refusal.GetDetail())
	case fault.FailedPrecondition, fault.ResourceExhausted:
		return a2a.NewError(a2a.ErrUnsupportedOperation, refusal.GetDetail())
	case fault.Unauthenticated, fault.PermissionDenied:
		return a2awire.RefusalError(refusal)
	default:
		return a2a.NewError(a2a.ErrInternalError, refusal.GetDetail())
	}
}

// isForCaller reports whether err was written for the caller. An upstream's error can wrap the same kinds, but was not.
func isForCaller(err error) bool {
	if _, remote := errors.AsType[*upstream.Error](err); remote {
		return false
	}
	_, made := errors.AsType[*a2a.Error](err)
	return made || a2a.ErrorReason(err) != a2a.ErrorReason(a2a.ErrInternalError)
}
