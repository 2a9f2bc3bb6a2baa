package gateway

import (
	"fmt"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"google.golang.org/protobuf/types/known/durationpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// await waits for a person's verdict on the held message, and then decides it again.
func (r *run) await() error {
	if r.task.Tentative {
		return r.dropTentative()
	}
	approval, err := r.verdict()
	if err != nil {
		return err
	}
	if r.draining.Err() != nil {
		// A message that went out now could be cut off, so it is left for the replica that takes the task over.
		<-r.active.Done()
		return r.active.Err()
	}
	var lacking string
	switch u := r.config.Catalogue().Upstreams[r.task.Upstream]; {
	case !r.config.Now().Before(r.task.Claims.Expires):
		lacking = "your access token has expired"
	case u != nil && u.Exchanges && r.bearer.Reveal() == "":
		lacking = "the agent needs your access token, which the gateway does not store"
	default:
		return r.decideAgain()
	}
	if approval.GetState() != pdpv1.ApprovalState_APPROVAL_STATE_APPROVED {
		return r.held(func(t *tasks.Task) a2a.Event {
			abandon(t)
			return status(t, a2a.TaskStateRejected, "The approval was refused, was withdrawn or has expired.")
		})
	}
	if r.task.Phase == tasks.Stale {
		return pause(r.active, min(approval.GetExpiresAt().AsTime().Sub(r.config.Now()), time.Minute))
	}
	return r.held(func(t *tasks.Task) a2a.Event {
		t.Phase = tasks.Stale
		return status(t, a2a.TaskStateAuthRequired, "This has been approved, but "+lacking+". Send any message on this task "+
			"with a fresh token, and the approved message goes ahead as it was; or cancel the task.")
	})
}

// verdict returns the awaited approval once it is no longer pending, or nil if it is gone.
func (r *run) verdict() (approval *pdpv1.Approval, err error) {
	req := &pdpv1.GetApprovalRequest{Token: r.task.Awaited, Wait: durationpb.New(5 * time.Minute)}
	for {
		asked := time.Now()
		err := r.persist(func() error {
			res, err := r.config.Approvals.GetApproval(r.active, identity.Gateway(nil), req)
			approval = res.GetApproval()
			return err
		})
		if fault.KindOf(err) == fault.NotFound {
			return nil, nil
		}
		if err != nil || approval.GetState() != pdpv1.ApprovalState_APPROVAL_STATE_PENDING {
			return approval, err
		}
		// A service that is stopping answers at once.
		if err := pause(r.active, time.Second-time.Since(asked)); err != nil {
			return nil, err
		}
	}
}

// held changes a task that still holds its message.
func (r *run) held(edit func(*tasks.Task) a2a.Event) error {
	return r.change(func(t *tasks.Task) []a2a.Event {
		if t.State.Terminal() {
			return nil
		}
		return []a2a.Event{edit(t)}
	})
}

func (r *run) decideAgain() error {
	message, skill := r.task.Held, r.config.Catalogue().Skill(r.task.Skill)
	for deadline := time.Now().Add(patience); skill == nil && time.Now().Before(deadline); skill = r.config.Catalogue().Skill(r.task.Skill) {
		// A replica that has just started may not have the upstream's card yet.
		if err := pause(r.active, 250*time.Millisecond); err != nil {
			return err
		}
	}
	if !leadsTo(r.task, skill) {
		return &upstream.Error{Message: "The skill is no longer offered."}
	}
	questions, err := r.questions(skill, message)
	if err != nil {
		return err
	}
	decided := *r.task
	var d *pdpv1.Decision
	err = r.persist(func() (err error) {
		d, err = r.decide(r.active, &decided, questions, fmt.Sprintf("%s/%d", decided.ID, decided.Turn))
		return err
	})
	if err != nil {
		return err
	}
	err = r.held(func(t *tasks.Task) a2a.Event {
		t.Decision, t.Approvals, t.Awaited, t.Permission = decided.Decision, decided.Approvals, decided.Awaited, skill.Permission
		return act(t, d, message, a2a.TaskStateWorking)
	})
	if err == nil && r.task.Phase == tasks.Sending {
		r.outgoing = message
	}
	return err
}
