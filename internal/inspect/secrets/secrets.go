// Package secrets finds credentials, with gitleaks' rules, a few of its own and the operator's. Nothing in a text,
// such as a "gitleaks:allow" comment, switches a rule off.
package secrets

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
)

var (
	// builtInRules go from the particular to the general, because the first to match names the finding.
	builtInRules = sync.OnceValue(func() []scan.Rule {
		particular, generic := gitleaksRules()
		tokens, named := ownRules()
		rules := slices.Concat(particular, tokens, named, namedRules(), []scan.Rule{generic})
		for i, r := range rules {
			if r.Kind == jwtKind {
				rules[i].Pick = func(c scan.Candidate) []scan.Match { return doubtCursors(c.Before(), r.Pick(c)) }
			}
		}
		return rules
	})
	builtIn = sync.OnceValue(func() *scan.Set { return scan.NewSet(builtInRules()) })

	patternName = scan.Lazy(`^[\w.-]{1,64}$`)
)

// Rules returns the built-in rules behind the operator's. They are loaded when the function is first called.
func Rules(operator ...scan.Rule) func() *scan.Set {
	if len(operator) == 0 {
		return builtIn
	}
	return sync.OnceValue(func() *scan.Set { return scan.NewSet(slices.Concat(operator, builtInRules())) })
}

// credentialField is the kind of a value whose key in a map says that it is a secret.
const credentialField = "credential-field"

// IsKind reports whether a built-in rule has the kind.
func IsKind(kind string) bool { return kind == credentialField || builtIn().HasKind(kind) }

// Pattern checks one of the operator's patterns, and returns it as a rule.
func Pattern(name, pattern string) (scan.Rule, error) {
	if !patternName().MatchString(name) {
		return scan.Rule{}, errors.New("a pattern needs a name of up to 64 letters, digits, '_', '.' and '-'")
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return scan.Rule{}, fmt.Errorf("the pattern %s is not in RE2 syntax: %w", name, err)
	}
	if re.MatchString("") {
		return scan.Rule{}, fmt.Errorf("the pattern %s matches an empty text; make it need at least one character", name)
	}
	group := max(0, re.SubexpIndex("secret"))
	return scan.Rule{Kind: name, Pattern: pattern, Pick: func(c scan.Candidate) []scan.Match { return c.Report(group) }}, nil
}

// Find returns the secrets in text, which is the value of a map key unless key is empty. Under a key such as
// "password" the whole value is one, whatever it looks like.
func Find(set *scan.Set, key, text string) []scan.Match {
	if key = key[max(0, len(key)-64):]; !set.Mentions(key) {
		return doubtCursors(key, set.Find(text))
	}
	matches := doubtCursors(key, set.FindUnder(key, text))
	if !namesCredential(key) || !isGiven(text) || strings.HasPrefix(text, "apr_") {
		return matches
	}
	whole := scan.Match{End: len(text), Kind: credentialField, Doubt: scan.Guessed}
	for _, m := range matches {
		// A token with more around it is still as sure to be one.
		if m.Doubt == scan.Precise || m.Doubt == scan.Guessed && m.Start == 0 && m.End == len(text) {
			whole.Kind, whole.Doubt = m.Kind, m.Doubt
			break
		}
	}
	return []scan.Match{whole}
}

const jwtKind = "jwt"

var cursorName = scan.Lazy(`(?i)(?:(?:page|paging|pagination|next|continuation|skip|delta|sync)[ _.-]?token|cursor)(?:\\?["']? ?[:=] ?\\?["']?)?$`)

// doubtCursors makes a JWT vague if its name is that of a place in a list, since some services sign their cursors. A
// match that has no kind yet is a JWT.
func doubtCursors(name string, matches []scan.Match) []scan.Match {
	for i, m := range matches {
		if (m.Kind == "" || m.Kind == jwtKind) && cursorName().MatchString(name) {
			matches[i].Kind, matches[i].Doubt = jwtKind, scan.Vague
		}
	}
	return matches
}

func namesCredential(key string) bool {
	letters := strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == '.' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(key))
	return slices.ContainsFunc([]string{
		"password", "passwd", "passphrase", "secret", "secretkey", "secretaccesskey", "privatekey", "apikey", "apitoken",
		"accesstoken", "refreshtoken", "authtoken", "sessiontoken", "bearertoken",
	}, func(name string) bool { return strings.HasSuffix(letters, name) })
}
