package telemetry

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Both records are in the chain's space, so a store that loses the end of the chain loses the cursor's moves with it.
const (
	leaseKey  = "otlp-logs-lease"
	cursorKey = "otlp-logs-cursor"
	// leaseTime is how long logs wait for a sender that died. It leaves a renewal time to fail before another takes over.
	leaseTime  = 8 * time.Second
	renewEvery = leaseTime / 4
)

var errNotHeld = errors.New("another replica sends the logs")

// lease is the sole right to send the chain and to move its cursor. It ends by the store's clock.
type lease struct {
	store  store.Store
	holder string
	mu     sync.Mutex
}

// note is the stored form of the lease and of the cursor.
type note struct {
	Text string `json:"text"`
}

func (l *lease) read(ctx context.Context, key string) (string, store.Version, error) {
	records, err := l.store.Get(ctx, audit.Space, key)
	if err != nil || records[0].Version == 0 {
		return "", 0, err
	}
	var n note
	err = store.Decode(records[0].Value, &n)
	return n.Text, records[0].Version, err
}

func put(key, text string, ttl time.Duration) store.Put {
	value, _ := store.Encode(note{text}) // The texts are ASCII.
	return store.Put{Key: key, Value: value, TTL: ttl}
}

// commit applies tx if the lease is this holder's or, when it may be taken, nobody's.
func (l *lease) commit(ctx context.Context, take bool, tx store.Tx) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	holder, version, err := l.read(ctx, leaseKey)
	if err != nil {
		return err
	}
	if holder != l.holder && (version != 0 || !take) {
		return errNotHeld
	}
	tx.Checks = []store.Check{{Key: leaseKey, Version: version}}
	if _, err = l.store.Commit(ctx, audit.Space, tx); errors.Is(err, store.ErrConflict) {
		return errNotHeld
	}
	return err
}

// while takes the lease and calls work with the cursor, which is empty at first. Work's context ends if the lease
// cannot be kept.
func (l *lease) while(ctx context.Context, work func(ctx context.Context, cursor string) error) error {
	hold := store.Tx{Puts: []store.Put{put(leaseKey, l.holder, leaseTime)}}
	if err := l.commit(ctx, true, hold); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		sleep.Every(ctx, renewEvery, func() {
			if err := l.commit(ctx, false, hold); err != nil {
				end(err)
			}
		})
	})
	cursor, _, err := l.read(ctx, cursorKey)
	if err == nil {
		err = work(ctx, cursor)
	}
	end(err)
	renewing.Wait()
	_ = l.commit(context.WithoutCancel(ctx), false, store.Tx{Deletes: []string{leaseKey}}) // Failing that, it runs out.
	return context.Cause(ctx)
}

// advance moves the cursor even if ctx has ended, so that a stop does not repeat what was delivered.
func (l *lease) advance(ctx context.Context, cursor string) error {
	return l.commit(context.WithoutCancel(ctx), false, store.Tx{Puts: []store.Put{put(cursorKey, cursor, 0)}})
}
