package condition

import (
	"fmt"
	"maps"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// AnyKey stands in Fields for every key of a map.
const AnyKey = "*"

// Fields is a tree of the places in a value that are read. Lists do not show in it: what it says of one, it says of each
// item. A place that is in the tree, and neither Whole nor above another, is only looked for or counted.
type Fields struct {
	Whole bool
	Below map[string]*Fields
}

// At returns the subtree at path, adding it if need be.
func (f *Fields) At(path ...string) *Fields {
	for _, name := range path {
		if f.Below[name] == nil {
			if f.Below == nil {
				f.Below = map[string]*Fields{}
			}
			f.Below[name] = &Fields{}
		}
		f = f.Below[name]
	}
	return f
}

// Merge adds the places in other.
func (f *Fields) Merge(other *Fields) {
	if other == nil {
		return
	}
	f.Whole = f.Whole || other.Whole
	for name, below := range other.Below {
		f.At(name).Merge(below)
	}
}

// analyser finds what a typed expression reads, and the mistakes that CEL's own checker lets through.
type analyser struct {
	*Analysis
	tree    *ast.AST
	objects map[string]spot

	// spots holds the place that an expression names.
	spots map[int64]spot
	// guarded holds the places whose presence is tested somewhere, and optional the reads that need such a test.
	guarded  map[string]bool
	optional map[string]ast.Expr
	// uses counts what is done with each place.
	uses map[string]uses
	// stake is that of the whole expression, and origins holds what has been traced so far.
	stake   Stake
	origins map[int64]origin
}

func (a *analyser) run() {
	a.spots, a.guarded, a.optional = map[int64]spot{}, map[string]bool{}, map[string]ast.Expr{}
	a.uses = map[string]uses{}
	// Operands come before what uses them.
	all := ast.MatchDescendants(ast.NavigateAST(a.tree), ast.AllMatcher())
	for _, x := range all {
		a.locate(x)
		a.compare(x)
		a.countUse(x)
		a.findRoles(x)
	}
	for _, x := range all {
		a.record(x)
		a.doubt(x)
		a.doubtAbsence(x)
		a.refusePresentNull(x)
	}
	for _, text := range slices.Sorted(maps.Keys(a.optional)) {
		if x := a.optional[text]; !a.guarded[text] {
			a.warn(x, "%s is optional, and reading it when it is absent is a condition error; %s, or list it under required",
				text, guardFor(a.spots[x.ID()]))
		}
	}
}

func (a *analyser) mistake(x ast.Expr, format string, args ...any) {
	a.Mistakes = append(a.Mistakes, Issue{start(a.tree, x), fmt.Sprintf(format, args...)})
}

func (a *analyser) typeOf(x ast.Expr) *types.Type { return a.tree.GetType(x.ID()) }

// objectIn returns the object of a schema that a value of type t is, or is a collection of.
func (a *analyser) objectIn(t *types.Type) (spot, bool) {
	for len(t.Parameters()) > 0 {
		t = t.Parameters()[len(t.Parameters())-1]
	}
	s, ok := a.objects[t.TypeName()]
	return s, ok
}

// selection takes x apart if it names one field: a.b, has(a.b), a.?b or "b" in a.
func (a *analyser) selection(x ast.Expr) (operand ast.Expr, field string, tests, ok bool) {
	if x.Kind() == ast.SelectKind {
		s := x.AsSelect()
		return s.Operand(), s.FieldName(), s.IsTestOnly(), true
	}
	switch args := x.AsCall().Args(); x.AsCall().FunctionName() {
	case operators.OptSelect:
		name, ok := args[1].AsLiteral().(types.String)
		return args[0], string(name), true, ok
	case internalPrefix + operators.In:
		name, ok := args[0].AsLiteral().(types.String)
		return args[1], string(name), true, ok && keyed(a.typeOf(args[1]))
	}
	return nil, "", false, false
}

func (a *analyser) locate(x ast.Expr) {
	operand, name, tests, selects := a.selection(x)
	if !selects {
		s, ok := a.objects[a.typeOf(x).TypeName()]
		if ok && s.shape == nil {
			a.mistake(x, "%s", map[string]string{
				Data:     "a collection action has no data; list the instance actions in place of a pattern, or read arguments",
				Actor:    `only a rule with actors can read actor; add actors: ["*"] (an allow rule cannot have them)`,
				Approver: "only approvers.when can read approver",
			}[s.text])
		} else if ok {
			a.spots[x.ID()] = s
		}
		return
	}
	parent, known := a.spots[operand.ID()]
	if !known {
		if parent, known = a.objectIn(a.typeOf(operand)); !known || parent.shape == nil {
			return
		}
	}
	s := parent.field(name)
	a.spots[x.ID()] = s
	a.guarded[s.text] = a.guarded[s.text] || tests
	closed := parent.shape != nil && !isMap(parent.shape) &&
		(parent.shape.Types&^schema.Null == schema.Object || len(parent.shape.Fields) > 0)
	switch {
	case closed && parent.shape.Fields[name] == nil:
		fix := yamldoc.Suggest(name, slices.Sorted(maps.Keys(parent.shape.Fields)))
		if fix == "" {
			fix = "; add it under the schema's properties"
		}
		a.mistake(x, "%s is not declared%s", s.text, fix)
	case closed && !parent.shape.Required[name] && !s.filledIn() && a.typeOf(x).Kind() != types.OpaqueKind:
		a.optional[s.text] = x
	}
}

// compare refuses a comparison that is false whatever the request, as it would silently switch off a deny rule.
func (a *analyser) compare(x ast.Expr) {
	name, args := x.AsCall().FunctionName(), x.AsCall().Args()
	if name != internalPrefix+operators.Equals && name != internalPrefix+operators.NotEquals && name != internalPrefix+operators.In {
		return
	}
	left, right := a.valueType(args[0]), a.valueType(args[1])
	if name == internalPrefix+operators.In {
		switch {
		case keyed(right):
			right = types.StringType
			if keys := a.typeOf(args[1]).Parameters(); len(keys) > 0 {
				right = keys[0]
			}
		case right.Kind() == types.ListKind:
			right = a.itemType(args[1], left)
		case right.Kind() != types.DynKind:
			a.mistake(x, "\"in\" needs a list or a map, not %s; for text, use contains()", describe(right))
			return
		}
	}
	if !canEqual(left, right) {
		a.mistake(x, "%s can never equal %s", describe(left), describe(right))
	}
}

// valueType is typeOf that sees through the dyn() which loosen puts around a number after orValue, ? or :.
func (a *analyser) valueType(x ast.Expr) *types.Type {
	call := x.AsCall()
	var either [2]*types.Type
	switch args := call.Args(); {
	case call.FunctionName() == "dyn" && args[0].Kind() == ast.LiteralKind:
		return a.typeOf(args[0])
	case call.FunctionName() == "orValue" && len(a.typeOf(call.Target()).Parameters()) == 1:
		either = [...]*types.Type{a.typeOf(call.Target()).Parameters()[0], a.valueType(args[0])}
	case call.FunctionName() == operators.Conditional:
		either = [...]*types.Type{a.valueType(args[1]), a.valueType(args[2])}
	}
	if either[0] != nil && numeric(either[0]) && numeric(either[1]) {
		return either[0]
	}
	return a.typeOf(x)
}

// itemType returns the type of a list's items. Of those written out, which CEL may type as anything, it picks one that
// could equal sought if there is any, and passes over null.
func (a *analyser) itemType(list ast.Expr, sought *types.Type) *types.Type {
	found := a.typeOf(list).Parameters()[0]
	if len(list.AsList().OptionalIndices()) > 0 {
		return found
	}
	for _, item := range list.AsList().Elements() {
		if item.AsLiteral() == types.NullValue {
			continue
		}
		if found = a.valueType(item); canEqual(sought, found) {
			break
		}
	}
	return found
}

// record notes what the value of x gives away of the request.
func (a *analyser) record(x ast.NavigableExpr) {
	s, located := a.spots[x.ID()]
	object, holdsObjects := a.objectIn(a.typeOf(x))
	parent, hasParent := x.Parent()
	if located && s.shape.Is(schema.Volatile) {
		a.read(x, s, false)
	}
	if hasParent {
		if operand, _, _, selects := a.selection(parent); selects && operand.ID() == x.ID() {
			return // The selection records the narrower place.
		}
	}
	if holdsObjects && object.shape != nil {
		a.read(x, object, hasParent && a.escapes(x, parent, object))
	} else if located {
		a.read(x, s, !isTest(x))
	}
}

// escapes reports whether parent can look into the objects in x in ways that their type no longer shows.
func (a *analyser) escapes(x, parent ast.Expr, object spot) bool {
	if still, ok := a.objectIn(a.typeOf(parent)); ok && still.text == object.text {
		return parent.AsCall().FunctionName() == "distinct"
	}
	if parent.Kind() == ast.ComprehensionKind {
		return false
	}
	switch args := parent.AsCall().Args(); parent.AsCall().FunctionName() {
	case "size", "hasValue":
		return false
	case internalPrefix + operators.Equals, internalPrefix + operators.NotEquals:
		return args[0].AsLiteral() != types.NullValue && args[1].AsLiteral() != types.NullValue
	case internalPrefix + operators.In:
		return args[0].ID() == x.ID() || a.typeOf(x).Kind() != types.MapKind
	}
	return true
}

func (a *analyser) read(x ast.Expr, s spot, whole bool) {
	switch {
	case s.volatile():
		a.mistake(x, "%s is marked x-volatile, so no rule may read it", s.text)
	case whole && s.shape.Holds(schema.Volatile):
		a.mistake(x, "%s holds a field marked x-volatile, so a rule can read only its other fields, by name", s.text)
	}
	fields := a.Reads.At(s.path...)
	fields.Whole = fields.Whole || whole
}
