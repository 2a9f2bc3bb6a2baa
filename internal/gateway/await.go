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
	"github.com/agentpdp/agentpdp/internal/sleep"
)

// await waits for a person's verdict on the held message, and then decides it again.
func (r *run) await() error {
	if r.task.Tentative {
		return r.dropTentative()
	}
	approval, err := r.waitForVerdict()
	if err != nil {
		return err
	}
	if r.draining.Err() != nil {
		// A message that went out now could be cut off, so it is left for the replica that takes the task over.
		<-r.active.Done()
		return r.active.Err()
	}
	var tokenProblem string
	switch u := r.config.Catalogue().Upstreams[r.task.Upstream]; {
	case !r.config.Now().Before(r.task.Claims.Expires):
		tokenProblem = "your access token has expired"
	case u != nil && u.Exchanges && r.bearer.Reveal() == "":
		tokenProblem = "the agent needs your access token, which the gateway does not store"
	default:
		return r.decideAgain()
	}
	if approval.GetState() != pdpv1.ApprovalState_APPROVAL_STATE_APPROVED {
		return r.changeUnlessEnded(func(t *tasks.Task) []a2a.Event {
			prepareToEnd(t)
			return []a2a.Event{status(t, a2a.TaskStateRejected, "The approval was refused, was withdrawn or has expired.")}
		})
	}
	if r.task.Phase == tasks.NeedsFreshToken {
		return sleep.For(r.active, min(approval.GetExpiresAt().AsTime().Sub(r.config.Now()), time.Minute))
	}
	return r.changeUnlessEnded(func(t *tasks.Task) []a2a.Event {
		t.Phase = tasks.NeedsFreshToken
		return []a2a.Event{status(t, a2a.TaskStateAuthRequired, "This has been approved, but "+tokenProblem+". Send any message on this task "+
			"with a fresh token, and the approved message goes ahead as it was; or cancel the task.")}
	})
}

// waitForVerdict returns the task's approval once it is no longer pending, or nil if the approval no longer exists.
func (r *run) waitForVerdict() (approval *pdpv1.Approval, err error) {
	req := &pdpv1.GetApprovalRequest{Token: r.task.Awaited, Wait: durationpb.New(5 * time.Minute)}
	for {
		asked := time.Now()
		err := r.retryWhileUnavailable(func() error {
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
		// A service that is stopping answers without waiting, so the requests are limited to one a second.
		if err := sleep.For(r.active, time.Second-time.Since(asked)); err != nil {
			return nil, err
		}
	}
}

func (r *run) decideAgain() error {
	// A replica that has just started may not have read the upstream's card yet.
	for deadline := time.Now().Add(upstreamRetryWindow); r.config.Catalogue().Unread(r.task.Skill) && time.Now().Before(deadline); {
		if err := sleep.For(r.active, 250*time.Millisecond); err != nil {
			return err
		}
	}
	message, skill := r.task.Held, r.config.Catalogue().Skill(r.task.Skill)
	if !isSameSkill(r.task, skill) {
		return &upstream.Error{Message: "The skill is no longer offered."}
	}
	call, err := r.prepareMessage(skill, message)
	if err != nil {
		return err
	}
	decided := *r.task
	var d *pdpv1.Decision
	err = r.retryWhileUnavailable(func() (err error) {
		d, err = r.decide(r.active, &decided, call, fmt.Sprintf("%s/%d", decided.ID, decided.Turn))
		return err
	})
	if err != nil {
		return err
	}
	err = r.changeUnlessEnded(func(t *tasks.Task) []a2a.Event {
		t.Decision, t.Approvals, t.Awaited, t.Permission = decided.Decision, decided.Approvals, decided.Awaited, skill.Permission
		return []a2a.Event{applyDecision(t, d, message, a2a.TaskStateWorking)}
	})
	if err == nil && r.task.Phase == tasks.Sending {
		r.outgoing = message
	}
	return err
}
