// Package typed reads text as a path, a URL, an email address, a host name or a shell command line, and offers these to
// CEL. Text that two programs could read differently is an error, because a rule must judge what the tool will do.
package typed

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Error says why text was refused. It never quotes the text, which may be sensitive.
type Error string

func (e Error) Error() string { return string(e) }

// hasControl reports whether text has a control character, or bytes that are not UTF-8.
func hasControl(text string) bool {
	return !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
