// Package testwait lets a test wait for a condition by polling it.
package testwait

import (
	"testing"
	"time"
)

// For waits until the condition holds, and fails the test if it does not within a minute.
func For(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	if !Until(condition) {
		tb.Fatal("gave up waiting for", what)
	}
}

// Until reports whether the condition came to hold within a minute. Its pauses grow, as some conditions are costly to test.
func Until(condition func() bool) bool {
	start := time.Now()
	for !condition() {
		waited := time.Since(start)
		if waited > time.Minute {
			return false
		}
		time.Sleep(min(2*time.Millisecond+waited/10, 100*time.Millisecond))
	}
	return true
}
