package typed

import (
	"net/netip"
	"regexp"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/text/unicode/norm"
)

const (
	maxHost = 253
	// deviations are the characters that the 2003 and 2008 standards for international names turn into different hosts.
	deviations = "ßẞς\u200c\u200d"
	number     = `(0x[0-9a-f]*|[0-9]+)`

	errHost    = Error("a host name is not valid")
	errAddress = Error("an IP address is not in its standard form")
)

var (
	// hostNames follows browsers, which allow underscores, and hyphens anywhere.
	hostNames    = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	labels       = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
	endsInNumber = regexp.MustCompile(`(^|\.)` + number + `$`)
	// looseIPv4 matches what C's inet_aton takes for an address.
	looseIPv4 = regexp.MustCompile(`^` + number + `(\.` + number + `){0,3}\.?(\s|$)`)
)

// parseHost returns an IP address in its canonical form, or a name in lower-case ASCII with no final dot.
func parseHost(text string) (string, error) {
	if len(text) > 4*maxHost {
		return "", errHost
	}
	if address, err := netip.ParseAddr(text); err == nil {
		if address.Zone() != "" || address.Is4In6() {
			return "", errAddress
		}
		return address.String(), nil
	}
	if strings.ContainsAny(text, deviations) {
		return "", Error("a host name has a character that programs convert to ASCII in different ways")
	}
	text = strings.TrimSuffix(text, ".")
	name, err := hostNames.ToASCII(text)
	if err != nil || len(name) > maxHost || !labels.MatchString(name) || !spells(text, name) {
		return "", errHost
	}
	if endsInNumber.MatchString(name) {
		return "", errAddress
	}
	return name, nil
}

// spells reports whether each label of text is that of name, but for case and encoding. Libraries disagree about the
// further changes that a conversion can make, such as dropping soft hyphens or replacing full-width characters.
func spells(text, name string) bool {
	written, converted := strings.Split(norm.NFC.String(strings.ToLower(text)), "."), strings.Split(name, ".")
	if len(written) != len(converted) {
		return false
	}
	for i, label := range written {
		if encoded, err := idna.Punycode.ToASCII(label); err != nil || encoded != converted[i] {
			return false
		}
	}
	return true
}

// parseDomain is parseHost for where an IP address has no meaning.
func parseDomain(text string) (string, error) {
	name, err := parseHost(text)
	if _, notAddress := netip.ParseAddr(name); err != nil || notAddress == nil {
		return "", Error("a domain must be a plain name such as acme.example, with no wildcard, leading dot, @, port or scheme")
	}
	return name, nil
}

func inDomain(host, domain string) (bool, error) {
	host, err := parseHost(host)
	return host == domain || strings.HasSuffix(host, "."+domain), err
}

// isIP is an error, where cel-go's is false, for text that some programs connect to as an address. Otherwise 0x7f.1
// would pass a deny rule that says isIP(host) && ip(host).isLoopback().
func isIP(text string) (bool, error) {
	if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" && !address.Is4In6() {
		return true, nil
	}
	text = strings.ReplaceAll(strings.TrimSpace(fold(text, norm.NFKC)), "。", ".")
	_, notAddress := netip.ParseAddr(strings.Trim(text, "[]"))
	_, notWithPort := netip.ParseAddrPort(text)
	if notAddress == nil || notWithPort == nil || looseIPv4.MatchString(text) {
		return false, errAddress
	}
	return false, nil
}
