package condition

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// This file works out, when a policy loads, where the text in an expression comes from.

// gap stands, within a text, for a part that is known only when the condition runs.
const gap = "\uFFFC"

// origin is what can be told of a value before any request. That of a list or a map covers all that it holds.
type origin struct {
	// texts are the texts that the value may be.
	texts []string
	// request says that a part of it comes from the request, and has not been declared plain text with string().
	request bool
	// arguments says that a part of it comes from the call's arguments, which the agent chooses freely.
	arguments bool
	// field is the name of the field that it was read from, and format that field's format.
	field, format string
	// host says that it is the host of a url() or the domain of an email().
	host bool
	// local says that it is the local part of an email(), in the case in which it was sent.
	local bool
}

func (o origin) or(other origin) origin {
	if !o.request && other.request {
		o.field, o.format = other.field, other.format
	}
	o.texts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.texts, other.texts))))
	o.request, o.arguments, o.host = o.request || other.request, o.arguments || other.arguments, o.host || other.host
	o.local = o.local || other.local
	return o
}

// operands returns the target of a call, if it has one, and then its arguments.
func operands(x ast.Expr) []ast.Expr {
	call := x.AsCall()
	if call.IsMemberFunction() {
		return append([]ast.Expr{call.Target()}, call.Args()...)
	}
	return call.Args()
}

// originOf takes an expression of the navigable tree.
func (a *analyser) originOf(x ast.Expr) origin {
	o, known := a.origins[x.ID()]
	if !known {
		o = a.trace(x.(ast.NavigableExpr))
		a.origins[x.ID()] = o
	}
	return o
}

func (a *analyser) originOfAny(xs ...ast.Expr) origin {
	var all origin
	var texts []string
	for _, x := range xs {
		o := a.originOf(x)
		texts, o.texts = append(texts, o.texts...), nil
		all = all.or(o)
	}
	return all.or(origin{texts: texts})
}

func (a *analyser) trace(x ast.NavigableExpr) origin {
	if operand, name, _, selects := a.selection(x); selects {
		return a.traceField(x, operand, name)
	}
	switch x.Kind() {
	case ast.LiteralKind:
		if text, ok := x.AsLiteral().(types.String); ok {
			return origin{texts: []string{string(text)}}
		}
		return origin{}
	case ast.IdentKind:
		return a.traceVariable(x)
	case ast.ComprehensionKind:
		loop := x.AsComprehension()
		if loop.Result().AsIdent() == loop.AccuVar() {
			return a.originOfAny(loop.AccuInit(), loop.LoopStep())
		}
		return a.originOf(loop.Result())
	case ast.CallKind:
		return a.traceCall(x)
	}
	var parts []ast.Expr
	for _, part := range x.Children() {
		parts = append(parts, part)
	}
	return a.originOfAny(parts...)
}

func (a *analyser) traceField(x, operand ast.Expr, name string) origin {
	if operand.Kind() == ast.MapKind {
		for _, entry := range operand.AsMap().Entries() {
			if entry.AsMapEntry().Key().AsLiteral() == types.String(name) {
				return a.originOf(entry.AsMapEntry().Value())
			}
		}
	}
	o := a.originOf(operand)
	o.field, o.format = name, ""
	parsed := a.typeOf(operand).TypeName()
	o.host = parsed == typeName("url") && name == "host" || parsed == typeName("email") && name == "domain"
	o.local = parsed == typeName("email") && name == "local"
	if shape := a.spots[x.ID()].shape; shape != nil && shape.Items != nil {
		o.format = shape.Items.Format
	} else if shape != nil {
		o.format = shape.Format
	}
	return o
}

// binderOf returns the loop or the cel.bind() that gives the variable x its value, or nil.
func binderOf(x ast.NavigableExpr) ast.Expr {
	inner := x
	for outer, ok := inner.Parent(); ok; outer, ok = inner.Parent() {
		if loop := outer.AsComprehension(); outer.Kind() == ast.ComprehensionKind && slices.Contains(namesBoundBy(outer), x.AsIdent()) &&
			inner.ID() != loop.IterRange().ID() && inner.ID() != loop.AccuInit().ID() {
			return outer
		}
		inner = outer
	}
	return nil
}

func (a *analyser) traceVariable(x ast.NavigableExpr) origin {
	name := x.AsIdent()
	if binder := binderOf(x); binder != nil {
		loop := binder.AsComprehension()
		if name == loop.AccuVar() {
			return a.originOf(loop.AccuInit())
		}
		return a.originOf(loop.IterRange())
	}
	return origin{texts: []string{gap}, request: slices.Contains(objectVariables, name), arguments: name == Arguments}
}

func (a *analyser) traceCall(x ast.Expr) origin {
	args := operands(x)
	switch x.AsCall().FunctionName() {
	case "string":
		o := a.originOf(args[0])
		o.request, o.host, o.local = false, false, false
		return o
	case operators.Conditional:
		return a.originOfAny(args[1:]...)
	case operators.Index, operators.OptIndex:
		if args[0].Kind() != ast.MapKind {
			return a.originOf(args[0])
		}
		var values []ast.Expr
		for _, entry := range args[0].AsMap().Entries() {
			values = append(values, entry.AsMapEntry().Value())
		}
		return a.originOfAny(values...)
	case "lowerAscii", "upperAscii":
		o := a.originOf(args[0])
		o.local = false
		return o
	case "trim":
		return a.originOf(args[0])
	case "dyn", "orValue", "or", "value", "optional.of", "optional.none", "first", "last", "sort", "distinct", "flatten":
		return a.originOfAny(args...)
	case operators.Add:
		o := a.originOfAny(args...)
		if a.typeOf(x).Kind() != types.ListKind {
			o.texts = joined(a.originOf(args[0]).texts, a.originOf(args[1]).texts)
		}
		return o
	}
	o := a.originOfAny(args...)
	o.texts = []string{gap}
	o.local = o.local && (a.typeOf(x).Kind() == types.StringKind || a.typeOf(x).Kind() == types.ListKind)
	return o
}

// joined returns each of the left texts followed by each of the right ones. Where those would be too many or too long, it
// gives up on them.
func joined(left, right []string) (texts []string) {
	const mostBytes = 1 << 20
	size := 0
	for _, l := range left {
		for _, r := range right {
			if size += 1 + len(l) + len(r); size > mostBytes {
				return append(texts, gap)
			}
			texts = append(texts, l+r)
		}
	}
	return texts
}
