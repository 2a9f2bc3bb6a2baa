// Package condition owns the CEL expressions of a policy: it checks them against schemas when the policy loads, and
// evaluates them on a request as it was decoded.
//
// An expression is compiled once, with no regard to schemas, and checked once for each set of schemas that it meets.
package condition

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/agentpdp/agentpdp/internal/policy/condition/typed"
)

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	// Text is the expression in a normal form, free of comments and layout.
	Text string
	// Inlined is Text with the value of each constant in place of its name. It means the same under any policy.
	Inlined string

	source    string
	constants Constants
	program   cel.Program
	// names holds the identifiers and field names in it.
	names map[string]bool
	parts func() []*Expr
}

// Issue is a mistake in an expression, Offset characters from its start.
type Issue struct {
	Offset  int
	Message string
}

// Compile returns the expression in source, or the mistakes that no schema could mend.
func Compile(source string) (*Expr, []Issue) { return Constants(nil).Compile(source) }

// Compile is the function Compile for an expression that may read these constants.
func (c Constants) Compile(source string) (*Expr, []Issue) {
	env := environment()
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil, wordIssues(source, issues)
	}
	e := &Expr{source: source, constants: c, names: map[string]bool{}}
	var err error
	if e.Text, err = cel.AstToString(parsed, cel.FormatWrapOnColumn(math.MaxInt)); err != nil {
		return nil, []Issue{{Message: err.Error()}}
	}
	if e.Inlined = e.Text; strings.Contains(e.Text, constantsName) {
		if mistakes := c.inline(parsed.NativeRep()); mistakes != nil {
			return nil, mistakes
		}
		if e.Inlined, err = cel.AstToString(parsed, cel.FormatWrapOnColumn(math.MaxInt)); err != nil {
			return nil, []Issue{{Message: err.Error()}}
		}
	}
	loosen(parsed.NativeRep())
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, wordIssues(source, issues)
	}
	loops := false
	ast.PostOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(x ast.Expr) {
		e.names[x.AsIdent()] = true
		e.names[x.AsSelect().FieldName()] = true
		if call := x.AsCall(); call.FunctionName() == operators.OptSelect {
			name, _ := call.Args()[1].AsLiteral().(types.String)
			e.names[string(name)] = true
		}
		loops = loops || x.Kind() == ast.ComprehensionKind
	}))
	showNulls(checked.NativeRep())
	guardNullItems(checked.NativeRep())
	bind(checked.NativeRep())
	hoist(checked.NativeRep())
	if e.program, err = env.Program(checked, programOptions(env, loops)...); err != nil {
		return nil, []Issue{{Message: err.Error()}}
	}
	e.parts = sync.OnceValue(e.split)
	return e, nil
}

// Reads reports whether the expression may read the variable.
func (e *Expr) Reads(variable string) bool { return e != nil && e.names[variable] }

// HasComment reports whether the source has a // outside its strings.
func (e *Expr) HasComment() bool {
	if !strings.Contains(e.source, "//") {
		return false
	}
	_, issues := environment().Parse(strings.ReplaceAll(e.source, "//", "##")) // Only a string can hold a #.
	return issues.Err() != nil
}

// ErrUnknown means that the value depends on something that Vars leaves unknown.
var ErrUnknown = errors.New("it depends on the instance or the arguments")

// Error is a failed evaluation. Its text holds no value from the request; that of Cause may.
type Error struct {
	text  string
	Cause error
}

func (e *Error) Error() string { return e.text }

func (e *Expr) eval(vars *Vars) (ref.Val, error) {
	vars.misfit, vars.null = nil, ""
	value, _, err := e.program.Eval(vars)
	if vars.misfit != nil {
		return nil, &Error{vars.misfit.Error(), vars.misfit}
	}
	if err == nil {
		if types.IsUnknown(value) {
			return nil, ErrUnknown
		}
		return value, nil
	}
	_, cancelled := errors.AsType[interpreter.EvalCancelledError](err)
	refusal, refused := errors.AsType[typed.Error](err)
	field, missing := strings.CutPrefix(err.Error(), "no such key: ")
	null, readsNull := errors.AsType[nullArgumentError](err)
	switch {
	case cancelled || errors.Is(err, errTooCostly):
		return nil, &Error{errTooCostly.Error(), err}
	case refused:
		return nil, &Error{refusal.Error(), err}
	case readsNull:
		return nil, &Error{null.Error() + e.nullNote(null.name), err}
	case missing && e.names[field] && field == vars.null:
		text := fmt.Sprintf("the field %q is null, which counts as absent; test it with has() first", field)
		return nil, &Error{text, errors.New(text)}
	case missing && e.names[field]:
		return nil, &Error{fmt.Sprintf("the field %q is missing", field), err}
	case missing:
		return nil, &Error{"a key is missing", err}
	default:
		return nil, &Error{"an operation failed on the values given", err}
	}
}

// nullNote names a null argument. A name that the expression does not spell may be data, and is left out.
func (e *Expr) nullNote(name string) string {
	if name == "" || !e.names[name] {
		return ""
	}
	return fmt.Sprintf(" (the argument is %q)", name)
}

// Holds evaluates a condition. A nil one holds.
func (e *Expr) Holds(vars *Vars) (bool, error) {
	if e == nil {
		return true, nil
	}
	value, err := e.eval(vars)
	if err != nil {
		return false, err
	}
	holds, ok := value.(types.Bool)
	if !ok {
		return false, &Error{text: "its value is neither true nor false"}
	}
	return bool(holds), nil
}

// Cost evaluates a cost: a finite number that is not negative. A nil one is 1.
func (e *Expr) Cost(vars *Vars) (float64, error) {
	if e == nil {
		return 1, nil
	}
	value, err := e.eval(vars)
	if err != nil {
		return 0, err
	}
	cost, ok := asFloat(value)
	switch {
	case !ok || math.IsNaN(cost) || math.IsInf(cost, 0):
		return 0, &Error{text: "its value is not a finite number"}
	case cost < 0:
		return 0, &Error{text: "its value is negative"}
	}
	return cost, nil
}

func asFloat(value ref.Val) (float64, bool) {
	switch n := value.(type) {
	case types.Double:
		return float64(n), true
	case types.Int:
		return float64(n), true
	case types.Uint:
		return float64(n), true
	}
	return 0, false
}
