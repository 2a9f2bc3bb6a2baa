package push

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/outbox"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

const outside = "203.0.113.7"

// world is a Sender on a network of its own: whatever it dials, it reaches the test's handler.
type world struct {
	*testing.T
	*Sender
	store.Store
	tasks *tasks.Ledger

	mu sync.Mutex
	// answers are the resolver's, in turn, and the last from then on. The addresses of one are apart by spaces.
	answers        []string
	dialled, heard []string
	written        bytes.Buffer
}

func newWorld(t *testing.T, s store.Store, handler http.HandlerFunc, allow ...string) *world {
	w := &world{T: t, Store: s, answers: []string{outside}}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	ring := secret.NewRing(secret.Secret{})
	w.Sender = New(Config{Store: w, Secrets: ring, AllowHosts: allow, Now: time.Now, Log: slog.New(slog.DiscardHandler)})
	w.revoked = func(*identity.Token) (bool, error) { return false, nil }
	w.tasks = tasks.New(tasks.Config{Store: w, Secrets: ring, Announce: w.Announce, Now: time.Now})
	w.guard.lookup = func(context.Context, string, string) (addrs []netip.Addr, _ error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for text := range strings.FieldsSeq(w.answers[0]) {
			addrs = append(addrs, netip.MustParseAddr(text))
		}
		w.answers = w.answers[min(1, len(w.answers)-1):]
		return addrs, nil
	}
	w.guard.connect = func(ctx context.Context, network, address string) (net.Conn, error) {
		w.note(&w.dialled, address)
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	return w
}

func (w *world) Commit(ctx context.Context, space store.Space, tx store.Tx) (store.Result, error) {
	w.mu.Lock()
	fmt.Fprintf(&w.written, "%s", tx.Inserts)
	for _, put := range tx.Puts {
		fmt.Fprintf(&w.written, "%s%s", put.Key, put.Value)
	}
	w.mu.Unlock()
	return w.Store.Commit(ctx, space, tx)
}

func (w *world) note(list *[]string, item string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, item)
}

func (w *world) expect(list *[]string, want ...string) {
	w.Helper()
	var got []string
	testwait.For(w, fmt.Sprint(want), func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		got = slices.Clone(*list)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		w.Fatalf("got %q, want %q", got, want)
	}
}

func (w *world) post(url string) error {
	defer w.transport.CloseIdleConnections()
	return outbox.Post(w.Context(), w.transport, url, http.Header{}, nil, time.Now())
}

func (w *world) start() {
	var running sync.WaitGroup
	running.Go(func() { w.Sender.Run(w.Context()) })
	w.Cleanup(running.Wait)
}

// task stores one that works, says "a" and "b", and completes.
func (w *world) task(subject string, receivers ...tasks.Receiver) *tasks.Task {
	t := &tasks.Task{ID: a2a.NewTaskID(), Owner: tasks.Owner{Subject: subject}, Claims: tasks.Claims{Token: &identity.Token{}}, Push: receivers}
	chunk := func(text string) a2a.Event { return a2a.NewArtifactUpdateEvent(t, "out", a2a.NewTextPart(text)) }
	w.change(nil, t, a2a.NewMessage(a2a.MessageRoleUser), a2a.NewStatusUpdateEvent(t, a2a.TaskStateWorking, nil), chunk("a"))
	after := *t
	w.change(t, &after, chunk("b"), a2a.NewStatusUpdateEvent(t, a2a.TaskStateCompleted, nil))
	return &after
}

func (w *world) change(before, after *tasks.Task, events ...a2a.Event) {
	if err := w.tasks.Commit(w.Context(), &tasks.Change{Before: before, After: after, Events: events}); err != nil {
		w.Fatal(err)
	}
}

func receiver(url string) tasks.Receiver {
	return tasks.Receiver{PushConfig: a2a.PushConfig{ID: url[len(url)-1:], URL: url}}
}

// word reads a notification as A2A 1.0's SDK does.
func word(r *http.Request) string {
	var body a2a.StreamResponse
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return err.Error()
	}
	if update, ok := body.Event.(*a2a.TaskArtifactUpdateEvent); ok {
		return update.Artifact.Parts[0].Text()
	}
	return string(body.Event.(*a2a.TaskStatusUpdateEvent).Status.State)
}

func accept(http.ResponseWriter, *http.Request) {}

func TestAnAddressThatIsNotPublicIsRefusedAndNeverDialled(t *testing.T) {
	w := newWorld(t, nil, accept)
	for addr := range strings.FieldsSeq(`127.0.0.1 127.9.9.9 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 100.100.100.200
		168.63.129.16 192.0.0.192 0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%25eth0 fc00::1 fd00:ec2::254 fec0::1 ff02::1
		::ffff:127.0.0.1 ::ffff:169.254.169.254 ::10.0.0.1 64:ff9b::a00:1 64:ff9b::7f00:1 64:ff9b:1::1 2002:a9fe:a9fe::1 2002:7f00:1:: 2001::1`) {
		if w.answers = []string{addr}; w.post("http://hooks.example/") == nil {
			t.Errorf("a name for %s was reached", addr)
		}
		if err := w.Check(t.Context(), &a2a.PushConfig{URL: "http://" + net.JoinHostPort(addr, "80")}); !errors.Is(err, errPrivate) {
			t.Errorf("%s: Check gave %v", addr, err)
		}
	}
	w.expect(&w.dialled)
}

func TestPublicAddressesAndAllowedHostsAreReached(t *testing.T) {
	w := newWorld(t, nil, accept, "hooks.internal", "10.0.0.9")
	for _, c := range [][2]string{
		{"hooks.example", outside}, {"hooks.example", "10.0.0.1 " + outside}, {"hooks.example", "64:ff9b::cb00:7107"}, {"[2001:db8::1]", "2001:db8::1"},
		{"HOOKS.internal.:81", "10.0.0.1"}, {"10.0.0.9", "10.0.0.9"},
	} {
		w.answers = c[1:]
		if err := errors.Join(w.Check(t.Context(), &a2a.PushConfig{URL: "http://" + c[0]}), w.post("http://"+c[0])); err != nil {
			t.Errorf("%s: %v", c, err)
		}
	}
	w.expect(&w.dialled, outside+":80", outside+":80", "[64:ff9b::cb00:7107]:80", "[2001:db8::1]:80", "10.0.0.1:81", "10.0.0.9:80")
}

func TestANameThatChangesItsAnswerIsJudgedAtEachDial(t *testing.T) {
	w := newWorld(t, nil, func(res http.ResponseWriter, _ *http.Request) { res.Header().Set("Connection", "close") })
	w.answers = []string{outside, "127.0.0.1"}
	if first, second := w.post("http://hooks.example"), w.post("http://hooks.example"); first != nil || second == nil {
		t.Errorf("got %v and then %v", first, second)
	}
	w.expect(&w.dialled, outside+":80")
}

func TestNeitherARedirectNorAProxyIsUsed(t *testing.T) {
	w := newWorld(t, nil, func(res http.ResponseWriter, req *http.Request) {
		http.Redirect(res, req, "http://elsewhere.example:81/", http.StatusTemporaryRedirect)
	})
	if err := w.post("http://hooks.example"); err == nil || w.transport.Proxy != nil {
		t.Errorf("got %v, or there is a proxy", err)
	}
	w.expect(&w.dialled, outside+":80")
}

func TestCheckRefusesWhatCannotBeSentAndRepeatsNoneOfIt(t *testing.T) {
	w, good := newWorld(t, nil, accept), "https://hooks.example/s3cret"
	for _, config := range []a2a.PushConfig{
		{}, {URL: "/s3cret"}, {URL: "file:///s3cret"}, {URL: "http://%s3cret"}, {URL: "http://LocalHost./s3cret"}, {URL: "http://a.localhost"},
		{URL: "http://127.1"}, {URL: "http://0x7f000001"}, {URL: "http://2130706433"}, {URL: good + strings.Repeat("x", maxConfigBytes)},
		{URL: good, Token: "s3cret\r\nX: y"}, {URL: good, Auth: &a2a.PushAuthInfo{Credentials: "s3cret"}},
	} {
		if err := w.Check(t.Context(), &config); !errors.Is(err, a2a.ErrInvalidParams) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.60v: got %v", config, err)
		}
	}
}

func TestNotificationsComeInOrderThroughAFailureAndAreStoredEncrypted(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s, _ store.Store) {
		var w *world
		var attempts atomic.Int64
		w = newWorld(t, s, func(res http.ResponseWriter, req *http.Request) {
			if attempts.Add(1) == 2 || req.Header.Get("Authorization") != "Bearer s3cret-1" || req.Header.Get("A2A-Notification-Token") != "s3cret-2" {
				res.WriteHeader(http.StatusInternalServerError)
			}
			w.note(&w.heard, word(req))
		})
		r := receiver("http://hooks.example/s3cret")
		r.Auth, r.Token = &a2a.PushAuthInfo{Scheme: "bearer", Credentials: "s3cret-1"}, "s3cret-2"
		w.task("ana", r)
		if written := w.written.String(); strings.Contains(written, "s3cret") || strings.Contains(written, "hooks.example") {
			t.Error("the store has the receiver in the clear")
		}
		w.start()
		w.expect(&w.heard, "TASK_STATE_WORKING", "a", "a", "b", "TASK_STATE_COMPLETED")
	})
}

func TestALegacyReceiverGetsTheTaskWholeAndADeletedOneNothing(t *testing.T) {
	var w *world
	w = newWorld(t, storetest.Embedded(t), func(_ http.ResponseWriter, req *http.Request) {
		var task struct {
			Kind      string
			Status    struct{ State string }
			Artifacts []struct{ Parts []struct{ Text string } }
		}
		err := json.NewDecoder(req.Body).Decode(&task)
		w.note(&w.heard, fmt.Sprint(task, req.Header.Get("X-A2A-Notification-Token"), err))
	})
	legacy := receiver("http://hooks.example/1")
	legacy.Legacy, legacy.Token = true, " t "
	task := w.task("ana", legacy, receiver("http://hooks.example/2"))
	after := *task
	after.Push = task.Push[:1]
	w.change(task, &after)
	w.start()
	w.expect(&w.heard, "{task {working} [{[{a}]}]}t<nil>", "{task {completed} [{[{a} {b}]}]}t<nil>")
}

func TestAReceiverGetsNothingOnceItsSetterIsRevokedAndWaitsWhileThatIsNotKnown(t *testing.T) {
	t.Parallel()
	var w *world
	w = newWorld(t, storetest.Embedded(t), func(_ http.ResponseWriter, req *http.Request) { w.note(&w.heard, req.URL.Path+" "+word(req)) })
	var asked, refused atomic.Int64
	w.revoked = func(token *identity.Token) (bool, error) {
		if slices.Contains(token.IDs, "stolen") {
			refused.Add(1)
			return true, nil
		}
		if asked.Add(1) == 1 {
			return false, errors.New("the list is stale")
		}
		return false, nil
	}
	stolen := receiver("http://hooks.example/2")
	stolen.SetBy.Token = &identity.Token{IDs: []string{"stolen"}}
	w.task("ana", receiver("http://hooks.example/1"), stolen)
	w.start()
	testwait.For(t, "each notification to be dropped", func() bool { return refused.Load() == 4 })
	w.expect(&w.heard, "/1 TASK_STATE_WORKING", "/1 a", "/1 b", "/1 TASK_STATE_COMPLETED")
	if asked.Load() != 5 {
		t.Errorf("4 notifications and a retry asked %d times", asked.Load())
	}
}

func TestOneCallersDeadReceiversHoldUpNobodyElse(t *testing.T) {
	t.Parallel()
	var w *world
	var hanging, gaveUp atomic.Int64
	w = newWorld(t, storetest.Embedded(t), func(_ http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/alive" {
			w.note(&w.heard, word(req))
			return
		}
		_, _ = io.Copy(io.Discard, req.Body)
		hanging.Add(1)
		select {
		case <-req.Context().Done():
			gaveUp.Add(1)
		case <-t.Context().Done():
		}
	})
	for i := range slots + 1 {
		w.task("bob", receiver(fmt.Sprintf("http://host%d.example/dead", i)))
	}
	w.start()
	testwait.For(t, "attempts to hang", func() bool { return hanging.Load() >= destinationsPerCaller })
	w.task("ana", receiver("http://host0.example/alive"))
	w.expect(&w.heard, "TASK_STATE_WORKING", "a", "b", "TASK_STATE_COMPLETED")
	if gaveUp.Load() > 0 {
		t.Error("the notifications waited for an attempt to time out")
	}
}
