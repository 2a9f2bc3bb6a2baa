package condition

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// rewriter changes a tree in place, and gives each new node an id of its own.
type rewriter struct {
	tree   *ast.AST
	build  ast.ExprFactory
	lastID int64
}

func newRewriter(tree *ast.AST) *rewriter {
	return &rewriter{tree: tree, build: ast.NewExprFactory(), lastID: ast.MaxID(tree)}
}

// hoist rewrites a checked expression so that ordinary loops stay within the cost budget. A part of a loop that is the
// same for every item, such as arguments.body.lowerAscii(), is evaluated once, and a list that is searched again and
// again is indexed. Each part is still evaluated only when it is first needed, so results and errors do not change.
func hoist(tree *ast.AST) {
	r := newRewriter(tree)
	// Inner loops come first, so that an outer loop can take over what they have hoisted.
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(x ast.Expr) {
		if strings.HasPrefix(x.AsCall().FunctionName(), "sets.") {
			for _, list := range x.AsCall().Args() {
				r.index(list)
			}
		} else if x.Kind() == ast.ComprehensionKind && !isBinding(x) {
			r.hoistFrom(x)
		}
	}))
}

// isBinding reports whether a comprehension is what cel.bind expands to, and so runs no loop.
func isBinding(x ast.Expr) bool {
	over := x.AsComprehension().IterRange()
	return over.Kind() == ast.ListKind && over.AsList().Size() == 0
}

func (r *rewriter) newID() int64 {
	r.lastID++
	return r.lastID
}

func (r *rewriter) newCall(function string, args ...ast.Expr) ast.Expr {
	return r.build.NewCall(r.newID(), function, args...)
}

// setCall makes x a call.
func (r *rewriter) setCall(x ast.Expr, function string, args ...ast.Expr) {
	x.SetKindCase(r.build.NewCall(x.ID(), function, args...))
}

// detach returns a node that has what x has now, so that x can become something else.
func (r *rewriter) detach(x ast.Expr) ast.Expr {
	moved := r.build.NewUnspecifiedExpr(r.newID())
	moved.SetKindCase(x)
	if reference := r.tree.ReferenceMap()[x.ID()]; reference != nil {
		r.tree.SetReference(moved.ID(), reference)
		delete(r.tree.ReferenceMap(), x.ID())
	}
	if kind := r.tree.TypeMap()[x.ID()]; kind != nil {
		r.tree.SetType(moved.ID(), kind)
	}
	return moved
}

func (r *rewriter) index(list ast.Expr) {
	if list.AsCall().FunctionName() != indexCall {
		r.setCall(list, indexCall, r.detach(list))
	}
}

// hoistFrom binds each costly part of a loop's step that does not depend on the loop, just outside the loop.
func (r *rewriter) hoistFrom(loop ast.Expr) {
	var parts []ast.Expr
	var find func(x ast.Expr, varying []string)
	find = func(x ast.Expr, varying []string) {
		isFixed := func(x ast.Expr) bool {
			free := freeNames(x)
			return len(free) > 0 && !slices.ContainsFunc(varying, func(name string) bool { return free[name] })
		}
		if isFixed(x) {
			if isCostly(x) {
				parts = append(parts, x)
			}
			return
		}
		if call := x.AsCall(); call.FunctionName() == operators.In && isFixed(call.Args()[1]) {
			r.index(call.Args()[1])
		}
		eachChild(x, func(child ast.Expr, bound []string) { find(child, slices.Concat(varying, bound)) })
	}
	find(loop.AsComprehension().LoopStep(), namesBoundBy(loop))
	for _, part := range parts {
		name, value := internalPrefix+strconv.FormatInt(part.ID(), 10), r.detach(part)
		part.SetKindCase(r.build.NewIdent(part.ID(), name))
		loop.SetKindCase(r.build.NewComprehension(loop.ID(), r.build.NewList(r.newID(), nil, nil), "#unused", name, value,
			r.build.NewLiteral(r.newID(), types.False), r.build.NewIdent(r.newID(), name), r.detach(loop)))
	}
}

// isCostly reports whether x has a loop or a function in it, and not only fields and operators.
func isCostly(x ast.Expr) (costly bool) {
	ast.PostOrderVisit(x, ast.NewExprVisitor(func(x ast.Expr) {
		name := x.AsCall().FunctionName()
		costly = costly || x.Kind() == ast.ComprehensionKind || name == indexCall || name != "" && unicode.IsLetter(rune(name[0]))
	}))
	return costly
}

func namesBoundBy(loop ast.Expr) []string {
	c := loop.AsComprehension()
	return []string{c.IterVar(), c.IterVar2(), c.AccuVar()}
}

// eachChild visits the children of x, each with the names that x binds for it.
func eachChild(x ast.Expr, visit func(child ast.Expr, bound []string)) {
	switch x.Kind() {
	case ast.ComprehensionKind:
		c := x.AsComprehension()
		visit(c.IterRange(), nil)
		visit(c.AccuInit(), nil)
		visit(c.LoopCondition(), namesBoundBy(x))
		visit(c.LoopStep(), namesBoundBy(x))
		visit(c.Result(), []string{c.AccuVar()})
	case ast.SelectKind:
		visit(x.AsSelect().Operand(), nil)
	case ast.CallKind:
		if x.AsCall().IsMemberFunction() {
			visit(x.AsCall().Target(), nil)
		}
		for _, arg := range x.AsCall().Args() {
			visit(arg, nil)
		}
	case ast.ListKind:
		for _, item := range x.AsList().Elements() {
			visit(item, nil)
		}
	case ast.MapKind:
		for _, entry := range x.AsMap().Entries() {
			visit(entry.AsMapEntry().Key(), nil)
			visit(entry.AsMapEntry().Value(), nil)
		}
	case ast.StructKind:
		for _, field := range x.AsStruct().Fields() {
			visit(field.AsStructField().Value(), nil)
		}
	}
}

// freeNames returns the variables that x reads and does not bind itself.
func freeNames(x ast.Expr) map[string]bool {
	free := map[string]bool{}
	if x.Kind() == ast.IdentKind {
		free[x.AsIdent()] = true
	}
	eachChild(x, func(child ast.Expr, bound []string) {
		inner := freeNames(child)
		for _, name := range bound {
			delete(inner, name)
		}
		maps.Copy(free, inner)
	})
	return free
}
