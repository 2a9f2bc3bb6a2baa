package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestAReplicaThatStopsHandsItsTasksOn(t *testing.T) {
	each(t, func(w *world) {
		other := w.replica(w.other)
		running := w.send(message("first"), auth).ID
		w.approve()
		c := w.called()
		c.say(c.chunk("a"))
		w.until(running, "the upstream's id", func(t *tasks.Task) bool { return t.RemoteTask != "" })
		held := w.send(message("second"), auth).ID
		stream := told(w.Subscribe(w.Context(), w.token, running))
		w.hears(stream, "task working")

		w.stop()
		same(w, "the stream saying why it ends", strings.Contains(receive(w, stream), "stopping"), true)
		w.called().say(c.whole(completed, "a", "b"))
		same(w, "the artifact", upstreamtest.Text(other.await(running, completed).Artifacts[0].Parts), "ab")
		w.approve()
		w.finish("second")
		other.await(held, completed)
		other.sent(2)
	}, skillApproval)
}

func TestTasksAreKeptForSevenDays(t *testing.T) {
	each(t, func(w *world) {
		old, _ := w.begin(completed)
		waiting, c := w.begin(input)
		w.pass(3 * time.Hour)
		recent, _ := w.as("acme", "ana", "bot").begin(completed)
		w.pass(tasks.KeptFor - time.Hour)
		w.replica(w.other)

		w.says(w.await(waiting, failed), "seven days")
		same(w, "the task withdrawn", receive(w, w.agent.cancelled), c.task.TaskID)
		testwait.For(w, "the old task to go", func() bool { return second(w.Get(w.Context(), w.token, &a2a.GetTaskRequest{ID: old})) != nil })
		same(w, "the tasks left", w.listed(a2a.ListTasksRequest{}), []a2a.TaskID{waiting, recent})
	})
}

func TestTasksUnderADroppedSecretHoldUpNoOthers(t *testing.T) {
	each(t, func(w *world) {
		// More than a page of them, which sort first in every index.
		dropped := tasks.New(tasks.Config{Store: w.other, Secrets: secret.NewRing(secret.Secret{1}), Now: w.now})
		for n := range 101 {
			task := &tasks.Task{
				ID: a2a.TaskID(fmt.Sprint("-", n)), Owner: tasks.OwnerOf(w.token), Claims: tasks.Claims{Token: w.token}, Phase: tasks.Following, Runner: "-gone",
			}
			w.ok(dropped.Commit(w.Context(), &tasks.Change{After: task}))
		}
		old, _ := w.begin(completed)
		w.pass(tasks.KeptFor + time.Hour)
		running, c := w.as("acme", "bob", "bot").begin(working)
		page, err := w.List(w.Context(), w.token, &a2a.ListTasksRequest{})
		w.ok(err)
		same(w, "the tasks listed", []any{len(page.Tasks), page.Tasks[0].ID}, []any{1, old})

		w.stop()
		other := w.replica(w.other)
		w.called().say(c.whole(completed))
		other.as("acme", "bob", "bot").await(running, completed)
		testwait.For(w, "the old task to go", func() bool { return second(other.Get(w.Context(), w.token, &a2a.GetTaskRequest{ID: old})) != nil })
	})
}

// listed returns the ids on all pages.
func (w *world) listed(req a2a.ListTasksRequest) (ids []a2a.TaskID) {
	w.Helper()
	var totals []int
	for more := true; more; more = req.PageToken != "" {
		res, err := w.List(w.Context(), w.token, &req)
		w.ok(err)
		for _, task := range res.Tasks {
			ids = append(ids, task.ID)
		}
		req.PageToken, totals = res.NextPageToken, append(totals, res.TotalSize)
	}
	same(w, "the totals", slices.Compact(totals), []int{len(ids)})
	return ids
}

func TestTasksAreListedLatestFirstFilteredAndPaged(t *testing.T) {
	each(t, func(w *world) {
		var ids []a2a.TaskID
		for _, state := range []a2a.TaskState{completed, input, completed, failed, completed} {
			id, _ := w.begin(state)
			ids = slices.Insert(ids, 0, id)
		}
		foreign, _ := w.as("other", "ana", "bot").begin(completed)
		middle := w.await(ids[2], completed)
		same(w, "all", w.listed(a2a.ListTasksRequest{PageSize: 2}), ids)
		same(w, "by state", w.listed(a2a.ListTasksRequest{PageSize: 1, Status: completed}), []a2a.TaskID{ids[0], ids[2], ids[4]})
		same(w, "by context", w.listed(a2a.ListTasksRequest{ContextID: middle.ContextID}), ids[2:3])
		same(w, "by time", w.listed(a2a.ListTasksRequest{StatusTimestampAfter: middle.Status.Timestamp}), ids[:3])
		for _, bad := range []a2a.ListTasksRequest{{PageSize: 101}, {PageSize: -1}, {PageToken: "nonsense"}, {HistoryLength: new(-1)}} {
			w.is(second(w.List(w.Context(), w.token, &bad)), a2a.ErrInvalidParams)
		}

		auditor := &identity.Caller{Key: "auditor", Can: []identity.Capability{identity.Audit}, Tenants: []string{"other"}}
		heads, next, err := w.ListForOperator(w.Context(), auditor, "", 0, "")
		same(w, "an operator's list", []any{len(heads), heads[0].ID, next, err}, []any{1, foreign, "", nil})
		same(w, "another tenant's task", fault.KindOf(second(w.Head(w.Context(), auditor, ids[0]))), fault.NotFound)
		same(w, "an auditor's cancel", fault.KindOf(second(w.Abort(w.Context(), auditor, foreign))), fault.PermissionDenied)
	})
}
