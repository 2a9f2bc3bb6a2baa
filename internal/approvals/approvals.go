// Package approvals owns the life of an approval: what it is bound to, who may see and settle it, and that it is spent
// once. Every change is one conditional commit, so replicas need no other agreement.
package approvals

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Config is what a Service stands on. Every field is required.
type Config struct {
	Store   store.Store
	Secrets *secret.Ring
	// PublicURL is where people reach the console.
	PublicURL string
	// Revoked reports whether a person's verdicts have stopped counting.
	Revoked func(tenant, person string) bool
	// Changed is told of each change that the Service itself has committed. Its error is the call's. by is nil for an expiry.
	Changed func(ctx context.Context, r *Record, change Change, by *identity.Caller) error
	Now     func() time.Time
	Log     *slog.Logger
}

// Service keeps the approvals in a store. It is safe for concurrent use.
type Service struct {
	Config
	bindings, masks secret.Hasher
	box             secret.Box
	feed            *feed
}

// New returns a Service. Nobody is woken and nothing is swept until Run is called.
func New(config Config) *Service {
	config.PublicURL = strings.TrimRight(config.PublicURL, "/")
	return &Service{
		Config: config, bindings: config.Secrets.Hasher("approval bindings"), masks: config.Secrets.Hasher("masks"),
		box: config.Secrets.Box("approval values"), feed: newFeed(),
	}
}

// Run follows changes and clears away what is due, until ctx ends. Then every wait returns.
func (d *Service) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { d.follow(ctx) })
	running.Go(func() { d.sweepEverySecond(ctx) })
	running.Wait()
}

// URL returns the page on which an approval is settled.
func (d *Service) URL(token string) string { return d.PublicURL + "/console/approvals/" + token }

// read returns the record with each token, nil where there is none.
func (d *Service) read(ctx context.Context, tokens ...string) ([]*Record, error) {
	keys := make([]string, len(tokens))
	for i, token := range tokens {
		keys[i] = recordKey(token)
	}
	stored, err := d.Store.Get(ctx, store.State, keys...)
	if err != nil {
		return nil, fmt.Errorf("read approvals: %w", err)
	}
	records := make([]*Record, len(stored))
	for i, s := range stored {
		if s.Version == 0 {
			continue
		}
		records[i] = &Record{version: s.Version}
		if err := store.Decode(s.Value, records[i]); err != nil {
			return nil, fmt.Errorf("read an approval: %w", err)
		}
	}
	return records, nil
}

func (d *Service) readOne(ctx context.Context, token string) (*Record, error) {
	records, err := d.read(ctx, token)
	if err != nil {
		return nil, err
	}
	return records[0], nil
}

// write returns the commit that stores r as it now stands, in place of the version that was read, with the indexes
// and the event that go with it. before is nil for a new approval.
func (d *Service) write(before, r *Record, change Change) (store.Tx, error) {
	r.change = change
	value, err := store.Encode(r)
	if err != nil {
		return store.Tx{}, err
	}
	event, err := store.Encode(Event{Change: change, Time: d.Now().UTC(), Record: r})
	if err != nil {
		return store.Tx{}, err
	}
	tx := store.Tx{
		Checks:  []store.Check{{Key: recordKey(r.Token), Version: r.version}},
		Puts:    []store.Put{{Key: recordKey(r.Token), Value: value}},
		Appends: []store.Append{{Log: EventLog, Value: event}},
		Notify:  []string{EventLog},
	}
	tx.Move(before.members(), r.members())
	return tx, nil
}

// update reads an approval and commits what edit makes of it, again and again until no other change comes between.
func (d *Service) update(ctx context.Context, by *identity.Caller, token string, edit func(*Record) (*Record, store.Tx, error)) (*Record, error) {
	for {
		before, err := d.readOne(ctx, token)
		if err != nil {
			return nil, err
		}
		after, tx, err := edit(before)
		if err != nil {
			return nil, err
		}
		if _, err = d.Store.Commit(ctx, store.State, tx); err == nil {
			if after != before {
				err = d.Changed(ctx, after, after.change, by)
			}
			return after, err
		} else if !errors.Is(err, store.ErrConflict) {
			return nil, fmt.Errorf("change an approval: %w", err)
		}
	}
}

// end returns r in a final state, and the commit that puts it there.
func (d *Service) end(r *Record, state State, change Change, at time.Time) (*Record, store.Tx, error) {
	after := *r
	after.State, after.Ended = state, at.UTC()
	tx, err := d.write(r, &after, change)
	return &after, tx, err
}

// State is where an approval stands.
type State = pdpv1.ApprovalState

// The states.
const (
	Pending   = pdpv1.ApprovalState_APPROVAL_STATE_PENDING
	Approved  = pdpv1.ApprovalState_APPROVAL_STATE_APPROVED
	Rejected  = pdpv1.ApprovalState_APPROVAL_STATE_REJECTED
	Used      = pdpv1.ApprovalState_APPROVAL_STATE_USED
	Cancelled = pdpv1.ApprovalState_APPROVAL_STATE_CANCELLED
	Expired   = pdpv1.ApprovalState_APPROVAL_STATE_EXPIRED
)

func live(s State) bool { return s == Pending || s == Approved }

// word returns a state as a sentence has it.
func word(s State) string { return strings.ToLower(strings.TrimPrefix(s.String(), "APPROVAL_STATE_")) }
