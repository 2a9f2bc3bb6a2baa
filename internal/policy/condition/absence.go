package condition

import (
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// This file finds conditions that misjudge a field which is absent or null.

// uses counts how often an expression tests for a place's presence, compares it with null, and otherwise reads it.
type uses struct{ presence, nullTests, values int }

// isTest reports whether x, which names a place, is has(a.b) or "b" in a.
func isTest(x ast.Expr) bool {
	return x.AsSelect().IsTestOnly() || x.AsCall().FunctionName() == internalPrefix+operators.In
}

// testsPresence reports whether x, which names a place, only asks whether it is there.
func testsPresence(x ast.NavigableExpr) bool {
	parent, _ := x.Parent()
	return isTest(x) || parent != nil && parent.AsCall().FunctionName() == "hasValue"
}

func (a *analyser) countUse(x ast.NavigableExpr) {
	s, located := a.spots[x.ID()]
	if !located {
		return
	}
	u := a.uses[s.text]
	switch {
	case testsPresence(x):
		u.presence++
	case comparedWithNull(x):
		u.nullTests++
		// An argument whose default is null equals null when it is omitted, so the comparison guards it as has() would.
		a.guarded[s.text] = a.guarded[s.text] || s.shape != nil && s.shape.NullDefault && s.path[0] == Arguments
	default:
		u.values++
	}
	a.uses[s.text] = u
}

func comparedWithNull(x ast.NavigableExpr) bool {
	parent, ok := x.Parent()
	return ok && testedForNull(parent) != nil
}

// refusePresentNull is for has(a.b) && a.b == null, which never holds, and so would silently switch off a deny rule.
func (a *analyser) refusePresentNull(x ast.Expr) {
	args := x.AsCall().Args()
	if x.AsCall().FunctionName() != operators.LogicalAnd || args[1].AsCall().FunctionName() != internalPrefix+operators.Equals {
		return
	}
	test, compared := args[0], testedForNull(args[1])
	if test.AsCall().FunctionName() == operators.LogicalAnd {
		test = test.AsCall().Args()[1]
	}
	if s, located := a.spots[test.ID()]; located && isTest(test) && compared != nil && a.spots[compared.ID()].text == s.text {
		a.refuse(test, "has() is never true of a null, so this cannot hold; write !has(%s) for a field that is absent or null, "+
			"or read the field with .? and compare its orValue() with null", s.text)
	}
}

func (a *analyser) doubtAbsence(x ast.NavigableExpr) {
	s, usual := a.spots[withoutFallback(x).ID()], a.defaultOf(x)
	switch u := a.uses[s.text]; {
	case s.filledIn() && testsPresence(x) && u.values+u.nullTests == 0:
		a.refuse(x, "%s has a default in its schema, so it always counts as present; compare its value instead", s.text)
	case s.filledIn() && len(s.path) == 2: // The object around a deeper argument may be absent, and its defaults with it.
	case x.AsCall().FunctionName() == "orValue":
		if given := fallback(x); usual != nil && given != nil && !same(usual, given) {
			a.refuse(x.AsCall().Target(), "%s defaults to %s in its schema; give orValue() that value, or remove the default", s.text, cut(show(usual)))
		}
	case s.shape == nil || !testsPresence(x):
	case usual != nil && !s.filledIn():
		a.refuse(x, "%s defaults to %s in its schema, and a rule sees only the defaults of arguments; %s", s.text, cut(show(usual)), guardFor(s))
	}
}

// defaultOf returns the default of the field in x, if a request can leave the field out and mean something by that.
func (a *analyser) defaultOf(x ast.Expr) ref.Val {
	x = withoutFallback(x)
	operand, name, _, selects := a.selection(x)
	if !selects {
		return nil
	}
	if parent := a.spots[operand.ID()].shape; parent != nil && parent.Required[name] {
		return nil
	}
	return a.spots[x.ID()].usual()
}

// filledIn reports whether conditions see the default of this place when a request omits it.
func (s spot) filledIn() bool {
	return s.shape != nil && s.shape.Default != nil && s.path[0] == Arguments
}

// usual returns the schema's default, unless it is as good as nothing: null, false, zero or empty.
func (s spot) usual() ref.Val {
	if s.shape == nil || s.shape.Default == nil {
		return nil
	}
	value := types.DefaultTypeAdapter.NativeToValue(s.shape.Default.AsInterface())
	if zero, ok := value.(traits.Zeroer); ok && zero.IsZeroValue() {
		return nil
	}
	return value
}

// guardFor words how to read an optional field.
func guardFor(s spot) string {
	if s.usual() != nil {
		return "read it with .? and orValue(" + cut(show(s.usual())) + ")"
	}
	return "test has(" + s.text + ") first"
}

// fallback returns the constant that x gives for an absent field, if x is a call of orValue with one.
func fallback(x ast.Expr) ref.Val {
	if x.AsCall().FunctionName() != "orValue" {
		return nil
	}
	given := x.AsCall().Args()[0]
	if given.AsCall().FunctionName() == "dyn" {
		given = given.AsCall().Args()[0]
	}
	if given.Kind() == ast.ListKind && given.AsList().Size() == 0 {
		return types.NewStringList(types.DefaultTypeAdapter, nil)
	}
	return given.AsLiteral()
}

func withoutFallback(x ast.Expr) ast.Expr {
	if x.AsCall().FunctionName() == "orValue" {
		return x.AsCall().Target()
	}
	return x
}

// same reports whether two constants are both there, and equal.
func same(a, b ref.Val) bool { return a != nil && b != nil && a.Equal(b) == types.True }

// doubtBothEmpty is for a match between two fields, such as a team's id on a person and on a document, that also holds
// when neither has a value. A condition that looks at either field again is taken to deal with that.
func (a *analyser) doubtBothEmpty(left, right ast.Expr) {
	l, r := a.fieldIn(left), a.fieldIn(right)
	lUses, rUses := a.uses[l.text], a.uses[r.text]
	bothOptional := a.typeOf(left).Kind() == types.OpaqueKind && a.typeOf(right).Kind() == types.OpaqueKind ||
		same(fallback(left), fallback(right)) && a.defaultOf(left) == nil && a.defaultOf(right) == nil
	switch {
	case l.shape == nil || r.shape == nil || lUses.values+rUses.values > 2:
	case bothOptional && lUses.presence+rUses.presence+lUses.nullTests+rUses.nullTests == 0:
		a.refuse(left, "%s and %s may both be absent or null, and are then equal; test has(%[1]s) as well", l.text, r.text)
	}
}
