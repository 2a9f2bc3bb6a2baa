package scan

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/testseed"
)

func TestWindowsFindWhatThePatternFindsInTheWholeText(t *testing.T) {
	pieces := []string{"a", "b", "ab", "K", "k", "\u212a", " ", "\n", "=", "1", "é", "日", "\xff"}
	for _, rule := range []Rule{
		{Pattern: `\bab+\b`},
		{Pattern: `(?i)k\d*[é日]+`},
		{Pattern: `a[^ =]{2,8}1`},
		{Pattern: `a[^=]{3,9}b`},
		{Pattern: `(?:k[^ ]{8})+`},
		{Pattern: `(?m)^a.{1,3}$`},
		{Pattern: `a[^b]{2}(?:b|$)`},
		{Pattern: `ab\s*=\s*\w+`, Keywords: []string{"ab"}},
		{Pattern: `\w{1,3}=1`, Keywords: []string{"=1"}, Lookback: 3},
	} {
		set, plain := NewSet([]Rule{rule}), regexp.MustCompile(rule.Pattern)
		rng := rand.New(rand.NewPCG(testseed.Get(t), 1))
		for range 2000 {
			var text strings.Builder
			for range rng.IntN(30) {
				text.WriteString(pieces[rng.IntN(len(pieces))])
			}
			got, want := set.Find(text.String()), plain.FindAllStringIndex(text.String(), -1)
			if !slices.EqualFunc(got, want, func(m Match, w []int) bool { return m.Start == w[0] && m.End == w[1] }) {
				t.Fatalf("%s in %q: got %v, want %v", rule.Pattern, text.String(), got, want)
			}
		}
	}
}

func TestMatchesSurviveAFullCache(t *testing.T) {
	set := NewSet([]Rule{{Pattern: `a(?:[ab][ab]){10}c`}})
	rng := rand.New(rand.NewPCG(testseed.Get(t), 1))
	text := make([]byte, 40_000)
	for i := range text {
		text[i] = "ab"[rng.IntN(2)]
	}
	got := set.Find(string(text) + "a" + strings.Repeat("b", 20) + "c")
	if kept := set.rules[0].automaton().cache.bytes; len(got) != 1 || got[0].Start != len(text) || kept > cacheBytes+1024 {
		t.Errorf("got %v, with %d bytes of states", got, kept)
	}
}
