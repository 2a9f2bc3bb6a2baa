package condition

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

const constantsName = "constants"

// Constants are a policy's named values. Each is written into the expressions that read it before they are checked, so
// it is typed, checked and evaluated exactly as a literal in its place would be.
type Constants map[string]*yamldoc.Node

// Text returns a constant in a normal form, free of layout and of the order of keys.
func (c Constants) Text(name string) string { return normalForm(c[name]) }

func normalForm(n *yamldoc.Node) string {
	var parts []string
	switch n.Kind {
	case yamldoc.List:
		for _, item := range n.Items {
			parts = append(parts, normalForm(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case yamldoc.Map:
		for _, f := range sortedFields(n) {
			parts = append(parts, strconv.Quote(f.Name)+": "+normalForm(f.Value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	default:
		return types.Format(scalarOf(n))
	}
}

func sortedFields(n *yamldoc.Node) []yamldoc.Field {
	return slices.SortedFunc(slices.Values(n.Fields), func(a, b yamldoc.Field) int { return strings.Compare(a.Name, b.Name) })
}

func scalarOf(n *yamldoc.Node) ref.Val {
	switch {
	case n.Kind == yamldoc.Bool:
		return types.Bool(n.Bool)
	case n.Kind != yamldoc.Number:
		return types.String(n.Text)
	case n.Number == math.Trunc(n.Number) && (strings.HasPrefix(n.Text, "0x") || !strings.ContainsAny(n.Text, ".eE")):
		return types.Int(n.Number)
	default:
		return types.Double(n.Number)
	}
}

// inliner writes constants into one parsed expression.
type inliner struct {
	*rewriter
	constants Constants
	info      *ast.SourceInfo
	// values has the literal for each expression that names a constant, under its id.
	values map[int64]ast.Expr
	issues []Issue
}

// inline replaces each constants.NAME in tree with its value.
func (c Constants) inline(tree *ast.AST) []Issue {
	in := &inliner{rewriter: newRewriter(tree), constants: c, info: tree.SourceInfo(), values: map[int64]ast.Expr{}}
	in.find(tree.Expr())
	if len(in.values) == 0 {
		return in.issues
	}
	// A macro's call is kept apart from its expansion, with the same ids, and is what an expression's text is made from.
	for _, root := range append(slices.Collect(maps.Values(in.info.MacroCalls())), tree.Expr()) {
		ast.PostOrderVisit(root, ast.NewExprVisitor(func(x ast.Expr) {
			if value := in.values[x.ID()]; value != nil {
				x.SetKindCase(value)
			}
		}))
	}
	return in.issues
}

func (in *inliner) find(x ast.Expr) {
	var path []string
	root := x
	for ; root.Kind() == ast.SelectKind && !root.AsSelect().IsTestOnly(); root = root.AsSelect().Operand() {
		path = append(path, root.AsSelect().FieldName())
	}
	if root.AsIdent() != constantsName {
		eachChild(root, func(child ast.Expr, bound []string) {
			if !slices.Contains(bound, constantsName) {
				in.find(child)
			}
		})
		return
	}
	slices.Reverse(path)
	if value, mistake := in.constants.lookUp(path); value == nil {
		in.issues = append(in.issues, Issue{start(in.tree, root), mistake})
	} else {
		span, _ := in.info.GetOffsetRange(root.ID())
		in.values[x.ID()] = in.literal(value, span)
		in.info.SetOffsetRange(x.ID(), span)
	}
}

// lookUp returns the value at a path of names, or else says what is wrong with the path.
func (c Constants) lookUp(path []string) (value *yamldoc.Node, mistake string) {
	if len(path) == 0 {
		return nil, "a constant is read by its name, as in constants.NAME"
	}
	if value = c[path[0]]; value == nil {
		return nil, "unknown constant " + strconv.Quote(path[0]) + yamldoc.Suggest(path[0], slices.Sorted(maps.Keys(c)))
	}
	for _, key := range path[1:] {
		if value = value.Get(key); value == nil {
			return nil, "the constant " + strconv.Quote(path[0]) + " has no key " + strconv.Quote(key)
		}
	}
	return value, ""
}

// literal gives every part of a value the place of its name, which is where a mistake in it is reported.
func (in *inliner) literal(n *yamldoc.Node, span ast.OffsetRange) ast.Expr {
	newID := func() int64 {
		id := in.newID()
		in.info.SetOffsetRange(id, span)
		return id
	}
	switch n.Kind {
	case yamldoc.List:
		items := make([]ast.Expr, len(n.Items))
		for i, item := range n.Items {
			items[i] = in.literal(item, span)
		}
		return in.build.NewList(newID(), items, nil)
	case yamldoc.Map:
		var entries []ast.EntryExpr
		for _, f := range sortedFields(n) {
			key := in.build.NewLiteral(newID(), types.String(f.Name))
			entries = append(entries, in.build.NewMapEntry(newID(), key, in.literal(f.Value, span), false))
		}
		return in.build.NewMap(newID(), entries)
	default:
		return in.build.NewLiteral(newID(), scalarOf(n))
	}
}
