package redis

import (
	"context"
	"errors"
	"os"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	// heartbeat is the silence after which the subscription is pinged; twice that, and it is given up.
	heartbeat        = 2 * time.Second
	resubscribePause = 200 * time.Millisecond
	// unseenLossEvery bounds the delay from a notification lost with no sign: between cluster nodes, or to a
	// subscriber of a master that was replaced while cut off.
	unseenLossEvery = 30 * time.Second
)

// channel carries every notification, with the topic as its message.
func (s *Store) channel() string { return s.prefix + "notify" }

// Watch implements store.Store.
func (s *Store) Watch(ctx context.Context, topic string) <-chan struct{} {
	return s.topics.Watch(ctx, topic)
}

// startListening subscribes before it returns, and from then on keeps one subscription, and the census, until Close.
func (s *Store) startListening(ctx context.Context) error {
	sub, err := s.subscribe(ctx)
	if err != nil {
		return err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.listener.Go(func() {
		for sub != nil {
			if err := s.relay(ctx, sub); ctx.Err() == nil {
				s.log.WarnContext(ctx, "lost the Redis subscription; reconnecting", "error", s.redact(err.Error()))
			}
			sub = s.resubscribe(ctx)
		}
	})
	if s.census != nil {
		s.listener.Go(func() { s.recount(ctx) })
	}
	if s.failsOver {
		s.listener.Go(func() {
			for sleep.For(ctx, unseenLossEvery) == nil {
				s.topics.SignalAll()
			}
		})
	}
	return nil
}

func (s *Store) subscribe(ctx context.Context) (*goredis.PubSub, error) {
	var sub *goredis.PubSub
	err := s.call(ctx, store.State, func(ctx context.Context, master *goredis.Client) error {
		sub = master.Subscribe(ctx, s.channel())
		_, err := sub.Receive(ctx)
		if err != nil {
			_ = sub.Close()
		}
		return err
	})
	return sub, err
}

// resubscribe tries until it succeeds, or returns nil when ctx ends.
func (s *Store) resubscribe(ctx context.Context) *goredis.PubSub {
	for sleep.For(ctx, resubscribePause) == nil {
		if sub, err := s.subscribe(ctx); err == nil {
			s.log.InfoContext(ctx, "the Redis subscription is back")
			s.topics.SignalAll()
			return sub
		}
	}
	return nil
}

// relay passes notifications on until sub fails or ctx ends, and closes sub.
func (s *Store) relay(ctx context.Context, sub *goredis.PubSub) error {
	closeSub := func() { _ = sub.Close() }
	defer closeSub()
	defer context.AfterFunc(ctx, closeSub)()
	for pinged := false; ; {
		received, err := sub.ReceiveTimeout(ctx, heartbeat)
		silent := errors.Is(err, os.ErrDeadlineExceeded)
		if silent && !pinged {
			err = sub.Ping(ctx)
		}
		if err != nil {
			return err
		}
		pinged = silent
		switch received := received.(type) {
		case *goredis.Message:
			s.topics.Signal(received.Payload)
		case *goredis.Subscription:
			// The client library reconnected by itself.
			s.topics.SignalAll()
		}
	}
}
