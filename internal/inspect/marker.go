package inspect

import (
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/inspect/injection"
	"github.com/agentpdp/agentpdp/internal/inspect/remote"
	"github.com/agentpdp/agentpdp/internal/inspect/scan"
	"github.com/agentpdp/agentpdp/internal/inspect/secrets"
)

const (
	markerWord  = "REDACTED"
	markerStart = "[" + markerWord + ":"
	// markerColon, like the brackets below, may have been escaped for JSON, a URL or Markdown on the marker's way back.
	markerColon = `(?::|\\{1,4}u003[aA]|%3[aA])`
)

var (
	markerOpening = []string{"[", `\u005b`, `\u005B`, "%5b", "%5B"}
	// markerRest has the kind and any token as its groups.
	markerRest = scan.Lazy(`^` + markerColon + `([\w.-]{1,64})(?:` + markerColon + `([a-z2-7]{16}))?(?:\\{0,4}\]|\\{1,4}u005[dD]|%5[dD])`)
)

// holdsMarker reports whether text has a marker that this pipeline, or another of its deployment, could have written.
func (p *Pipeline) holdsMarker(text string) bool {
	for {
		before, after, found := strings.Cut(text, markerWord)
		if !found {
			return false
		}
		if slices.ContainsFunc(markerOpening, func(opening string) bool { return strings.HasSuffix(before, opening) }) {
			groups := markerRest().FindStringSubmatch(after[:min(len(after), 128)])
			if groups != nil && slices.ContainsFunc(p.redacting, func(s Step) bool { return s.writesMarker(groups[1], groups[2] != "") }) {
				return true
			}
		}
		text = after
	}
}

// writesMarker reports whether the step, if it redacts, writes markers of a kind, with or without a token.
func (s Step) writesMarker(kind string, hasToken bool) bool {
	switch {
	case s.Detector == PersonalData:
		return hasToken && slices.Contains(PersonalKinds(), kind)
	case hasToken:
		return false
	case s.Detector == Secrets:
		return secrets.IsKind(kind) || slices.ContainsFunc(s.Patterns, func(p Pattern) bool { return p.Name == kind })
	case s.Detector == Injection:
		return injection.Rules().HasKind(kind)
	}
	return remote.IsKind(kind)
}
