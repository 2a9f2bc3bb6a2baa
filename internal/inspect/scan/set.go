// Package scan runs many regular expressions over a text, whole or in chunks, in time linear in its length.
//
// One pass finds every rule's keywords. From each, the rule's automaton follows the text for as long as a match is
// possible. Only if that window may hold one does package regexp, which is far slower, run on it. So a match must
// start at a keyword, or shortly before one in the same word.
package scan

import (
	"regexp"
	"slices"
	"sync"
)

// MaxLookback is the furthest that a match may start before its keyword.
const MaxLookback = 128

// Doubt is how likely a match is to be something else than its kind says.
type Doubt uint8

const (
	// Precise is a match that has a form of its own, such as a service's token or a private key.
	Precise Doubt = iota
	// Guessed is a match that is known only by its name, such as the value of DB_PASSWORD.
	Guessed
	// Vague is a match whose name is as often that of ordinary data, such as the value of fileKey.
	Vague
)

// Rule is one thing to look for.
type Rule struct {
	Kind  string
	Doubt Doubt
	// Pattern must be a valid regular expression. It is compiled on first need.
	Pattern string
	// Keywords are matched without regard to ASCII case. A rule with none is tried everywhere.
	Keywords []string
	// Lookback is how many bytes before a keyword a match may start. It stops at any byte but visible ASCII.
	Lookback int
	// Pick returns what to report of a match. Nil reports all of it. A Match with no Kind gets the rule's Kind and Doubt.
	Pick func(Candidate) []Match
}

// Candidate is a match of a rule's pattern.
type Candidate struct {
	// Text holds the match and up to 32 bytes before it. What follows the match in it may be cut short.
	Text string
	// Groups are offsets in Text, as from regexp's FindStringSubmatchIndex.
	Groups []int
}

// Group returns the text of a group, which is empty if it took no part. Group 0 is the whole match.
func (c Candidate) Group(n int) string {
	if c.Groups[2*n] < 0 {
		return ""
	}
	return c.Text[c.Groups[2*n]:c.Groups[2*n+1]]
}

// Before returns up to 32 bytes that precede the match.
func (c Candidate) Before() string { return c.Text[max(0, c.Groups[0]-context):c.Groups[0]] }

// Report returns a group as the one thing to report, or nothing if it is empty.
func (c Candidate) Report(n int) []Match {
	if c.Group(n) == "" {
		return nil
	}
	return []Match{{Start: c.Groups[2*n], End: c.Groups[2*n+1]}}
}

// Match is something found, between two byte offsets.
type Match struct {
	Start, End int
	Kind       string
	Doubt      Doubt
	// Canonical, if set, is the same however the value was written.
	Canonical string
	// rank is the place in its set of the rule that gave the kind, and from is where that rule's match started.
	rank, from int
}

// Set is a list of rules. Matches that overlap are joined, under the kind of the one that is least in doubt, or else
// starts first, or else whose rule comes first. It is safe for concurrent use.
type Set struct {
	rules    []rule
	keywords *keywords
	// everywhere are the rules that have no keyword.
	everywhere []int
	kinds      map[string]bool
}

type rule struct {
	Rule
	automaton func() *automaton
	regexp    func() *regexp.Regexp
}

// NewSet indexes the rules' keywords.
func NewSet(rules []Rule) *Set {
	set := &Set{keywords: newKeywords(rules), kinds: map[string]bool{}}
	cache := &stateCache{states: map[stateKey]*state{}}
	for i, r := range rules {
		set.kinds[r.Kind] = true
		set.rules = append(set.rules, rule{
			Rule:      r,
			automaton: sync.OnceValue(func() *automaton { return newAutomaton(r.Pattern, cache) }),
			regexp:    Lazy(r.Pattern),
		})
		if len(r.Keywords) == 0 {
			set.everywhere = append(set.everywhere, i)
		}
	}
	return set
}

// Lazy compiles a pattern on first need.
func Lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Mentions reports whether text holds a keyword. If not, a set whose rules all have one finds nothing in it.
func (s *Set) Mentions(text string) bool {
	_, at := s.keywords.next(text, 0, 0)
	return at&found != 0
}

// MayBegin reports whether a rule that has no keyword could match from somewhere in text on, given more.
func (s *Set) MayBegin(text string) bool {
	scanner := Scanner{set: s, text: text}
	return slices.ContainsFunc(s.everywhere, func(rule int) bool {
		c := scanner.cursor(rule)
		scanner.advance(c, len(text), true)
		return c.state != c.automaton.idle
	})
}

// Find returns the matches in a whole text, in order and apart.
func (s *Set) Find(text string) []Match {
	if len(s.everywhere) == 0 && !s.Mentions(text) {
		return nil
	}
	scanner := scanners.Get().(*Scanner)
	*scanner = Scanner{set: s, cursors: scanner.cursors[:0]}
	matches, _ := scanner.Scan(text, 0, true)
	scanner.pending = nil
	scanners.Put(scanner)
	return matches
}

// scanners keep their cursors, which would otherwise be allocated for each of a large value's many short texts.
var scanners = sync.Pool{New: func() any { return new(Scanner) }}

// HasKind reports whether a rule has the kind.
func (s *Set) HasKind(kind string) bool { return s.kinds[kind] }

// FindUnder is Find for the value of a map key. A short value is also read as if it were written key="value".
func (s *Set) FindUnder(key, text string) []Match {
	matches := s.Find(text)
	if key == "" || len(text) > 256 {
		return matches
	}
	head := key[max(0, len(key)-64):] + `="`
	for _, m := range s.Find(head + text + `"`) {
		if m.Start >= len(head) && m.Start < len(head)+len(text) {
			m.Start, m.End = m.Start-len(head), min(m.End-len(head), len(text))
			m.from = m.Start
			matches = append(matches, m)
		}
	}
	return Join(matches)
}
