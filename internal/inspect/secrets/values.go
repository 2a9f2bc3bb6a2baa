package secrets

import (
	"strings"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
)

var (
	placeholderValue = scan.Lazy(`(?i)^(?:\[REDACTED:[\w.:-]+\]|\**REDACTED\**|<[^>]*>(?::<[^>]*>)?|\$\{?[a-z_][\w.]*\}|\$[a-z_]+|\$?\{\{.*\}\}|\{[\w.]*\}|%\(?\w*\)?[sv%]|\*+|x+|\.+|•+|…)$`)
	manualPassword   = scan.Lazy(`^(?:pass|password|PASSWORD|(?i:\[?your[_-]?password\]?))$`)
	// wordBreak is how names in code divide their words. A key of one case has runs of letters between its digits, too.
	wordBreak = scan.Lazy(`[a-z][A-Z]|[_./]`)
	nameWord  = scan.Lazy(`[A-Z]?[a-z]{3,}|[A-Z][a-z]{2}|By|Id|No|Of|To`)
	sayable   = scan.Lazy(`(?i)^[^aeiouy]{0,3}(?:[aeiouy]{1,3}[^aeiouy]{1,4})*[aeiouy]{0,2}$`)
)

// isGiven reports whether value is more than a placeholder for a secret.
func isGiven(value string) bool { return value != "" && !placeholderValue().MatchString(value) }

// isLogin is isGiven for what follows a user's name, where manuals write "user:password".
func isLogin(value string) bool { return isGiven(value) && !manualPassword().MatchString(value) }

// isName reports whether value is a name in code, such as v2.ParseOauth2Token: four fifths of it are words,
// not counting a number at its end.
func isName(value string) bool {
	if len(value) > 100 || !wordBreak().MatchString(value) {
		return false
	}
	spoken := strings.Count(value, "_") + strings.Count(value, ".") + strings.Count(value, "/")
	for _, word := range nameWord().FindAllString(value, -1) {
		if strings.ContainsAny(word, "aeiouyAEIOU") && sayable().MatchString(word) {
			spoken += len(word)
		}
	}
	number := min(len(value)-len(strings.TrimRight(value, "0123456789")), len("1024"))
	return spoken*5 >= (len(value)-number)*4
}

// isMixed reports whether value has digits or both cases past its first letter, as a word or a constant's name has not.
func isMixed(value string) bool {
	rest := value[1:]
	return !strings.HasPrefix(value, "apr_") &&
		(strings.ContainsAny(rest, "0123456789") || rest != strings.ToLower(rest) && rest != strings.ToUpper(rest))
}

func looksRandom(value string) bool { return entropy(value) > 3 && isMixed(value) }

func hasDigit(value string) bool { return strings.ContainsAny(value, "0123456789") }

// isRandom reports whether value changes between letters, digits and signs, or to a capital, more often than names do.
func isRandom(value string) bool {
	changes := 0
	for i := 1; i < len(value); i++ {
		if last, next := classOf(value[i-1]), classOf(value[i]); last != next && last != 0 && next != 0 && (last != 'A' || next != 'a') {
			changes++
		}
	}
	return changes >= max(3, len(value)/6)
}

// classOf returns 0 for what divides the words of a name.
func classOf(b byte) byte {
	switch {
	case 'a' <= b && b <= 'z':
		return 'a'
	case 'A' <= b && b <= 'Z':
		return 'A'
	case '0' <= b && b <= '9':
		return '0'
	case strings.IndexByte("_-./: ", b) >= 0 || b > '~':
		return 0
	}
	return '!'
}
