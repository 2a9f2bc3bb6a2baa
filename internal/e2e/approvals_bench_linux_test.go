package e2e

import (
	"context"
	"fmt"
	"net/http/httptrace"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

// signing has each of its approvers chosen another way.
const signing = `version: 1
resources: {doc: {schema: {type: object, properties: {id: {type: string}, rare: {type: boolean}}}, actions: {sign: {}}}}
roles: {editor: {}, counsel: {}, owner: {}}
rules:
  - {id: anyone, effect: allow, permissions: [doc.sign]}
  - {id: all, effect: require_approval, permissions: [doc.sign], approvers: {roles: [editor]}}
  - {id: few, effect: require_approval, permissions: [doc.sign], when: has(data.rare), approvers: {roles: [counsel]}}
  - {id: own, effect: require_approval, permissions: [doc.sign], when: 'data.id != "waited"', approvers: {roles: [owner], when: has(data.rare)}}
`

// onEachStore runs a benchmark against the binary.
func onEachStore(b *testing.B, name string, run func(*testing.B, *apptest.Replica, *storetest.Redis)) {
	for _, kind := range []string{"embedded", "redis"} {
		b.Run(name+kind, func(b *testing.B) {
			options := apptest.Options{Policy: signing, Keys: map[string]string{}}
			for _, role := range []string{"editor", "counsel", "owner"} {
				options.Keys[role] = fmt.Sprintf("person: {id: %s, roles: [%[1]s]}", role)
			}
			if kind == "redis" {
				options.Redis = storetest.StartRedis(b)
			}
			run(b, apptest.New(b, options).Launch(), options.Redis)
		})
	}
}

func askToSign(ctx context.Context, client *apptest.Client, subject string, data map[string]any) (token string, err error) {
	res, err := client.Decisions.Decide(ctx, &pdpv1.DecideRequest{Subject: &pdpv1.Subject{Id: subject}, Permission: "doc.sign", Data: pdp.MustObject(data)})
	if token = res.GetDecision().GetApproval().GetToken(); err == nil && token == "" {
		err = fmt.Errorf("no approval was opened: %v", res)
	}
	return token, err
}

// BenchmarkIdleWaiters holds 1,000 long-polls and 1,000 streams on one approval: with JSON each has a connection of its
// own, and with gRPC they share a few. The time runs from sending the verdict until the last of them has it. Run it with
// -benchtime 1x, as memory is the process's peak.
func BenchmarkIdleWaiters(b *testing.B) {
	for _, transport := range []apptest.Transport{apptest.JSON, apptest.GRPC} {
		onEachStore(b, string(transport)+"/", func(b *testing.B, replica *apptest.Replica, redis *storetest.Redis) {
			agent, editor := replica.Client(apptest.Agent, transport), replica.Client("editor", transport)
			before := peakMiB(b, replica)
			for b.Loop() {
				b.StopTimer()
				token, err := askToSign(b.Context(), agent, "ana", map[string]any{"id": "waited"})
				check(b, err)
				ctx, cancel := context.WithCancel(b.Context())
				woken := park(ctx, b, agent, token, 1000)
				time.Sleep(time.Second) // Nothing tells when the last long-poll has begun to wait.
				if redis != nil {
					const span = 3
					start := redisCommands(redis)
					time.Sleep(span * time.Second)
					b.ReportMetric(float64(redisCommands(redis)-start)/span, "idle-commands/s")
				}
				b.ReportMetric(peakMiB(b, replica)-before, "added-MiB")
				busy := cpuTime(b, replica)
				b.StartTimer()
				editor.Approve(token)
				woken.Wait()
				b.StopTimer()
				b.ReportMetric((cpuTime(b, replica)-busy).Seconds()*1000, "server-cpu-ms")
				cancel()
				b.StartTimer()
			}
		})
	}
}

// cpuTime is how long the replica's threads have run, which leaves out the clients that share its processors.
func cpuTime(b *testing.B, replica *apptest.Replica) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", replica.Process.Pid))
	for _, thread := range threads {
		nanos, _ := strconv.Atoi(strings.Fields(apptest.File(b, thread))[0])
		total += time.Duration(nanos)
	}
	return total
}

// park starts pairs of a long-poll and a stream, and returns what waits for all of them to hear of the approval.
func park(ctx context.Context, b *testing.B, client *apptest.Client, token string, pairs int) *sync.WaitGroup {
	var woken sync.WaitGroup
	for range pairs {
		sent := make(chan struct{})
		done := sync.OnceFunc(func() { close(sent) })
		woken.Go(func() {
			defer done()
			traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { done() }})
			if state, err := longPoll(traced, client.Approvals, token); state != pdpv1.ApprovalState_APPROVAL_STATE_APPROVED {
				b.Errorf("a long-poll got %v, %v", state, err)
			}
		})
		<-sent
		stream, err := client.Approvals.WatchApprovals(ctx, new(pdpv1.WatchApprovalsRequest))
		if err == nil {
			_, err = stream.Receive()
		}
		check(b, err)
		woken.Go(func() {
			for {
				if res, err := stream.Receive(); err != nil {
					b.Error(err)
					return
				} else if res.GetChange() == "approved" {
					return
				}
			}
		})
	}
	return &woken
}

// BenchmarkInbox lists a first page of 100,000 pending approvals. The editor may approve them all; the counsel, by role,
// one in a thousand; and the owner, by a condition, as few.
func BenchmarkInbox(b *testing.B) {
	onEachStore(b, "", func(b *testing.B, replica *apptest.Replica, _ *storetest.Redis) {
		agent := replica.Client(apptest.Agent, apptest.GRPC)
		filling, ctx := errgroup.WithContext(b.Context())
		filling.SetLimit(128)
		for i := range 100_000 {
			filling.Go(func() error {
				data := map[string]any{"id": strconv.Itoa(i)}
				if i%1000 == 999 {
					data["rare"] = true
				}
				_, err := askToSign(ctx, agent, "user-"+strconv.Itoa(i/50), data)
				return err
			})
		}
		check(b, filling.Wait())
		for _, approver := range []string{"editor", "counsel", "owner"} {
			b.Run(approver, func(b *testing.B) {
				client := replica.Client(approver, apptest.JSON)
				var took []time.Duration
				for b.Loop() {
					began := time.Now()
					res, err := client.Approvals.ListApprovals(b.Context(), &pdpv1.ListApprovalsRequest{State: pdpv1.ApprovalState_APPROVAL_STATE_PENDING})
					if took = append(took, time.Since(began)); err != nil || res.GetNextPageToken() == "" {
						b.Fatalf("got %v, %v", res, err)
					}
					b.ReportMetric(float64(len(res.GetApprovals())), "listed")
				}
				b.ReportMetric(slices.Max(took).Seconds()*1000, "worst-ms")
			})
		}
	})
}
