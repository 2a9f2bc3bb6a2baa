package condition

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

func (a *analyser) warn(x ast.Expr, format string, args ...any) {
	a.Warnings = append(a.Warnings, Issue{start(a.tree, x), fmt.Sprintf(format, args...)})
}

// refuse records a mistake that only a new policy is refused for.
func (a *analyser) refuse(x ast.Expr, format string, args ...any) {
	a.Unsafe = append(a.Unsafe, Issue{start(a.tree, x), fmt.Sprintf(format, args...)})
}

// doubt points out a test that is well typed, and yet does not give the answer that its author would expect.
func (a *analyser) doubt(x ast.NavigableExpr) {
	a.checkPartTest(x)
	a.checkPattern(x)
	a.checkLocalPart(x)
	switch args := x.AsCall().Args(); x.AsCall().FunctionName() {
	case internalPrefix + operators.Equals, internalPrefix + operators.NotEquals:
		a.doubtEqual(args[0], args[1], a.missedMatch(x))
		a.doubtEqual(args[1], args[0], a.missedMatch(x))
		a.doubtBothEmpty(args[0], args[1])
	case internalPrefix + operators.In:
		report := a.missedMatch(x)
		for _, item := range args[1].AsList().Elements() {
			a.doubtEqual(args[0], item, report)
		}
		if args[1].Kind() != ast.ListKind {
			a.doubtForms(args[0], args[1], report)
		}
		if list := a.fieldIn(args[1]); list.shape != nil {
			a.doubtChoice(list.items(), args[0], report)
		}
	case operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		a.doubtCalendar(args[0], args[1])
		a.doubtCalendar(args[1], args[0])
		a.doubtTextOrder(args[0], args[1])
	case operators.Divide:
		a.doubtQuotient(x)
	}
}

// fieldIn returns the place whose value x is, when the request has one there.
func (a *analyser) fieldIn(x ast.Expr) spot {
	if isTest(x) {
		return spot{}
	}
	return a.spots[withoutFallback(x).ID()]
}

// declared returns the types that the schema lists for s: none if it may hold anything.
func (s spot) declared() schema.Types {
	if s.shape == nil || s.shape.Types == schema.Anything {
		return 0
	}
	return s.shape.Types
}

func (s spot) numberOrText() bool {
	return s.declared()&schema.Number != 0 && s.declared()&schema.String != 0
}

func (a *analyser) doubtEqual(x, other ast.Expr, report reporter) {
	if !same(fallback(x), other.AsLiteral()) {
		a.doubtChoice(a.fieldIn(x), other, report)
	}
	a.doubtForms(x, other, report)
	a.doubtCalendar(x, other)
}

// doubtForms is for a field that can say one thing in two ways, of which a comparison finds one. A condition that reads
// the field again is taken to deal with the other.
func (a *analyser) doubtForms(x, other ast.Expr, report reporter) {
	s := a.fieldIn(x)
	text, isText := other.AsLiteral().(types.String)
	_, notNumber := strconv.ParseFloat(string(text), 64)
	switch {
	case a.uses[s.text].values > 1 || other.AsLiteral() == types.NullValue:
	case s.numberOrText() && (!isText || notNumber == nil):
		report(x, `%s may be a number or text, and 7 does not equal "7"; read it as string(%[1]s) or double(%[1]s)`, s.text)
	case s.declared()&schema.List != 0 && s.declared()&(schema.Number|schema.String) != 0:
		report(x, "%s may be one value or a list, and this finds only one of the two; tell them apart with type(%[1]s) == list", s.text)
	}
}

// doubtTextOrder is for numbers and times that come as text, as Pydantic's Decimal does.
func (a *analyser) doubtTextOrder(left, right ast.Expr) {
	mayBeText := func(x ast.Expr) bool {
		return a.typeOf(x).Kind() == types.StringKind || a.fieldIn(x).declared()&schema.String != 0
	}
	if !mayBeText(left) || !mayBeText(right) {
		return
	}
	const hazard = `text is ordered by its characters, so "10" is less than "9"`
	dates := false
	for _, x := range []ast.Expr{left, right} {
		s := a.fieldIn(x)
		if s.numberOrText() {
			a.mistake(x, "%s may be text, and %s; read it as double(%[1]s)", s.text, hazard)
			return
		}
		dates = dates || s.shape != nil && s.shape.Format == "date"
	}
	plain := func(x ast.Expr) bool { return !a.originOf(x).request }
	if !dates && (!plain(left) || !plain(right)) {
		a.refuse(left, "%s, and time zones are not applied; read both sides with double() or timestamp(), "+
			"or with string() if the order of characters is meant", hazard)
	}
}

// calendar has the last value of each part of a time that CEL counts from 0 and a calendar from 1.
var calendar = map[string]types.Int{"getMonth": 11, "getDayOfWeek": 6, "getDayOfMonth": 30, "getDayOfYear": 365}

func (a *analyser) doubtCalendar(x, constant ast.Expr) {
	name := x.AsCall().FunctionName()
	if n, _ := constant.AsLiteral().(types.Int); calendar[name] != 0 && n > calendar[name] {
		a.refuse(constant, "%s() counts from 0 to %d, so it is never %d; count from 0 in this condition", name, calendar[name], n)
	}
}

func (a *analyser) doubtChoice(s spot, constant ast.Expr, report reporter) {
	text, isText := constant.AsLiteral().(types.String)
	if isText && s.shape != nil && s.shape.Choices != nil && !slices.Contains(s.shape.Choices, string(text)) {
		fix := cmp.Or(yamldoc.Suggest(string(text), s.shape.Choices), "; add it to the enum, or remove the comparison")
		report(constant, "the schema never lets %s be %q%s", s.text, text, fix)
	}
}

// doubtQuotient is for a division that drops its remainder unasked: 1999 / 1000 > 1 is false, and a cost of 999 / 1000 is 0.
func (a *analyser) doubtQuotient(x ast.NavigableExpr) {
	if parent, ok := x.Parent(); ok && parent.AsCall().FunctionName() == "int" {
		return
	}
	args := x.AsCall().Args()
	if a.valueType(args[0]).Kind() == types.IntKind && a.valueType(args[1]).Kind() == types.IntKind {
		a.refuse(x, "dividing one integer by another drops the remainder; write double(a) / b to keep it, or int(a / b) to drop it")
	}
}
