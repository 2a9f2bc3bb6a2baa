package condition

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
)

// This file refuses a pattern that makes the mistake of startsWith on a path, a URL or an address: "^/srv/app/.*$" matches
// "/srv/app/../other". It judges a pattern by its sketches, which are its alternatives with a mark for each wildcard.

const (
	anyRun   = "\uE000" // A run that can hold dots and slashes, such as .*
	looseRun = "\uE001" // A run that can hold dots and other punctuation, such as [^/]+
	dotRun   = "\uE002" // A run that can hold dots, such as [a-z.]+
	anyOne   = "\uE003" // Any one character, which is often a dot that was not escaped.
	runs     = anyRun + looseRun + dotRun
)

var (
	// climbs matches the sketch of a path that can have a ".." in it.
	climbs = regexp.MustCompile(anyRun + `|/[` + runs + `]+(/|$)`)
	// openHost matches the sketch of a host that a name in another domain can fit.
	openHost = regexp.MustCompile(`[` + runs + `]($|\pL)|` + anyOne)
	unmarked = strings.NewReplacer(anyRun, "", looseRun, "", dotRun, "", anyOne, ".")
)

// refusePatternLookalike takes a pattern that is sound as a test of plain text, and reports whether it refused it.
func (a *analyser) refusePatternLookalike(tested, pattern ast.Expr, text string, stake Stake) bool {
	o := a.originOf(tested)
	re, err := syntax.Parse(text, syntax.Perl)
	if err != nil || !o.request && !o.host {
		return false
	}
	t := partTest{where: prefix, name: a.nameOf(tested), holds: kindOf(o)}
	for _, sketch := range sketches(re) {
		var hazard, typed string
		if named := t.overmatched(sketch); named != "" && stake != Hurts {
			hazard, typed = t.advise(named)
		}
		// A path or a URL has other spellings, which escape a pattern for its start.
		if start := literalStart(sketch); hazard == "" && stake != Helps && anchored(re, syntax.OpBeginText) && strings.Contains(start, "/") {
			hazard, typed = t.advise(start)
		}
		if hazard != "" {
			a.refuse(pattern, "a pattern compares plain text, %s; write %s. If plain text is meant, write string(%s) in place of %[3]s",
				hazard, typed, t.name)
			return true
		}
	}
	return false
}

// overmatched returns the folder, URL or domain that a sketch names but does not keep to. It is empty if there is none.
func (t partTest) overmatched(sketch string) string {
	const loose = anyRun + looseRun
	scheme, rest, isURL := strings.Cut(sketch, "://")
	local, domain, isAddress := strings.Cut(sketch, "@")
	start := literalStart(sketch)
	switch {
	case isURL:
		host, path, _ := strings.Cut(rest, "/")
		if strings.ContainsAny(scheme+host, loose) || openHost.MatchString(host) || literalStart(path) != "" && climbs.MatchString(path) {
			return unmarked.Replace(sketch)
		}
	case strings.Contains(start, "/"):
		if climbs.MatchString(sketch) {
			return start
		}
	case isAddress:
		if strings.ContainsAny(local+domain, loose) || openHost.MatchString(domain) {
			if name := strings.Trim(unmarked.Replace(domain), "."+gap); name != "" {
				return "@" + name
			}
		}
	case t.holds == aParsedHost, t.holds == aHost:
		if openHost.MatchString(sketch) || t.holds == aHost && strings.ContainsAny(sketch, loose) {
			return unmarked.Replace(sketch)
		}
	}
	return ""
}

// literalStart returns a sketch up to its first wildcard.
func literalStart(sketch string) string {
	if i := strings.IndexAny(sketch, runs+anyOne); i >= 0 {
		return sketch[:i]
	}
	return sketch
}

func sketches(re *syntax.Regexp) []string {
	switch re.Op {
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase != 0 {
			return []string{strings.ToLower(string(re.Rune))}
		}
		return []string{string(re.Rune)}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []string{anyOne}
	case syntax.OpCharClass:
		return []string{gap}
	case syntax.OpAlternate:
		var all []string
		for _, sub := range re.Sub {
			all = append(all, sketches(sub)...)
		}
		return all
	case syntax.OpQuest:
		return append(sketches(re.Sub[0]), "")
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		switch sub := re.Sub[0]; {
		case !wildcardMatches(sub, '.'):
			return sketches(sub)
		case wildcardMatches(sub, '/'):
			return []string{anyRun}
		case slices.ContainsFunc([]rune("?#,"), func(r rune) bool { return wildcardMatches(sub, r) }):
			return []string{looseRun}
		}
		return []string{dotRun}
	}
	all := []string{""}
	for _, sub := range re.Sub {
		all = joined(all, sketches(sub))
	}
	return all
}

// wildcardMatches reports whether re is a wildcard for one character, and r is one that it matches.
func wildcardMatches(re *syntax.Regexp, r rune) bool {
	switch re.Op {
	case syntax.OpCapture:
		return wildcardMatches(re.Sub[0], r)
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			if bounds[0] <= r && r <= bounds[1] {
				return true
			}
		}
	}
	return re.Op == syntax.OpAnyChar || re.Op == syntax.OpAnyCharNotNL
}
