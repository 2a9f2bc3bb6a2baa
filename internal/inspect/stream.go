package inspect

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
)

// MaxHeld is how many bytes a step of a stream may hold back. Past it the stream is blocked.
const MaxHeld = 8 << 20

// Stream inspects one text that arrives in chunks. What it returns, joined, is what Text returns for the whole, except
// that a stream may have released the text before a finding that blocks it. It is not safe for concurrent use.
type Stream struct {
	stages []stage
	ended  bool
}

// stage is one step's part of a stream.
type stage struct {
	*step
	scanner *scan.Scanner
	// buffer is the step's input from offset base on, of which all before offset released has been passed on.
	buffer         *strings.Builder
	base, released int
}

// Stream starts a stream. An HTTP detector needs the whole text, so a pipeline with one releases nothing until Close.
func (p *Pipeline) Stream() *Stream {
	s := &Stream{stages: make([]stage, len(p.steps))}
	for i := range p.steps {
		s.stages[i] = stage{step: &p.steps[i], buffer: &strings.Builder{}}
	}
	return s
}

var (
	plainWord = scan.Lazy(`^(\p{Lu}?[\p{Ll}\p{Lo}]{0,16}|\d{1,3}%?)[.!?…]{0,3}$`)
	// endedWord is not the start of an email address or of a number.
	endedWord = scan.Lazy(`(?:[%!?…]|\.\.)\.*$`)
)

// Harmless reports whether text is one plain word that gives nothing away, whatever follows it. It may still begin a
// built-in kind of secret, but those begin with a name or a prefix that is public, such as "password" or "ghp".
func (p *Pipeline) Harmless(text string) bool {
	return plainWord().MatchString(text) && !slices.ContainsFunc(p.steps, func(s step) bool {
		return s.service != nil ||
			s.action != ActionFlag && (s.detector == PersonalData && !endedWord().MatchString(text) || s.rules().MayBegin(text))
	})
}

// Write takes the next chunk, and returns the text that is now safe to pass on, which may be none, and the findings
// that are new. Once a report is Blocked, or the stream is closed, every later report is Blocked.
func (s *Stream) Write(ctx context.Context, chunk string) (string, Report) {
	return s.write(ctx, chunk, false)
}

// Close ends the text, and returns what was held back and its findings.
func (s *Stream) Close(ctx context.Context) (string, Report) { return s.write(ctx, "", true) }

func (s *Stream) write(ctx context.Context, text string, final bool) (string, Report) {
	report := Report{Blocked: s.ended}
	for i := 0; i < len(s.stages) && !report.Blocked; i++ {
		text = s.stages[i].write(ctx, text, final, &report)
	}
	if s.ended = final || report.Blocked; s.ended {
		s.stages = nil
	}
	if report.Blocked {
		return "", report
	}
	return text, report
}

func (s *stage) write(ctx context.Context, chunk string, final bool, report *Report) string {
	defer blockOnPanic(&s.detector, report)
	s.buffer.WriteString(chunk)
	text := s.buffer.String()
	out := ""
	switch {
	case ctx.Err() != nil:
		report.fail(s.detector, ctx.Err())
	case s.service == nil:
		if out = s.scan(text, final, report); s.action == ActionFlag {
			out = chunk // Whatever is found, it passes as it is.
		}
	case final:
		out = s.run(ctx, text, false, report)
	}
	if !final && s.base+s.buffer.Len()-s.released > MaxHeld {
		report.fail(s.detector, errors.New("a stream had to hold back more than 8 MiB"))
	}
	return out
}

// scan returns the part of text that has become settled, as the step leaves it.
func (s *stage) scan(text string, final bool, report *Report) string {
	if s.scanner == nil {
		s.scanner = s.rules().Scanner()
	}
	matches, settled := s.scanner.Scan(text, s.base, final)
	out := s.redact(text[s.released-s.base:settled-s.base], s.released, s.record(report, matches, "", false))
	s.released = settled
	// Copying only once half of the buffer is spent keeps the time linear.
	if spent := s.scanner.Needs() - s.base; spent > 1024 && spent > len(text)/2 {
		s.buffer, s.base = &strings.Builder{}, s.base+spent
		s.buffer.WriteString(text[spent:])
	}
	return out
}
