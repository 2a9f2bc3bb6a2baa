package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// waiting starts an agent whose tasks end when released is closed. For the text "silent" it says nothing until then.
func waiting(t *testing.T, released <-chan struct{}) *upstreamtest.Server {
	return startAgent(t, func(turn *upstreamtest.Turn) {
		if turn.Text == "silent" {
			select {
			case <-released:
			case <-t.Context().Done():
			}
		}
		turn.Wait(released)
	})
}

func TestAKilledReplicasTasksAreTakenUpOrFailedAndNoneRunsTwice(t *testing.T) {
	t.Parallel()
	w, released, redis := &world{T: t}, make(chan struct{}), storetest.StartRedis(t, "rdbcompression no")
	agent := waiting(t, released)
	var receiving atomic.Bool
	var pushed apptest.Log
	hooks := httptest.NewServer(http.HandlerFunc(func(res http.ResponseWriter, req *http.Request) {
		if body, _ := io.ReadAll(req.Body); !receiving.Load() {
			res.WriteHeader(http.StatusInternalServerError)
		} else {
			fmt.Fprintf(&pushed, "%s %q\n", req.Header.Get("X-A2A-Notification-Token"), body)
		}
	}))
	t.Cleanup(hooks.Close)
	d := gatewaytest.New(t, gatewaytest.Options{
		Options: apptest.Options{Redis: redis}, Upstreams: entry("a", agent, ""), Settings: "push: {allow_hosts: [127.0.0.1]}",
	})
	one, two := d.Launch(), d.Launch()
	token := one.Token(nil)
	first, other := one.Dial(gatewaytest.JSONRPC, token), two.Dial(gatewaytest.JSONRPC, token)

	cancelled := first.Send(atOnce("a_ask", "cancelled")).ID
	other.AwaitState(cancelled, working)
	stream := told(other.SubscribeToTask(t.Context(), &a2a.SubscribeToTaskRequest{ID: cancelled}))
	w.hears(stream, "task working")
	w.ok(second(other.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: cancelled})))
	w.hears(stream, "canceled", "")

	req := atOnce("a_ask", "running")
	req.Config.PushConfig = &a2a.PushConfig{URL: hooks.URL, Token: "hook-token"}
	running, silent, held := first.Send(req).ID, first.Send(atOnce("a_ask", "silent")).ID, first.Send(atOnce("a_spend", "held")).ID
	other.AwaitState(running, working)
	testwait.For(t, "the silent message to arrive", func() bool { return slices.Contains(agent.Texts(), "silent") })
	one.Kill()
	killed := time.Now()
	receiving.Store(true)

	w.says(other.AwaitState(silent, failed), "not been sent again")
	t.Logf("taken over after %v", time.Since(killed))
	same(w, "a repeat's task", other.Send(req).ID, running)
	approver := two.Client(gatewaytest.Approver, apptest.JSON)
	list, err := approver.Approvals.ListApprovals(t.Context(), &pdpv1.ListApprovalsRequest{})
	w.ok(err)
	approver.Approve(list.GetApprovals()[0].GetToken())
	close(released)
	other.AwaitState(running, completed)
	other.AwaitState(held, completed)
	same(w, "what the agent did", agent.Texts(), []string{"cancelled", "held", "running", "silent"})
	same(w, "the tasks that it was told to cancel", agent.Cancelled(), 1)
	for _, state := range []a2a.TaskState{submitted, working, completed} {
		testwait.For(t, "the notification of "+string(state), func() bool {
			return slices.ContainsFunc(strings.Split(pushed.String(), "\n"), func(r string) bool {
				return strings.HasPrefix(r, "hook-token") && strings.Contains(r, string(state))
			})
		})
	}

	var stored strings.Builder
	for _, key := range redis.Masters[0].Do("KEYS", "*").([]any) {
		fmt.Fprint(&stored, key, redis.Masters[0].Do("DUMP", key))
	}
	same(w, "the dump having the tasks", strings.Contains(stored.String(), string(running)), true)
	same(w, "the dump having the webhook's token", strings.Contains(stored.String(), "hook-token"), false)
	signature := token[strings.LastIndex(token, ".")+1:]
	for place, content := range map[string]string{
		"the store": stored.String(), "the logs": one.Log.String() + two.Log.String(), "a request": fmt.Sprint(agent.Requests(), pushed.String()),
	} {
		same(w, "the caller's token in "+place, strings.Contains(content, signature), false)
	}
}

func TestAChainOfAgentsActsForItsUserAndNoFurther(t *testing.T) {
	t.Parallel()
	w := &world{T: t}
	// Each agent hands the test its token, and the test makes the agent's own calls.
	tokens := make(chan string, 10)
	script := func(turn *upstreamtest.Turn) {
		tokens <- strings.TrimPrefix(turn.Header.Get("Authorization"), "Bearer ")
	}
	a, b := startAgent(t, script), startAgent(t, script)
	d := gatewaytest.New(t, gatewaytest.Options{
		// The public URL is the issuer of delegated tokens, so replicas must share one.
		Options: apptest.Options{
			Redis: storetest.StartRedis(t), Config: "public_url: https://pdp.example", Keys: map[string]string{"b": "can: [decide], audiences: [" + b.URL + "]"},
		},
		Upstreams: entry("a", a, ", auth: {delegated: true}") + entry("b", b, ", auth: {delegated: true}"),
	})
	one, two := d.Launch(), d.Launch()
	own := one.Token(tokentest.Claims{"scope": "agent:ask"})
	same(w, "the user's task", one.Dial(gatewaytest.JSONRPC, own).Send(gatewaytest.Message("a_ask", "first")).Status.State, completed)
	asA := two.Dial(gatewaytest.JSONRPC, receive(w, tokens))
	task := asA.Send(gatewaytest.Message("b_ask", "second"))
	same(w, "A's task", task.Status.State, completed)
	ofB := receive(w, tokens)
	same(w, "the user's token in a request", strings.Contains(fmt.Sprint(a.Requests(), b.Requests()), own), false)

	decide := func(permission string) *pdpv1.Decision {
		return one.Client("b", apptest.JSON).Ask(&pdpv1.DecideRequest{AccessToken: ofB, Permission: permission})
	}
	allowed := decide("agent.ask")
	same(w, "B's decision", []any{allowed.GetOutcome(), allowed.GetActor().GetId()}, []any{pdpv1.Outcome_OUTCOME_GRANTED, "b"})
	same(w, "what the user's token lacked", decide("gateway.use").GetOutcome(), pdpv1.Outcome_OUTCOME_DENIED)
	same(w, "A getting what the user's token lacked", second(asA.SendMessage(t.Context(), gatewaytest.Message("b_spend", "more"))) == nil, false)

	operator := one.Client(apptest.Admin, apptest.JSON)
	testwait.For(t, "the chain on the trail", func() bool {
		res, err := operator.Audit.QueryAudit(t.Context(), &pdpv1.QueryAuditRequest{})
		w.ok(err)
		has := func(match func(*pdpv1.AuditRecord) bool) bool { return slices.ContainsFunc(res.GetRecords(), match) }
		return has(func(r *pdpv1.AuditRecord) bool {
			return r.GetTaskId() == string(task.ID) && r.GetSubject().GetId() == "ana" && r.GetActor().GetId() == "a"
		}) && has(func(r *pdpv1.AuditRecord) bool {
			return r.GetDecisionId() == allowed.GetId() && r.GetSubject().GetId() == "ana" &&
				slices.ContainsFunc(r.GetDelegation().GetChain(), func(hop *pdpv1.Hop) bool { return hop.GetActor().GetId() == "a" })
		})
	})

	w.ok(second(operator.Admin.Revoke(t.Context(), &pdpv1.RevokeRequest{Actor: "a"})))
	same(w, "B's decision once A is revoked", decide("agent.ask").GetOutcome(), pdpv1.Outcome_OUTCOME_DENIED)
	testwait.For(t, "the other replica to refuse A", func() bool { return second(asA.GetTask(t.Context(), &a2a.GetTaskRequest{ID: task.ID})) != nil })
	same(w, "A's message being taken", second(asA.SendMessage(t.Context(), gatewaytest.Message("b_ask", "third"))) == nil, false)
	same(w, "what B did", b.Texts(), []string{"second"})
}

func TestOnlyAnAdministratorCancelsWithTheGatewaysOwnCredential(t *testing.T) {
	t.Parallel()
	w, own := &world{T: t}, filepath.Join(t.TempDir(), "own")
	apptest.Write(t, own, "own")
	// It lets only the gateway itself cancel.
	var refused, cancelled atomic.Int64
	agent := upstreamtest.Start(t, upstreamtest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(res http.ResponseWriter, req *http.Request) {
			body, _ := httputil.DumpRequest(req, true)
			if cancels := strings.Contains(string(body), "CancelTask"); cancels && req.Header.Get("Authorization") != "Bearer own" {
				refused.Add(1)
				res.WriteHeader(http.StatusUnauthorized)
				return
			} else if cancels {
				cancelled.Add(1)
			}
			next.ServeHTTP(res, req)
		})
	}})
	g := gatewaytest.Start(t, gatewaytest.Options{Upstreams: "a: {a2a: " + agent.URL + ", permission: agent.ask, auth: {delegated: true, bearer_file: " + own + "}}"})
	caller := g.Dial(gatewaytest.JSONRPC, g.Token(nil))
	start := func() a2a.TaskID { return caller.Send(gatewaytest.Message("a_echo", "ask what")).ID }

	w.ok(second(caller.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: start()})))
	testwait.For(t, "the runner to give up", func() bool { return strings.Contains(g.Log.String(), "could not be told to cancel") })
	same(w, "the cancels refused and taken", []int64{refused.Load(), cancelled.Load()}, []int64{2, 0})

	w.ok(second(g.Client(apptest.Admin, apptest.JSON).Gateway.CancelTask(t.Context(), &pdpv1.CancelTaskRequest{Id: string(start())})))
	testwait.For(t, "the gateway's own cancel", func() bool { return cancelled.Load() == 1 })
}
