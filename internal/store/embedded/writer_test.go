package embedded

import (
	"errors"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

func openWithClock(t *testing.T, now func() time.Time) *Store {
	t.Helper()
	s, err := OpenAt(filepath.Join(t.TempDir(), "pdp.db"), now)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestSweepReclaimsOnlyWhatHasExpired(t *testing.T) {
	var clock atomic.Int64
	s := openWithClock(t, func() time.Time { return time.UnixMilli(clock.Load()) })
	var tx store.Tx
	const each = sweepChunk + 1
	for i := range 2 * each {
		key, ttl := strconv.Itoa(i), time.Second+time.Duration(i%2)*time.Hour
		tx.Puts = append(tx.Puts, store.Put{Key: key, TTL: ttl})
		tx.Adds = append(tx.Adds, store.Add{Key: key, TTL: ttl})
	}
	if _, err := s.Commit(t.Context(), store.State, tx); err != nil {
		t.Fatal(err)
	}
	clock.Add(time.Minute.Milliseconds())
	for _, bucket := range []string{recordBucket, counterBucket} {
		var left int
		err := errors.Join(
			s.sweep(t.Context(), bucket),
			s.submit(t.Context(), &write{apply: func(v view) error { return v.deleteExpired(bucket, [][]byte{name(store.State, "1")}) }}),
			s.read(t.Context(), func(v view) { left = v.bucket(bucket).Stats().KeyN }),
		)
		if err != nil || left != each {
			t.Errorf("%s: %d keys left, want %d; error %v", bucket, left, each, err)
		}
	}
}

func TestGroupSharesAFailureButNotARefusal(t *testing.T) {
	s := openWithClock(t, time.Now)
	answers := func(judged, applied error) (error, error) {
		good := &write{apply: func(view) error { return nil }, done: make(chan error, 1)}
		bad := &write{judge: func(view) error { return judged }, apply: func(view) error { return applied }, done: make(chan error, 1)}
		s.commitGroup([]*write{good, bad})
		return <-good.done, <-bad.done
	}
	if good, bad := answers(store.ErrConflict, nil); good != nil || !errors.Is(bad, store.ErrConflict) {
		t.Errorf("with a refusal: %v and %v", good, bad)
	}
	if good, bad := answers(nil, errors.New("disk full")); !errors.Is(good, store.ErrUnavailable) || !errors.Is(bad, store.ErrUnavailable) {
		t.Errorf("with a failure: %v and %v", good, bad)
	}
}

func TestStalledWriterIsUnavailable(t *testing.T) {
	s := openWithClock(t, time.Now)
	stall, err := s.db.Begin(true)
	if err != nil {
		t.Fatal(err)
	}
	_, err = s.Commit(t.Context(), store.State, store.Tx{Puts: []store.Put{{Key: "k"}}})
	if !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("got %v, want ErrUnavailable", err)
	}
	if err := stall.Rollback(); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Commit(t.Context(), store.State, store.Tx{Checks: []store.Check{{Key: "k"}}}); err != nil {
		t.Errorf("after the stall: %v", err)
	}
}
