package approvals

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/store"
)

// heartbeat is how often an idle stream is written to, so that proxies keep it and a dead one is noticed.
const heartbeat = 25 * time.Second

// Watch sends each change after cursor that its viewer may see, until ctx ends or the desk stops. It asks for the viewer
// afresh before each, so that the stream ends with the credential. While idle it costs the store nothing.
func (d *Service) Watch(ctx context.Context, viewer func() (*Viewer, error), cursor string, send func(*pdpv1.WatchApprovalsResponse) error) error {
	losses := d.feed.losses.Load()
	seq, err := d.place(ctx, cursor)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for due := true; ; {
		v, err := viewer()
		if err == nil && due {
			err = send(&pdpv1.WatchApprovalsResponse{Cursor: strconv.FormatUint(seq, 10)})
		}
		if err != nil {
			return err
		}
		events, behind, moved := d.feed.after(seq)
		if d.feed.losses.Load() != losses {
			return cursorGone()
		}
		if behind {
			if events, err = d.Events(ctx, seq, 256); err != nil {
				return err
			} else if len(events) == 0 || events[0].Seq != seq+1 {
				return cursorGone()
			}
		}
		for _, e := range events {
			if err := d.tell(ctx, v, e, send); err != nil {
				return err
			}
			seq = e.Seq
		}
		if due = false; behind {
			continue
		}
		select {
		case <-moved:
		case <-ticker.C:
			due = true
		case <-d.feed.stopped:
			return fault.Unavailable.Errorf("the server is stopping; watch again from the last cursor")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func cursorGone() error {
	return fault.FailedPrecondition.Errorf("the changes after this cursor are no longer kept; watch from now, and list the approvals")
}

// place returns the number of the last event that a watcher has had.
func (d *Service) place(ctx context.Context, cursor string) (uint64, error) {
	seq, err := strconv.ParseUint(cursor, 10, 64)
	if cursor != "" && err != nil {
		return 0, fault.InvalidArgument.Errorf("cursor is not one that WatchApprovals gave")
	}
	extent, err := d.Store.Extent(ctx, store.State, EventLog)
	switch {
	case err != nil:
		return 0, fmt.Errorf("start watching: %w", err)
	case cursor == "":
		return extent.Last, nil
	case seq < extent.Trimmed || seq > extent.Last:
		return 0, cursorGone()
	}
	return seq, nil
}

func (d *Service) tell(ctx context.Context, v *Viewer, e Event, send func(*pdpv1.WatchApprovalsResponse) error) error {
	r := e.Record
	if !v.maySee(r) {
		return nil
	}
	var asked *pdpv1.DecideRequest
	if slices.ContainsFunc(r.Rules, func(rule Rule) bool { return rule.Approvers.When != "" && v.named(r, rule.Approvers) }) {
		held, err := d.readValues(ctx, r)
		if err != nil {
			return err
		}
		asked = held[0].whole
	}
	a := d.Describe(r, e.Time)
	if a.Eligible = len(v.eligibleUnder(r, asked, d.Now())) > 0; !a.GetEligible() && !v.observes(r) {
		return nil
	}
	return send(&pdpv1.WatchApprovalsResponse{Approval: a, Change: string(e.Change), Cursor: strconv.FormatUint(e.Seq, 10)})
}
