package condition

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// bytesScanned returns how much text is read to find every match of a pattern, and stops counting soon after most. The
// search for one match can read far past its end, as `a*b|a` does, so the total can be the square of the text's length.
func bytesScanned(text, pattern string, most int) int {
	const short = 64 // Reading so little again costs less than finding out whether it is read again.
	if len(text) <= short {
		return len(text)
	}
	// Each search starts one character early, so that ^ and \b see what stands before it.
	re, err := regexp.Compile("(?s:.)(?:" + pattern + ")")
	if err != nil {
		return len(text) * len(text)
	}
	total := 0
	for rest := "\n" + text; total <= most && rest != ""; {
		reader := strings.NewReader(rest)
		match := re.FindReaderIndex(reader)
		if total += len(rest) - reader.Len(); match == nil {
			break
		}
		_, last := utf8.DecodeLastRuneInString(rest[:match[1]])
		_, first := utf8.DecodeRuneInString(rest)
		rest = rest[max(match[1]-last, first):]
	}
	return total
}
