package pdp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cenkalti/backoff/v7"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

// expiryGrace is how long past an approval's expiry a guard waits for a PDP that does not answer.
const expiryGrace = time.Minute

// Guard decides on calls from remote callers. Give it to an adapter (pdpa2a, pdpmcp, pdphttp); its methods are for
// writing another. They return a refusal in place of an error, as that may be shown to the caller, and log the cause.
type Guard struct {
	Client *Client
	// OnDecision, if set, hears each decision, on the caller's path. It must not change it.
	OnDecision func(context.Context, *Decision)
	// Log is slog.Default() if nil.
	Log *slog.Logger

	reports sync.WaitGroup
}

// Action is what guards one skill, tool or route.
type Action struct {
	Permission string
	// Load is nil for a collection action.
	Load Loader
}

// A Loader returns the instance that the arguments name, in a form that [Object] takes, or nil if there is none. It runs
// only for valid arguments from a caller who could hold the permission. Its error is logged, and never shown.
type Loader func(ctx context.Context, who Identity, arguments map[string]any) (any, error)

// Attempt is one call from a remote caller.
type Attempt struct {
	Action
	AccessToken     string
	Arguments, Call *structpb.Struct
}

// prechecked is a precheck's answer, kept in a request's context so that each layer need not ask again.
type prechecked struct {
	attempt Attempt
	who     Identity
	err     error
	earlier *prechecked
}

type precheckedKey struct{ guard *Guard }

// Precheck returns who the caller is, or refuses an attempt that no instance could make succeed. With no Permission it
// checks the identity alone. The returned context remembers the answer, so it must not outlive the request.
func (g *Guard) Precheck(ctx context.Context, attempt Attempt) (context.Context, Identity, *Refusal) {
	who, err := g.precheck(ctx, attempt)
	earlier, _ := ctx.Value(precheckedKey{g}).(*prechecked)
	return context.WithValue(ctx, precheckedKey{g}, &prechecked{attempt, who, err, earlier}), who, g.refuse(ctx, err)
}

func (g *Guard) precheck(ctx context.Context, a Attempt) (Identity, error) {
	for p, _ := ctx.Value(precheckedKey{g}).(*prechecked); p != nil; p = p.earlier {
		same := p.attempt.Permission == a.Permission && proto.Equal(p.attempt.Arguments, a.Arguments)
		if p.attempt.AccessToken == a.AccessToken && (same || a.Permission == "" && p.err == nil) {
			return p.who, p.err
		}
	}
	who, err := g.Client.Precheck(ctx, &Request{AccessToken: a.AccessToken, Permission: a.Permission, Arguments: a.Arguments})
	g.hear(ctx, decisionIn(err))
	return who, err
}

// Open returns the names of the actions that the caller could be granted.
func (g *Guard) Open(ctx context.Context, accessToken string, actions map[string]Action) (map[string]bool, *Refusal) {
	req, names := &ListRequest{AccessToken: accessToken}, map[string][]string{}
	for name, action := range actions {
		if names[action.Permission] == nil {
			req.Permissions = append(req.Permissions, action.Permission)
		}
		names[action.Permission] = append(names[action.Permission], name)
	}
	permissions, err := g.Client.ListPermissions(ctx, req)
	if err != nil && decisionIn(err) == nil {
		return nil, g.Failed(ctx, err)
	}
	open := map[string]bool{}
	for _, permission := range permissions {
		if access := permission.GetAccess(); access == Conditional || access == Always {
			for _, name := range names[permission.GetName()] {
				open[name] = true
			}
		}
	}
	return open, g.refuse(ctx, err)
}

// Authorize prechecks, loads the instance and decides. It spends an approval that this same call already has. Exactly
// one of its results is nil. Follow a grant with [Guard.Report].
func (g *Guard) Authorize(ctx context.Context, attempt Attempt) (*Grant, *Refusal) {
	grant, err := g.authorize(ctx, attempt)
	return grant, g.refuse(ctx, err)
}

// AuthorizeAndWait is [Guard.Authorize], except that where people must approve it calls waiting, waits for them, and
// then loads and decides again. If ctx ends meanwhile, it cancels the approval.
func (g *Guard) AuthorizeAndWait(ctx context.Context, attempt Attempt, waiting func(*Refusal)) (*Grant, *Refusal) {
	grant, err := g.authorize(ctx, attempt)
	pending, ok := errors.AsType[*ApprovalRequiredError](err)
	if !ok {
		return grant, g.refuse(ctx, err)
	}
	waiting(g.refuse(ctx, err))

	life := max(time.Until(pending.Decision.GetApproval().GetExpiresAt().AsTime()), 0)
	bounded, cancel := context.WithTimeout(ctx, life+expiryGrace)
	defer cancel()
	// Time has passed, so the caller is checked afresh.
	bounded = context.WithValue(bounded, precheckedKey{g}, nil)
	// However the wait ends, it is the decision that says what that means.
	_, _ = g.Client.WaitForApproval(bounded, pending.Token())
	grant, err = retry(bounded, func() (*Grant, error) {
		grant, err := g.decide(bounded, attempt, pending.Token())
		if _, loading := errors.AsType[loadError](err); loading || err != nil && !unavailable(err) {
			return nil, backoff.Permanent(err)
		}
		return grant, err
	}, backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil {
		if err := g.Client.CancelApproval(context.WithoutCancel(ctx), pending.Token()); err != nil {
			g.log().WarnContext(ctx, "could not cancel an approval", "error", err)
		}
	}
	return grant, g.refuse(ctx, err)
}

func (g *Guard) authorize(ctx context.Context, attempt Attempt) (*Grant, error) {
	grant, err := g.decide(ctx, attempt, "")
	if approval := decisionIn(err).GetApproval(); approval.GetState() == pdpv1.ApprovalState_APPROVAL_STATE_APPROVED {
		return g.decide(ctx, attempt, approval.GetToken())
	}
	return grant, err
}

// loadError keeps a loader's failure from being taken for the PDP's, whatever it wraps.
type loadError struct{ cause error }

func (e loadError) Error() string { return fmt.Sprint("loading the instance: ", e.cause) }

func (g *Guard) decide(ctx context.Context, a Attempt, approvalToken string) (*Grant, error) {
	who, err := g.precheck(ctx, a)
	if err != nil {
		return nil, err
	}
	var instance any
	if a.Load != nil {
		if instance, err = a.Load(ctx, who, a.Arguments.AsMap()); err != nil {
			return nil, loadError{err}
		}
	}
	data, err := Object(instance)
	if err != nil {
		return nil, loadError{err}
	}
	decision, err := g.Client.Assert(ctx, &Request{
		AccessToken: a.AccessToken, Permission: a.Permission, Data: data, Arguments: a.Arguments, Call: a.Call, ApprovalToken: approvalToken,
	})
	g.hear(ctx, cmp.Or(decision, decisionIn(err)))
	if err != nil {
		return nil, err
	}
	return &Grant{Identity: who, Decision: decision, Arguments: a.Arguments.AsMap(), Instance: instance}, nil
}

func (g *Guard) hear(ctx context.Context, decision *Decision) {
	if g.OnDecision != nil && decision != nil {
		g.OnDecision(ctx, decision)
	}
}

func decisionIn(err error) *Decision {
	if denied, ok := errors.AsType[*DeniedError](err); ok {
		return denied.Decision
	}
	if pending, ok := errors.AsType[*ApprovalRequiredError](err); ok {
		return pending.Decision
	}
	return nil
}

// refuse is nil only for a nil error.
func (g *Guard) refuse(ctx context.Context, err error) *Refusal {
	if err == nil {
		return nil
	}
	if decision := decisionIn(err); decision != nil {
		return cmp.Or(decision.GetRefusal(), NewRefusal(http.StatusForbidden, "This is not allowed."))
	}
	refusal := g.Failed(ctx, err)
	if _, loading := errors.AsType[loadError](err); loading {
		return NewRefusal(http.StatusInternalServerError, "What this call concerns could not be loaded.")
	}
	if code := connect.CodeOf(err); code == connect.CodeInvalidArgument || code == connect.CodeResourceExhausted {
		return NewRefusal(http.StatusBadRequest, "This call is too large or too deeply nested, or has a number beyond ±(2^53 − 1).")
	}
	return refusal
}

// Failed logs why the PDP gave no answer, and returns the refusal for that.
func (g *Guard) Failed(ctx context.Context, err error) *Refusal {
	if ctx.Err() == nil {
		g.log().ErrorContext(ctx, "no decision could be had", "error", err)
	}
	return NewRefusal(http.StatusServiceUnavailable, "No decision can be had for now. Try again later.")
}

func (g *Guard) log() *slog.Logger { return cmp.Or(g.Log, slog.Default()) }
