package typed

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const errExpands = Error("a command line has a word that is only known when it runs, such as $VAR, $(…), ~, a glob or {a,b}")

// expands matches the unquoted characters of a word that a shell would replace. It lets {}, HEAD@{1} and HEAD~1 through.
var expands = regexp.MustCompile("(?s)[*?$`]|\\[.*\\]|(^|[=:])~|\\{.*(,|\\.\\.).*\\}")

// literal returns a word as the command receives it.
func literal(word *syntax.Word) (string, error) {
	// bare is the word with an underscore in place of each quoted part.
	var value, bare strings.Builder
	for _, part := range word.Parts {
		switch p := part.(type) {
		case *syntax.Lit:
			for i := 0; i < len(p.Value); i++ {
				if p.Value[i] != '\\' {
					bare.WriteByte(p.Value[i])
				} else if i++; i < len(p.Value) {
					bare.WriteByte('_')
				} else {
					return "", errSyntax
				}
				value.WriteByte(p.Value[i])
			}
		case *syntax.SglQuoted:
			if p.Dollar {
				return "", errSyntax
			}
			value.WriteString(p.Value)
			bare.WriteByte('_')
		case *syntax.DblQuoted:
			if err := unquote(p, &value); err != nil {
				return "", err
			}
			bare.WriteByte('_')
		default:
			return "", errExpands
		}
	}
	if expands.MatchString(bare.String()) {
		return "", errExpands
	}
	return value.String(), nil
}

// unquote writes out the text between double quotes, where a backslash escapes only four characters.
func unquote(quoted *syntax.DblQuoted, value *strings.Builder) error {
	if quoted.Dollar {
		return errSyntax
	}
	for _, part := range quoted.Parts {
		text, ok := part.(*syntax.Lit)
		if !ok {
			return errExpands
		}
		for i, s := 0, text.Value; i < len(s); i++ {
			if s[i] == '\\' && i+1 < len(s) && strings.IndexByte("$`\"\\", s[i+1]) >= 0 {
				i++
			}
			value.WriteByte(s[i])
		}
	}
	return nil
}
