package condition

import (
	"errors"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// A null field is hidden from expressions: it counts as absent, or is an error if it is an argument that may mean "clear
// this". This file makes the one exception, which is a field that is compared with the literal null.

// nullArgumentError is the error of reading or testing a null argument whose default is not null. Its text leaves out the
// name, which may be data.
type nullArgumentError struct{ name string }

func (nullArgumentError) Error() string {
	return `it reads or tests a null argument, which may mean "clear this"; compare the argument with null first, ` +
		"or give it default: null in the schema"
}

// withNullsCall is a name that no source text can spell. It does not start with internalPrefix, which bind takes off.
const withNullsCall = "@withNulls"

var withNullsFunction = cel.Function(withNullsCall,
	cel.Overload(withNullsCall, []*cel.Type{cel.DynType}, cel.DynType, cel.UnaryBinding(withNulls)))

// nullsShown is an object whose own null fields can be read. An omitted argument whose default is null is one of them.
type nullsShown Object

func (o *nullsShown) field(name string) (any, bool) {
	value, sent := o.Struct.GetFields()[name]
	if isNull(value) || !sent && o.Arguments && (*Object)(o).nullIsAbsent(name) {
		(*Object)(o).noteSensitive()
		return types.NullValue, true
	}
	return (*Object)(o).field(name)
}

func (o *nullsShown) names() (_, unclear []string) { return (*Object)(o).list(true) }

// withNulls returns a request's object with its null fields shown, and any other value as it is.
func withNulls(value ref.Val) ref.Val {
	switch v := value.(type) {
	case mapping[*Object]:
		return mapping[*nullsShown]{(*nullsShown)(v.of)}
	case *types.Optional:
		if v.HasValue() {
			return types.OptionalOf(withNulls(v.GetValue()))
		}
	}
	return value
}

func isNullLiteral(x ast.Expr) bool { return x.AsLiteral() == types.NullValue }

// testedForNull returns what x compares with the literal null, if x is a == null, a != null or a in [null, …].
func testedForNull(x ast.Expr) ast.Expr {
	switch args := x.AsCall().Args(); x.AsCall().FunctionName() {
	case internalPrefix + operators.Equals, internalPrefix + operators.NotEquals:
		if i := slices.IndexFunc(args, isNullLiteral); i >= 0 {
			return args[1-i]
		}
	case internalPrefix + operators.In:
		if slices.ContainsFunc(args[1].AsList().Elements(), isNullLiteral) {
			return args[0]
		}
	}
	return nil
}

// showNulls rewrites a checked expression so that a.b == null reads withNulls(a).b.
func showNulls(tree *ast.AST) {
	r := newRewriter(tree)
	var rewrite func(x ast.Expr)
	rewrite = func(x ast.Expr) {
		if x.Kind() == ast.SelectKind && !x.AsSelect().IsTestOnly() {
			x.SetKindCase(r.build.NewSelect(x.ID(), r.newCall(withNullsCall, x.AsSelect().Operand()), x.AsSelect().FieldName()))
			return
		}
		switch call := x.AsCall(); call.FunctionName() {
		case operators.Index, operators.OptIndex, operators.OptSelect:
			r.setCall(x, call.FunctionName(), r.newCall(withNullsCall, call.Args()[0]), call.Args()[1])
		case "orValue":
			rewrite(call.Target())
		case "dyn":
			rewrite(call.Args()[0])
		}
	}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(x ast.Expr) {
		if tested := testedForNull(x); tested != nil {
			rewrite(tested)
		}
	}))
}

// A null item of a list cannot be hidden, because that would move the items after it. Two such items must not match each
// other, so it is an error to compare one with anything but a literal, and to use two lists that both have one as sets.

const notNullCall = "@notNull"

var notNullFunction = cel.Function(notNullCall, cel.Overload(notNullCall, []*cel.Type{cel.DynType}, cel.DynType,
	cel.UnaryBinding(func(value ref.Val) ref.Val {
		if value == types.NullValue {
			return types.WrapErr(errNullItem)
		}
		return value
	})))

var errNullItem = errors.New("it compares a null item of a list")

// guardNullItems rewrites a checked expression so that comparing a null item with another value is an error.
func guardNullItems(tree *ast.AST) {
	r := newRewriter(tree)
	isLiteral := func(x ast.Expr) bool { return x.Kind() == ast.LiteralKind || x.Kind() == ast.ListKind }
	mayBeItem := func(x ast.Expr) bool {
		return x.Kind() == ast.IdentKind || x.AsCall().FunctionName() == operators.Index
	}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(x ast.Expr) {
		name, args := strings.TrimPrefix(x.AsCall().FunctionName(), internalPrefix), x.AsCall().Args()
		// Both sides must be items for two nulls to meet, or the left an item and the right the list that is searched.
		if comparisons[name] && mayBeItem(args[0]) && (mayBeItem(args[1]) || name == operators.In && !isLiteral(args[1])) {
			r.setCall(args[0], notNullCall, r.detach(args[0]))
		}
	}))
}

// shareANull reports whether both of two lists have a null item. A list that is indexed has none.
func shareANull(lists []ref.Val) bool {
	return !slices.ContainsFunc(lists, func(value ref.Val) bool {
		list, isList := value.(traits.Lister)
		_, isIndexed := value.(*indexedList)
		return !isList || isIndexed || list.Contains(types.NullValue) != types.True
	})
}
