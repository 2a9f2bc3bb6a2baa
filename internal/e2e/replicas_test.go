package e2e

import (
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func twoReplicas(t *testing.T) (a, b *apptest.Replica) {
	deployment := blogOn(t, storetest.StartRedis(t))
	return deployment.Start(), deployment.Start()
}

// race sends a request n times at once, to each replica in turn, and checks how many get each summary.
func race(t *testing.T, n int, req *pdpv1.DecideRequest, want map[string]int, replicas ...*apptest.Replica) []*pdpv1.Decision {
	t.Helper()
	decisions, start := make([]*pdpv1.Decision, n), make(chan struct{})
	var racers sync.WaitGroup
	for i := range n {
		client := replicas[i%len(replicas)].Client(apptest.Agent, apptest.Proto)
		racers.Go(func() {
			<-start
			res, err := client.Decisions.Decide(t.Context(), req)
			if decisions[i] = res.GetDecision(); err != nil {
				t.Error(err)
			}
		})
	}
	close(start)
	racers.Wait()
	got := map[string]int{}
	for _, d := range decisions {
		got[summary(d)]++
	}
	if !maps.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	return decisions
}

func TestRacingRedemptionsGiveOneGrant(t *testing.T) {
	a, b := twoReplicas(t)
	for range 3 {
		token := a.Client(apptest.Agent, apptest.JSON).Decide(publish).GetApproval().GetToken()
		b.Client("dana", apptest.JSON).Approve(token)
		race(t, 50, redeem(t, token), map[string]int{"granted": 1, "approval_used": 49}, a, b)
	}
}

func TestRacingRequestsOpenOneApproval(t *testing.T) {
	a, b := twoReplicas(t)
	decisions := race(t, 20, apptest.Request(t, publish), map[string]int{"approval_required": 20}, a, b)
	page, err := a.Client("dana", apptest.JSON).Approvals.ListApprovals(t.Context(), new(pdpv1.ListApprovalsRequest))
	if err != nil || len(page.GetApprovals()) != 1 {
		t.Fatalf("the approvals are %v, %v", page, err)
	}
	for _, d := range decisions {
		if d.GetApproval().GetToken() != page.GetApprovals()[0].GetToken() {
			t.Errorf("a racer got another token: %v", d)
		}
	}
}

func TestRacingChargesFillABudgetAndNoMore(t *testing.T) {
	a, b := twoReplicas(t)
	race(t, 50, apptest.Request(t, refund), map[string]int{"granted": 6, "limit_exceeded": 44}, a, b)
}

func TestRacingRetriesChargeOnce(t *testing.T) {
	a, b := twoReplicas(t)
	req := apptest.Request(t, refund)
	req.RequestId = "one-call"
	race(t, 20, req, map[string]int{"granted": 20}, a, b)
	wantRemaining(t, b.Client(apptest.Agent, apptest.JSON).Decide(refund), 1400)
}

func wantRemaining(t *testing.T, d *pdpv1.Decision, want float64) {
	t.Helper()
	if len(d.GetLimits()) != 1 || d.GetLimits()[0].GetRemaining() != want {
		t.Errorf("want %v left, got %v", want, d)
	}
}

func TestAWaitEndsOnAVerdictAtAnotherReplica(t *testing.T) {
	a, b := twoReplicas(t)
	agent := a.Client(apptest.Agent, apptest.GRPC)
	token := agent.Decide(publish).GetApproval().GetToken()
	var waiting sync.WaitGroup
	waiting.Go(func() {
		res, err := agent.Approvals.GetApproval(t.Context(), &pdpv1.GetApprovalRequest{Token: token, Wait: durationpb.New(30 * time.Second)})
		if res.GetApproval().GetState() != pdpv1.ApprovalState_APPROVAL_STATE_APPROVED {
			t.Errorf("got %v, %v", res, err)
		}
	})
	agent.Decide(list)
	b.Client("dana", apptest.JSON).Approve(token)
	waiting.Wait()
}

func TestApprovalsAndCountersSurviveKill(t *testing.T) {
	apptest.EachStore(t, func(t *testing.T, redis *storetest.Redis) {
		replica := blogOn(t, redis).Launch()
		agent := replica.Client(apptest.Agent, apptest.Proto)
		crash := func() {
			if replica.Kill(); redis != nil {
				redis.Restart()
			}
			replica.Restart()
			agent = replica.Client(apptest.Agent, apptest.Proto)
		}
		token := agent.Decide(publish).GetApproval().GetToken()
		wantRemaining(t, agent.Decide(refund), 1700)
		crash()
		if again := agent.Decide(publish).GetApproval().GetToken(); again != token {
			t.Error("a second approval was opened")
		}
		wantRemaining(t, agent.Decide(refund), 1400)
		replica.Client("dana", apptest.JSON).Approve(token)
		crash()
		wantDecision(t, agent.Ask(redeem(t, token)), "granted")
		crash()
		wantDecision(t, agent.Ask(redeem(t, token)), "approval_used")
		wantRemaining(t, agent.Decide(refund), 1100)
	})
}

func TestWithoutRedisOnlyWhatNeedsItIsUnavailable(t *testing.T) {
	for name, outage := range map[string]struct{ begin, end func(*storetest.Redis) }{
		"killed": {(*storetest.Redis).Kill, (*storetest.Redis).Restart},
		"silent": {(*storetest.Redis).Pause, (*storetest.Redis).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := storetest.StartRedis(t)
			replica := blogOn(t, redis).Start()
			agent := replica.Client(apptest.Agent, apptest.GRPC)
			token := agent.Decide(publish).GetApproval().GetToken()
			replica.Client("dana", apptest.JSON).Approve(token)

			outage.begin(redis)
			var calls sync.WaitGroup
			promptly := func(call func()) {
				calls.Go(func() {
					began := time.Now()
					if call(); time.Since(began) > 2*time.Second {
						t.Errorf("the answer took %v, past the promised 2 s", time.Since(began))
					}
				})
			}
			charge, stateless := apptest.Request(t, refund), apptest.Request(t, list)
			for _, req := range []*pdpv1.DecideRequest{charge, apptest.Request(t, publish), redeem(t, token)} {
				promptly(func() {
					_, err := agent.Decisions.Decide(t.Context(), req)
					wantError(t, err, connect.CodeUnavailable, "store")
				})
			}
			promptly(func() {
				res, err := agent.Decisions.DecideBatch(t.Context(),
					&pdpv1.DecideBatchRequest{Requests: []*pdpv1.DecideRequest{charge, charge, charge, stateless}})
				if d := res.GetDecisions(); err != nil || summary(d[0]) != "unavailable" || summary(d[2]) != "unavailable" || summary(d[3]) != "granted" {
					t.Errorf("the batch gave %v, %v", res, err)
				}
			})
			wantDecision(t, agent.Decide(list), "granted")
			calls.Wait()
			wantResponse(t, agent.Get("/readyz"), http.StatusOK, "ok")
			replica.Log.Await("the store cannot be reached")

			outage.end(redis)
			testwait.For(t, "the store to be used again", func() bool {
				_, err := agent.Approvals.GetApproval(t.Context(), &pdpv1.GetApprovalRequest{Token: token})
				return err == nil
			})
			wantDecision(t, agent.Ask(redeem(t, token)), "granted")
		})
	}
}
