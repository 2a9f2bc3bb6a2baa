package faults

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func TestARevocationWhoseConfirmationIsLostIsRecorded(t *testing.T) {
	t.Parallel()
	w := &workload{recorder: newRecorder(startFleet(t, startSingle(t)))}
	testwait.For(t, "a revocation that stands unconfirmed", func() bool {
		w.awaitService() // The commit needs a connection that is open already.
		mend := w.network.cut("answers", func(r route) bool { return r.client == w.members[0].name && r.answers })
		defer mend()
		return w.revoke(0, "eve").answer == lost && w.list(1, "eve").answer == revoked
	})
	testwait.For(t, "its record", func() bool {
		page, _ := w.at(1).admin.Audit.QueryAudit(t.Context(), &pdpv1.QueryAuditRequest{Kind: pdpv1.AuditKind_AUDIT_KIND_REVOCATION})
		return slices.ContainsFunc(page.GetRecords(), func(r *pdpv1.AuditRecord) bool {
			return r.GetRevocation().GetSubject() == "eve" && strings.Contains(r.GetDetail(), "did not confirm")
		})
	})
}

func TestAMessageWhoseCallerHangsUpCanBeSentAgain(t *testing.T) {
	t.Parallel()
	var stalled, hungUp atomic.Bool
	detector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "slow-letter") && stalled.CompareAndSwap(false, true) {
			<-r.Context().Done()
			hungUp.Store(true)
		}
		fmt.Fprint(w, `{"findings": []}`)
	}))
	t.Cleanup(detector.Close)
	pipelines := fmt.Sprintf("pipelines: {default: [{http: flag, timeout: 20s, url: %q}]}", detector.URL)
	w := &workload{recorder: newRecorder(startFleet(t, startSingle(t), pipelines))}
	w.awaitService()
	testwait.For(t, "the caller to hang up during inspection", func() bool { return w.send(0, 0, "slow-letter").answer == lost && stalled.Load() })
	testwait.For(t, "the detector to be left", hungUp.Load)
	w.awaitService() // By now the first try has done all that it will.
	var task string
	testwait.For(t, "the task to end", func() bool {
		task = w.send(0, 0, "slow-letter").task
		return slices.Contains([]string{"completed", "failed", "rejected"}, eventually(w, w.readTasks)[task])
	})
	if state := eventually(w, w.readTasks)[task]; state != "completed" {
		t.Errorf("the task is %s", state)
	}
}
