package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestWatchersSeeTheirOwnChangesFromAnyReplicaAndResume(t *testing.T) {
	for _, transport := range apptest.Transports() {
		t.Run(string(transport), func(t *testing.T) {
			o := newOffice(t, "")
			a, b := o.Start(), o.Start()
			streams := map[string]changes{}
			for _, key := range []string{"dana", "eli", "fay", "gus", "globex-admin", apptest.Agent, apptest.Admin} {
				streams[key] = watchFrom(t, b.Client(key, transport).Approvals, "")
			}
			agent := a.Client(apptest.Agent, transport)
			post := agent.Decide(publish).GetApproval().GetToken()
			a.Client("dana", transport).Approve(post)
			wantDecision(t, agent.Ask(redeem(t, post)), "granted")
			money := agent.Decide(bigRefund).GetApproval().GetToken()
			a.Client("fay", transport).Approve(money)
			foreign := agent.Decide(strings.ReplaceAll(publish, "acme", "globex")).GetApproval().GetToken()

			var cursor string
			for _, key := range []string{"dana", "eli", apptest.Agent, apptest.Admin} {
				cursor = streams[key].next("requested", post)
				streams[key].next("approved", post)
				streams[key].next("used", post)
			}
			// What comes first shows that the changes before it were withheld.
			streams["fay"].next("requested", money)
			streams["fay"].next("signed", money)
			streams["gus"].next("requested", foreign)
			streams["globex-admin"].next("requested", foreign)

			// A new replica has the changes only from the store.
			for _, replica := range []*apptest.Replica{a, o.Start()} {
				resumed := watchFrom(t, replica.Client("dana", transport).Approvals, cursor)
				resumed.next("approved", post)
				resumed.next("used", post)
			}
			b.Interrupt()
			streams["dana"].ends(connect.CodeUnavailable, "stopping")
		})
	}
}

func TestACursorThatCannotBeResumedIsRefused(t *testing.T) {
	o := newOffice(t, "")
	agent := o.Start().Client(apptest.Agent, apptest.GRPC)
	for cursor, code := range map[string]connect.Code{"soon": connect.CodeInvalidArgument, "7": connect.CodeFailedPrecondition} {
		stream, err := agent.Approvals.WatchApprovals(t.Context(), &pdpv1.WatchApprovalsRequest{Cursor: cursor})
		check(t, err)
		changes{stream, t}.ends(code, "cursor")
	}
	stream := watchFrom(t, agent.Approvals, "")
	for _, req := range []string{publish, bigRefund} {
		stream.next("requested", agent.Decide(req).GetApproval().GetToken())
	}
	o.redis.Masters[0].Do("FLUSHALL")
	agent.Decide(publish)
	stream.ends(connect.CodeFailedPrecondition, "no longer kept")
}

// redisCommands is how many commands Redis has run, those in scripts included.
func redisCommands(redis *storetest.Redis) int {
	info, _ := redis.Masters[0].Do("INFO", "stats").(string)
	count, _ := strconv.Atoi(regexp.MustCompile(`total_commands_processed:(\d+)`).FindStringSubmatch(info)[1])
	return count
}

func TestIdleWaitersCostTheStoreNothingAndAllWake(t *testing.T) {
	const waiters = 100
	o := newOffice(t, "")
	a, b := o.Start(), o.Start()
	agent := a.Client(apptest.Agent, apptest.GRPC)
	token := agent.Decide(publish).GetApproval().GetToken()
	before := redisCommands(o.redis)
	var waiting sync.WaitGroup
	for range waiters {
		waiting.Go(func() {
			if state, err := longPoll(t.Context(), agent.Approvals, token); state != pdpv1.ApprovalState_APPROVAL_STATE_APPROVED {
				t.Errorf("got %v, %v", state, err)
			}
		})
		stream := watchFrom(t, agent.Approvals, "")
		defer stream.next("approved", token)
	}
	testwait.For(t, "two seconds with fewer commands than half the waiters", func() bool {
		start := redisCommands(o.redis)
		time.Sleep(2 * time.Second) // The span that is measured.
		return start-before >= 2*waiters && redisCommands(o.redis)-start < waiters/2
	})
	b.Client("dana", apptest.JSON).Approve(token)
	waiting.Wait()
}
