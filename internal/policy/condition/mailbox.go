package condition

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
)

// checkLocalPart refuses a test of email(s).local that the caller could escape with capitals, which most servers ignore.
func (a *analyser) checkLocalPart(x ast.NavigableExpr) {
	name, args := strings.TrimPrefix(x.AsCall().FunctionName(), internalPrefix), operands(x)
	switch name {
	case operators.Equals, operators.NotEquals, operators.In, "startsWith", "endsWith", "contains":
	case "matches":
		if !slices.ContainsFunc(a.originOf(args[1]).texts, func(text string) bool { return !strings.HasPrefix(text, "(?i") }) {
			return
		}
	default:
		return
	}
	if i := slices.IndexFunc(args, func(arg ast.Expr) bool { return a.originOf(arg).local }); i >= 0 && a.stakeOfMatch(x) != Helps {
		a.refuse(args[i], "most mail servers ignore the case of a local part, so capitals would escape this test; "+
			"compare %s.lowerAscii() with text in lower case", a.nameOf(args[i]))
	}
}
