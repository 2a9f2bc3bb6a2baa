package policy

import (
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A limit may name a time zone, on a host that has no list of them.
	"unicode"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

var periods = []string{string(Day), string(Week), string(Month)}

// budgetPeriod reads how long a limit's charges count. item is the rule as it was written, and n has its known keys.
func (l *loader) budgetPeriod(b *Budget, item, n *yamldoc.Node) {
	window, resets, timezone := n.Get("window"), n.Get("resets"), n.Get("timezone")
	switch {
	case window == nil && resets == nil:
		misspelt := slices.ContainsFunc(item.Fields, func(f yamldoc.Field) bool {
			_, near := yamldoc.Nearest(f.Name, []string{"window", "resets"})
			return near
		})
		if !misspelt { // A misspelt key has been reported already.
			l.Errorf(item.Pos, `a limit rule needs "window" for a rolling limit, such as 1h, or "resets" with day, week or month`)
		}
	case window != nil && resets != nil:
		l.Errorf(resets.Pos, `a limit has "window" or "resets", not both; for two limits, write two rules`)
	case window != nil:
		if b.Window = l.Duration(window); b.Window%time.Second != 0 {
			l.Errorf(window.Pos, "a window is a whole number of seconds")
		}
		if timezone != nil {
			l.Errorf(timezone.Pos, `a window is rolling, so it has no time zone; remove "timezone", or use "resets" in place of "window"`)
		}
	default:
		period := l.String(resets)
		if period != "" && !slices.Contains(periods, period) {
			l.Errorf(resets.Pos, "a limit resets each day, week or month, not %q", period)
		}
		b.Resets, b.Timezone = Period(period), l.timezone(timezone)
	}
}

func (l *loader) timezone(n *yamldoc.Node) *time.Location {
	name := l.String(n)
	if name == "" {
		return time.UTC
	}
	// Go also loads "Local" and any file among the host's zones, such as "localtime". Those could differ between
	// replicas. Every IANA name starts with a capital.
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || !unicode.IsUpper(rune(name[0])) || strings.Contains(name, "//") || strings.Contains(name, ".") {
		l.Errorf(n.Pos, "unknown time zone %q; use an IANA name such as Europe/Berlin or UTC", name)
		return time.UTC
	}
	return zone
}
