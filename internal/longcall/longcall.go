// Package longcall ends long-polls and streams whose credential has stopped being valid.
package longcall

import (
	"context"
	"sync"
	"time"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/sleep"
)

// renewEvery bounds how long a long-poll or a stream outlasts its credential.
const renewEvery = 250 * time.Millisecond

type activeCall struct {
	caller *identity.Caller
	end    context.CancelCauseFunc
}

// Tracker knows the long-polls and streams that are in progress. It is safe for concurrent use.
type Tracker struct {
	renew func(*identity.Caller) (*identity.Caller, error)
	mu    sync.Mutex
	calls map[*activeCall]bool
}

// New returns a Tracker that ends a call once renew fails for its caller. renew must not wait for the store.
func New(renew func(*identity.Caller) (*identity.Caller, error)) *Tracker {
	return &Tracker{renew: renew, calls: map[*activeCall]bool{}}
}

// WhileValid runs call until the caller's credential is revoked, expires or leaves the configuration.
func (t *Tracker) WhileValid(ctx context.Context, caller *identity.Caller, call func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	c := &activeCall{caller, end}
	t.mu.Lock()
	t.calls[c] = true
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.calls, c)
	}()
	err := call(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Run checks the caller of each call in progress at intervals, until ctx ends.
func (t *Tracker) Run(ctx context.Context) {
	sleep.Every(ctx, renewEvery, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for c := range t.calls {
			if _, err := t.renew(c.caller); err != nil {
				c.end(err)
			}
		}
	})
}
