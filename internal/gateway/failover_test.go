package gateway_test

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// flaky fails as many commits to tasks as it is told to: lost ones before they are applied, and unheard ones after.
type flaky struct {
	store.Store
	lost, unheard atomic.Int64
	// split leaves every commit to tasks unconfirmed, as a master does that has lost its replicas.
	split atomic.Bool
	// stale answers the next read of a task as a master would that was replaced before the task began.
	stale atomic.Bool
	// cutOffWhenUnheard loses every commit to a task after the first unheard one.
	cutOffWhenUnheard atomic.Bool
	// unreadable fails every read of a task's events.
	unreadable atomic.Bool
}

func (s *flaky) Get(ctx context.Context, space store.Space, keys ...string) ([]store.Record, error) {
	if space == tasks.Space && strings.HasPrefix(keys[0], "task") && s.stale.Swap(false) {
		return make([]store.Record, len(keys)), nil
	}
	if strings.HasPrefix(keys[0], "events/") && s.unreadable.Load() {
		return nil, store.ErrUnavailable
	}
	return s.Store.Get(ctx, space, keys...)
}

func (s *flaky) Commit(ctx context.Context, space store.Space, tx store.Tx) (store.Result, error) {
	ofTask := space == tasks.Space && len(tx.Puts) > 1
	if ofTask && s.lost.Add(-1) >= 0 {
		return store.Result{}, store.ErrUnavailable
	}
	result, err := s.Store.Commit(ctx, space, tx)
	if ofTask && s.unheard.Add(-1) >= 0 || space == tasks.Space && s.split.Load() {
		if s.cutOffWhenUnheard.Load() {
			s.lost.Store(math.MaxInt64)
		}
		return store.Result{}, store.ErrUnavailable
	}
	return result, err
}

func TestARepeatedMessageOrCancelIsNotAnsweredFromAnUnconfirmedWrite(t *testing.T) {
	each(t, func(w *world) {
		id, _ := w.begin(input)
		req := message("hello")
		req.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
		w.store.split.Store(true)
		for range 2 {
			w.is(second(w.Send(w.Context(), w.token, req)), store.ErrUnavailable)
			w.is(second(w.Cancel(w.Context(), w.token, id)), store.ErrUnavailable)
		}
		w.store.split.Store(false)
		w.ok(second(w.Send(w.Context(), w.token, req)))
		w.ok(second(w.Cancel(w.Context(), w.token, id)))
	})
}

func TestNoChangeBuildsOnAHeadThatAFailoverTookBack(t *testing.T) {
	each(t, func(w *world) {
		id, _ := w.begin(input)
		ledger, key := tasks.New(tasks.Config{Store: w.other, Secrets: ring(), Now: w.now}), store.Name("task", string(id))
		confirmed, err := w.other.Get(w.Context(), tasks.Space, key)
		w.ok(err)
		change := func() *tasks.Change {
			before, err := ledger.GetOne(w.Context(), id)
			w.ok(err)
			return &tasks.Change{Before: before, After: new(*before)}
		}
		w.ok(ledger.Commit(w.Context(), change()))
		next := change()
		w.ok(second(w.other.Commit(w.Context(), tasks.Space, store.Tx{Puts: []store.Put{{Key: key, Value: confirmed[0].Value}}})))
		w.is(ledger.Commit(w.Context(), next), store.ErrConflict)
	})
}

func TestARunDoesNotGiveUpOnTheWordOfAReplacedMaster(t *testing.T) {
	each(t, func(w *world) {
		id, c := w.begin(working)
		w.store.stale.Store(true)
		w.ok(second(w.other.Commit(w.Context(), tasks.Space, store.Tx{Notify: []string{"task-control/" + string(id)}})))
		testwait.For(w, "the stale read", func() bool { return !w.store.stale.Load() })
		c.say(c.status(completed))
		w.await(id, completed)
	})
}
