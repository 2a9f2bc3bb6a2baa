package condition

import (
	"regexp/syntax"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
)

// checkPattern refuses a pattern that matches more than it seems to where a match helps the caller, or less where a match
// hurts.
func (a *analyser) checkPattern(x ast.NavigableExpr) {
	test := x
	if x.AsCall().FunctionName() == "regex.extract" {
		if test, _ = x.Parent(); test == nil || test.AsCall().FunctionName() != "hasValue" {
			return
		}
	} else if x.AsCall().FunctionName() != "matches" {
		return
	}
	pattern, stake := operands(x)[1], a.stakeOf(test)
	o := a.originOf(pattern)
	if o.arguments && slices.ContainsFunc(o.texts, func(text string) bool { return strings.Contains(text, gap) }) {
		a.refuse(pattern, "this pattern is made from the arguments, so the caller chooses what it matches; "+
			"write the pattern in the policy, and compare the argument with ==")
		return
	}
	for _, text := range o.texts {
		if fault := patternFault(text, stake); fault != "" {
			a.refuse(pattern, "%s", fault)
			return
		}
		if a.refusePatternLookalike(operands(x)[0], pattern, text, stake) {
			return
		}
	}
}

// patternFault says what is wrong with a pattern, if anything is.
func patternFault(text string, stake Stake) string {
	if strings.Contains(text, "\b") {
		return `in a plain string \b is a backspace, not a word boundary; put r before the opening quote`
	}
	// A part that is not known yet may have alternatives and dots of its own.
	sample := strings.ReplaceAll(text, gap, "a.b|c.d")
	asWritten, err := syntax.Parse(sample, syntax.Perl)
	if err != nil {
		return "" // Using it is a condition error, which never helps the caller.
	}
	if stake != Hurts && (!anchored(asWritten, syntax.OpBeginText) || !anchored(asWritten, syntax.OpEndText)) {
		return "a match can help the caller here, and this pattern also matches within a longer text; anchor every alternative " +
			"at both ends, as in " + spellText("^(?:"+strings.ReplaceAll(text, "(?m)", "")+")$") +
			`, and write (?s) and .* where any text may stand`
	}
	if acrossLines, _ := syntax.Parse(sample, syntax.Perl|syntax.DotNL); stake != Helps && !needed(asWritten).Equal(needed(acrossLines)) {
		return `a match can count against the caller here, and "." does not match a line break, so one would escape this pattern; ` +
			"write " + spellText("(?s)"+text)
	}
	return ""
}

// anchored reports whether every match of re touches the edge, which is the beginning or the end of the text.
func anchored(re *syntax.Regexp, edge syntax.Op) bool {
	touches := func(sub *syntax.Regexp) bool { return anchored(sub, edge) }
	switch re.Op {
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(re.Sub, touches)
	case syntax.OpRepeat:
		return re.Min > 0 && touches(re.Sub[0])
	case syntax.OpAlternate:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !touches(sub) })
	}
	return re.Op == edge
}

// needed returns re without a repetition at either end that can match nothing, and so has no say in whether re matches.
func needed(re *syntax.Regexp) *syntax.Regexp {
	if re.Op != syntax.OpConcat {
		return re
	}
	parts := re.Sub
	if parts[0].Op == syntax.OpStar {
		parts = parts[1:]
	}
	if last := len(parts) - 1; parts[last].Op == syntax.OpStar {
		parts = parts[:last]
	}
	return &syntax.Regexp{Op: syntax.OpConcat, Sub: parts}
}
