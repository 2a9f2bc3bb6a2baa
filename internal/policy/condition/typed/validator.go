package typed

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// validator finds, when an expression is compiled, the calls that would fail or mislead on every request.
type validator struct{}

func (validator) Name() string { return "pdp.typed" }

func (validator) Validate(_ *cel.Env, _ cel.ValidatorConfig, tree *ast.AST, issues *cel.Issues) {
	for _, x := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.CallKind)) {
		call := x.AsCall()
		name, args := call.FunctionName(), call.Args()
		if compares(name) && slices.ContainsFunc(x.Children(), func(operand ast.NavigableExpr) bool { return holdsValue(operand.Type()) }) {
			issues.ReportErrorAtID(x.ID(), "a parsed value cannot be compared as a whole; "+
				"use is(), within() or glob() for a path, and a field such as host or domain for the others")
		}
		checked := len(args) - 1
		if strings.HasPrefix(name, "regex.") {
			checked = 1
		}
		if check := literalChecks[name]; check != nil && checked >= 0 {
			if text, ok := args[checked].AsLiteral().(types.String); ok {
				if err := check(string(text)); err != nil {
					issues.ReportErrorAtID(args[checked].ID(), "%s", err)
				}
			}
		}
	}
}

// compares reports whether a function tests its operands for equality, or hides their type from this check. An operator
// is known by its ending, since conditions are checked with stand-ins for the operators.
func compares(function string) bool {
	return strings.HasSuffix(function, operators.Equals) || strings.HasSuffix(function, operators.NotEquals) ||
		strings.HasSuffix(function, operators.In) || strings.HasPrefix(function, "sets.") || function == "distinct" || function == "dyn"
}

func holdsValue(t *types.Type) bool {
	return fieldTypes[t.TypeName()] != nil || slices.ContainsFunc(t.Parameters(), holdsValue)
}

// literalChecks has the check for a function's last argument, or for the pattern of a regex function.
var literalChecks = map[string]func(string) error{
	"path": errorOf(parsePath), "within": errorOf(parsePath), "is": errorOf(parsePath), "glob": errorOf(parsePattern),
	"url": errorOf(parseURL), "email": errorOf(parseEmail), "shell": errorOf(parseShell), "inDomain": errorOf(parseDomain),
	"containsIP": errorOf(netip.ParseAddr), "containsCIDR": errorOf(netip.ParsePrefix),
	"regex.extract": errorOf(regexp.Compile), "regex.extractAll": errorOf(regexp.Compile), "regex.replace": errorOf(regexp.Compile),
}

func errorOf[T any](parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		_, err := parse(text)
		return err
	}
}
