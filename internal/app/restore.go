package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/push"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/embedded"
)

// restorer is the caller in the records of a restore.
const restorer = "pdp restore"

// Restored is what a restore found and did.
type Restored struct {
	// Blocks is the length of the audit chain in the backup.
	Blocks uint64
	// Approvals counts those that were cancelled, and Tasks those that were failed.
	Approvals, Tasks int
}

// Restore makes an older store fit to serve from: it cancels the open approvals and fails the open tasks, which may
// have been used since the backup, and records that on the audit chain.
// With a backup it first makes the embedded store from that. With nil it works on the configured store as it stands. No
// replica may be running. If it fails, it can be run again.
func Restore(ctx context.Context, options Options, backup io.Reader) (done Restored, err error) {
	a := &App{log: cmp.Or(options.Log, slog.Default()), now: options.Now}
	if a.now == nil {
		a.now = time.Now
	}
	if a.started, err = config.Load(options.ConfigPath); err != nil {
		return done, err
	}
	p, err := policy.Load(a.started.Policy)
	if err != nil {
		return done, err
	}
	prepare := func(s store.Store) (err error) {
		a.store = s
		done, err = a.invalidateOpenWork(ctx, p)
		return err
	}
	switch inRedis := a.started.Redis != nil; {
	case backup != nil && inRedis:
		return done, errors.New("the configured store is Redis; load its own snapshot, and then run `pdp restore --in-place`")
	case backup != nil:
		err = embedded.Restore(storeFile(a.started), backup, prepare)
		return done, err
	case !inRedis:
		if _, err := os.Stat(storeFile(a.started)); err != nil {
			return done, fmt.Errorf("there is no store to restore in place: %w", err)
		}
	}
	s, err := openStore(ctx, a.started, a.log, time.Now)
	if err != nil {
		return done, err
	}
	err = errors.Join(prepare(s), s.Close())
	return done, err
}

func (a *App) invalidateOpenWork(ctx context.Context, p *policy.Policy) (done Restored, err error) {
	if stored, err := readFingerprint(ctx, a.store); err != nil || stored == nil {
		return done, cmp.Or(err, errors.New("the store is empty; a Redis with `appendonly yes` does not read dump.rdb, "+
			"so name the snapshot appendonly.aof, and move appendonlydir aside"))
	}
	secrets, err := openSecrets(ctx, a.started, a.store)
	if err != nil {
		return done, err
	}
	if done.Blocks, err = audit.Length(ctx, a.store); err != nil {
		return done, err
	}
	trail, err := a.openTrail(ctx, secrets)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, trail.Close(ctx)) }()
	service, err := authorize.New(ctx, authorize.Config{Store: a.store, Secrets: secrets, Audit: trail, Now: a.now, Log: a.log}, p)
	if err != nil {
		return done, err
	}
	if done.Approvals, err = service.Approvals().CancelAll(ctx, &identity.Caller{Key: restorer}); err != nil {
		return done, err
	}
	pusher := push.New(push.Config{Store: a.store, Secrets: secrets, Now: a.now, Log: a.log})
	done.Tasks, err = gateway.FailOpenTasks(ctx, gateway.Config{
		Service: service, Store: a.store, Secrets: secrets, Push: pusher, Now: a.now, Log: a.log,
	}, restorer)
	if err != nil {
		return done, err
	}
	err = trail.Force(&pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_REPLICA, Event: chain.Restored, Caller: restorer,
		Detail: fmt.Sprintf("the store went back to block %d, and later revocations and charges are forgotten; approvals cancelled: %d, tasks failed: %d",
			done.Blocks, done.Approvals, done.Tasks),
	})
	if err != nil {
		return done, err
	}
	// This comes last, as it lets replicas start. Restores are ordered by this time, so it is the real time.
	value, err := store.Encode(mark{Restored: time.Now().UTC()})
	if err == nil {
		_, err = a.store.Commit(ctx, store.State, store.Tx{Puts: []store.Put{{Key: restoredKey, Value: value}}})
	}
	return done, err
}
