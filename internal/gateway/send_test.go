package gateway_test

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
)

func TestATaskIsStreamedStoredAndRecordedWithNoneOfTheUpstreamsIDs(t *testing.T) {
	each(t, func(w *world) {
		req := message("hello")
		stream, c := told(w.Stream(w.Context(), w.token, req)), w.called()
		c.say(c.whole(submitted), c.status(working, "thinking"), c.chunk("a"))
		w.hears(stream, "task submitted", "working", "a")
		c.say(c.chunk("b"), c.status(completed, "done"))
		w.hears(stream, "b", "completed", "")

		task := w.replica(w.other).send(req, completed)
		same(w, "the artifact", upstreamtest.Text(task.Artifacts[0].Parts), "ab")
		same(w, "the history", history(task), []string{"hello", "thinking"})
		shown, err := json.Marshal(task)
		w.ok(err)
		same(w, "an upstream's id in "+string(shown), strings.Contains(string(shown), "remote-"), false)
		same(w, "the caller's message id going on", c.req.Message.ID == req.Message.ID, false)
		for _, r := range w.recorded(task.ID, "submitted", "working", "completed") {
			same(w, "the record", []any{r.GetSubject().GetId(), r.GetActor().GetId(), r.GetDecisionId() != ""}, []any{"ana", "bot", true})
		}
		receive(w, c.ctx.Done())
		w.sent(1)
	})
}

func TestEachStateThatAnUpstreamEndsOnAnswersASend(t *testing.T) {
	each(t, func(w *world) {
		for _, state := range []a2a.TaskState{completed, failed, canceled, rejected, input, auth} {
			go func() { c := <-w.agent.calls; c.say(c.status(working), c.status(state)) }()
			req := message("hello")
			req.Config = nil
			w.recorded(w.send(req, state).ID, "submitted", "working", strings.ToLower(string(state[len("TASK_STATE_"):])))
		}
	})
}

func TestAnAnswerThatIsOnlyAMessageStaysOne(t *testing.T) {
	each(t, func(w *world) {
		go func() { c := <-w.agent.calls; c.say(c.status(completed, "pong").Status.Message) }()
		req := message("ping")
		req.Config = nil
		res, err := w.Send(w.Context(), w.token, req)
		w.ok(err)
		reply := res.(*a2a.Message)
		same(w, "the reply", []any{upstreamtest.Text(reply.Parts), reply.TaskID, strings.Contains(reply.ContextID, "remote")}, []any{"pong", a2a.TaskID(""), false})
		w.hears(told(w.Stream(w.Context(), w.token, req)), "message pong", "")
		w.sent(1)
	})
}

func TestARefusedMessageReachesNoUpstream(t *testing.T) {
	each(t, func(w *world) {
		task := w.send(forbidden(), rejected)
		same(w, "the refusal's parts", len(task.Status.Message.Parts), 2)
		w.recorded(task.ID, "rejected")
		none, refusal, err := w.Call(w.Context(), w.token, forbidden())
		same(w, "a bare refusal", []any{none == nil, refusal != nil, err}, []any{true, true, nil})

		var records []string
		for _, spoil := range []func(*a2a.SendMessageRequest){
			func(r *a2a.SendMessageRequest) { r.Message = nil },
			func(r *a2a.SendMessageRequest) { r.Message.ID = "" },
			func(r *a2a.SendMessageRequest) { r.Message.ContextID = strings.Repeat("x", 1025) },
			func(r *a2a.SendMessageRequest) { r.Message.Role = a2a.MessageRoleAgent },
			func(r *a2a.SendMessageRequest) { r.Message.Metadata["skillId"] = "desk_other" },
			func(r *a2a.SendMessageRequest) { r.Metadata = map[string]any{"skillId": "desk_other"} },
			func(r *a2a.SendMessageRequest) { r.Message.Parts[0] = nil },
			func(r *a2a.SendMessageRequest) { r.Message.Parts[0].Content = a2a.URL("") },
			func(r *a2a.SendMessageRequest) { r.Message.Parts[0].Content = a2a.Data{} },
			func(r *a2a.SendMessageRequest) {
				r.Message.Parts = a2a.ContentParts{a2a.NewDataPart(map[string]any{}), forbidden().Message.Parts[1]}
			},
			func(r *a2a.SendMessageRequest) { r.Config.PushConfig = &a2a.PushConfig{URL: "http://10.0.0.1/hook"} },
		} {
			req := message("hello")
			spoil(req)
			_, err := w.Send(w.Context(), w.token, req)
			w.is(err, a2a.ErrInvalidParams)
			records = append(records, "refused")
		}
		w.recorded("", records...)
		w.sent(0)
	})
}

func TestWithNoSkillNamedTheOnlyOpenOneIsMeant(t *testing.T) {
	each(t, func(w *world) {
		req := message("hello")
		req.Message.Metadata = nil
		w.send(req, submitted)
		w.called().end()
		_, err := w.as("acme", "bob", "bot").Send(w.Context(), w.as("acme", "bob", "bot").token, req)
		w.is(err, a2a.ErrInvalidParams)
	}, `id: bob, effect: deny, permissions: [a2a.invoke], when: subject.id == "bob"`)
}

// race sends one message eight times at once, through two replicas, and returns its task's id.
func (w *world) race(other *world, req *a2a.SendMessageRequest) a2a.TaskID {
	w.Helper()
	var racing sync.WaitGroup
	results, errs := make([]a2a.SendMessageResult, 8), make([]error, 8)
	for i := range results {
		racing.Go(func() { results[i], errs[i] = []*world{w, other}[i%2].Send(w.Context(), w.token, req) })
	}
	racing.Wait()
	for i, res := range results {
		w.ok(errs[i])
		same(w, "the task", res.TaskInfo().TaskID, results[0].TaskInfo().TaskID)
	}
	return results[0].TaskInfo().TaskID
}

func TestAMessageSentManyTimesAtOnceRunsOnceAndIsChargedOnce(t *testing.T) {
	each(t, func(w *world) {
		other := w.replica(w.other)
		id := w.race(other, message("hello"))
		for range 5 {
			c := w.called()
			c.say(c.status(input))
			w.await(id, input)
			w.race(other, message("more", id))
		}
		c := w.called()
		c.say(c.status(completed))
		same(w, "the history's length", len(w.await(id, completed).History), 6)
		w.send(message("over the limit"), rejected)
		other.stop()
		w.sent(6)
	}, `id: six, effect: limit, permissions: [a2a.invoke], max: 6, window: 240h`)
}

func TestAFollowUpGoesToTheSameUpstreamTaskAndIsDecidedAgain(t *testing.T) {
	each(t, func(w *world) {
		id, first := w.begin(input)
		elsewhere := message("more", id)
		elsewhere.Message.ContextID = "another"
		_, err := w.Send(w.Context(), w.token, elsewhere)
		w.is(err, a2a.ErrInvalidParams)

		stream, c := told(w.Stream(w.Context(), w.token, message("blue", id))), w.called()
		same(w, "the upstream's ids", c.req.Message.TaskInfo(), first.task)
		_, err = w.Send(w.Context(), w.token, message("too soon", id))
		w.is(err, a2a.ErrUnsupportedOperation)
		// An agent opens with the task as it was, still asking.
		c.say(c.whole(input), c.chunk("a"), c.status(input, "and then?"))
		w.hears(stream, "task working", "a", "input_required", "")

		same(w, "the history", history(w.send(forbidden(id), rejected)), []string{"hello", "so far", "blue", "and then?", "please"})
		same(w, "the task withdrawn", receive(w, w.agent.cancelled), first.task.TaskID)
		_, err = w.Send(w.Context(), w.token, message("too late", id))
		w.is(err, a2a.ErrUnsupportedOperation)
		w.sent(2)
	})
}

func TestAStrangerLearnsNothingOfATaskAndCannotContinueItsContext(t *testing.T) {
	each(t, func(w *world) {
		first := message("hello")
		task, c := w.send(first, submitted), w.called()
		c.say(c.status(input))
		w.await(task.ID, input)
		continued := func(by *world, context string) *a2a.Message {
			req := message("again")
			req.Message.ContextID, req.Message.ReferenceTasks = context, []a2a.TaskID{task.ID, c.task.TaskID}
			by.send(req, submitted)
			next := w.called()
			next.end()
			return next.req.Message
		}
		own := continued(w, task.ContextID)
		same(w, "the owner's ids", []any{own.ContextID, own.ReferenceTasks}, []any{c.task.ContextID, []a2a.TaskID{c.task.TaskID}})

		var records []string
		for _, s := range []*world{w.as("other", "ana", "bot"), w.as("acme", "bob", "bot"), w.as("acme", "ana", "spy")} {
			ctx, id := w.Context(), task.ID
			errs := []error{
				second(s.Get(ctx, s.token, &a2a.GetTaskRequest{ID: id})), second(s.Cancel(ctx, s.token, id)), second(s.Send(ctx, s.token, message("mine", id))),
				second(s.SetPush(ctx, s.token, &a2a.PushConfig{TaskID: id, URL: "https://hooks.example"})), second(s.Pushes(ctx, s.token, id)),
				second(s.Push(ctx, s.token, id, "")), s.DeletePush(ctx, s.token, id, "x"),
			}
			for _, err := range s.Subscribe(ctx, s.token, id) {
				errs = append(errs, err)
			}
			for _, err := range errs {
				same(w, "the error", err, a2a.ErrTaskNotFound)
				records = append(records, "refused")
			}
			list, err := s.List(ctx, s.token, &a2a.ListTasksRequest{ContextID: task.ContextID})
			same(w, "the list", []any{len(list.Tasks), list.TotalSize, err}, []any{0, 0, nil})
			for _, context := range []string{task.ContextID, c.task.ContextID} {
				m := continued(s, context)
				same(w, "the stranger's ids", []any{m.ContextID, len(m.ReferenceTasks)}, []any{"", 0})
			}
			same(w, "the same messageId giving the same task", s.send(first, submitted).ID == id, false)
			w.called().end()
		}
		w.recorded(task.ID, append(records, "submitted", "input_required")...)
	})
}

func second[T any](_ T, err error) error { return err }

func TestARevokedCallersStreamEnds(t *testing.T) {
	each(t, func(w *world) {
		id, c := w.begin(working)
		stream := told(w.Subscribe(w.Context(), w.token, id))
		w.hears(stream, "task working")
		w.revoke("bot")
		c.say(c.chunk("secret"))
		same(w, "the stream ending as revoked", strings.Contains(receive(w, stream), "revoked"), true)
		w.hears(stream, "")
	})
}

func (w *world) revoke(actor string) {
	w.Helper()
	w.ok(second(w.admin.Revoke(w.Context(), operator, &pdpv1.RevokeRequest{Actor: actor})))
}
