package secrets

import (
	"strings"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
)

// The pieces of a pattern for a name that is given a value. Group 1 is the name's last word, group 2 what joins them,
// and the first later group that takes part is the value.
const (
	passwordName = `(?i)(passw(?:or)?d|passphrase|pass|pwd|secret)`
	keyName      = `(?i)(secret|token|key)`
	variant      = `(?:[_-]?\d{1,2}|_(?:base|prod|production|dev|test|staging))?`
	blanks       = `[ \t\x{a0}]{0,8}`
	// joiner is as in code, configuration, Markdown, a sentence, XML, a table and a container's list of variables.
	joiner = `((?:\\?["']\]?|\*\*)?` + blanks + `(?::=|=>|[:=：])(?:\*\*)?` + blanks + `| is:? |>| \| |["']?\r?\n[ \t]{0,16}value: )`

	inQuotes = `"([^"\r\n\\]{1,100})\\?"|\\"([^"\r\n\\]{1,100})\\"|'([^'\r\n\\]{1,100})'|\x60([^\x60\r\n]{1,100})\x60`
	// bare keeps a bracket that follows, by which a call or an index is known.
	bare          = `([^\s"'\x60;,&<>(){}\[\]\\]{4,}[(\[]?)`
	passwordValue = `(?:` + inQuotes + `|\\?["']([^\s"'\\]{100,})|` + bare + `)`
	keyValue      = `(?:\\?["'\x60]([!#-&(-\[\]-_a-~]{12,})|([\w.~+/=%:!@#$^*-]{12,}[(\[]?))`
	// restOfLine may hold what would end a value in a URL or in code.
	restOfLine = `([^\s"'\x60\\]{6,})`
)

var (
	// standIn is a type, a state, a date or an instruction where a value would be.
	standIn = scan.Lazy(`(?i)^(?:string|text|bytes|bool(?:ean)?|number|null|none|true|false|undefined|required|optional|hidden|empty|unset|` +
		`redacted|example|secret|passw(?:or)?d|change_?me|(?:your|enter|insert|replace)[ _-].*|.*[_-]here|.*\.\.\.|\[[a-z ]+\]|\d{4}-\d\d-\d\d(?:T.*)?)$`)
	// reference is an expression, a path or an address.
	reference = scan.Lazy(`^(?:\$[({]|#?\{|[~.]*/[\w.-]+/|[a-z]+://|arn:|0x[0-9a-fA-F]{40}$)|\[REDACTED:`)
	// between is what lies between two strings in code, as in "password=" + pw + "!".
	between    = scan.Lazy(`^\s|^[+.,;:=)](?:\W*$|.*\s|.*[+.,=(\[]$)`)
	identifier = scan.Lazy(`^[&*$@!]?[A-Za-z_]+\d{0,2}(?:(?:\??\.|->|::)[A-Za-z_]+\d?)*!?$`)
	words      = scan.Lazy(`^(?:[A-Z]?[a-z]+|[A-Z]+)(?:[A-Z][a-z]{2,}|[ _.-](?:[A-Z]?[a-z]+|[A-Z]+))*(?:[A-Z]{2,4}|Id)?[.:!?]?$`)
	code       = scan.Lazy(`^[A-Za-z_$][\w$.]*(?:[(\[<{]|->|::)|^(?:u?int|sha|base|float)\d+$`)
	codeName   = scan.Lazy(`^[a-z][a-z0-9]*(?:[A-Z][a-z0-9]+)*(?:Pwd|Pass|Password|Secret)$`)
	// message is in a script that has no spaces or case to tell a sentence by.
	message   = scan.Lazy(`^[^\x00-\x7f]+[.:!?]?$`)
	nextField = scan.Lazy(`[&;,][\w-]+[=:]|;[A-Z][a-z]+$|[,;)}]$`)
	lineStart = scan.Lazy(`(?:^|\n)[ \t-]*(?:export )?[\w.]*$`)
	// keyCredential is the end of a name that is given to credentials and not to ids or positions.
	keyCredential = scan.Lazy(`(?i)(?:secret|\bx-[a-z-]+-token|(?:^|[^\w.-]|--)token|(?:api|access|auth|secret|private|master|signing|encryption|license|subscription)[ _.-]?key|` +
		`(?:api|access|auth|bearer|bot|private|refresh|secret|security|session)[ _.-]?token)$`)
	openKey    = scan.Lazy(`(?:PUBLIC|PUB|PUBLISHABLE|SITE|FILE|OBJECT|S3|PROJECT|ISSUE|SPACE)_$`)
	keyPurpose = scan.Lazy(`(?i)(?:\bmy|api|access|app|auth|secret|private|master|signing|encryption|license|subscription)[ _.-]?$`)
)

// namedKey is the kind of a random value with a name such as api_key or client_secret.
const namedKey = "api-key"

// namedRules are for values that are secrets because of what they are called, or of the command that they are given to.
func namedRules() []scan.Rule {
	passwords := []string{"pass", "pwd", "secret"}
	command := func(pattern string, keywords ...string) scan.Rule {
		return scan.Rule{Kind: "password", Pattern: pattern + `()()` + passwordValue, Keywords: keywords, Pick: assigned(func(a assignment) bool {
			return a.quoted || !strings.HasPrefix(a.value, "--") && (!identifier().MatchString(a.value) || hasDigit(a.value) || isRandom(a.value))
		})}
	}
	ownLine := assigned(func(a assignment) bool {
		return lineStart().MatchString(a.before) && !nextField().MatchString(a.value) && isPassword(a)
	})
	const arguments = `(?: [^\s|;&]{1,64}){0,8}?`
	rules := []scan.Rule{
		{Kind: "password", Pattern: passwordName + variant + joiner + passwordValue, Keywords: passwords, Pick: assigned(isPassword)},
		{Kind: "password", Pattern: passwordName + variant + `(=|: )` + restOfLine, Keywords: passwords, Pick: ownLine},
		{Kind: namedKey, Pattern: `(SECRET_KEY)(=)` + restOfLine, Keywords: []string{"secret_key="}, Pick: ownLine},
		command(`-password `, "-password "),
		command(`\b(?:mysql|mariadb)\w{0,5}`+arguments+` -p`, "mysql", "mariadb"),
		command(`\b(?:sshpass|login)`+arguments+` -p `, "sshpass ", "login -"),
		command(`\bredis-cli`+arguments+` -a `, "redis-cli "),
		command(`\bmachine \S{1,64}\s{1,8}login \S{1,64}\s{1,8}password `, "machine "),
		{
			Kind: "password", Pattern: `(?i)(with (?:encrypted )?password|identified by)( )'([^'\r\n]{1,100})'`,
			Keywords: []string{"with password", "with encrypted", "identified by"},
			Pick:     assigned(func(a assignment) bool { return a.name != "identified by" || isRandom(a.value) }),
		},
		{Kind: namedKey, Pattern: keyName + variant + joiner + keyValue, Keywords: []string{"secret", "token", "key"}, Pick: pickKey},
		{Kind: namedKey, Pattern: `-(secret|token|key)( )` + keyValue, Keywords: []string{"-secret ", "-token ", "-key "}, Pick: pickKey},
	}
	for i := range rules {
		rules[i].Doubt = scan.Guessed
	}
	return rules
}

// assignment is a name and the value that it is given. before is what precedes the name's last word.
type assignment struct {
	before, name, joiner, value string
	quoted                      bool
}

// assigned reports the value of an assignment that is literal and is judged to be secret.
func assigned(secret func(assignment) bool) func(scan.Candidate) []scan.Match {
	return func(c scan.Candidate) []scan.Match {
		group := 3
		for c.Group(group) == "" {
			group++
		}
		start := c.Groups[2*group]
		a := assignment{
			before: c.Before() + c.Text[c.Groups[0]:c.Groups[2]], name: c.Group(1), joiner: c.Group(2), value: c.Group(group),
			quoted: strings.ContainsRune("\"'`", rune(c.Text[start-1])),
		}
		if !a.quoted && !strings.HasSuffix(a.value, "...") {
			a.value = strings.TrimRight(a.value, ".:")
		}
		if !a.isLiteral() || !secret(a) {
			return nil
		}
		return []scan.Match{{Start: start, End: start + len(a.value)}}
	}
}

// pickKey reports a random value that is called a secret, a token or a key. It is of the generic kind unless its whole
// name is one that only credentials have.
func pickKey(c scan.Candidate) []scan.Match {
	var certain bool
	matches := assigned(func(a assignment) bool {
		certain = keyCredential().MatchString(a.before+a.name) || a.name == "TOKEN" && strings.HasSuffix(a.before, "_") || a.isKeyVariable()
		return isKey(a)
	})(c)
	if len(matches) > 0 && !certain {
		matches[0].Kind, matches[0].Doubt = genericID, scan.Vague
	}
	return matches
}

func (a assignment) isLiteral() bool {
	switch value := a.value; {
	case len(value) < 4 || !isGiven(value) || standIn().MatchString(value) || reference().MatchString(value):
		return false
	case a.quoted:
		return !between().MatchString(value)
	case strings.ContainsAny(value[:1], "+.,;:=)"): // Mostly the rest of an operator, or a field as in .Values.password.
		return len(value) >= 16 && isRandom(value) && !isName(value)
	default:
		return !strings.ContainsAny(value[len(value)-1:], "([")
	}
}

// isPassword asks more of a value, the more its name and its setting could be something else.
func isPassword(a assignment) bool {
	name, value := strings.ToLower(a.name), a.value
	compound := strings.HasSuffix(a.before, "_") || strings.HasSuffix(a.before, ".")
	wordy, spaced := words().MatchString(strings.TrimLeft(value, "*&")), strings.Contains(value, " ")
	switch {
	case name == "pass" && !compound, !a.quoted && code().MatchString(value) && (!hasDigit(value) || !isRandom(value) || strings.HasSuffix(value, "]")),
		strings.HasPrefix(value, "apr_"), strings.HasSuffix(a.before, ":") && a.joiner == ":":
		return false
	case !a.isVariable() && !a.quoted && codeName().MatchString(value), a.joiner != "=" && message().MatchString(value):
		return false
	case a.joiner == " is " || a.joiner == " | " || a.joiner == ">":
		return !wordy && !spaced && (isRandom(value) || name != "secret" && hasDigit(value) && !strings.Contains(value, "-") && len(value) >= 6)
	case spaced:
		return name != "secret" && value == strings.ToLower(value) && !strings.Contains(value, "pass") && !strings.ContainsAny(a.joiner, `:"'`)
	case compound && a.isVariable() && a.joiner == "=" && len(value) >= 8 && !strings.ContainsAny(value, "._-"):
		return true // With one of those signs it may be a secret's name, as in TLS_SECRET=ingress-cert.
	case name == "secret" || name == "pass" || name == "pwd" && !compound:
		return !wordy && len(value) >= 6 && (isRandom(value) || (a.quoted || a.isVariable()) && !identifier().MatchString(value) ||
			hasDigit(value) && (a.quoted || a.isVariable()))
	case a.isVariable():
		return !wordy || !strings.ContainsAny(value, "._")
	case a.quoted:
		return !wordy || classOf(value[0]) == 'a' && !strings.Contains(strings.ToLower(value), "pass")
	case identifier().MatchString(value):
		return !wordy && isRandom(value) || hasDigit(value) && !strings.ContainsAny(value, "._") && !strings.Contains(strings.ToLower(value), "passw")
	}
	return len(value) >= 6 && (hasDigit(value) || isRandom(value) || strings.Count(value, "-") >= 3)
}

// isVariable reports whether it is written as in an environment, where a bare word is a value and not a name in code.
func (a assignment) isVariable() bool {
	return a.name == strings.ToUpper(a.name) && (a.joiner == "=" || strings.HasSuffix(a.joiner, "value: ") || a.joiner == ": " && strings.HasSuffix(a.before, "_"))
}

// isKeyVariable reports whether it is an environment variable such as MAILER_KEY, whose name does not call it public or an id.
func (a assignment) isKeyVariable() bool {
	return a.name == "KEY" && a.joiner == "=" && strings.HasSuffix(a.before, "_") && !openKey().MatchString(a.before)
}

func isKey(a assignment) bool {
	name := a.before[len(strings.TrimRightFunc(strings.TrimSuffix(a.before, " "), inName)):] + a.name
	return isRandom(a.value) && !words().MatchString(a.value) && !isName(a.value) && (a.quoted || !identifier().MatchString(a.value) || !strings.ContainsAny(a.value, "._")) &&
		(!strings.EqualFold(a.name, "key") || keyPurpose().MatchString(a.before) || a.isKeyVariable()) && !isID(name+"="+a.value, a.value)
}
