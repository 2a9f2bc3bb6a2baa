package secrets

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/zricethezav/gitleaks/v8/config"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
)

// These mirror the part of gitleaks' configuration that applies to text with no file or commit. Its own loader is not
// used, because that compiles every pattern at once.
type gitleaksRule struct {
	ID, Regex, Path string
	Keywords        []string
	Entropy         float64
	SecretGroup     int
	Allowlists      []allowlist
}

type allowlist struct {
	RegexTarget               string
	Regexes, Stopwords, Paths []string
}

// The pieces that gitleaks builds its patterns from.
const (
	namePrefix = `[\w.-]{0,50}?`
	codeEnding = `(?:[\x60'"\s;]|\\[nr]|$)`
)

const genericID = "generic-api-key"

var base64Sign = scan.Lazy(`[A-Za-z0-9+/_-]{8}[+/_-]$`)

// gitleaksRules returns the rules for particular services, and apart from them the one for any name like "key".
func gitleaksRules() (particular []scan.Rule, generic scan.Rule) {
	var file struct {
		Allowlist allowlist
		Rules     []gitleaksRule
	}
	if err := toml.NewDecoder(strings.NewReader(config.DefaultConfig)).Decode(&file); err != nil {
		panic(err)
	}
	// Its pattern for true, false and null is not anchored, and would excuse any key that holds "false".
	file.Allowlist.Regexes = slices.DeleteFunc(file.Allowlist.Regexes, func(re string) bool { return strings.Contains(re, "|false|") })
	placeholder := file.Allowlist.compile()
	for _, r := range file.Rules {
		// Ordinary words hold these rules' two-letter keywords.
		switch r.ID {
		case "jwt":
			r.Keywords = []string{"eyj", "eya", "eyi"}
		case "twilio-api-key":
			r.Keywords = strings.Fields("sk0 sk1 sk2 sk3 sk4 sk5 sk6 sk7 sk8 sk9 ska skb skc skd ske skf")
		}
		switch {
		case r.Path != "":
		case r.ID == "private-key", r.ID == "curl-auth-header", r.ID == "curl-auth-user":
			// These would hold a stream back for many lines, or to its end. ownRules has their like.
		case r.ID == genericID:
			generic = r.adapt(placeholder)
		default:
			particular = append(particular, r.adapt(placeholder))
		}
	}
	return particular, generic
}

// adapt makes a rule that was written for source code fit prose, URLs and JSON too.
func (r gitleaksRule) adapt(placeholder excuse) scan.Rule {
	ending := `(?:\W|$)`
	if r.ID == genericID {
		ending = `(?:[\x60'"\s;&]|\\[nr"]|$)` // More would take in calls and indexes in code.
	}
	pattern := strings.NewReplacer(namePrefix, "", codeEnding, ending).Replace(r.Regex)
	if strings.HasSuffix(pattern, "}") {
		pattern += `[A-Za-z0-9]*` // Tokens grow longer than their rules say, and the rest must not be left.
	}
	for _, flags := range []string{"", "(?i)"} {
		if rest, ok := strings.CutPrefix(pattern, flags+`\b`); ok {
			pattern = flags + wordStart + rest
		}
	}

	lookback := scan.MaxLookback
	head := strings.ToLower(strings.NewReplacer(wordStart, "", "(?i)", "", "(?i:", "", "(?:", "", "(", "", `\`, "").Replace(pattern))
	if slices.ContainsFunc(r.Keywords, func(word string) bool { return strings.HasPrefix(head, word) }) && !strings.Contains(pattern, wordStart+"((") {
		lookback = len(`\n`)
	}

	excuses := []excuse{placeholder}
	for _, list := range r.Allowlists {
		if len(list.Paths) == 0 && list.RegexTarget != "line" { // The rest of a line must not excuse a secret.
			excuses = append(excuses, list.compile())
		}
	}
	if r.ID == genericID {
		excuses = slices.Insert(excuses, 0, isID)
	}
	doubt := scan.Precise
	if r.ID == genericID {
		doubt = scan.Vague
	} else if strings.Contains(r.Regex, namePrefix) {
		doubt = scan.Guessed // It takes any value of the right length that follows the service's name.
	}
	return scan.Rule{Kind: r.ID, Doubt: doubt, Pattern: pattern, Keywords: r.Keywords, Lookback: lookback, Pick: func(c scan.Candidate) []scan.Match {
		group := cmp.Or(r.SecretGroup, secretGroup(c))
		secret := c.Group(group)
		// Some rules ask only for a length, after a service's name or after "s.".
		if entropy(secret) <= r.Entropy || !strings.Contains(secret, "://") && isName(secret) {
			return nil
		}
		// Base64 of data with many zero bytes is full of what Square's and Facebook's tokens start with.
		if strings.HasPrefix(secret, "EAA") && (len(secret) < 60 || base64Sign().MatchString(c.Before())) {
			return nil
		}
		// Excuses look at the whole name, which the pattern no longer starts with.
		match := c.Text[len(strings.TrimRightFunc(c.Before(), inName))+c.Groups[0]-len(c.Before()) : c.Groups[1]]
		if slices.ContainsFunc(excuses, func(excused excuse) bool { return excused(match, secret) }) {
			return nil
		}
		return c.Report(group)
	}}
}

// secretGroup is the first group that took part, unless it is only a small piece of the secret, as it is in the rules
// whose groups name parts of a token. Then it is the whole match.
func secretGroup(c scan.Candidate) int {
	for n := 1; n < len(c.Groups)/2; n++ {
		if c.Group(n) != "" {
			if len(c.Group(0))-(c.Groups[2*n+1]-c.Groups[0]) > 32 {
				return 0
			}
			return n
		}
	}
	return 0
}

func inName(r rune) bool {
	return r == '_' || r == '-' || r == '.' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z'
}

// excuse reports whether what a rule matched is no secret after all.
type excuse func(match, secret string) bool

func (l allowlist) compile() excuse {
	var patterns []func() *regexp.Regexp
	for _, re := range l.Regexes {
		patterns = append(patterns, scan.Lazy(re))
	}
	return func(match, secret string) bool {
		target, lower := secret, strings.ToLower(secret)
		if l.RegexTarget == "match" {
			target = match
		}
		// A short word turns up by chance in a long random key, so it has to be a fair part of it.
		return slices.ContainsFunc(l.Stopwords, func(word string) bool { return len(word)*6 >= min(len(lower), 36) && strings.Contains(lower, word) }) ||
			slices.ContainsFunc(patterns, func(re func() *regexp.Regexp) bool { return re().MatchString(target) })
	}
}

// entropy is Shannon's, in bits for each byte.
func entropy(text string) (bits float64) {
	var counts [256]int
	for i := range len(text) {
		counts[text[i]]++
	}
	for _, n := range counts {
		if n > 0 {
			share := float64(n) / float64(len(text))
			bits -= share * math.Log2(share)
		}
	}
	return bits
}
