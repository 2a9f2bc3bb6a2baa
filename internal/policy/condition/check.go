package condition

import (
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// Scope is what an expression can read where it stands, and what it must come to.
type Scope struct {
	// Data is nil for a collection action.
	Data, Arguments, Context, Attributes *schema.Shape
	Actor, Approver                      bool
	// Cost wants a number in place of a boolean.
	Cost bool
	// Stake is what it does to the caller when the condition holds.
	Stake Stake
}

// Analysis is what Checker finds in one expression.
type Analysis struct {
	Mistakes, Warnings []Issue
	// Unsafe are mistakes too, except in a stored policy: the expression can run, but could lead to a wrong grant.
	Unsafe []Issue
	// Reads has, under each variable's name, the fields of it that are read.
	Reads *Fields
	// Roles are the names that the expression looks for in a person's roles.
	Roles []Issue
}

// Checker types expressions against schemas. It serves one goroutine.
type Checker struct {
	env      *cel.Env
	provider *provider
	known    map[checked]*Analysis
}

type checked struct {
	expr  *Expr
	scope Scope
}

// NewChecker returns a Checker.
func NewChecker() *Checker {
	p := &provider{Provider: language().CELTypeProvider()}
	options := []cel.EnvOption{cel.CustomTypeProvider(p)}
	for _, name := range objectVariables {
		options = append(options, cel.Variable(name, types.NewObjectType(typeName(name))))
	}
	return &Checker{env: mustEnv(language().Extend(options...)), provider: p, known: map[checked]*Analysis{}}
}

// Check types e in scope. The result is shared between scopes that differ only in what e does not read.
func (c *Checker) Check(e *Expr, scope Scope) *Analysis {
	if !e.Reads(Data) {
		scope.Data = nil
	}
	if !e.Reads(Arguments) {
		scope.Arguments = nil
	}
	result := c.known[checked{e, scope}]
	if result == nil {
		result = c.analyse(e, scope)
		c.known[checked{e, scope}] = result
	}
	return result
}

func (c *Checker) analyse(e *Expr, scope Scope) *Analysis {
	roots := map[string]*schema.Shape{
		Subject: personShape(scope.Attributes), Data: scope.Data, Arguments: scope.Arguments, Context: scope.Context,
	}
	if scope.Actor {
		roots[Actor] = agentShape()
	}
	if scope.Approver {
		roots[Approver] = roots[Subject]
	}
	c.provider.objects = map[string]spot{}
	for _, name := range objectVariables {
		c.provider.objects[typeName(name)] = spot{text: name, path: []string{name}, shape: roots[name]}
	}

	parsed, _ := c.env.Parse(e.source) // It compiled. Checking changes the tree, so each check needs its own.
	e.constants.inline(parsed.NativeRep())
	loosen(parsed.NativeRep())
	typed, issues := c.env.Check(parsed)
	if issues.Err() != nil {
		return &Analysis{Mistakes: wordIssues(e.source, issues)}
	}
	a := analyser{tree: typed.NativeRep(), objects: c.provider.objects, Analysis: &Analysis{Reads: &Fields{}}}
	a.stake, a.origins = scope.Stake, map[int64]origin{}
	a.run()

	kind, want := typed.OutputType().Kind(), "a condition must be true or false"
	fits := kind == types.BoolKind
	if scope.Cost {
		fits, want = numeric(typed.OutputType()), "a cost must be a number"
	}
	if !fits && kind != types.DynKind {
		a.Mistakes = append(a.Mistakes, Issue{Message: want + ", and this is " + describe(typed.OutputType())})
	}
	return a.Analysis
}

// spot is a place in a variable. Its path leaves out list indexes, and has AnyKey for a key that is not fixed.
type spot struct {
	text  string
	path  []string
	shape *schema.Shape
	// inVolatile says that it is an item or a value of something volatile.
	inVolatile bool
}

func (s spot) volatile() bool { return s.inVolatile || s.shape.Is(schema.Volatile) }

func (s spot) field(name string) spot {
	return spot{schema.Join(s.text, name), append(slices.Clip(s.path), name), s.shape.Field(name), false}
}

func (s spot) items() spot { return spot{s.text + "[]", s.path, s.shape.Items, s.volatile()} }

func (s spot) values() spot {
	return spot{s.text + "[*]", append(slices.Clip(s.path), AnyKey), s.shape.Rest, s.volatile()}
}

// isMap reports whether an object's keys are data: it describes its values and declares no field.
func isMap(shape *schema.Shape) bool {
	return shape != nil && len(shape.Fields) == 0 && shape.Rest != nil
}

// provider shows CEL's type checker each object of a schema as a message type, named for its place.
type provider struct {
	types.Provider
	objects map[string]spot
}

// typeName has brackets so that no identifier resolves to it.
func typeName(text string) string { return "<" + text + ">" }

func (p *provider) FindStructType(name string) (*types.Type, bool) {
	if _, declared := p.objects[name]; declared {
		return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
	}
	return p.Provider.FindStructType(name)
}

// FindStructFieldType finds every field. The analyser reports the undeclared ones, with better words than CEL has.
func (p *provider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if object, declared := p.objects[name]; declared {
		return &types.FieldType{Type: p.typeOf(object.field(field), 0)}, true
	}
	return p.Provider.FindStructFieldType(name, field)
}

func (p *provider) typeOf(s spot, depth int) *types.Type {
	const deepest = 8 // Lists of lists can be recursive.
	if s.shape == nil || depth == deepest {
		return types.DynType
	}
	switch s.shape.Types &^ schema.Null {
	case schema.Bool:
		return types.BoolType
	case schema.Integer:
		return types.IntType
	case schema.Number:
		return types.DoubleType
	case schema.String:
		return types.StringType
	case schema.List:
		return types.NewListType(p.typeOf(s.items(), depth+1))
	case schema.Object:
		if isMap(s.shape) {
			return types.NewMapType(types.StringType, p.typeOf(s.values(), depth+1))
		}
		p.objects[typeName(s.text)] = s
		return types.NewObjectType(typeName(s.text))
	default:
		return types.DynType
	}
}

func numeric(t *types.Type) bool {
	return t.Kind() == types.IntKind || t.Kind() == types.UintKind || t.Kind() == types.DoubleKind
}

func keyed(t *types.Type) bool { return t.Kind() == types.MapKind || t.Kind() == types.StructKind }

func open(t *types.Type) bool {
	return t.Kind() == types.DynKind || t.Kind() == types.TypeParamKind || t.Kind() == types.NullTypeKind
}

// canEqual reports whether values of two types can ever be equal.
func canEqual(a, b *types.Type) bool {
	switch {
	case (a.Kind() == types.OpaqueKind) != (b.Kind() == types.OpaqueKind):
		return false // No value of a request is an optional, and an empty optional is not null.
	case open(a) || open(b), numeric(a) && numeric(b), keyed(a) && keyed(b):
		return true
	case a.Kind() != b.Kind():
		return false
	case a.Kind() == types.ListKind || a.Kind() == types.OpaqueKind:
		return slices.EqualFunc(a.Parameters(), b.Parameters(), canEqual)
	}
	return true
}

func describe(t *types.Type) string {
	switch {
	case numeric(t):
		return "a number"
	case t.TypeName() == ext.IPType.TypeName():
		return "an IP address"
	case t.TypeName() == ext.CIDRType.TypeName():
		return "a network"
	case keyed(t):
		return "an object"
	case t.Kind() == types.ListKind:
		return "a list"
	case t.Kind() == types.OpaqueKind:
		return "an optional value (use orValue)"
	case t.Kind() == types.TimestampKind:
		return "a timestamp"
	case t.Kind() == types.DurationKind:
		return "a duration"
	case t.Kind() == types.NullTypeKind:
		return "null"
	case open(t):
		return "a plain value"
	}
	return "a " + t.TypeName()
}

// start returns the offset of the first character of x.
func start(tree *ast.AST, x ast.Expr) int {
	for x.Kind() == ast.SelectKind {
		x = x.AsSelect().Operand()
	}
	span, _ := tree.SourceInfo().GetOffsetRange(x.ID())
	return int(span.Start)
}
