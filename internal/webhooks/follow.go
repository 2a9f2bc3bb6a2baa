package webhooks

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/outbox"
	"github.com/agentpdp/agentpdp/internal/store"
)

// batch is how many events one commit queues for a webhook.
const batch = 64

// follow queues events as they are announced, and keeps this replica's claims fresh.
func (n *Notifier) follow(ctx context.Context) {
	announced := n.config.Store.Watch(ctx, approvals.EventLog)
	claim := time.NewTicker(claimEvery)
	defer claim.Stop()
	for enrol, failing := true, false; ; {
		var err error
		if enrol {
			err = n.sync(ctx, n.enrol)
		}
		for more := len(*n.hooks.Load()) > 0; more && err == nil; {
			err = n.sync(ctx, func(ctx context.Context, r *roster, tx *store.Tx) (changed bool, err error) {
				changed, more, err = n.advance(ctx, r, tx)
				return changed, err
			})
		}
		// An outage is logged where it fails a call.
		if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
			n.config.Log.ErrorContext(ctx, "approval events could not be queued for webhooks", "error", err)
		}
		var retry <-chan time.Time
		if failing = err != nil; failing {
			retry = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case <-announced:
			enrol = failing || n.unenrolled()
		case <-retry:
			enrol = true
		case <-claim.C:
			enrol = true
		}
	}
}

// unenrolled reports whether one of this replica's hooks was missing from the roster.
func (n *Notifier) unenrolled() bool {
	return slices.ContainsFunc(*n.hooks.Load(), func(h *hook) bool { return find(n.seen.Load().Subscriptions, h.owns) == nil })
}

// advance queues the next events for each of this replica's hooks, in the commit that moves its cursor.
func (n *Notifier) advance(ctx context.Context, r *roster, tx *store.Tx) (changed, more bool, err error) {
	read := map[uint64][]approvals.Event{} // Cursors are nearly always the same.
	for _, s := range r.Subscriptions {
		h := n.hookFor(s)
		if h == nil || s.Gone {
			continue
		}
		events, ok := read[s.Cursor]
		if !ok {
			if events, err = n.config.Approvals.Events(ctx, s.Cursor, batch); err != nil {
				return false, false, err
			}
			read[s.Cursor] = events
		}
		for _, e := range events {
			if missed := e.Seq - s.Cursor - 1; missed > 0 {
				n.config.Log.WarnContext(ctx, "approval events were cleared away before they were queued", "webhook", h.label, "events", missed)
			}
			render := standardBody
			if h.Format == Slack {
				render = slackBody
			}
			body, err := render(e.Change, e.Time, n.config.Approvals.Describe(e.Record, e.Time))
			if err != nil {
				return false, false, err
			}
			if err := n.queue.Enqueue(tx, outbox.Message{Destination: s.Name, Key: e.Record.Token, Seq: e.Seq, Payload: body}); err != nil {
				return false, false, err
			}
			s.Cursor, changed = e.Seq, true
		}
		more = more || len(events) == batch
	}
	return changed, more, nil
}
