package scan

import (
	"cmp"
	"slices"
	"unicode/utf8"
)

// context is how many bytes before a window a rule can see.
const context = 32

// Scanner reads one text as it grows. Its matches do not depend on where the text was cut.
type Scanner struct {
	set *Set
	// text is the whole from offset base on, during a Scan. Every other offset is in the whole.
	text string
	base int

	read    int
	node    uint16
	cursors []cursor
	pending []Match
	settled int
}

// cursor is how far one rule has read. Unless its automaton is idle, it has a window open from start.
type cursor struct {
	rule       int
	automaton  *automaton
	state      *state
	start, pos int
	mayMatch   bool
}

// Scanner returns a scanner at the start of a text.
func (s *Set) Scanner() *Scanner { return &Scanner{set: s} }

// Needs returns the offset from which the next Scan must be given the text.
func (s *Scanner) Needs() int { return max(0, s.settled-context) }

// Scan reads what is new in text, which is the whole so far from offset base on; final says that no more will come.
// It returns the offset up to which all is now known, and the matches before it that it has not returned yet.
func (s *Scanner) Scan(text string, base int, final bool) (matches []Match, settled int) {
	s.text, s.base = text, base
	end := base + len(text)
	for _, rule := range s.set.everywhere {
		s.advance(s.cursor(rule), end, true)
	}
	for s.read < end {
		s.read, s.node = s.set.keywords.next(text, s.read-base, s.node)
		s.read += base
		for _, h := range s.set.keywords.nodes[s.node&^found].hits {
			c, start := s.cursor(h.rule), s.read-h.length
			s.advance(c, s.wordStart(start, max(c.pos, start-s.set.rules[h.rule].Lookback)), false)
			s.advance(c, start+1, true)
		}
	}

	// No keyword that is still to come can begin a match before the horizon.
	horizon := end
	if !final {
		horizon -= s.set.keywords.nodes[s.node&^found].depth
		horizon = s.wordStart(horizon, horizon-MaxLookback)
	}
	settled = horizon
	for i := range s.cursors {
		c := &s.cursors[i]
		if s.advance(c, horizon, false); c.state == c.automaton.idle {
			continue
		}
		if !final {
			settled = min(settled, c.start)
		} else if c.mayMatch || c.state.matchesAtEnd {
			s.confirm(c)
		}
	}
	if !final {
		settled = s.wholeCharacters(settled)
	}
	s.text = ""
	return s.release(settled)
}

func (s *Scanner) cursor(rule int) *cursor {
	for i := range s.cursors {
		if s.cursors[i].rule == rule {
			return &s.cursors[i]
		}
	}
	a := s.set.rules[rule].automaton()
	s.cursors = append(s.cursors, cursor{rule: rule, automaton: a, state: a.idle})
	return &s.cursors[len(s.cursors)-1]
}

// wordStart goes back from an offset over visible ASCII, no further than limit.
func (s *Scanner) wordStart(at, limit int) int {
	for limit = max(limit, s.base); at > limit && s.text[at-1-s.base] > ' ' && s.text[at-1-s.base] < 0x7f; {
		at--
	}
	return at
}

// wholeCharacters goes back from an offset to the start of a character that it cuts.
func (s *Scanner) wholeCharacters(at int) int {
	for i := at - 1; i >= s.base && i > at-utf8.UTFMax; i-- {
		if utf8.RuneStart(s.text[i-s.base]) {
			if !utf8.FullRuneInString(s.text[i-s.base : at-s.base]) {
				return i
			}
			break
		}
	}
	return at
}

// advance moves a cursor to an offset. With begin, a match may begin at each character on the way.
func (s *Scanner) advance(c *cursor, to int, begin bool) {
	a := c.automaton
	for c.pos < to {
		if c.state == a.idle {
			if !begin {
				c.pos = to
				return
			}
			c.start = c.pos
		}
		b := s.text[c.pos-s.base]
		if c.pos++; !utf8.RuneStart(b) {
			continue
		}
		if begin {
			c.state = a.begin(c.state)
		}
		c.state = a.step(c.state, int(a.class[b]))
		c.mayMatch = c.mayMatch || c.state.matches
		if c.state == a.idle && c.mayMatch {
			s.confirm(c)
		}
	}
}

// confirm runs the rule's pattern on the cursor's window, and on the byte before it for the sake of \b and ^.
func (s *Scanner) confirm(c *cursor) {
	c.mayMatch = false
	r := &s.set.rules[c.rule]
	origin, from := max(0, c.start-context), max(0, c.start-1)
	text := s.text[origin-s.base : c.pos-s.base]
	for _, groups := range r.regexp().FindAllStringSubmatchIndex(text[from-origin:], -1) {
		for i := range groups {
			if groups[i] >= 0 {
				groups[i] += from - origin
			}
		}
		candidate := Candidate{Text: text, Groups: groups}
		picked := candidate.Report(0)
		if r.Pick != nil {
			picked = r.Pick(candidate)
		}
		for _, m := range picked {
			m.Start, m.End = max(m.Start+origin, c.start), m.End+origin
			if m.Kind == "" {
				m.Kind, m.Doubt = r.Kind, r.Doubt
			}
			if m.rank, m.from = c.rule, m.Start; m.Start < m.End {
				s.pending = append(s.pending, m)
			}
		}
	}
}

// release hands over the matches that no later one can overlap.
func (s *Scanner) release(settled int) ([]Match, int) {
	if settled <= s.settled {
		return nil, s.settled
	}
	s.pending = Join(s.pending)
	n := 0
	for n < len(s.pending) && s.pending[n].End <= settled {
		n++
	}
	if n < len(s.pending) {
		settled = min(settled, s.pending[n].Start)
	}
	matches := s.pending[:n:n]
	s.pending, s.settled = s.pending[n:], settled
	return matches, settled
}

// Join sorts matches and joins those that overlap, in place.
func Join(matches []Match) []Match {
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Or(a.Start-b.Start, a.rank-b.rank) })
	joined := matches[:0]
	for _, m := range matches {
		if last := len(joined) - 1; last >= 0 && m.Start < joined[last].End {
			first := joined[last]
			if cmp.Or(cmp.Compare(m.Doubt, first.Doubt), m.from-first.from, m.rank-first.rank) < 0 {
				joined[last] = m
			}
			joined[last].Start, joined[last].End = first.Start, max(first.End, m.End)
		} else {
			joined = append(joined, m)
		}
	}
	return joined
}
