// Package approvals owns the life of an approval: what it is bound to, who may see and resolve it, and that it is used
// only once. Every change is one conditional commit, so replicas need no other agreement.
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

// Config holds the dependencies of a Service. Every field is required.
type Config struct {
	Store   store.Store
	Secrets *secret.Ring
	// PublicURL is where people reach the console.
	PublicURL string
	// Revoked reports whether a person's verdicts have stopped counting.
	Revoked func(tenant, person string) bool
	// Changed is called after each change that the Service commits, and its error fails the call. by is nil for an expiry.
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

// New returns a Service. Waiting calls are not woken, and nothing is swept, until Run is called.
func New(config Config) *Service {
	config.PublicURL = strings.TrimRight(config.PublicURL, "/")
	return &Service{
		Config: config, bindings: config.Secrets.Hasher("approval bindings"), masks: config.Secrets.Hasher("masks"),
		box: config.Secrets.Box("approval values"), feed: newFeed(),
	}
}

// Run follows the event log, and expires and deletes old approvals, until ctx ends. All waiting calls then return.
func (s *Service) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { s.follow(ctx) })
	running.Go(func() { s.sweepEverySecond(ctx) })
	running.Wait()
}

// URL returns the console page on which a person approves or rejects an approval.
func (s *Service) URL(token string) string { return s.PublicURL + "/console/approvals/" + token }

// read returns the record with each token, nil where there is none.
func (s *Service) read(ctx context.Context, tokens ...string) ([]*Record, error) {
	keys := make([]string, len(tokens))
	for i, token := range tokens {
		keys[i] = recordKey(token)
	}
	stored, err := s.Store.Get(ctx, store.State, keys...)
	if err != nil {
		return nil, fmt.Errorf("read approvals: %w", err)
	}
	records := make([]*Record, len(stored))
	for i, item := range stored {
		if item.Version == 0 {
			continue
		}
		records[i] = &Record{version: item.Version}
		if err := store.Decode(item.Value, records[i]); err != nil {
			return nil, fmt.Errorf("read an approval: %w", err)
		}
	}
	return records, nil
}

func (s *Service) readOne(ctx context.Context, token string) (*Record, error) {
	records, err := s.read(ctx, token)
	if err != nil {
		return nil, err
	}
	return records[0], nil
}

// writeTx returns the transaction that stores r, updates its indexes and logs the event. The transaction fails if the
// approval has changed since it was read. before is nil for a new approval.
func (s *Service) writeTx(before, r *Record, change Change) (store.Tx, error) {
	r.change = change
	value, err := store.Encode(r)
	if err != nil {
		return store.Tx{}, err
	}
	event, err := store.Encode(Event{Change: change, Time: s.Now().UTC(), Record: r})
	if err != nil {
		return store.Tx{}, err
	}
	tx := store.Tx{
		Checks:  []store.Check{{Key: recordKey(r.Token), Version: r.version}},
		Puts:    []store.Put{{Key: recordKey(r.Token), Value: value}},
		Appends: []store.Append{{Log: EventLog, Value: event}},
		Notify:  []string{EventLog},
	}
	tx.Move(before.indexEntries(), r.indexEntries())
	return tx, nil
}

// update reads an approval, passes it to edit and commits the result. It starts again if another change came first.
func (s *Service) update(ctx context.Context, by *identity.Caller, token string, edit func(*Record) (*Record, store.Tx, error)) (*Record, error) {
	for {
		before, err := s.readOne(ctx, token)
		if err != nil {
			return nil, err
		}
		after, tx, err := edit(before)
		if err != nil {
			return nil, err
		}
		_, err = s.Store.Commit(ctx, store.State, tx)
		switch {
		case errors.Is(err, store.ErrConflict):
			continue
		case err != nil:
			return nil, fmt.Errorf("change an approval: %w", err)
		case after == before:
			return after, nil
		}
		return after, s.Changed(ctx, after, after.change, by)
	}
}

// endTx returns a copy of r in a final state, and the transaction that stores the copy.
func (s *Service) endTx(r *Record, state State, change Change, at time.Time) (*Record, store.Tx, error) {
	after := *r
	after.State, after.Ended = state, at.UTC()
	tx, err := s.writeTx(r, &after, change)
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

func isLive(s State) bool { return s == Pending || s == Approved }

// stateName returns the name of a state in lower case, such as "pending".
func stateName(s State) string {
	return strings.ToLower(strings.TrimPrefix(s.String(), "APPROVAL_STATE_"))
}
