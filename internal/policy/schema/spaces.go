package schema

import (
	"regexp"
	"strings"
)

// The characters that \s matches in JSON Schema, and all the others, each as the inside of a character class. Each ends
// in a range, so that a hyphen after it stays a hyphen.
const (
	spaces    = `\t-\r \x{a0}\x{1680}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}\x{2000}-\x{200a}`
	nonSpaces = `\x00-\x08\x0e-\x1f!-\x{9f}\x{a1}-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}\x{2030}-\x{205e}` +
		`\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
)

// spellOutSpaces rewrites \s and \S for Go's engine. That knows only five spaces, so ^\S+$ would let the others through.
func spellOutSpaces(pattern string) string {
	var out strings.Builder
	inClass := false
	for i := 0; i < len(pattern); i++ {
		c := pattern[i]
		if c != '\\' || i+1 == len(pattern) {
			inClass = c == '[' || inClass && c != ']'
			out.WriteByte(c)
			continue
		}
		i++
		switch class := map[byte]string{'s': spaces, 'S': nonSpaces}[pattern[i]]; {
		case class == "":
			out.WriteString(pattern[i-1 : i+1])
		case inClass:
			out.WriteString(class)
		default:
			out.WriteString("[" + class + "]")
		}
	}
	return out.String()
}

// linear is a pattern for Go's engine. Messages show it as its author wrote it.
type linear struct {
	*regexp.Regexp
	written string
}

func (l linear) String() string { return l.written }
