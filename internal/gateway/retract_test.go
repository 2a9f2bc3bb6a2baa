package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// refusedThenRetracted sends a message whose commit stands unconfirmed, and returns its task once it has been taken back.
func (w *world) refusedThenRetracted(req *a2a.SendMessageRequest) (task *a2a.Task) {
	w.Helper()
	w.store.unheard.Store(1)
	w.is(second(w.Send(w.Context(), w.token, req)), store.ErrUnavailable)
	testwait.For(w, "the message to be taken back", func() bool {
		var err error
		task, err = w.Get(w.Context(), w.token, &a2a.GetTaskRequest{ID: w.latest()})
		w.ok(err)
		return task.Status.Message != nil && strings.Contains(upstreamtest.Text(task.Status.Message.Parts), "was not sent")
	})
	return task
}

func (w *world) latest() a2a.TaskID {
	w.Helper()
	heads, _, err := w.ListForOperator(w.Context(), operator, "", 1, "")
	w.ok(err)
	return heads[0].ID
}

func TestARefusedMessageNeverRunsAndCanBeSentAgain(t *testing.T) {
	each(t, func(w *world) {
		first := message("hello")
		same(w, "the refused task", w.refusedThenRetracted(first).Status.State, failed)
		id, c := w.send(first, submitted).ID, w.called()
		c.say(c.status(input, "Where to?"))
		w.await(id, input)

		answer := message("Oslo", id)
		same(w, "the task after a refused follow-up", w.refusedThenRetracted(answer).Status.State, input)
		w.send(answer, working)
		w.finish("Oslo")
		w.await(id, completed)
		w.sent(2)
	})
}

func TestSendingARefusedMessageAgainIsChargedOnce(t *testing.T) {
	each(t, func(w *world) {
		req := message("hello")
		w.refusedThenRetracted(req)
		w.send(req, submitted)
		w.finish("hello")
		w.send(message("another"), rejected)
	}, gateOnce)
}

func TestARefusedMessageIsNotSentOnceApproved(t *testing.T) {
	each(t, func(w *world) {
		same(w, "the refused task", w.refusedThenRetracted(message("refused")).Status.State, failed)
		w.approve()

		id := w.send(message("held"), auth).ID
		approval := w.pending(1)[0].GetToken()
		same(w, "the task after a refused replacement", w.refusedThenRetracted(message("replacement", id)).Status.State, auth)
		for _, a := range w.pending(2) {
			w.ok(second(w.approvals.ResolveApproval(w.Context(), manager, &pdpv1.ResolveApprovalRequest{Token: a.GetToken(), Verdict: pdpv1.Verdict_VERDICT_APPROVE})))
		}
		w.finish("held")
		w.await(id, completed)
		same(w, "the approval that was awaited", w.until(id, "its head", func(*tasks.Task) bool { return true }).Awaited, approval)
		w.sent(1)
	}, skillApproval)
}

func TestATakeoverDoesNotSendARefusedMessage(t *testing.T) {
	each(t, func(w *world) {
		// The commit stands, and its replica never reaches the store again.
		w.store.unheard.Store(1)
		w.store.cutOffWhenUnheard.Store(true)
		w.is(second(w.Send(w.Context(), w.token, message("refused"))), store.ErrUnavailable)
		w.approve()
		w.stop()
		other := w.replica(w.other)
		other.says(other.await(other.latest(), failed), "was not sent")
		other.sent(0)
	}, skillApproval)
}

func TestACommitThatArrivesAfterItsRefusalIsKeptOut(t *testing.T) {
	each(t, func(w *world) {
		id, _ := w.begin(input)
		ledger := tasks.New(tasks.Config{Store: w.store, Secrets: ring(), Now: w.now})
		waiting, err := ledger.GetOne(w.Context(), id)
		w.ok(err)
		fresh := &tasks.Task{ID: "late", Claims: tasks.Claims{Token: w.token}}
		for _, c := range []*tasks.Change{{After: fresh}, {Before: waiting, After: new(*waiting), Events: []a2a.Event{message("late").Message}}} {
			w.store.lost.Store(1)
			w.is(ledger.Commit(w.Context(), c), store.ErrUnavailable)
			head, err := ledger.ResolveUnconfirmed(w.Context(), c)
			same(w, "the settled change", []any{head == nil, err}, []any{true, nil})
			w.is(ledger.Commit(w.Context(), c), store.ErrConflict)
		}
	})
}

func TestAnOutageAfterAMessageIsSentDoesNotSayThatNothingHappened(t *testing.T) {
	each(t, func(w *world) {
		req, ended := message("hello"), make(chan error, 1)
		req.Config = nil
		go func() { ended <- second(w.Send(w.Context(), w.token, req)) }()
		c := w.called()
		w.store.unreadable.Store(true)
		c.say(c.status(working))
		same(w, "the error saying so", strings.Contains(fmt.Sprint(receive(w, ended)), "may have run"), true)
	})
}

func TestCallsThatAreRefusedWhileARedisReplicaIsDownNeverRun(t *testing.T) {
	t.Parallel()
	w, redis := &world{T: t}, storetest.StartSentinel(t)
	agent := startAgent(t, nil)
	g := gatewaytest.Start(t, gatewaytest.Options{Options: apptest.Options{Redis: redis}, Upstreams: entry("a", agent, "")})
	caller, session := g.Caller(nil), g.MCP(g.Token(nil))
	approver := g.Client(gatewaytest.Approver, apptest.JSON)
	caller.Send(gatewaytest.Message("a_spend", "held"))
	list, err := approver.Approvals.ListApprovals(t.Context(), &pdpv1.ListApprovalsRequest{})
	w.ok(err)

	redis.Replicas[0].Pause()
	req := gatewaytest.Message("a_ask", "retried")
	same(w, "the refusal", strings.Contains(fmt.Sprint(second(caller.SendMessage(t.Context(), req))), "nothing was granted"), true)
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "a_ask", Arguments: map[string]any{"message": "bridged"}})
	same(w, "the bridged call's refusal", []any{err, result.IsError}, []any{nil, true})
	// An approval that stands unconfirmed lets its task go on, so the approver must not hear that nothing happened.
	_, err = approver.Approvals.ResolveApproval(t.Context(), &pdpv1.ResolveApprovalRequest{Token: list.GetApprovals()[0].GetToken(), Verdict: pdpv1.Verdict_VERDICT_APPROVE})
	same(w, "the approver's answer", strings.Contains(fmt.Sprint(err), "may or may not"), true)
	redis.Replicas[0].Resume()

	testwait.For(t, "the retry to succeed", func() bool {
		answer, _ := caller.SendMessage(t.Context(), req)
		task, _ := answer.(*a2a.Task)
		return task != nil && task.Status.State == completed
	})
	testwait.For(t, "every task to end", func() bool {
		page, err := caller.ListTasks(t.Context(), &a2a.ListTasksRequest{})
		w.ok(err)
		for _, task := range page.Tasks {
			if !task.Status.State.Terminal() {
				return false
			}
		}
		return true
	})
	same(w, "what the agent did", agent.Texts(), []string{"held", "retried"})
}
