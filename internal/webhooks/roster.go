package webhooks

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	rosterKey = "webhooks"
	// claimLasts is how long a subscription outlives the last replica that has its hook, once a replica without it is
	// running. Replicas disagree during a rollout, so one's lack of a hook does not end it.
	claimLasts = 30 * time.Second
	claimEvery = claimLasts / 3
)

// roster is the one record of every webhook's progress.
type roster struct {
	Subscriptions []*subscription `json:"subscriptions"`

	version store.Version
}

// subscription lasts from a hook's being added to its being removed.
type subscription struct {
	// Name is its destination in the outbox. A hook that is added again gets a new one, and none of its old messages.
	Name string `json:"name"`
	// IDs are the hook's keyed hashes.
	IDs []string `json:"ids"`
	// Cursor is the Seq of the last event that was queued.
	Cursor uint64 `json:"cursor"`
	// Gone is set once the receiver has answered 410.
	Gone bool `json:"gone,omitzero"`
}

func (h *hook) owns(s *subscription) bool {
	return slices.ContainsFunc(h.ids, func(id string) bool { return slices.Contains(s.IDs, id) })
}

func (s *subscription) claimKey() string { return "webhook-claim/" + s.Name }

// find returns the first item that matches, or nil.
func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

func (r *roster) named(name string) *subscription {
	return find(r.Subscriptions, func(s *subscription) bool { return s.Name == name })
}

func (n *Notifier) read(ctx context.Context) (*roster, error) {
	stored, err := n.config.Store.Get(ctx, store.State, rosterKey)
	r := new(roster)
	if err == nil && stored[0].Version != 0 {
		r.version, err = stored[0].Version, store.Decode(stored[0].Value, r)
	}
	if err != nil {
		return nil, fmt.Errorf("read the webhooks' progress: %w", err)
	}
	return r, nil
}

// edit changes a roster, and adds to tx what must be committed with it.
type edit func(ctx context.Context, r *roster, tx *store.Tx) (changed bool, err error)

// sync commits what an edit makes of the roster, again and again until no other replica comes between.
func (n *Notifier) sync(ctx context.Context, change edit) error {
	n.syncing.Lock()
	defer n.syncing.Unlock()
	for {
		r, err := n.apply(ctx, change)
		if errors.Is(err, store.ErrConflict) {
			continue
		}
		if err == nil {
			n.seen.Store(r)
		}
		return err
	}
}

func (n *Notifier) apply(ctx context.Context, change edit) (*roster, error) {
	r, err := n.read(ctx)
	if err != nil {
		return nil, err
	}
	var tx store.Tx
	changed, err := change(ctx, r, &tx)
	if err != nil {
		return nil, err
	}
	if changed {
		value, err := store.Encode(r)
		if err != nil {
			return nil, err
		}
		tx.Checks = []store.Check{{Key: rosterKey, Version: r.version}}
		tx.Puts = append(tx.Puts, store.Put{Key: rosterKey, Value: value})
	}
	if len(tx.Puts) > 0 {
		if _, err := n.config.Store.Commit(ctx, store.State, tx); err != nil {
			return nil, err
		}
	}
	n.note(ctx, r)
	return r, nil
}

// note logs the name of each subscription that this replica begins to serve, and forgets those that have ended.
func (n *Notifier) note(ctx context.Context, r *roster) {
	served := map[string]bool{}
	for _, s := range r.Subscriptions {
		h := n.hookFor(s)
		if h != nil && !n.served[s.Name] {
			if s.Gone {
				n.logGone(ctx, h)
			} else {
				n.config.Log.InfoContext(ctx, "sending approval events", "webhook", h.label, "destination", s.Name)
			}
		}
		served[s.Name] = h != nil || n.served[s.Name]
	}
	n.served = served
}

// enrol makes the roster agree with this replica's hooks, and claims them. It ends the subscriptions that a reload
// took from this replica, and those that no replica claims.
func (n *Notifier) enrol(ctx context.Context, r *roster, tx *store.Tx) (changed bool, err error) {
	var kept []*subscription
	for _, s := range r.Subscriptions {
		keep := n.hookFor(s) != nil
		if !keep && !n.served[s.Name] {
			claim, err := n.config.Store.Get(ctx, store.State, s.claimKey())
			if err != nil {
				return false, err
			}
			keep = claim[0].Version != 0
		}
		if keep {
			kept = append(kept, s)
		}
	}
	changed, r.Subscriptions = len(kept) < len(r.Subscriptions), kept

	claim, err := store.Encode(true)
	if err != nil {
		return false, err
	}
	for _, h := range *n.hooks.Load() {
		s := find(r.Subscriptions, h.owns)
		if s == nil {
			extent, err := n.config.Store.Extent(ctx, store.State, approvals.EventLog)
			if err != nil {
				return false, err
			}
			s = &subscription{Name: rand.Text(), Cursor: extent.Last}
			r.Subscriptions = append(r.Subscriptions, s)
		}
		// After a rotation of the deployment's secret, the hook is known by one more id.
		if !slices.Contains(s.IDs, h.ids[0]) {
			s.IDs, changed = append(s.IDs, h.ids[0]), true
		}
		tx.Puts = append(tx.Puts, store.Put{Key: s.claimKey(), Value: claim, TTL: claimLasts})
	}
	return changed, nil
}

func (n *Notifier) disable(ctx context.Context, name string) error {
	return n.sync(ctx, func(_ context.Context, r *roster, _ *store.Tx) (bool, error) {
		s := r.named(name)
		if s == nil || s.Gone {
			return false, nil
		}
		s.Gone = true
		return true, nil
	})
}
