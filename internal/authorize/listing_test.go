package authorize_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// list reads every page.
func (w *world) list(by *identity.Caller, in approvals.State, size int32) (all []*pdpv1.Approval) {
	w.Helper()
	for req := (&pdpv1.ListApprovalsRequest{State: in, PageSize: size}); ; {
		page, err := w.approvals.ListApprovals(w.Context(), by, req)
		if err != nil || len(page.GetApprovals()) > int(size) {
			w.Fatalf("a page of %d: %v", len(page.GetApprovals()), err)
		}
		all = append(all, page.GetApprovals()...)
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return all
		}
	}
}

func TestPagesHoldEachVisibleApprovalOnceNewestFirst(t *testing.T) {
	each(t, func(w *world) {
		var all, notMoes, waiting, given, cancelled []string
		for i := range 30 {
			w.pass(time.Second)
			owner := "ana"
			if i%7 < 4 {
				owner = "moe"
			}
			token := w.open(fmt.Sprintf("data: {id: b%d, owner: %s}", i, owner))
			if all = append(all, token); owner != "moe" {
				notMoes = append(notMoes, token)
			}
			switch i % 5 {
			case 0:
				given = append(given, w.approve("approved", mia, token).GetToken())
			case 1:
				cancelled = append(cancelled, w.cancel("cancelled", ana, token).GetToken())
			default:
				waiting = append(waiting, token)
			}
		}
		for _, c := range []struct {
			by   *identity.Caller
			in   approvals.State
			want []string
		}{
			{guard, 0, all}, {ana, 0, all}, {auditor, 0, all}, {mia, 0, all}, {moe, 0, notMoes},
			{mia, approvals.Pending, waiting}, {mia, approvals.Approved, given}, {mia, approvals.Cancelled, cancelled}, {mia, approvals.Expired, nil},
		} {
			for _, size := range []int32{1, 2, 7, 30, 100} {
				var got []string
				for _, a := range slices.Backward(w.list(c.by, c.in, size)) {
					got = append(got, a.GetToken())
				}
				if !slices.Equal(got, c.want) {
					w.Errorf("%s, %v, pages of %d: got %d approvals, want %d in order", c.by.Key, c.in, size, len(got), len(c.want))
				}
			}
		}
		_, err := w.approvals.ListApprovals(w.Context(), guard, &pdpv1.ListApprovalsRequest{PageToken: "2"})
		same(w, "a made-up page token", fault.KindOf(err), fault.InvalidArgument)
	}, `id: r, effect: require_approval, permissions: [bill.pay], approvers: {roles: [manager, director], when: approver.id != data.owner}`)
}

func TestExpiredApprovalsAreListedWithoutASweep(t *testing.T) {
	each(t, func(w *world) {
		const opened = 120
		for i := range opened {
			w.open(fmt.Sprintf("actor: {id: bot%d}", i))
		}
		w.pass(time.Hour)
		same(w, "pending", len(w.list(auditor, approvals.Pending, 1000)), 0)
		same(w, "expired", len(w.list(auditor, approvals.Expired, 1000)), opened)
	}, managers)
}

func TestALongPollEndsWithTheVerdictTheWaitOrTheService(t *testing.T) {
	each(t, func(w *world) {
		poll := func(token string, wait time.Duration) <-chan string {
			reads, ended := w.store.gets.Load(), make(chan string, 1)
			go func() {
				res, err := w.approvals.GetApproval(w.Context(), w.configure(guard), &pdpv1.GetApprovalRequest{Token: token, Wait: durationpb.New(wait)})
				ended <- result(res.GetApproval(), err)
			}()
			testwait.For(w, "the poll to read the approval", func() bool { return w.store.gets.Load() > reads })
			return ended
		}
		ending := func(ended <-chan string) string {
			select {
			case got := <-ended:
				return got
			case <-time.After(time.Minute):
				return "still waiting"
			}
		}
		const long = 5 * time.Minute
		stop := w.run()
		token := w.open()
		same(w, "after the wait", ending(poll(token, time.Millisecond)), "pending")
		ended := poll(token, long)
		w.approve("pending", moe, token)
		w.approve("approved", mia, token)
		same(w, "after the quorum", ending(ended), "approved")

		ended = poll(w.open(`data: {id: b2}`), long)
		w.pass(time.Hour)
		same(w, "after the ttl", ending(ended), "expired")

		ended = poll(w.open(), long)
		stop()
		same(w, "after the service stops", ending(ended), "pending")
	}, `id: pair, effect: require_approval, permissions: ["*"], approvers: {roles: [manager], quorum: 2}`)
}
