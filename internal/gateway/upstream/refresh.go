package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	grantSpace store.Space = "upstreams"
	// lockPoll is how often a replica looks whether another has finished renewing.
	lockPoll = 50 * time.Millisecond
)

var errRenewalLocked = errors.New("another replica is renewing the token")

// sharedGrant stores the latest grant that was obtained from a configured refresh token. Many issuers accept each refresh
// token once, and revoke its successors if it is reused, so replicas renew under a lock and share the result.
type sharedGrant struct {
	store store.Store
	box   secret.Box
	key   string
	now   func() time.Time
	// lockTTL is how long a replica may hold the renewal lock before another may take it.
	lockTTL time.Duration
}

type grantRecord struct {
	// Sealed is a grant, encoded and encrypted.
	Sealed     []byte    `json:"sealed"`
	TakenUntil time.Time `json:"takenUntil,omitzero"`
}

func newSharedGrant(auth *OAuth, firstRefresh string, options Options) *sharedGrant {
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", auth.TokenURL, auth.ClientID, firstRefresh))
	return &sharedGrant{
		store: options.Store, box: options.Secrets.Box("upstream tokens"), key: store.Name("grant", hex.EncodeToString(id[:])),
		now: options.Now, lockTTL: 2 * options.Timeout,
	}
}

// nextGrant returns a grant later than held, from another replica or from fetch. With an error it returns the latest grant
// that it knows, which the caller must keep, as the store may lack it.
func (s *sharedGrant) nextGrant(ctx context.Context, held *grant, fetch func(context.Context, *grant) (*grant, error)) (*grant, error) {
	latest, locked, until := held, false, time.Time{}
	err := s.retry(ctx, func() error {
		stored, record, version, err := s.read(ctx)
		if err != nil {
			return backoff.Permanent(err)
		}
		if stored.Serial > latest.Serial {
			latest = stored
		}
		switch {
		case latest.usable(held.Header, latest.Renew, s.now()):
			return nil
		case s.now().Before(record.TakenUntil):
			return errRenewalLocked
		}
		until = s.now().Add(s.lockTTL)
		err = s.write(ctx, latest, until, store.Check{Key: s.key, Version: version})
		locked = err == nil
		return err
	})
	if !locked {
		return latest, err
	}
	next, err := fetch(ctx, latest)
	if err != nil {
		// Release the lock if this replica still holds it. If that fails, the lock expires.
		if _, record, version, _ := s.read(ctx); record.TakenUntil.Equal(until) {
			_ = s.write(ctx, latest, time.Time{}, store.Check{Key: s.key, Version: version})
		}
		return latest, err
	}
	return next, s.retry(ctx, func() error { return s.write(ctx, next, time.Time{}) })
}

// retry calls try until it succeeds, for slightly longer than a lock can be held.
func (s *sharedGrant) retry(ctx context.Context, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(backoff.NewConstantBackOff(lockPoll)), backoff.WithMaxElapsedTime(s.lockTTL+2*lockPoll))
	return err
}

// read gives the zero grant where there is none, or only one under a secret that has been dropped.
func (s *sharedGrant) read(ctx context.Context) (stored *grant, record grantRecord, version store.Version, err error) {
	stored = new(grant)
	found, err := s.store.Get(ctx, grantSpace, s.key)
	if err != nil || found[0].Version == 0 {
		return stored, record, 0, err
	}
	if err = store.Decode(found[0].Value, &record); err != nil {
		return stored, record, 0, err
	}
	if plain, sealed := s.box.Open(s.key, record.Sealed); sealed == nil {
		err = store.Decode(plain, stored)
	}
	return stored, record, found[0].Version, err
}

func (s *sharedGrant) write(ctx context.Context, g *grant, takenUntil time.Time, checks ...store.Check) error {
	plain, err := store.Encode(g)
	if err != nil {
		return err
	}
	value, err := store.Encode(grantRecord{Sealed: s.box.Seal(s.key, plain), TakenUntil: takenUntil})
	if err != nil {
		return err
	}
	_, err = s.store.Commit(ctx, grantSpace, store.Tx{Checks: checks, Puts: []store.Put{{Key: s.key, Value: value}}})
	return err
}
