package typed

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// webURL is an absolute URL with a host.
type webURL struct {
	scheme, host string
	// port is zero if neither the URL nor its scheme gives one.
	port int
	// path is decoded. Where pathErr is set, servers disagree about it, though the other parts are still certain.
	path    string
	pathErr error
}

var (
	defaultPorts = map[string]int{"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
	// authority takes the host and the port from a URL as they are written.
	authority = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://(\[[^\]]*:[^\]]*\]|[^/?#:\[\]]+)(?::([0-9]*))?(?:[/?#]|$)`)
	// unclearPath matches, in a decoded path, what only some servers resolve, merge, cut off or decode a second time.
	unclearPath = regexp.MustCompile(`/\.\.?(/|$)|//|[;\\]|%[0-9A-Fa-f]{2}`)
)

func parseURL(text string) (webURL, error) {
	if hasControl(text) || strings.ContainsFunc(text, unicode.IsSpace) || strings.Contains(text, `\`) {
		return webURL{}, Error("a URL has white space, a control character or a backslash")
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return webURL{}, Error("a URL is not valid")
	}
	if parsed.User != nil {
		return webURL{}, Error("a URL has user information")
	}
	written := authority.FindStringSubmatch(text)
	if written == nil {
		return webURL{}, Error("a URL does not start with a scheme, // and a host")
	}
	u := webURL{scheme: parsed.Scheme, port: defaultPorts[parsed.Scheme], path: parsed.Path}
	if u.host, err = parseHost(strings.Trim(written[1], "[]")); err != nil {
		return webURL{}, err
	}
	if digits := written[2]; digits != "" {
		port, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || digits[0] == '0' {
			return webURL{}, Error("a URL's port is not a plain number from 1 to 65535")
		}
		u.port = int(port)
	}
	encodedSlash := parsed.RawPath != "" && strings.Count(parsed.RawPath, "/") != strings.Count(u.path, "/")
	if encodedSlash || hasControl(u.path) || unclearPath.MatchString(u.path) {
		u.pathErr = Error("a URL's path has a dot segment, a repeated or encoded slash, a semicolon, a control character or double encoding")
	} else if u.path == "" {
		u.path = "/"
	}
	return u, nil
}
