package storetest

import (
	"context"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// AwaitSignal takes one signal from a watcher, and fails the test if none comes.
func AwaitSignal(tb testing.TB, watcher <-chan struct{}) {
	tb.Helper()
	select {
	case _, open := <-watcher:
		if !open {
			tb.Fatal("the watcher was closed")
		}
	case <-time.After(patience):
		tb.Fatal("gave up waiting for a signal")
	}
}

// signalled reports whether a signal is waiting once all earlier notifications have arrived, and takes it.
func (s subject) signalled(watcher <-chan struct{}) bool {
	s.Helper()
	marker := s.store.Watch(s.Context(), "marker")
	s.commit(store.Tx{Notify: []string{"marker"}})
	AwaitSignal(s, marker)
	select {
	case <-watcher:
		return true
	default:
		return false
	}
}

func watchCases() contract {
	notify := store.Tx{Puts: put("k", "v").Puts, Notify: []string{"a\x00 *", "b"}}
	return contract{
		"commit_signals_every_watcher_of_its_topics_only": func(s subject) {
			other := s.store.Watch(s.Context(), "a")
			var watchers []<-chan struct{}
			for _, topic := range []string{"a\x00 *", "b", "b"} {
				watchers = append(watchers, s.store.Watch(s.Context(), topic))
			}
			s.commit(notify)
			for _, watcher := range watchers {
				AwaitSignal(s, watcher)
			}
			s.equal(s.signalled(other), false)
		},
		"change_in_any_space_is_visible_when_signalled": func(s subject) {
			for _, space := range []store.Space{"a", "b", "c", "d"} {
				watcher, done := s.store.Watch(s.Context(), "b"), make(chan error, 1)
				go func() { done <- s.in(space).try(notify) }()
				AwaitSignal(s, watcher)
				s.equal(string(s.in(space).get("k").Value), "v")
				s.must(<-done)
			}
		},
		"refused_commit_signals_nobody": func(s subject) {
			watcher := s.store.Watch(s.Context(), "b")
			s.is(s.try(checked(notify, "k", 1)), store.ErrConflict)
			s.equal(s.signalled(watcher), false)
		},
		"signals_coalesce": func(s subject) {
			watcher := s.store.Watch(s.Context(), "b")
			for range 3 {
				s.commit(notify)
			}
			s.equal(s.signalled(watcher), true)
			s.equal(s.signalled(watcher), false)
		},
		"watching_ends_with_its_context_and_leaves_the_channel_open": func(s subject) {
			ctx, cancel := context.WithCancel(s.Context())
			ended, kept := s.store.Watch(ctx, "b"), s.store.Watch(s.Context(), "b")
			cancel()
			testwait.For(s, "signals to stop", func() bool {
				s.commit(notify)
				AwaitSignal(s, kept)
				return !s.signalled(ended)
			})
		},
	}
}
