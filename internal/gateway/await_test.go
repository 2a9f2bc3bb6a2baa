package gateway_test

import (
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// pending waits until this many approvals are, and returns them.
func (w *world) pending(want int) (approvals []*pdpv1.Approval) {
	w.Helper()
	testwait.For(w, "the pending approvals", func() bool {
		res, err := w.approvals.ListApprovals(w.Context(), manager, &pdpv1.ListApprovalsRequest{})
		w.ok(err)
		approvals = nil
		for _, a := range res.GetApprovals() {
			if a.GetState() == pdpv1.ApprovalState_APPROVAL_STATE_PENDING {
				approvals = append(approvals, a)
			}
		}
		return len(approvals) == want
	})
	return approvals
}

// resolve settles the one pending approval.
func (w *world) resolve(verdict pdpv1.Verdict) {
	w.Helper()
	w.ok(second(w.approvals.ResolveApproval(w.Context(), manager, &pdpv1.ResolveApprovalRequest{Token: w.pending(1)[0].GetToken(), Verdict: verdict})))
}

func (w *world) approve() {
	w.Helper()
	w.resolve(pdpv1.Verdict_VERDICT_APPROVE)
}

// finish completes the upstream's next call, which must bring this text.
func (w *world) finish(want string) {
	w.Helper()
	c := w.called()
	same(w, "the message", upstreamtest.Text(c.req.Message.Parts), want)
	c.say(c.status(completed))
}

func TestAnApproverSeesTheMetadataThatIsSent(t *testing.T) {
	each(t, func(w *world) {
		req := message("pay")
		req.Message.Metadata["payee"], req.Metadata = "eve", map[string]any{"amount": 900.0}
		w.send(req, auth)
		call := w.pending(1)[0].GetCall().AsMap()
		same(w, "what is shown", []any{call["metadata"], call["requestMetadata"]}, []any{map[string]any{"payee": "eve"}, map[string]any{"amount": 900.0}})
		w.approve()
		c := w.called()
		sent := c.req
		c.say(c.status(completed))
		same(w, "what is sent", []any{sent.Message.Metadata["payee"], sent.Metadata["amount"]}, []any{"eve", 900.0})
	}, skillApproval)
}

func TestAReceiverIsKeptWithTheTokenThatSetIt(t *testing.T) {
	each(t, func(w *world) {
		id := w.send(message("pay"), auth).ID
		other := w.as("acme", "ana", "bot")
		other.token.IDs = []string{"second"}
		w.ok(second(w.SetPush(w.Context(), other.token, &a2a.PushConfig{TaskID: id, URL: "https://hooks.example"})))
		head := w.until(id, "the receiver", func(t *tasks.Task) bool { return len(t.Push) == 1 })
		same(w, "its token", head.Push[0].SetBy.IDs, other.token.IDs)
	}, skillApproval)
}

func TestAnApprovedTaskGoesOnByItselfAndItsNextMessageWaitsAgain(t *testing.T) {
	each(t, func(w *world) {
		req := message("pay")
		stream := told(w.Stream(w.Context(), w.token, req))
		w.hears(stream, "task auth_required")
		id := w.send(req, auth).ID
		same(w, "messages sent", w.agent.sent.Load(), 0)
		w.approve()
		c := w.called()
		c.say(c.status(input))
		w.hears(stream, "working", "input_required", "")

		w.send(message("pay", id), auth)
		w.resolve(pdpv1.Verdict_VERDICT_REJECT)
		w.await(id, rejected)
		same(w, "the task withdrawn", receive(w, w.agent.cancelled), c.task.TaskID)
		w.recorded(id, "auth_required", "working", "input_required", "auth_required", "rejected")
		w.sent(1)
	}, skillApproval)
}

func TestATaskApprovedAfterItsTokenExpiredWaitsForAFreshOne(t *testing.T) {
	each(t, func(w *world) {
		id := w.send(message("pay 5"), auth).ID
		w.pass(6 * time.Minute)
		w.approve()
		w.until(id, "the task to be stale", func(t *tasks.Task) bool { return t.Phase == tasks.NeedsFreshToken })
		w.says(w.await(id, auth), "fresh token")
		same(w, "messages sent", w.agent.sent.Load(), 0)

		w.replica(w.other).as("acme", "ana", "bot").send(message("pay 5000", id), working)
		w.finish("pay 5")
		w.await(id, completed)
		w.sent(1)
	}, skillApproval)
}

func TestARevokedCallersApprovedMessageIsNotSent(t *testing.T) {
	each(t, func(w *world) {
		id := w.send(message("pay"), auth).ID
		w.revoke("bot")
		w.approve()
		w.says(w.await(id, rejected), "revoked")
		w.sent(0)
	}, skillApproval)
}

func TestAMessageThatReplacesAHeldOneNeedsItsOwnApproval(t *testing.T) {
	each(t, func(w *world) {
		id := w.send(message("pay 5"), auth).ID
		first := w.pending(1)[0].GetToken()
		w.send(message("pay 6", id), auth)
		same(w, "the first approval still pending", w.pending(1)[0].GetToken() == first, false)
		w.approve()
		w.finish("pay 6")
		w.sent(1)
	}, skillApproval)
}

func TestCancellingAHeldTaskWithdrawsItsApproval(t *testing.T) {
	each(t, func(w *world) {
		id := w.send(message("pay"), auth).ID
		w.ok(second(w.replica(w.other).Cancel(w.Context(), w.token, id)))
		w.pending(0)
		w.until(id, "the run to end", func(t *tasks.Task) bool { return t.Runner == "" && t.State == canceled })
		w.sent(0)
	}, skillApproval)
}

func TestOneApprovalRunsOneOfTwoIdenticalTasks(t *testing.T) {
	each(t, func(w *world) {
		states := map[a2a.TaskState]int{}
		ids := []a2a.TaskID{w.send(message("pay"), auth).ID, w.send(message("pay"), auth).ID}
		w.approve()
		w.finish("pay")
		for _, id := range ids {
			states[w.until(id, "the task to end", func(t *tasks.Task) bool { return t.State.Terminal() }).State]++
		}
		same(w, "the states", states, map[a2a.TaskState]int{completed: 1, rejected: 1})
		w.sent(1)
	}, skillApproval)
}

func TestTheGatewaysLimitIsChargedOnlyForAMessageThatIsSent(t *testing.T) {
	each(t, func(w *world) {
		w.send(forbidden(), rejected)
		w.send(message("pay"), auth)
		w.approve()
		w.finish("pay")
		w.send(message("pay more"), rejected)
		w.pending(0)
		w.sent(1)
	}, skillApproval, gateOnce)
}

func TestAMessageWaitsForTheApprovalOfEachPermission(t *testing.T) {
	each(t, func(w *world) {
		w.send(forbidden(), rejected)
		w.pending(0)
		id := w.send(message("pay"), auth).ID
		w.approve()
		w.pending(1)
		same(w, "messages sent", w.agent.sent.Load(), 0)
		w.approve()
		w.finish("pay")
		w.await(id, completed)
		w.sent(1)
	}, skillApproval, gateApproval)
}

func TestABareCallSucceedsOnceAfterItsApprovals(t *testing.T) {
	each(t, func(w *world) {
		refused := func() {
			task, refusal, err := w.Call(w.Context(), w.token, message("pay"))
			same(w, "a refusal", []any{task == nil, refusal != nil, err}, []any{true, true, nil})
		}
		for range 2 {
			refused()
			w.approve()
			w.pass(2 * time.Minute) // Longer than a grant can be asked for again.
		}
		go func() { c := <-w.agent.calls; c.say(c.status(completed)) }()
		task, _, err := w.Call(w.Context(), w.token, message("pay"))
		same(w, "the task completing", []any{task != nil && task.Status.State == completed, err}, []any{true, nil})
		refused()
		w.sent(1)
	}, skillApproval, gateApproval)
}

func TestAnApprovedMessageWaitsForItsSkillOnlyIfTheUpstreamIsUnread(t *testing.T) {
	each(t, func(w *world) {
		w.send(message("pay"), auth)
		published := w.catalogue.Swap(&upstream.Catalogue{Upstreams: map[string]*upstream.Upstream{"desk": {Name: "desk", Unread: true}}})
		w.lookups.Store(0)
		w.approve()
		testwait.For(w, "the skill to be looked for again", func() bool { return w.lookups.Load() > 3 })
		w.catalogue.Store(published)
		w.finish("pay")

		id := w.send(message("pay again"), auth).ID
		w.catalogue.Store(&upstream.Catalogue{Upstreams: published.Upstreams})
		w.lookups.Store(0)
		w.approve()
		w.says(w.await(id, a2a.TaskStateFailed), "no longer offered")
		same(w, "whether the skill was polled for", w.lookups.Load() > 15, false)
	}, skillApproval)
}
