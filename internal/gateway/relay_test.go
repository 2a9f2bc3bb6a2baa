package gateway_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

func broke() error { return &upstream.Error{Message: "The connection broke.", Retryable: true} }

func TestWholeTasksAmongUpdatesAddOnlyWhatIsNew(t *testing.T) {
	each(t, func(w *world) {
		id, c := w.begin(working)
		stream := told(w.Subscribe(w.Context(), w.token, id))
		w.hears(stream, "task working")
		c.say(c.whole(working, "a"), c.chunk("b"))
		w.hears(stream, "a", "b")
		c.say(c.whole(working, "a", "b", "c"), c.whole(submitted, "a", "b", "c"), c.status("TASK_STATE_NEW"), c.whole(completed, "z"))
		w.hears(stream, "c", "z", "completed", "")
		artifact := w.await(id, completed).Artifacts[0]
		same(w, "the artifact", artifact.Name+upstreamtest.Text(artifact.Parts), "reportz")
	})
}

func TestABrokenStreamIsTakenUpWithNothingLostRepeatedOrSentAgain(t *testing.T) {
	each(t, func(w *world) {
		id, c := w.begin(input)
		stream := told(w.Stream(w.Context(), w.token, message("more", id)))
		w.called().say(c.whole(input), broke())
		w.called().say(c.whole(working), c.chunk("a"), broke())
		w.called().say(broke())
		w.called().say(c.whole(working, "a", "b")).end()
		w.called().say(c.whole(completed, "a", "b", "c"))
		w.hears(stream, "task working", "a", "b", "c", "completed", "")
		w.sent(2)
	})
}

func TestAnUpstreamsFailureFailsTheTaskSayingWhy(t *testing.T) {
	each(t, func(w *world) {
		for want, answer := range map[string]func(*call){
			"connection broke": func(c *call) { c.say(broke()) },
			"no answer":        (*call).end,
			"log says why":     func(c *call) { c.say(errors.New("dial 10.0.0.7")) },
			"artifact is empty": func(c *call) {
				c.say(&a2a.TaskArtifactUpdateEvent{TaskID: c.task.TaskID})
			},
			"another task": func(c *call) { c.say(c.status(working), &a2a.Task{ID: "else"}) },
			"Lost":         func(c *call) { c.say(c.status(working), &upstream.Error{Message: "Lost " + string(c.task.TaskID)}) },
		} {
			id := w.send(message("hello"), submitted).ID
			answer(w.called())
			task := w.await(id, failed)
			w.says(task, want)
			same(w, "an upstream's id showing", strings.Contains(upstreamtest.Text(task.Status.Message.Parts), "remote-"), false)
		}
		w.sent(6)
	})
}

func TestPartsComeBackFromTheStoreAsTheyWentIn(t *testing.T) {
	each(t, func(w *world) {
		id, c := w.begin(working)
		event := c.chunk("")
		event.Artifact.Parts = append(event.Artifact.Parts,
			a2a.NewDataPart(map[string]any{"id": json.Number("9007199254740993"), "more": []any{1.5, 2.0, 1e30, nil}}), a2a.NewDataPart(nil),
			&a2a.Part{Content: a2a.Raw{0, 255}, Filename: "f", MediaType: "a/b", Metadata: map[string]any{"n": 1.0}},
			&a2a.Part{Content: a2a.Raw{}}, &a2a.Part{Content: a2a.URL("")}, &a2a.Part{Content: a2a.URL("https://files.example/f")},
		)
		c.say(event, c.status(completed))
		same(w, "the parts", w.await(id, completed).Artifacts[0].Parts, event.Artifact.Parts)
	})
}

func TestOutputPastTheLimitFailsTheTaskAndCancelsIt(t *testing.T) {
	each(t, func(w *world) {
		id, c := w.begin(working)
		c.say(c.chunk("kept"))
		w.until(id, "the chunk", func(t *tasks.Task) bool { return t.Batches == 3 })
		c.say(c.chunk(strings.Repeat("x", tasks.MaxBytes)))
		task := w.await(id, failed)
		w.says(task, "64 MiB")
		same(w, "what is kept", len(task.Artifacts[0].Parts), 1)
		same(w, "the task withdrawn", receive(w, w.agent.cancelled), c.task.TaskID)
	})
}

func TestAFailedTaskEndsEvenIfWhatWasHeldBackDoesNotFit(t *testing.T) {
	each(t, func(w *world) {
		w.ok(w.inspection.SetPipelines(map[string]inspect.Settings{"none": inspect.Default()}))
		id, c := w.send(message("hello"), submitted).ID, w.called()
		held := c.chunk("unfinished_word")
		held.Artifact.Parts = append(held.Artifact.Parts, &a2a.Part{Content: make(a2a.Raw, tasks.MaxBytes*3/4)})
		c.say(c.status(working), held, &upstream.Error{Message: "It broke.", Cause: a2a.NewError(a2a.ErrInternalError, "")})
		w.says(w.await(id, failed), "It broke.")
	})
}

func TestAStoreOutageLosesAndRepeatsNothing(t *testing.T) {
	each(t, func(w *world) {
		id, c := w.send(message("hello"), submitted).ID, w.called()
		w.store.lost.Store(1)
		w.store.unheard.Store(1)
		c.say(c.status(working), c.chunk("a"), c.chunk("b"), c.status(completed))
		same(w, "the artifact", upstreamtest.Text(w.await(id, completed).Artifacts[0].Parts), "ab")
		w.recorded(id, "submitted", "working", "completed")
		w.sent(1)
	})
}

func TestCancelReachesTheUpstreamFromAnyReplica(t *testing.T) {
	each(t, func(w *world) {
		other := w.replica(w.other)
		id, c := w.begin(working)
		w.agent.refuses.Store(true)
		w.is(second(other.Cancel(w.Context(), w.token, id)), a2a.ErrTaskNotCancelable)
		w.agent.refuses.Store(false)
		w.ok(second(other.Cancel(w.Context(), w.token, id)))
		same(w, "the task cancelled", receive(w, w.agent.cancelled), c.task.TaskID)
		receive(w, c.ctx.Done())
		w.recorded(id, "submitted", "working", "canceled")

		// The upstream's id comes only after the cancel.
		id, c = w.send(message("hello"), submitted).ID, w.called()
		w.ok(second(other.Cancel(w.Context(), w.token, id)))
		c.say(c.whole(working, "late"))
		same(w, "the task cancelled", receive(w, w.agent.cancelled), c.task.TaskID)
		same(w, "artifacts after the cancel", len(w.await(id, canceled).Artifacts), 0)

		id, c = w.begin(input)
		w.ok(second(other.Abort(w.Context(), operator, id)))
		same(w, "the task cancelled", receive(w, w.agent.cancelled), c.task.TaskID)
		w.says(w.await(id, canceled), "administrator")
	})
}

func TestACallersCancelReachesAnUpstreamThatCouldNotBeToldBefore(t *testing.T) {
	each(t, func(w *world) {
		id, c := w.begin(working)
		w.agent.deaf.Store(true)
		w.ok(second(w.Abort(w.Context(), operator, id)))
		w.until(id, "the runner to give up", func(t *tasks.Task) bool { return t.Phase == tasks.Idle })
		w.agent.deaf.Store(false)
		w.ok(second(w.Cancel(w.Context(), w.token, id)))
		same(w, "the task cancelled", receive(w, w.agent.cancelled), c.task.TaskID)
	})
}

func TestAFollowUpThatTheUpstreamDeclinesLeavesTheTaskAsTheUpstreamHasIt(t *testing.T) {
	each(t, func(w *world) {
		for state, cause := range map[a2a.TaskState]error{input: a2a.ErrInvalidParams, completed: a2a.ErrUnsupportedOperation} {
			id, c := w.begin(input)
			w.send(message("more", id), working)
			w.called().say(&upstream.Error{Message: "Not for " + string(c.task.TaskID), Cause: cause})
			w.called().say(c.whole(state))
			same(w, "the history", history(w.await(id, state)), []string{"hello", "so far", "more", "The agent did not take the message: Not for " + string(id)})
		}
		w.sent(4)
		same(w, "tasks cancelled", len(w.agent.cancelled), 0)
	})
}

func TestCancelAndCompletionHaveOneWinner(t *testing.T) {
	each(t, func(w *world) {
		other := w.replica(w.other)
		for range 10 {
			id, c := w.begin(working)
			go c.say(c.status(completed))
			winner, event := canceled, "canceled"
			if _, err := other.Cancel(w.Context(), w.token, id); err != nil {
				w.is(err, a2a.ErrTaskNotCancelable)
				winner, event = completed, "completed"
			}
			receive(w, c.ctx.Done())
			w.await(id, winner)
			w.recorded(id, "submitted", "working", event)
		}
	})
}
