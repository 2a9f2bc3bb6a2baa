package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Cancel cancels a task of the caller's, unless it has already ended or its upstream refuses.
func (g *Gateway) Cancel(ctx context.Context, token *identity.Token, id a2a.TaskID) (*a2a.Task, error) {
	t, err := g.loadOwnTask(ctx, token, id)
	if err != nil {
		return nil, err
	}
	// The upstream's answer decides a race between cancelling and completing. If the upstream cannot be reached, the task's
	// runner keeps asking. A task that has ended here may still run at the upstream, if there was no token to cancel it with.
	withdrawn := false
	if t.RemoteTask != "" && (!t.State.Terminal() || t.CancelUndelivered || t.Phase == tasks.Withdrawing) {
		err = g.cancelRemote(ctx, t, token)
		if errors.Is(err, a2a.ErrTaskNotCancelable) && t.Phase == tasks.Following {
			return nil, a2a.ErrTaskNotCancelable
		}
		withdrawn = err == nil
	}
	t, err = g.endTask(ctx, t, a2a.TaskStateCanceled, "", "", func(t *tasks.Task) {
		t.Claims.Token = token
		if withdrawn && len(t.Approvals) == 0 {
			t.Phase = tasks.Idle
		}
	})
	if err != nil {
		return nil, err
	}
	if t.State != a2a.TaskStateCanceled {
		return nil, a2a.ErrTaskNotCancelable
	}
	return g.loadFullTask(ctx, t, nil)
}

// Abort cancels a task for an administrator, whatever its upstream says.
func (g *Gateway) Abort(ctx context.Context, caller *identity.Caller, id a2a.TaskID) (*tasks.Task, error) {
	if err := caller.Require(identity.Admin); err != nil {
		return nil, err
	}
	t, err := g.Head(ctx, caller, id)
	if err == nil {
		t, err = g.endTask(ctx, t, a2a.TaskStateCanceled, "An administrator cancelled the task.", caller.Name(), func(t *tasks.Task) { t.Aborted = true })
	}
	if err == nil && t.State != a2a.TaskStateCanceled {
		return nil, fault.FailedPrecondition.Errorf("the task has already ended: it is %s", StateName(t.State))
	}
	return t, err
}

// endTask ends a task from outside its run, unless it has already ended. It returns the task's latest head.
func (g *Gateway) endTask(ctx context.Context, t *tasks.Task, state a2a.TaskState, why, by string, adjust func(*tasks.Task)) (*tasks.Task, error) {
	for id := t.ID; ; {
		var err error
		if t.State.Terminal() {
			t, err = g.ledger.Confirmed(ctx, id)
			if t == nil {
				return nil, cmp.Or(err, a2a.ErrTaskNotFound)
			} else if t.State.Terminal() {
				return t, nil
			}
		}
		after := *t
		prepareToEnd(&after)
		adjust(&after)
		c := &tasks.Change{Before: t, After: &after, Events: []a2a.Event{status(t, state, why)}}
		if t.Runner == "" {
			err = g.commitAndRun(ctx, c, nil, by)
		} else {
			err = g.commit(ctx, c, by) // The current runner keeps the task, as it may be about to learn the upstream's task id.
		}
		if !errors.Is(err, store.ErrConflict) {
			return &after, explainUnknownOutcome(err, "the task may or may not have been cancelled, so cancel it again")
		}
		t, err = g.ledger.GetOne(ctx, id)
		if t == nil {
			return nil, cmp.Or(err, a2a.ErrTaskNotFound)
		}
	}
}

// upstreamFor returns a task's upstream, and the context under which to call it for the holder of a token.
func (g *Gateway) upstreamFor(ctx context.Context, t *tasks.Task, token *identity.Token) (context.Context, *upstream.Upstream, error) {
	u := g.config.Catalogue().Upstreams[t.Upstream]
	if u == nil {
		return nil, nil, &upstream.Error{Message: "The agent behind this skill is no longer configured."}
	}
	return g.AsCaller(ctx, token, u), u, nil
}

// AsCaller returns the context for requests to an upstream on behalf of a token's holder.
func (g *Gateway) AsCaller(ctx context.Context, token *identity.Token, u *upstream.Upstream) context.Context {
	mint := func() (string, error) { return g.config.Mint(token, u.Name, u.Audience) }
	return upstream.WithCaller(ctx, upstream.Caller{Name: CallerName(token), Mint: mint, Bearer: token.Bearer.Reveal()})
}

// CallerName returns a name that identifies a token's tenant, subject and agent.
func CallerName(token *identity.Token) string {
	return store.Name("", token.Subject.GetTenant(), token.Subject.GetId(), token.Actor.GetId())
}

func (g *Gateway) cancelRemote(ctx context.Context, t *tasks.Task, token *identity.Token) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	ctx, u, err := g.upstreamFor(ctx, t, token)
	if err != nil {
		return err
	}
	return u.Agent.Cancel(ctx, t.RemoteTask)
}

// cancelApprovals withdraws a task's approvals, other than those in except, so that nobody is asked to approve a message that
// will not be sent. Errors are ignored, because an approval that is not withdrawn expires.
func (g *Gateway) cancelApprovals(ctx context.Context, t *tasks.Task, except map[string]string) {
	for permission, token := range t.Approvals {
		if except[permission] != token {
			_, _ = g.config.Approvals.CancelApproval(ctx, identity.Gateway(t.Claims.Token), &pdpv1.CancelApprovalRequest{Token: token})
		}
	}
}
