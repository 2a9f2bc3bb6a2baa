package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestMaxStalenessIsAMinuteUnlessSetToASecondOrMore(t *testing.T) {
	for line, want := range map[string]time.Duration{
		"": time.Minute, "max_staleness: 1s": time.Second, "max_staleness: 5m": 5 * time.Minute,
		"max_staleness: 999ms": 0, "max_staleness: 0s": 0, "max_staleness: 60": 0,
	} {
		path := filepath.Join(t.TempDir(), "pdp.yaml")
		text := "policy: p\nkeys: [{name: a, can: [decide], sha256: " + strings.Repeat("ab", 32) + "}]\n" + line
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if c, err := Load(path); (err != nil) != (want == 0) || err == nil && c.MaxStaleness != want {
			t.Errorf("%q: got %+v, %v", line, c, err)
		}
	}
}
