package inspect

import (
	"cmp"
	"context"
	"encoding/base32"
	"fmt"
	"strings"

	"github.com/agentpdp/agentpdp/internal/inspect/injection"
	"github.com/agentpdp/agentpdp/internal/inspect/personal"
	"github.com/agentpdp/agentpdp/internal/inspect/remote"
	"github.com/agentpdp/agentpdp/internal/inspect/scan"
	"github.com/agentpdp/agentpdp/internal/inspect/secrets"
	"github.com/agentpdp/agentpdp/internal/secret"
)

// step is a compiled Step. It has either rules and find, or a service.
type step struct {
	detector Detector
	action   Action
	rules    func() *scan.Set
	find     func(rules *scan.Set, key, text string) []scan.Match
	service  *remote.Detector
	tokens   secret.Hasher

	rewritesArguments bool
}

// PersonalKinds returns the kinds of personal data: email, phone, card, iban, ssn and ip.
func PersonalKinds() []string { return personal.Kinds() }

func compileStep(s Step, opts Options) (compiled step, err error) {
	compiled = step{detector: s.Detector, action: s.Action, rewritesArguments: s.RewriteArguments}
	switch s.Detector {
	case Secrets:
		rules := make([]scan.Rule, len(s.Patterns))
		for i, p := range s.Patterns {
			if rules[i], err = secrets.Pattern(p.Name, p.Regexp); err != nil {
				return step{}, err
			}
		}
		compiled.rules, compiled.find = secrets.Rules(rules...), secrets.Find
	case PersonalData:
		compiled.rules, err = personal.Rules(s.Kinds, s.Regions)
		compiled.find = (*scan.Set).FindUnder
		if opts.Secrets != nil {
			compiled.tokens = opts.Secrets.Hasher("personal data tokens")
		}
	case Injection:
		compiled.rules = injection.Rules
		compiled.find = func(rules *scan.Set, _, text string) []scan.Match { return rules.Find(text) }
	case HTTP:
		compiled.service, err = remote.New(s.URL, s.Bearer, cmp.Or(s.Timeout, DefaultTimeout), opts.Transport)
	default:
		return step{}, fmt.Errorf("the detector is %q; use secrets, personal_data, injection or http", s.Detector)
	}
	return compiled, cmp.Or(s.checkFields(), err)
}

// run applies the step to a whole text, and adds its findings to report.
func (s *step) run(ctx context.Context, text string, inArguments bool, report *Report) string {
	defer blockOnPanic(&s.detector, report)
	var matches []scan.Match
	switch {
	case ctx.Err() != nil:
		report.fail(s.detector, ctx.Err())
	case s.service == nil:
		matches = s.find(s.rules(), "", text)
	default:
		answers, err := s.service.Find(ctx, []string{text})
		if err != nil {
			report.fail(s.detector, fmt.Errorf("the http detector failed: %w", err))
			return ""
		}
		matches = answers[0]
	}
	return s.redact(text, 0, s.record(report, matches, "", inArguments))
}

// blockOnPanic is deferred. The panic's value may quote the text, so only its type is kept.
func blockOnPanic(detector *Detector, report *Report) {
	if cause := recover(); cause != nil {
		report.fail(*detector, fmt.Errorf("the %s detector panicked with a %T", *detector, cause))
	}
}

// record adds a finding for each match, and returns the matches that are to be redacted.
func (s *step) record(report *Report, matches []scan.Match, place string, inArguments bool) []scan.Match {
	redacted := matches[:0]
	for _, m := range matches {
		action := s.actionFor(m.Doubt, inArguments)
		report.add(Finding{Detector: s.detector, Kind: m.Kind, Action: action, Place: place, Count: 1})
		if action == ActionRedact {
			redacted = append(redacted, m)
		}
	}
	return redacted
}

func (s *step) actionFor(doubt scan.Doubt, inArguments bool) Action {
	switch {
	case doubt == scan.Vague:
		return ActionFlag
	case s.action != ActionRedact || !inArguments || s.rewritesArguments:
		return s.action
	case doubt == scan.Guessed:
		return ActionFlag
	}
	return ActionBlock
}

var tokenEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")

// redact replaces the matches in text, which starts at offset base.
func (s *step) redact(text string, base int, matches []scan.Match) string {
	if len(matches) == 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text) + 32*len(matches))
	done := 0
	for _, m := range matches {
		out.WriteString(text[done : m.Start-base])
		out.WriteString(markerStart + m.Kind)
		if m.Canonical != "" {
			out.WriteString(":" + tokenEncoding.EncodeToString(s.tokens.Sum([]byte(m.Kind + ":" + m.Canonical))[:10]))
		}
		out.WriteByte(']')
		done = m.End - base
	}
	out.WriteString(text[done:])
	return out.String()
}

// Redact returns text with the built-in kinds of secret replaced by markers, even those that a step would only flag. It is
// cheap enough for every string that the audit trail records, and leaves ids alone.
func Redact(text string) string { return RedactUnder("", text) }

// RedactUnder is Redact for the value of a map key. Under a key such as "password", all of it is a secret.
func RedactUnder(key, text string) string {
	rules := secrets.Rules()()
	if !rules.Mentions(text) && !rules.Mentions(key) {
		return text
	}
	return new(step).redact(text, 0, secrets.Find(rules, key, text))
}
