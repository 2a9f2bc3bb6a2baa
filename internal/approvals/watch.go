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

// Watch sends each change after cursor that the viewer may see, until ctx ends or the Service stops. It calls viewer again
// each time it wakes, so the stream ends when the credential does. It does not poll the store.
func (s *Service) Watch(ctx context.Context, viewer func() (*Viewer, error), cursor string, send func(*pdpv1.WatchApprovalsResponse) error) error {
	resets := s.feed.resets.Load()
	seq, err := s.parseCursor(ctx, cursor)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for heartbeatDue := true; ; {
		v, err := viewer()
		if err == nil && heartbeatDue {
			err = send(&pdpv1.WatchApprovalsResponse{Cursor: strconv.FormatUint(seq, 10)})
		}
		if err != nil {
			return err
		}
		events, behind, changed := s.feed.after(seq)
		if s.feed.resets.Load() != resets {
			return cursorGone()
		}
		if behind {
			events, err = s.Events(ctx, seq, 256)
			if err != nil {
				return err
			} else if len(events) == 0 || events[0].Seq != seq+1 {
				return cursorGone()
			}
		}
		for _, e := range events {
			if err := s.sendEvent(ctx, v, e, send); err != nil {
				return err
			}
			seq = e.Seq
		}
		heartbeatDue = false
		if behind {
			continue
		}
		select {
		case <-changed:
		case <-ticker.C:
			heartbeatDue = true
		case <-s.feed.stopped:
			return fault.Unavailable.Errorf("the server is stopping; watch again from the last cursor")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func cursorGone() error {
	return fault.FailedPrecondition.Errorf("the changes after this cursor are no longer kept; watch from now, and list the approvals")
}

// parseCursor returns the sequence number of the last event that a watcher has received. An empty cursor means now.
func (s *Service) parseCursor(ctx context.Context, cursor string) (uint64, error) {
	seq, err := strconv.ParseUint(cursor, 10, 64)
	if cursor != "" && err != nil {
		return 0, fault.InvalidArgument.Errorf("cursor is not one that WatchApprovals gave")
	}
	extent, err := s.Store.Extent(ctx, store.State, EventLog)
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

func (s *Service) sendEvent(ctx context.Context, v *Viewer, e Event, send func(*pdpv1.WatchApprovalsResponse) error) error {
	r := e.Record
	if !v.mightSee(r) {
		return nil
	}
	var original *pdpv1.DecideRequest
	if slices.ContainsFunc(r.Rules, func(rule Rule) bool { return rule.Approvers.When != "" && v.isListedApprover(r, rule.Approvers) }) {
		objects, err := s.readValues(ctx, r)
		if err != nil {
			return err
		}
		original = objects[0].whole
	}
	a := s.Describe(r, e.Time)
	a.Eligible = len(v.eligibleRules(r, original, s.Now())) > 0
	if !a.GetEligible() && !v.isObserver(r) {
		return nil
	}
	return send(&pdpv1.WatchApprovalsResponse{Approval: a, Change: string(e.Change), Cursor: strconv.FormatUint(e.Seq, 10)})
}
