package config_test

import (
	"testing"
	"time"
)

func TestMaxStalenessIsAMinuteUnlessSetToASecondOrMore(t *testing.T) {
	for line, want := range map[string]time.Duration{
		"": time.Minute, "max_staleness: 1s": time.Second, "max_staleness: 5m": 5 * time.Minute,
		"max_staleness: 999ms": 0, "max_staleness: 0s": 0, "max_staleness: 60": 0,
	} {
		if c, err := load(t, t.TempDir(), minimal+line); (err != nil) != (want == 0) || err == nil && c.MaxStaleness != want {
			t.Errorf("%q: got %+v, %v", line, c, err)
		}
	}
}
