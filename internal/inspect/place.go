package inspect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
)

// maxPlaceSteps is how many of its last steps a place shows.
const maxPlaceSteps = 16

// plainName is a key that a place may quote. It has too few digits to be anyone's number.
var plainName = scan.Lazy(`^[A-Za-z_][A-Za-z_-]{0,31}[0-9]{0,2}$`)

// place words where the token that is being read stands. It is empty once the report lists no more places.
func (w *walk) place(report *Report, t *token) string {
	if len(report.Findings) > MaxFindings {
		return ""
	}
	var path strings.Builder
	path.WriteByte('$')
	levels := w.levels[1:]
	if len(levels) > maxPlaceSteps {
		levels = levels[len(levels)-maxPlaceSteps:]
		path.WriteByte('.')
	}
	for _, at := range levels {
		switch {
		case !at.isObject:
			path.WriteString("[" + strconv.Itoa(at.index) + "]")
		case !at.sensitive && w.quotable(at.key):
			path.WriteString("." + at.key)
		default:
			path.WriteString(".*")
		}
	}
	if t.isKey {
		path.WriteByte('~')
	}
	return path.String()
}

// quotable reports whether a key is a plain name in which no step has found, or is still to find, a secret.
func (w *walk) quotable(key string) bool {
	if w.foundKeys[key] || !plainName().MatchString(key) || Redact(key) != key {
		return false
	}
	return !slices.ContainsFunc(w.pipeline.steps, func(s step) bool { return s.detector == Secrets && len(s.rules().Find(key)) > 0 })
}
