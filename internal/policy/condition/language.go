package condition

import (
	"math"
	"regexp"
	"strings"
	"sync"
	_ "time/tzdata" // A condition may name a time zone, on a host that has no list of them.

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"

	"github.com/agentpdp/agentpdp/internal/policy/condition/typed"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// JSON has one kind of number, and CEL two that do not mix. This file is where they are made to: comparisons are typed
// by Checker rather than by CEL, and arithmetic on an integer and a decimal gives a decimal.

// The variables that an expression can read.
const (
	Subject   = "subject"
	Actor     = "actor"
	Approver  = "approver"
	Data      = "data"
	Arguments = "arguments"
	Context   = "context"
	Now       = "now"
)

var objectVariables = []string{Subject, Actor, Approver, Data, Arguments, Context}

// internalPrefix starts the name of our replacement for an operator. No source text can spell such a name.
const internalPrefix = "@pdp"

var comparisons = map[string]bool{operators.Equals: true, operators.NotEquals: true, operators.In: true}

var arithmetic = map[string]func(a, b ref.Val) ref.Val{
	operators.Add:      mixed(traits.Adder.Add),
	operators.Subtract: mixed(traits.Subtractor.Subtract),
	operators.Multiply: mixed(traits.Multiplier.Multiply),
	operators.Divide:   mixed(traits.Divider.Divide),
}

func mixed[T any](operate func(T, ref.Val) ref.Val) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		x, aIsNumber := asFloat(a)
		y, bIsNumber := asFloat(b)
		if aIsNumber && bIsNumber && a.Type() != b.Type() {
			a, b = types.Double(x), types.Double(y)
		}
		operand, ok := a.(T)
		if !ok {
			return types.MaybeNoSuchOverloadErr(a)
		}
		return finite(operate(operand, b))
	}
}

// finite makes an error of NaN and the infinities. Every comparison with NaN is false, so double("NaN") or 0.0 / 0 would
// pass under any ceiling that a deny rule sets.
func finite(value ref.Val) ref.Val {
	if n, ok := value.(types.Double); ok && (math.IsNaN(float64(n)) || math.IsInf(float64(n), 0)) {
		return types.NewErr("the result is not a finite number")
	}
	return value
}

// unbounded are the functions, besides arithmetic, whose result must pass through finite.
var unbounded = map[string]bool{"double": true, "math.sqrt": true}

const finiteCall = internalPrefix + "finite"

const spellCall = internalPrefix + "spell"

// spell gives a decimal's text as JSON has it. CEL writes 1234567 as 1.234567e+06, which equals nobody's id, so a deny
// rule on string(data.ownerId) == subject.id would pass.
func spell(value ref.Val) ref.Val {
	n, ok := value.(types.Double)
	if !ok {
		return value
	}
	var room [32]byte
	return types.String(schema.AppendNumber(room[:0], float64(n)))
}

// language declares everything but the variables that schemas describe.
var language = sync.OnceValue(func() *cel.Env {
	dyns := []*cel.Type{cel.DynType, cel.DynType}
	options := []cel.EnvOption{
		cel.OptionalTypes(), ext.Strings(), ext.Lists(ext.ListsMaxRangeSize(costBudget / 10)), ext.Sets(), ext.Math(),
		cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true), cel.EnableMacroCallTracking(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateDurationLiterals()),
		cel.Variable(Now, cel.TimestampType),
		withNullsFunction, notNullFunction,
		cel.Function(finiteCall, cel.Overload(finiteCall, dyns[:1], cel.DynType, cel.UnaryBinding(finite))),
		cel.Function(indexCall, cel.Overload(indexCall, dyns[:1], cel.DynType, cel.UnaryBinding(indexed))),
		cel.Function(spellCall, cel.Overload(spellCall, dyns[:1], cel.DynType, cel.UnaryBinding(spell))),
	}
	for op := range comparisons {
		options = append(options, cel.Function(internalPrefix+op, cel.Overload(internalPrefix+op, dyns, cel.BoolType)))
	}
	for op, operate := range arithmetic {
		options = append(options,
			cel.Function(op,
				cel.Overload(op+"int_double", []*cel.Type{cel.IntType, cel.DoubleType}, cel.DoubleType),
				cel.Overload(op+"double_int", []*cel.Type{cel.DoubleType, cel.IntType}, cel.DoubleType)),
			cel.Function(internalPrefix+op, cel.Overload(internalPrefix+op, dyns, cel.DynType, cel.BinaryBinding(operate))))
	}
	return mustEnv(cel.NewEnv(append(options, typed.Library())...))
})

// environment is where programs are made: every variable may hold anything.
var environment = sync.OnceValue(func() *cel.Env {
	var options []cel.EnvOption
	for _, name := range objectVariables {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	return mustEnv(language().Extend(options...))
})

// mustEnv is for fixed declarations, which fail always or never.
func mustEnv(env *cel.Env, err error) *cel.Env {
	if err != nil {
		panic(err)
	}
	return env
}

// loosen rewrites a parsed expression for the type checker. Its meaning stays the same.
func loosen(tree *ast.AST) {
	r := newRewriter(tree)
	anyNumber := func(x ast.Expr) {
		if _, isNumber := asFloat(x.AsLiteral()); isNumber {
			r.setCall(x, "dyn", r.build.NewLiteral(r.newID(), x.AsLiteral()))
		}
	}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(x ast.Expr) {
		name, args := x.AsCall().FunctionName(), x.AsCall().Args()
		switch {
		case comparisons[name]:
			r.setCall(x, internalPrefix+name, args...)
		case name == operators.Conditional:
			anyNumber(args[1])
			anyNumber(args[2])
		case name == "orValue" && len(args) == 1:
			anyNumber(args[0])
		case name == operators.Index || name == operators.OptIndex:
			if field, ok := args[1].AsLiteral().(types.String); ok && name == operators.Index {
				x.SetKindCase(r.build.NewSelect(x.ID(), args[0], string(field)))
			} else if ok {
				r.setCall(x, operators.OptSelect, args...)
			}
		}
	}))
}

// bind rewrites a checked expression for the interpreter.
func bind(tree *ast.AST) {
	r := newRewriter(tree)
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(x ast.Expr) {
		name, standIn := strings.CutPrefix(x.AsCall().FunctionName(), internalPrefix)
		args := x.AsCall().Args()
		switch {
		case name == operators.Add && args[1].Kind() == ast.ListKind:
			// This is how map and filter collect their results. CEL appends in place only if it sees its own operator.
			return
		case arithmetic[name] != nil:
			name = internalPrefix + name
		case unbounded[name]:
			name, args = finiteCall, []ast.Expr{r.newCall(name, args...)}
		case name == "string":
			args = []ast.Expr{r.newCall(spellCall, args...)}
		case (name == operators.Index || name == operators.OptIndex) && args[1].Kind() != ast.LiteralKind:
			// CEL prices a lookup at one unit however long the key. As the operand of a call, the key is priced by its size.
			args = []ast.Expr{args[0], r.newCall(finiteCall, args[1])}
		case !standIn:
			return
		}
		r.setCall(x, name, args...)
		delete(tree.ReferenceMap(), x.ID())
	}))
}

var (
	undeclared = regexp.MustCompile(`^undeclared reference to '([^']*)'`)
	noOverload = regexp.MustCompile(`^found no matching overload for '([^']*)' applied to '(.*)'`)
)

func wordIssues(source string, issues *cel.Issues) []Issue {
	text := common.NewTextSource(source)
	var worded []Issue
	for _, e := range issues.Errors() {
		offset, _ := text.LocationOffset(e.Location)
		message := e.Message
		if match := undeclared.FindStringSubmatch(message); match != nil {
			name, _, _ := strings.Cut(match[1], ".")
			known := append([]string{Now, constantsName}, objectVariables...)
			if strings.HasPrefix(string([]rune(source)[max(offset, 0):]), "(") {
				name, known = match[1], nil
				for function := range language().Functions() {
					known = append(known, function)
				}
			}
			message = "unknown name \"" + name + "\"" + yamldoc.Suggest(name, known)
		} else if match := noOverload.FindStringSubmatch(message); match != nil {
			name := match[1]
			if symbol, ok := operators.FindReverse(name); ok && symbol != "" {
				name = symbol
			}
			message = "\"" + name + "\" cannot be applied to " + match[2]
		} else if message == "invalid duration argument" {
			message += `; the largest unit here is h, so a week is "168h"`
		} else if strings.HasPrefix(message, "Syntax error") {
			// What follows a syntax error is its echo.
			return append(worded, Issue{int(offset), "s" + message[1:] + syntaxHint(source)})
		}
		worded = append(worded, Issue{int(offset), message})
	}
	return worded
}

var (
	wordOperator = regexp.MustCompile(`\b(and|or|not)\b`)
	loneEquals   = regexp.MustCompile(`[^=!<>]=[^=]|===`)
)

func syntaxHint(source string) string {
	switch {
	case strings.ContainsAny(source, "“”‘’"):
		return "; use straight quotes"
	case loneEquals.MatchString(source):
		return "; compare with =="
	case wordOperator.MatchString(source):
		return "; write &&, || and ! for and, or and not"
	}
	return ""
}
