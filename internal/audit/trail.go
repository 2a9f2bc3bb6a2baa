// Package audit owns the record of what the PDP did. A record goes to the replica's journal before its answer leaves,
// and from there, exactly once, to the one signed chain that all replicas share.
package audit

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/audit/journal"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

// DefaultMaxJournalBytes is how much can wait for the chain before decisions stop.
const DefaultMaxJournalBytes = 1 << 30

// Config is what a Trail stands on.
type Config struct {
	// JournalDir is this replica's alone. ArchiveDir is the same for every replica; if empty, nothing can be archived.
	JournalDir, ArchiveDir string
	// MaxJournalBytes defaults to DefaultMaxJournalBytes.
	MaxJournalBytes int64
	// MaxStoreBytes, unless zero, is the size in the store past which the chain takes no more blocks.
	MaxStoreBytes int64
	Store         store.Store
	Secrets       *secret.Ring
	// Replica describes this one to an auditor: its host and version.
	Replica string
	Now     func() time.Time
	Log     *slog.Logger
}

// Trail is the audit trail as one replica writes and reads it. It is safe for concurrent use.
type Trail struct {
	config  Config
	journal *journal.Journal
	// keys are under each secret, the current one first.
	keys   []ed25519.PrivateKey
	masks  secret.Hasher
	layout *layout

	shipper  shipper
	failures atomic.Uint64
	// late is the forced records that the journal could not take.
	late chan *pdpv1.AuditRecord
	stop func()
	// stopping is closed when streams should end.
	stopping   chan struct{}
	endStreams func()
}

// Open starts a run, and ships what earlier ones left. The Trail works until it is closed.
func Open(config Config) (*Trail, error) {
	j, err := journal.Open(config.JournalDir, cmp.Or(config.MaxJournalBytes, DefaultMaxJournalBytes))
	if err != nil {
		return nil, err
	}
	t := &Trail{config: config, journal: j, masks: config.Secrets.Hasher("masks"), layout: recordLayout(), stopping: make(chan struct{})}
	t.late = make(chan *pdpv1.AuditRecord, maxLate)
	t.endStreams = sync.OnceFunc(func() { close(t.stopping) })
	t.shipper.turn, t.shipper.shipped = make(chan struct{}, 1), map[journal.RunID]uint64{}
	for _, seed := range config.Secrets.Keys("audit signatures") {
		t.keys = append(t.keys, ed25519.NewKeyFromSeed(seed))
	}
	start := &pdpv1.AuditRecord{Kind: pdpv1.AuditKind_AUDIT_KIND_REPLICA, Event: chain.Started, Detail: config.Replica}
	for _, earlier := range j.Runs() {
		start.Names = append(start.Names, earlier.Run.String())
	}
	if err := t.Force(start); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	for _, damage := range j.Damaged {
		t.reportLoss(damage)
	}

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() { sleep.Every(ctx, syncEvery, t.sync) })
	running.Go(func() { sleep.Every(ctx, shipEvery, func() { t.shipOnTime(ctx) }) })
	running.Go(func() { sleep.Every(ctx, 10*time.Second, t.recordFailures) })
	return t, nil
}

// syncEvery leaves a sync time to finish within the 100 ms that bound a loss of power.
const syncEvery = 80 * time.Millisecond

func (t *Trail) sync() {
	if err := t.journal.Sync(); err != nil {
		t.config.Log.Error("the audit journal could not be synced", "error", err)
	}
}

// EndStreams ends those that follow the trail, for a replica that is stopping.
func (t *Trail) EndStreams() { t.endStreams() }

// Close records a clean stop and drains the journal. What the store does not take by the end of ctx stays in the
// journal for the next start.
func (t *Trail) Close(ctx context.Context) error {
	t.EndStreams()
	t.stop()
	t.recordFailures()
	t.recordLate()
	err := t.Force(&pdpv1.AuditRecord{Kind: pdpv1.AuditKind_AUDIT_KIND_REPLICA, Event: chain.Stopped})
	if err := t.Flush(ctx); err != nil {
		t.config.Log.WarnContext(ctx, "audit records are left in the journal; keep data_dir, and the next start ships them", "error", err)
	}
	return errors.Join(err, t.journal.Close())
}

// ErrUnwritable wraps every failure to record. What was to be recorded must not be answered.
var ErrUnwritable = errors.New("audit: cannot record")

// Err returns why a record would probably fail now. It is for calls that would spend something first.
func (t *Trail) Err() error { return unwritable(t.journal.Err()) }

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnwritable, err)
}

// CountFailure counts a call that failed authentication. Counts are recorded every ten seconds.
func (t *Trail) CountFailure() { t.failures.Add(1) }

func (t *Trail) recordFailures() {
	if count := t.failures.Swap(0); count > 0 && t.Record(&pdpv1.AuditRecord{Kind: pdpv1.AuditKind_AUDIT_KIND_AUTHENTICATION, Count: count}) != nil {
		t.failures.Add(count)
	}
}

func (t *Trail) reportLoss(detail string) {
	t.config.Log.Error("audit records may have been lost", "detail", detail)
	_ = t.Force(&pdpv1.AuditRecord{Kind: pdpv1.AuditKind_AUDIT_KIND_REPLICA, Event: chain.Lost, Detail: detail}) // It is logged.
}

// PublicKeys returns those of every secret, as PEM.
func (t *Trail) PublicKeys() string {
	var text strings.Builder
	for _, key := range t.keys {
		public, _ := key.Public().(ed25519.PublicKey)
		text.WriteString(chain.EncodeKey(public))
	}
	return text.String()
}

// Status is how the trail stands on this replica.
type Status struct {
	Run string
	// Backlog is the bytes in the journal that the chain does not have yet, and StoreBytes what the chain takes in the store.
	Backlog, StoreBytes int64
	// Held says that blocks wait because the chain has reached MaxStoreBytes.
	Held bool
	// Err is why nothing can be recorded.
	Err error
}

// Status does no I/O.
func (t *Trail) Status() Status {
	return Status{
		Run: t.journal.Run().String(), Backlog: t.journal.Backlog(), StoreBytes: t.shipper.storeBytes.Load(),
		Held: t.shipper.held.Load(), Err: t.journal.Err(),
	}
}
