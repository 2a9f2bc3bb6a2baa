package console

import (
	"context"
	"io"
	"net/http"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/sleep"
)

// refreshEvery is how often, at most, a page is told to refresh.
const refreshEvery = time.Second

func (c *Console) followApprovals(v *visit) error {
	only := v.query.Get("token")
	return c.follow(v, func(ctx context.Context, changed func()) error {
		return c.config.Approvals.WatchApprovals(ctx, v.caller, &pdpv1.WatchApprovalsRequest{}, func(res *pdpv1.WatchApprovalsResponse) error {
			if only == "" || res.GetApproval() == nil || res.GetApproval().GetToken() == only {
				changed()
			}
			return nil
		})
	})
}

func (c *Console) followTrail(v *visit) error {
	if err := v.caller.Require(identity.Audit); err != nil {
		return err
	}
	s, err := c.readSearch(v.query)
	if err != nil {
		return err
	}
	s.query.Since, s.query.PageToken = nil, ""
	return c.follow(v, func(ctx context.Context, changed func()) error {
		return c.config.Admin.StreamAudit(ctx, v.caller, &pdpv1.StreamAuditRequest{Query: s.query, Follow: true}, func(*pdpv1.StreamAuditResponse) error {
			changed()
			return nil
		})
	})
}

// follow sends a server-sent event when watch starts, whenever it has seen a change, and when it ends. An event says
// nothing: the page fetches itself again, under all the usual checks.
func (c *Console) follow(v *visit, watch func(ctx context.Context, changed func()) error) error {
	ctx, stop := context.WithCancel(v.ctx)
	changes := make(chan struct{}, 1)
	go func() {
		defer close(changes)
		// However it ends, the browser connects again.
		_ = watch(ctx, func() {
			select {
			case changes <- struct{}{}:
			default:
			}
		})
	}()
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("X-Accel-Buffering", "no")
	out := http.NewResponseController(v.w)
	tell := func() bool {
		_ = out.SetWriteDeadline(time.Now().Add(time.Minute)) // Not every writer has one.
		_, err := io.WriteString(v.w, "data: changed\n\n")
		return err == nil && out.Flush() == nil
	}
	defer stop()
	for range changes {
		if _, _, err := c.resume(v); err != nil || !tell() {
			stop()
		}
		_ = sleep.For(ctx, refreshEvery) // Once ctx ends, so do the changes.
	}
	tell()
	return nil
}
