package server

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/quota"
)

func TestLargeRequestsWaitTheirTurnUpToACallersShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAdmission(quota.Defaults())
		send := func(ctx context.Context, key string, size int) (*quotaHold, error) {
			p, _ := a.takeQuota(&identity.Caller{Key: key}, false)
			return &p, p.acquire(ctx, size)
		}
		first, err := send(t.Context(), "greedy", bounds.MaxRequestBytes)
		if err != nil {
			t.Fatal(err)
		}
		ctx, giveUp := context.WithCancel(t.Context())
		results := make(chan error)
		wait := func(ctx context.Context, key string) {
			p, err := send(ctx, key, bounds.MaxRequestBytes)
			p.close()
			results <- err
		}
		waiting := a.room.Each()/bounds.MaxRequestBytes - 1
		for range waiting {
			go wait(ctx, "greedy")
		}
		synctest.Wait()
		if _, err := send(ctx, "greedy", quota.SmallBody); err != nil {
			t.Errorf("a small request: %v", err)
		}
		if _, err := send(ctx, "greedy", quota.SmallBody+1); fault.KindOf(err) != fault.Overloaded {
			t.Errorf("a large request past the caller's share: %v", err)
		}
		go wait(t.Context(), "modest")
		giveUp()
		for range waiting {
			if err := <-results; !errors.Is(err, context.Canceled) {
				t.Errorf("a request that gave up: %v", err)
			}
		}
		first.close()
		if err := <-results; err != nil {
			t.Errorf("another caller's request: %v", err)
		}
		if _, err := send(t.Context(), "greedy", bounds.MaxRequestBytes); err != nil {
			t.Errorf("once all is given back: %v", err)
		}
	})
}
