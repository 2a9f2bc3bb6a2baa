package typed

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

const (
	// maxPath is the longest path that Linux opens. With maxPattern, it bounds the work of one comparison.
	maxPath    = 4096
	maxPattern = 512
)

// filePath is an absolute path as its components, none of which is empty, "." or "..".
type filePath []string

func (p filePath) String() string { return "/" + strings.Join(p, "/") }

// expanded matches the start of a relative path that some tools would not look for below the base: a home folder, a
// variable, a drive letter, a URL, or white space that they trim.
var expanded = regexp.MustCompile(`^([~$\s\pZ]|[A-Za-z]:|[A-Za-z][A-Za-z0-9+.-]*:/)`)

func parsePath(text string) (filePath, error) {
	if !strings.HasPrefix(text, "/") {
		return nil, Error("a path is not absolute, and no base is given")
	}
	return filePath{}.resolve(text)
}

// resolve returns the path that text names when p is the working folder.
func (p filePath) resolve(text string) (filePath, error) {
	switch {
	case text == "":
		return nil, Error("a path is empty")
	case len(text) > maxPath:
		return nil, Error("a path is longer than 4096 bytes")
	case strings.Contains(text, `\`):
		return nil, Error("a path has a backslash")
	case hasControl(text):
		return nil, Error("a path has a control character")
	case text[0] == '/':
		p = nil
	case expanded.MatchString(text):
		return nil, Error("a relative path starts with ~, $, white space, a drive letter or a URL scheme")
	}
	p = slices.Clone(p)
	for name := range strings.SplitSeq(text, "/") {
		switch {
		case name == "" || name == ".":
		case name == ".." && len(p) == 0:
			// The system would stay at the root, but a tool that puts a folder of its own in front would leave that folder.
			return nil, Error("a path climbs above the root")
		case name == "..":
			p = p[:len(p)-1]
		case resemblesDots(name):
			return nil, Error("a path has a name that some programs read as . or ..")
		default:
			p = append(p, name)
		}
	}
	return p, nil
}

// resemblesDots reports whether a name would be a step up, or no step, once it was trimmed or normalised.
func resemblesDots(name string) bool {
	for part := range strings.FieldsFuncSeq(fold(name, norm.NFKC), func(r rune) bool { return r == '/' || r == '\\' }) {
		if part = strings.TrimSpace(part); part == "." || part == ".." {
			return true
		}
	}
	return false
}

// fold removes the differences of letter case and Unicode form, and the invisible characters that HFS+ ignores.
func fold(name string, form norm.Form) string {
	if isASCII(name) {
		return strings.ToLower(name)
	}
	visible := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToUpper(r) // NTFS compares in upper case, where the dotless i is I.
	}, norm.NFKD.String(name))
	return form.String(cases.Fold().String(visible))
}

// loose returns the path as the most forgiving file system sees it. Windows and SMB shares drop a name's final dots and
// spaces, so there ".env." opens ".env".
func (p filePath) loose(form norm.Form) filePath {
	names := make(filePath, len(p))
	for i, name := range p {
		names[i] = strings.TrimRight(fold(name, form), ". ")
	}
	return names
}

// compare returns the answer of test, provided that every file system would give the same one.
func (p filePath) compare(other filePath, test func(p, other filePath) bool) (bool, error) {
	answer := test(p, other)
	for _, form := range []norm.Form{norm.NFKC, norm.NFKD} {
		if test(p.loose(form), other.loose(form)) != answer {
			return false, Error("the answer for a path depends on letter case, Unicode form, or a final dot or space")
		}
	}
	return answer, nil
}

func (p filePath) is(other filePath) (bool, error) { return p.compare(other, slices.Equal) }

func (p filePath) within(dir filePath) (bool, error) {
	return p.compare(dir, func(p, dir filePath) bool { return len(p) >= len(dir) && slices.Equal(p[:len(dir)], dir) })
}

func (p filePath) glob(pattern filePath) (bool, error) { return p.compare(pattern, matches) }

// parsePattern returns the components of a glob.
func parsePattern(text string) (filePath, error) {
	switch {
	case len(text) > maxPattern:
		return nil, Error("a glob is longer than 512 bytes")
	case !strings.HasPrefix(text, "/") && !strings.HasPrefix(text+"/", "**/"):
		return nil, Error("a glob is matched against the whole path, so it must start with / or **/")
	case strings.ContainsAny(norm.NFKC.String(text), `[]{}\`) || hasControl(text):
		return nil, Error("a glob can use *, ? and **, but no brackets, braces, backslashes or control characters")
	case text != "/" && strings.HasSuffix(text, "/"):
		return nil, Error("a glob cannot end in /; end it in /** for a folder and all that it holds")
	}
	names := strings.FieldsFunc(text, func(r rune) bool { return r == '/' })
	for _, name := range names {
		if name == "." || name == ".." {
			return nil, Error("a glob cannot have . or .. as a name")
		} else if name != "**" && strings.Contains(name, "**") {
			return nil, Error("** in a glob must stand alone between slashes, as in **/*.pem")
		}
	}
	return names, nil
}

// matches goes back only to the latest **, so its work is at most the path times the pattern.
func matches(p, pattern filePath) bool {
	next, afterStars, resume := 0, -1, 0
	for i := 0; i < len(p); {
		switch {
		case next < len(pattern) && pattern[next] == "**":
			next++
			afterStars, resume = next, i
		case next < len(pattern) && matchesName(pattern[next], p[i]):
			next++
			i++
		case afterStars < 0:
			return false
		default:
			resume++
			next, i = afterStars, resume
		}
	}
	return !slices.ContainsFunc(pattern[next:], func(name string) bool { return name != "**" })
}

func matchesName(pattern, name string) bool {
	// A folded name has a slash where it had a full-width one, and a wildcard would stop there.
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return matched // parsePattern has refused all that Match finds malformed.
}
