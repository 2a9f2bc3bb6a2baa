// Package testseed chooses the seed of a property test that makes its own random input. It reads the variable that
// pgregory.net/rapid reads, so that one setting fixes or repeats every property test.
package testseed

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

var fresh = uint64(rand.Uint32()) + 1

// Get returns RAPID_SEED if it is set, and otherwise a seed that is new for each run. It logs how to repeat the seed.
func Get(tb testing.TB) uint64 {
	tb.Helper()
	seed := fresh
	if text := os.Getenv("RAPID_SEED"); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			tb.Fatalf("RAPID_SEED must be a whole number: %v", err)
		}
	}
	tb.Logf("to repeat this run, set RAPID_SEED=%d", seed)
	return seed
}
