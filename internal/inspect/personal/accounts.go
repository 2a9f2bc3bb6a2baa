package personal

import (
	"fmt"
	"strings"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
)

var (
	inID     = scan.Lazy(`(?i)(?:^|[^a-z])[0-9a-f]{4,}-$|\d[a-z]*-$`)
	digitRun = scan.Lazy(`\d+`)
	// cardNumber has the prefixes and lengths of Visa, Mastercard, Mir, American Express, Diners, JCB, Discover,
	// UnionPay and Maestro.
	cardNumber = scan.Lazy(`^(?:4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}(?:\d\d)?|35\d{14,17}|(?:6\d|5[06-8])\d{14,17})$`)
)

// pickCards tries each stretch of groups, because a card may stand next to another number.
func pickCards(c scan.Candidate) (matches []scan.Match) {
	if !standsAlone(c) {
		return nil
	}
	text, offset := c.Group(1), c.Groups[2]
	groups := digitRun().FindAllStringIndex(text, -1)
	for first := 0; first < len(groups); first++ {
		for last := first; last < min(first+5, len(groups)); last++ {
			start, end := groups[first][0], groups[last][1]
			if number := compact(text[start:end]); len(number) >= 13 && luhn(number) && cardNumber().MatchString(number) {
				matches = append(matches, scan.Match{Start: offset + start, End: offset + end, Canonical: number})
				first = last
				break
			}
		}
	}
	return matches
}

func luhn(number string) bool {
	sum := 0
	for i := range len(number) {
		digit := int(number[len(number)-1-i]-'0') << (i % 2)
		sum += digit/10 + digit%10
	}
	return sum%10 == 0
}

// ibanPattern takes exactly as many characters as the country's IBANs have, so that a word after one is left alone.
func ibanPattern() string {
	var forms []string
	for length, countries := range [...]string{
		15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV",
		22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL", 24: "AD CZ ES MD PK RO SA SE SK TN VG",
		25: "LY PT ST", 26: "IR IS TR", 27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
		29: "BR EG PS QA UA", 30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
	} {
		if countries != "" {
			forms = append(forms, fmt.Sprintf(`(?:%s)\d\d(?:[%s]{0,3}[A-Z0-9]){%d}`, strings.ReplaceAll(countries, " ", "|"), "."+dashes+spaces, length-4))
		}
	}
	return `(?i)` + start + `(` + strings.Join(forms, "|") + `)\b`
}

func pickIBAN(c scan.Candidate) []scan.Match {
	iban, rest := compact(c.Group(1)), 0
	// What a hyphen joins to digits before it is the tail of an id, such as a UUID.
	if len(iban) < 15 || c.Groups[0] == c.Groups[2] && inID().MatchString(c.Before()) {
		return nil
	}
	for _, r := range iban[4:] + iban[:4] {
		if r <= '9' {
			rest = (rest*10 + int(r-'0')) % 97
		} else {
			rest = (rest*100 + int(r-'A') + 10) % 97
		}
	}
	if rest != 1 {
		return nil
	}
	return report(c, 1, iban)
}
