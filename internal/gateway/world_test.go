package gateway_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/admin"
	"github.com/agentpdp/agentpdp/internal/approvalrpc"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/push"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/inspector"
	"github.com/agentpdp/agentpdp/internal/longcall"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// office allows everything but a message whose data says `forbidden`. Each test adds rules to it.
const office = `
version: 1
resources:
  a2a: {actions: {invoke: {collection: true}}}
  desk: {actions: {ask: {collection: true, arguments: {type: object, properties: {forbidden: {type: boolean}}}}}}
roles: {manager: {}}
actors: {"*": {standing: ["*"]}}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
  - {id: never, effect: deny, permissions: [desk.ask], when: has(arguments.forbidden)}
`

const (
	skillApproval = `id: skill, effect: require_approval, permissions: [desk.ask], approvers: {roles: [manager]}`
	gateApproval  = `id: gate, effect: require_approval, permissions: [a2a.invoke], approvers: {roles: [manager]}`
	gateOnce      = `id: once, effect: limit, permissions: [a2a.invoke], max: 1, window: 240h`

	submitted, working, completed = a2a.TaskStateSubmitted, a2a.TaskStateWorking, a2a.TaskStateCompleted
	input, auth                   = a2a.TaskStateInputRequired, a2a.TaskStateAuthRequired
	failed, canceled, rejected    = a2a.TaskStateFailed, a2a.TaskStateCanceled, a2a.TaskStateRejected
)

var (
	operator = &identity.Caller{Key: "root", Can: []identity.Capability{identity.Admin, identity.Audit}}
	manager  = &identity.Caller{Key: "moe", Tenants: []string{"acme"}, Person: &identity.Person{ID: "moe", Tenant: "acme", Roles: []string{"manager"}}}
)

// call is a call to the upstream, which the test answers. It has no request if it follows a task.
type call struct {
	req    *a2a.SendMessageRequest
	task   a2a.TaskInfo
	ctx    context.Context
	events chan any
}

// say gives the gateway events, or an error.
func (c *call) say(events ...any) *call {
	for _, event := range events {
		c.events <- event
	}
	return c
}

func (c *call) end() { close(c.events) }

func (c *call) status(state a2a.TaskState, text ...string) *a2a.TaskStatusUpdateEvent {
	event := a2a.NewStatusUpdateEvent(c.task, state, nil)
	if len(text) > 0 {
		event.Status.Message = &a2a.Message{
			ID: text[0], Role: a2a.MessageRoleAgent, TaskID: c.task.TaskID, ContextID: c.task.ContextID, Parts: parts(text...),
		}
	}
	return event
}

func (c *call) chunk(text string) *a2a.TaskArtifactUpdateEvent {
	return a2a.NewArtifactUpdateEvent(c.task, "out", parts(text)...)
}

func (c *call) whole(state a2a.TaskState, chunks ...string) *a2a.Task {
	task := &a2a.Task{ID: c.task.TaskID, ContextID: c.task.ContextID, Status: a2a.TaskStatus{State: state}}
	if len(chunks) > 0 {
		task.Artifacts = []*a2a.Artifact{{ID: "out", Name: "report", Parts: parts(chunks...)}}
	}
	return task
}

func parts(texts ...string) (parts a2a.ContentParts) {
	for _, text := range texts {
		parts = append(parts, a2a.NewTextPart(text))
	}
	return parts
}

// agent is an upstream whose calls come to the test.
type agent struct {
	calls     chan *call
	sent      atomic.Int64
	cancelled chan a2a.TaskID
	// refuses makes it say that a task cannot be cancelled.
	refuses atomic.Bool
	// deaf makes it take no cancel.
	deaf atomic.Bool
}

func (a *agent) Send(ctx context.Context, _ string, req *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	c, n := &call{req: req, task: req.Message.TaskInfo()}, a.sent.Add(1)
	if c.task.TaskID == "" {
		c.task.TaskID = a2a.TaskID(fmt.Sprint("remote-task-", n))
	}
	if c.task.ContextID == "" {
		c.task.ContextID = fmt.Sprint("remote-context-", n)
	}
	return a.answer(ctx, c)
}

func (a *agent) Follow(ctx context.Context, id a2a.TaskID) iter.Seq2[a2a.Event, error] {
	return a.answer(ctx, &call{task: a2a.TaskInfo{TaskID: id}})
}

func (a *agent) answer(ctx context.Context, c *call) iter.Seq2[a2a.Event, error] {
	c.ctx, c.events = ctx, make(chan any, 1000)
	a.calls <- c
	return func(yield func(a2a.Event, error) bool) {
		for {
			select {
			case <-ctx.Done():
				yield(nil, ctx.Err())
				return
			case next, open := <-c.events:
				event, _ := next.(a2a.Event)
				if err, _ := next.(error); !open || !yield(event, err) {
					return
				}
			}
		}
	}
}

func (a *agent) Cancel(_ context.Context, id a2a.TaskID) error {
	if a.refuses.Load() {
		return &upstream.Error{Message: "Too late.", Cause: a2a.ErrTaskNotCancelable}
	}
	if a.deaf.Load() {
		return &upstream.Error{Message: "Who are you?"}
	}
	a.cancelled <- id
	return nil
}

// world is a replica with one upstream, and a caller.
type world struct {
	*testing.T
	*gateway.Gateway
	stop       func()
	token      *identity.Token
	agent      *agent
	upstream   *upstream.Upstream
	service    *authorize.Service
	admin      *admin.Service
	approvals  *approvalrpc.Service
	inspection *inspector.Service
	trail      *audit.Trail
	store      *flaky
	// other is a second handle on the store.
	other store.Store
	// catalogue is what the replica publishes, and lookups counts its readings.
	catalogue *atomic.Pointer[upstream.Catalogue]
	lookups   *atomic.Int64
	passed    *atomic.Int64
}

// each runs a test on both stores.
func each(t *testing.T, test func(*world), rules ...string) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, a, b store.Store) { test(newWorld(t, a, b, rules...)) })
}

// newWorld takes two handles on one store.
func newWorld(t *testing.T, a, b store.Store, rules ...string) *world {
	w := &world{T: t, other: b, passed: &atomic.Int64{}, agent: &agent{calls: make(chan *call, 100), cancelled: make(chan a2a.TaskID, 100)}}
	var err error
	w.trail, err = audit.Open(audit.Config{JournalDir: t.TempDir(), Store: a, Secrets: ring(), Now: w.now, Log: slog.New(slog.DiscardHandler)})
	w.ok(err)
	t.Cleanup(func() { w.ok(w.trail.Close(context.Background())) })
	text := office
	for _, rule := range rules {
		text += "  - {" + rule + "}\n"
	}
	w.service, err = authorize.New(t.Context(), authorize.Config{
		Store: a, Secrets: ring(), Audit: w.trail, PublicURL: "https://pdp.example", Now: w.now, Log: slog.New(slog.DiscardHandler),
	}, decidetest.ParsePolicy(t, text))
	w.ok(err)
	longCalls := longcall.New(w.service.Renew)
	w.approvals = approvalrpc.New(approvalrpc.Config{Decisions: w.service, LongCalls: longCalls, Audit: w.trail, Secrets: ring()})
	w.admin = admin.New(admin.Config{Decisions: w.service, LongCalls: longCalls, Store: a, Audit: w.trail, Secrets: ring(), Now: w.now})
	w.inspection, err = inspector.New(map[string]inspect.Settings{"none": {}}, ring(), w.trail, slog.New(slog.DiscardHandler))
	w.ok(err)
	w.background(w.service.Run)
	return w.replica(a).as("acme", "ana", "bot")
}

func ring() *secret.Ring { return secret.NewRing(secret.Secret{}) }

func (w *world) now() time.Time { return time.Now().Add(time.Duration(w.passed.Load())) }

func (w *world) pass(d time.Duration) { w.passed.Add(int64(d)) }

func (w *world) background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	w.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

// replica starts another gateway. Its push notifications are queued, and never sent.
func (w world) replica(s store.Store) *world {
	u := &upstream.Upstream{Name: "desk", Pipeline: "none", Agent: w.agent}
	w.catalogue, w.lookups = new(atomic.Pointer[upstream.Catalogue]), new(atomic.Int64)
	w.catalogue.Store(&upstream.Catalogue{
		Skills: []*upstream.Skill{{ID: "desk_ask", Remote: "ask", Upstream: u, Permission: "desk.ask"}}, Upstreams: map[string]*upstream.Upstream{"desk": u},
	})
	w.store, w.upstream = &flaky{Store: s}, u
	log := slog.New(slog.DiscardHandler)
	var err error
	w.Gateway, err = gateway.New(w.Context(), gateway.Config{
		Service: w.service, Approvals: w.approvals, Inspection: w.inspection, Store: w.store, Secrets: ring(),
		Permission: "a2a.invoke",
		Catalogue:  func() *upstream.Catalogue { w.lookups.Add(1); return w.catalogue.Load() },
		Push:       push.New(push.Config{Store: s, Secrets: ring(), Now: w.now, Log: log}), Now: w.now, Log: log, StopTimeout: 8 * time.Second,
	})
	w.ok(err)
	w.stop = w.background(w.Gateway.Run)
	return &w
}

// as gives the caller a token that lasts five minutes.
func (w world) as(tenant, subject, actor string) *world {
	w.token = &identity.Token{Subject: &pdpv1.Subject{Id: subject, Tenant: tenant}, Actor: &pdpv1.Actor{Id: actor}, Expires: w.now().Add(5 * time.Minute)}
	return &w
}

func (w *world) ok(err error) {
	w.Helper()
	w.is(err, nil)
}

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got the error %v, want %v", err, want)
	}
}

func same[T any](w *world, what string, got, want T) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func receive[T any](w *world, from <-chan T) (value T) {
	w.Helper()
	select {
	case value = <-from:
	case <-time.After(20 * time.Second):
		w.Fatalf("no %T came", value)
	}
	return value
}

// message returns a request that is answered at once, for a task if one is given.
func message(text string, task ...a2a.TaskID) *a2a.SendMessageRequest {
	m := &a2a.Message{ID: rand.Text(), Role: a2a.MessageRoleUser, Parts: parts(text), Metadata: map[string]any{"skillId": "desk_ask"}}
	if len(task) > 0 {
		m.TaskID = task[0]
	}
	return &a2a.SendMessageRequest{Message: m, Config: &a2a.SendMessageConfig{ReturnImmediately: true}}
}

func forbidden(task ...a2a.TaskID) *a2a.SendMessageRequest {
	req := message("please", task...)
	req.Message.Parts = append(req.Message.Parts, a2a.NewDataPart(map[string]any{"forbidden": true}))
	return req
}

func (w *world) send(req *a2a.SendMessageRequest, want a2a.TaskState) *a2a.Task {
	w.Helper()
	res, err := w.Send(w.Context(), w.token, req)
	w.ok(err)
	task := res.(*a2a.Task)
	if task.Status.State != want {
		shown, _ := json.Marshal(task.Status)
		w.Fatalf("got %s, want %s", shown, want)
	}
	return task
}

// called returns the upstream's next call.
func (w *world) called() *call {
	w.Helper()
	return receive(w, w.agent.calls)
}

// begin starts a task, and returns once the upstream has put it in a state.
func (w *world) begin(state a2a.TaskState) (a2a.TaskID, *call) {
	w.Helper()
	id, c := w.send(message("hello"), submitted).ID, w.called()
	c.say(c.status(state, "so far"))
	w.await(id, state)
	return id, c
}

func (w *world) await(id a2a.TaskID, state a2a.TaskState) *a2a.Task {
	w.Helper()
	w.until(id, string(state), func(t *tasks.Task) bool { return t.State == state })
	task, err := w.Get(w.Context(), w.token, &a2a.GetTaskRequest{ID: id})
	w.ok(err)
	return task
}

func (w *world) until(id a2a.TaskID, what string, done func(*tasks.Task) bool) (head *tasks.Task) {
	w.Helper()
	testwait.For(w, what, func() bool {
		var err error
		head, err = w.Head(w.Context(), operator, id)
		w.ok(err)
		return done(head)
	})
	return head
}

// sent checks how many messages the upstream has had, once the replica can send no more.
func (w *world) sent(want int64) {
	w.Helper()
	w.stop()
	same(w, "messages sent", w.agent.sent.Load(), want)
}

// recorded waits for the trail to have these events for a task, and returns them.
func (w *world) recorded(id a2a.TaskID, want ...string) (records []*pdpv1.AuditRecord) {
	w.Helper()
	var got []string
	testwait.For(w, "the task's records", func() bool {
		w.ok(w.trail.Flush(w.Context()))
		res, err := w.trail.Query(w.Context(), &pdpv1.QueryAuditRequest{}, nil)
		w.ok(err)
		got, records = nil, nil
		for _, r := range slices.Backward(res.GetRecords()) {
			if r.GetKind() == pdpv1.AuditKind_AUDIT_KIND_TASK && r.GetTaskId() == string(id) {
				got, records = append(got, r.GetEvent()), append(records, r)
			}
		}
		return len(got) >= len(want)
	})
	// A record is written after its commit, so those of two callers can cross.
	same(w, "the task's records", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	return records
}

func history(task *a2a.Task) (texts []string) {
	for _, m := range task.History {
		texts = append(texts, upstreamtest.Text(m.Parts))
	}
	return texts
}

// told returns a stream's events in words as they come, and any error.
func told(events iter.Seq2[a2a.Event, error]) <-chan string {
	words := make(chan string, 1000)
	go func() {
		defer close(words)
		for event, err := range events {
			switch e := event.(type) {
			case *a2a.Task:
				words <- "task " + gateway.StateName(e.Status.State)
			case *a2a.Message:
				words <- "message " + upstreamtest.Text(e.Parts)
			case *a2a.TaskStatusUpdateEvent:
				words <- gateway.StateName(e.Status.State)
			case *a2a.TaskArtifactUpdateEvent:
				words <- upstreamtest.Text(e.Artifact.Parts)
			default:
				words <- err.Error()
			}
		}
	}()
	return words
}

// hears checks a stream's next events. An empty one is its end.
func (w *world) hears(stream <-chan string, want ...string) {
	w.Helper()
	for _, word := range want {
		same(w, "the next event", receive(w, stream), word)
	}
}

func (w *world) says(task *a2a.Task, want string) {
	w.Helper()
	if got := upstreamtest.Text(task.Status.Message.Parts); !strings.Contains(got, want) {
		w.Fatalf("the status says %q, want %q in it", got, want)
	}
}
