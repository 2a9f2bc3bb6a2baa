package screen

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/inspect"
)

// joinedText inspects the text of consecutive parts as one text, and gives each part its share of what passes. A part with
// nothing to redact gets back exactly what it had, once nothing that follows could make it the start of a secret.
//
// The shares, joined, are always what the pipeline let through: a share that is misjudged moves text between parts, and
// can neither lose nor reveal any.
type joinedText struct {
	*inspection
	place  string
	stream *inspect.Stream
	// waiting has the parts that have no share yet. raw is their text, and passed is what the pipeline has let through of it.
	waiting     []piece
	raw, passed []byte
	// ahead is the text that releaseWord released early, and that the stream still holds back.
	ahead []byte
	// pieces counts the parts that have been added, and assigned counts those that have their shares.
	pieces, assigned int
}

type piece struct {
	part *a2a.Part
	size int
}

// textOf returns the text of a text part, or of a file in UTF-8 that may have been cut inside a character.
func textOf(part *a2a.Part) (string, bool) {
	switch content := part.Content.(type) {
	case a2a.Text:
		return string(content), true
	case a2a.Raw:
		start, end := 0, len(content)
		for start < min(end, utf8.UTFMax-1) && !utf8.RuneStart(content[start]) {
			start++
		}
		for last := end - 1; last >= max(start, end-utf8.UTFMax+1); last-- {
			if utf8.RuneStart(content[last]) && !utf8.FullRune(content[last:]) {
				end = last
				break
			}
		}
		control := func(r rune) bool { return r < '\t' || r > '\r' && r < ' ' && r != '\x1b' }
		if start < end && utf8.Valid(content[start:end]) && !bytes.ContainsFunc(content, control) {
			return string(content), true
		}
	}
	return "", false
}

func setText(part *a2a.Part, text string) {
	if _, isFile := part.Content.(a2a.Raw); isFile && text != "" {
		part.Content = a2a.Raw(text)
	} else {
		part.Content = a2a.Text(text)
	}
}

// add takes parts, whose text it will replace. With last, the text ends, and every part gets its share.
func (j *joinedText) add(parts a2a.ContentParts, last bool) {
	from := len(j.raw)
	for _, part := range parts {
		if text, _ := textOf(part); text != "" {
			j.waiting, j.raw, j.pieces = append(j.waiting, piece{part, len(text)}), append(j.raw, text...), j.pieces+1
		}
	}
	if j.report.Blocked || j.pieces == 0 {
		return
	}
	before := len(j.passed)
	switch text := string(j.raw[from:]); {
	case last && j.stream == nil:
		j.appendPassed(j.pipeline.Text(j.ctx, text))
	case j.stream == nil:
		j.stream = j.pipeline.Stream()
		fallthrough
	default:
		j.appendPassed(j.stream.Write(j.ctx, text))
		if last {
			j.appendPassed(j.stream.Close(j.ctx))
		}
	}
	if !j.report.Blocked && (last || len(j.passed) > before) {
		j.assignShares(last)
	}
}

func (j *joinedText) appendPassed(passed string, report inspect.Report) {
	for len(j.ahead) > 0 && passed != "" {
		if j.ahead[0] == passed[0] {
			j.ahead, passed = j.ahead[1:], passed[1:]
		} else {
			j.ahead = nil // The word that was released early began a secret, which has been redacted.
		}
	}
	j.passed = append(j.passed, passed...)
	j.report.Merge(j.place, report)
}

// assignShares gives each waiting part whose text has passed inspection its share of the inspected text.
func (j *joinedText) assignShares(last bool) {
	var parts []*a2a.Part
	var shares []any
	for len(j.waiting) > 0 {
		count, size, end := j.nextGroup(last)
		if count == 0 {
			break
		}
		// Where a redaction spans several parts, the last keeps its unchanged ending, and the first gets the rest with the
		// markers.
		kept := 0
		for count > 1 && kept < min(end, j.waiting[count-1].size) && j.passed[end-kept-1] == j.raw[size-kept-1] {
			kept++
		}
		for kept > 0 && !utf8.RuneStart(j.passed[end-kept]) {
			kept--
		}
		for i, p := range j.waiting[:count] {
			var share []byte
			switch i {
			case 0:
				share = j.passed[:end-kept]
			case count - 1:
				share = j.passed[end-kept : end]
			}
			parts, shares = append(parts, p.part), append(shares, string(share))
		}
		j.waiting, j.raw, j.passed, j.assigned = j.waiting[count:], j.raw[size:], j.passed[end:], j.assigned+count
	}
	if (j.pieces > 1 || len(j.ahead) > 0) && parts != nil {
		shares = j.inspectEach(shares)
	}
	for i, share := range shares {
		text, _ := share.(string)
		setText(parts[i], text)
	}
}

// inspectEach inspects each share alone, since a secret that fills one part may not look like one with the next joined on.
func (j *joinedText) inspectEach(shares []any) []any {
	passed, report := j.pipeline.Value(j.ctx, shares, inspect.Handling{})
	// What is only flagged has been reported from the joined text.
	report.Findings = slices.DeleteFunc(report.Findings, func(found inspect.Finding) bool {
		return found.Action == inspect.ActionFlag &&
			slices.ContainsFunc(j.report.Findings, func(known inspect.Finding) bool { return known.Kind == found.Kind })
	})
	for i := range report.Findings {
		report.Findings[i].Place = ""
	}
	j.report.Merge(j.place, report)
	shares, _ = passed.([]any)
	return shares
}

const (
	// anchorBytes is how much text on each side of a boundary between parts is used to find it in the inspected text.
	anchorBytes = 16
	// maxBoundaries is how many boundaries nextGroup tries to find before it gives up.
	maxBoundaries = 1024
)

// nextGroup returns how many waiting parts get their shares together, and the size of their text before and after inspection.
func (j *joinedText) nextGroup(last bool) (count, size, end int) {
	first := j.waiting[0].size
	same := 0
	for same < min(first, len(j.passed)) && j.raw[same] == j.passed[same] {
		same++
	}
	switch {
	case last && len(j.waiting) == 1:
		return 1, first, len(j.passed)
	case same == first:
		return 1, first, first
	case same == len(j.passed) && !last:
		return 0, 0, 0
	}
	// A redaction has moved the boundaries between the parts. Look for the first boundary that can still be found.
	for i, p := range j.waiting {
		size += p.size
		if last && i == len(j.waiting)-1 {
			return i + 1, size, len(j.passed)
		}
		if i == maxBoundaries {
			return i + 1, size, same
		}
		within := j.passed[same:min(len(j.passed), same+4*p.size+1024)]
		before, after := j.raw[max(same, size-anchorBytes):size], j.raw[size:min(len(j.raw), size+anchorBytes)]
		if at := findBoundary(within, before, after); at >= 0 {
			return i + 1, size, same + at
		}
	}
	return 0, 0, 0
}

// findBoundary returns where in passed the text before meets the text after, or -1. Either may have been partly redacted.
func findBoundary(passed, before, after []byte) int {
	const least = anchorBytes / 4
	justBefore, justAfter := before[max(len(before)-least, 0):], after[:min(len(after), least)]
	for _, side := range [][2][]byte{{before, after}, {before, nil}, {nil, after}, {justBefore, justAfter}} {
		sought := slices.Concat(side[0], side[1])
		if at := bytes.Index(passed, sought); at >= 0 && len(sought) >= least {
			return at + len(side[0])
		}
	}
	if len(justBefore) == least && bytes.HasSuffix(passed, justBefore) {
		return len(passed)
	}
	return -1
}

// releaseWord gives the waiting parts their shares if all that is held back is one harmless word. A stream always holds back
// its last word, which would delay each progress message until the next. If a secret does begin with the word, the rest of the
// secret is still found.
func (j *joinedText) releaseWord() {
	rest, intact := bytes.CutPrefix(j.raw, j.passed)
	if held := slices.Concat(j.ahead, rest); intact && len(rest) > 0 && !j.report.Blocked && j.pipeline.Harmless(string(held)) {
		j.ahead, j.passed = held, append(j.passed, rest...)
		j.assignShares(false)
	}
}

// resume starts a joinedText after text that another has let through, whose last word may have been released early.
func (j *joinedText) resume(text string) {
	word := text[strings.LastIndexFunc(text, func(r rune) bool { return r < utf8.RuneSelf && !unicode.IsLetter(r) })+1:]
	if word != "" && j.pieces == 0 && !j.report.Blocked && j.pipeline.Harmless(word) {
		j.stream, j.ahead, j.pieces, j.assigned = j.pipeline.Stream(), []byte(word), 1, 1
		j.appendPassed(j.stream.Write(j.ctx, word))
	}
}

// split divides the first waiting part, if its start has passed inspection unchanged. It returns that part, which keeps the
// rest of the text and goes on waiting, and a new part with the start.
func (j *joinedText) split() (waiting, start *a2a.Part) {
	if len(j.waiting) == 0 || len(j.passed) == 0 || len(j.passed) >= j.waiting[0].size || !bytes.HasPrefix(j.raw, j.passed) ||
		!utf8.RuneStart(j.raw[len(j.passed)]) {
		return nil, nil
	}
	p, size := &j.waiting[0], len(j.passed)
	start = new(*p.part)
	if shares := j.inspectEach([]any{string(j.passed)}); len(shares) == 1 {
		text, _ := shares[0].(string)
		setText(start, text)
	}
	p.size, j.raw, j.passed = p.size-size, j.raw[size:], j.passed[size:]
	return p.part, start
}
