package schema

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// These limits bound the work of exact arithmetic on a number that is sent as text.
const (
	maxTextDigits   = 1000
	maxTextExponent = 999
)

var (
	leadingDecimal = regexp.MustCompile(`^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE]([+-]?\d+))?`)
	// otherNumber matches the rest of what Python's float and Decimal, or JavaScript's Number and parseFloat, accept.
	otherNumber = regexp.MustCompile(`^[+-]?(?:Infinity|(?i:inf|infinity|s?nan\d*|0x[\da-f]+|0o[0-7]+|0b[01]+)$)`)
)

// numberIn returns the number that a tool could take text for, or nil. With leading, a number at the start of the text
// counts, as it does for JavaScript's parseFloat. The result is unclear if the text is a number in a form that programs
// read differently, or one that is not finite or is too long to compare.
func numberIn(text string, leading bool) (n *big.Rat, unclear bool) {
	if strings.TrimFunc(text, isPadding) == "" {
		return new(big.Rat), false // JavaScript reads blank text as zero.
	}
	lenient := strings.TrimFunc(strings.Map(asPythonReads, text), isPadding)
	if otherNumber.MatchString(lenient) {
		return nil, true
	}
	match := leadingDecimal.FindStringSubmatch(lenient)
	if match == nil || !leading && match[0] != lenient {
		return nil, false
	}
	exponent, _ := strconv.Atoi(match[1]) // It is zero if there is none, and the largest int if it overflows.
	if !strings.HasPrefix(text, match[0]) || len(match[0]) > maxTextDigits || exponent > maxTextExponent || exponent < -maxTextExponent {
		return nil, true
	}
	n, readable := new(big.Rat).SetString(match[0])
	return n, !readable
}

// isPadding reports whether Python or JavaScript strips r from around a number.
func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r >= 0x1c && r <= 0x1f }

// asPythonReads drops underscores, and turns a digit of another script into an ASCII one. Its value does not matter, as
// such a number is refused. A character that our Unicode tables lack may be a digit in newer ones.
func asPythonReads(r rune) rune {
	switch {
	case r == '_':
		return -1
	case r > unicode.MaxASCII && (unicode.IsDigit(r) || !unicode.IsGraphic(r) && !isPadding(r)):
		return '0'
	}
	return r
}
