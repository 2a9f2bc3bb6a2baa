package embedded

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
)

func TestStalledReadsAreUnavailableThenReturn(t *testing.T) {
	// Each read asks the clock inside its transaction, so a clock that blocks stands for a disk that does.
	stalled := make(chan struct{})
	s := openWithClock(t, func() time.Time {
		<-stalled
		return time.Now()
	})
	reads := []func() error{
		func() error { return s.Ping(t.Context()) },
		func() error { _, err := s.Get(t.Context(), store.State, "k"); return err },
		func() error { _, err := s.Counters(t.Context(), store.State, "k"); return err },
		func() error {
			_, err := s.Members(t.Context(), store.State, store.Range{Index: "i", Limit: 1})
			return err
		},
		func() error { _, err := s.Entries(t.Context(), store.State, "l", 1, 1); return err },
		func() error { _, err := s.Extent(t.Context(), store.State, "l"); return err },
	}
	var callers sync.WaitGroup
	for i := range 2 * maxReads {
		callers.Go(func() {
			if err := reads[i%len(reads)](); !errors.Is(err, store.ErrUnavailable) {
				t.Errorf("got %v, want ErrUnavailable", err)
			}
		})
	}
	callers.Wait()
	if open := s.db.Stats().OpenTxN; open > maxReads {
		t.Errorf("%d reads were left waiting", open)
	}
	close(stalled)
	for _, read := range reads {
		if err := read(); err != nil {
			t.Error(err)
		}
	}
}
