package gateway_test

import (
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestAStoppingReplicaAnswersItsBlockingCalls(t *testing.T) {
	t.Parallel()
	w, released := &world{T: t}, make(chan struct{})
	agent := waiting(t, released)
	g := gatewaytest.New(t, gatewaytest.Options{Upstreams: entry("a", agent, "")}).Launch()
	caller, session, ended := g.Caller(nil), g.MCP(g.Token(nil)), make(chan bool, 2)
	go func() {
		answer, _ := caller.SendMessage(t.Context(), gatewaytest.Message("a_ask", "sent"))
		task, _ := answer.(*a2a.Task)
		ended <- task != nil && task.Status.State == completed
	}()
	go func() {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "a_ask", Arguments: map[string]any{"message": "bridged"}})
		ended <- err == nil && !result.IsError
	}()
	stream := told(caller.SendStreamingMessage(t.Context(), gatewaytest.Message("a_ask", "streamed")))
	w.hears(stream, "task submitted", "working")
	testwait.For(t, "the messages to arrive", func() bool { return len(agent.Texts()) == 3 })

	g.Interrupt()
	same(w, "the stream saying why it ends", strings.Contains(receive(w, stream), "stopping"), true)
	close(released)
	same(w, "the calls succeeding", []bool{receive(w, ended), receive(w, ended)}, []bool{true, true})
}

func TestATaskWithNoProgressFailsUnlessItWaitsForAPerson(t *testing.T) {
	each(t, func(w *world) {
		w.upstream.Timeout = time.Second
		waits, c := w.begin(auth)
		stuck, stalled := w.begin(working)
		silent := w.send(message("hello"), submitted).ID
		w.called()

		w.says(w.await(stuck, failed), "may have acted")
		same(w, "the task withdrawn", receive(w, w.agent.cancelled), stalled.task.TaskID)
		w.says(w.await(silent, failed), "no progress for 1s")
		c.say(c.status(completed))
		w.await(waits, completed)
	})
}

func TestProgressPutsOffTheTimeoutAndAnUnchangedTaskDoesNot(t *testing.T) {
	each(t, func(w *world) {
		w.upstream.Timeout = 2 * time.Second
		id, c := w.begin(working)
		for range 15 {
			c.say(c.status(working))
			time.Sleep(w.upstream.Timeout / 10)
		}
		w.await(id, working)
		testwait.For(t, "the task to fail", func() bool {
			select {
			case c.events <- c.whole(working):
			default:
			}
			head, err := w.Head(w.Context(), operator, id)
			return err == nil && head.State == failed
		})
	})
}
