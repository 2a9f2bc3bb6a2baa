package typed

import (
	"net/mail"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxEmail leaves room for the 254 characters that SMTP carries to be outside ASCII.
const maxEmail = 1024

// emailAddress is one mailbox. Its local part is as it was written.
type emailAddress struct{ local, domain string }

func parseEmail(text string) (emailAddress, error) {
	const errBare = Error("an email address is not exactly one bare address, such as ann@acme.example")
	if len(text) > maxEmail || hasControl(text) || strings.ContainsFunc(text, unicode.IsSpace) {
		return emailAddress{}, errBare
	}
	// A display name, a comment, angle brackets or quotes all make the parsed address differ from the text.
	if parsed, err := mail.ParseAddress(text); err != nil || parsed.Address != text {
		return emailAddress{}, errBare
	}
	local, domain, _ := strings.Cut(text, "@")
	// Mail servers forward a%b and b!a to b, and libraries decode =?…?= or normalise the text before they split it. To
	// sendmail, a leading -, | or / is an option, a program or a file.
	if strings.ContainsAny(local, "%!") || strings.Contains(local, "=?") || strings.ContainsAny(local[:1], "-|/") ||
		!norm.NFKC.IsNormalString(local) {
		return emailAddress{}, Error("an email address has a local part that some mail programs would deliver elsewhere")
	}
	domain, err := parseDomain(domain)
	if err != nil {
		return emailAddress{}, Error("an email address has no valid domain name")
	}
	return emailAddress{local, domain}, nil
}
