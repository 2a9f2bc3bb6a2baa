// Package sleep waits in a way that a context can interrupt.
package sleep

import (
	"context"
	"time"
)

// For waits until d has passed and returns nil, or until ctx ends and returns its error.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Every calls do at the end of each period, until ctx ends.
func Every(ctx context.Context, period time.Duration, do func()) {
	for ticks := time.Tick(period); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			do()
		}
	}
}
