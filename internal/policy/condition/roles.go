package condition

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
)

// findRoles notes the names that x looks for in a person's roles, directly or in a loop over them.
func (a *analyser) findRoles(x ast.Expr) {
	a.noteCompared(x, a.isRoles)
	if loop := x.AsComprehension(); x.Kind() == ast.ComprehensionKind && a.isRoles(loop.IterRange()) {
		ast.PostOrderVisit(loop.LoopStep(), ast.NewExprVisitor(func(step ast.Expr) {
			a.noteCompared(step, func(operand ast.Expr) bool { return operand.AsIdent() == loop.IterVar() })
		}))
	}
}

func (a *analyser) isRoles(x ast.Expr) bool {
	path := a.spots[boundValue(x).ID()].text
	return path == Subject+".roles" || path == Approver+".roles"
}

// noteCompared notes the constants with which x compares an operand that holds roles.
func (a *analyser) noteCompared(x ast.Expr, holdsRoles func(ast.Expr) bool) {
	name, args := strings.TrimPrefix(x.AsCall().FunctionName(), internalPrefix), x.AsCall().Args()
	compares := comparisons[name] || strings.HasPrefix(name, "sets.")
	if !compares || !slices.ContainsFunc(args, holdsRoles) {
		return
	}
	for _, arg := range args {
		for _, constant := range slices.Concat([]ast.Expr{arg}, arg.AsList().Elements()) {
			if role, ok := constant.AsLiteral().(types.String); ok {
				a.Roles = append(a.Roles, Issue{start(a.tree, constant), string(role)})
			}
		}
	}
}

// boundValue returns the expression that cel.bind() gave the name x, or else x.
func boundValue(x ast.Expr) ast.Expr {
	if name, navigable := x.(ast.NavigableExpr); navigable && x.Kind() == ast.IdentKind {
		if binder := binderOf(name); binder != nil && isBinding(binder) {
			return boundValue(binder.AsComprehension().AccuInit())
		}
	}
	return x
}
