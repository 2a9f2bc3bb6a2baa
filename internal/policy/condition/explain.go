package condition

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

const (
	maxParts = 100
	maxShown = 200
	masked   = "[masked]"
)

// Explain evaluates the expression and each of its parts, even those that it would skip.
func (e *Expr) Explain(vars *Vars) []*pdpv1.Part {
	if e == nil {
		return nil
	}
	var parts []*pdpv1.Part
	for _, piece := range e.parts() {
		parts = append(parts, piece.explain(vars))
	}
	return parts
}

// explain masks any value for which a sensitive one was read, as a length or a comparison also gives some of it away.
func (e *Expr) explain(vars *Vars) *pdpv1.Part {
	part := &pdpv1.Part{Expression: e.Text}
	vars.sensitive = false
	value, err := e.eval(vars)
	if err == nil {
		// Showing an object reads what is in it, so the mark is looked at afterwards.
		if part.Value = cut(show(value)); vars.sensitive {
			part.Value = masked
		}
		return part
	}
	if failure, ok := errors.AsType[*Error](err); ok && !vars.sensitive {
		err = failure.Cause
	}
	part.Error = cut(err.Error())
	return part
}

// split returns the expression, then the operands of its calls from the outside in. Constants, and what a loop binds,
// have nothing to show.
func (e *Expr) split() []*Expr {
	parts := []*Expr{e}
	parsed, _ := environment().Parse(e.source) // It compiled.
	var visit func(x ast.Expr)
	visit = func(x ast.Expr) {
		text, err := cel.ExprToString(x, parsed.NativeRep().SourceInfo(), cel.FormatWrapOnColumn(math.MaxInt))
		if err != nil || len(parts) == maxParts {
			return
		}
		if !slices.ContainsFunc(parts, func(p *Expr) bool { return p.Text == text }) {
			if part, _ := e.constants.Compile(text); part != nil && (part.Reads(Now) || slices.ContainsFunc(objectVariables, part.Reads)) {
				parts = append(parts, part)
			}
		}
		if x.Kind() == ast.ComprehensionKind {
			visit(x.AsComprehension().IterRange())
		} else if x.AsCall().IsMemberFunction() {
			visit(x.AsCall().Target())
		}
		for _, arg := range x.AsCall().Args() {
			visit(arg)
		}
	}
	visit(parsed.NativeRep().Expr())
	return parts
}

// show writes a value in CEL notation, or at least its first maxShown bytes.
func show(value ref.Val) string {
	value = withNulls(value)
	iterable, ok := value.(traits.Iterable)
	if optional, is := value.(*types.Optional); is && optional.HasValue() {
		return "optional.of(" + show(optional.GetValue()) + ")"
	} else if !ok {
		return types.Format(value)
	}
	mapper, isMap := value.(traits.Mapper)
	var items []string
	for it, size := iterable.Iterator(), 0; size <= maxShown && it.HasNext() == types.True; {
		item := it.Next()
		text := show(item)
		if isMap {
			text += ": " + show(mapper.Get(item))
		}
		items, size = append(items, text), size+len(text)+2
	}
	if isMap {
		return "{" + strings.Join(items, ", ") + "}"
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func cut(text string) string {
	if short := fmt.Sprintf("%.*s", maxShown, text); short != text {
		return short + "…"
	}
	return text
}
