package upstream

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/condition/typed"
)

// costLimit bounds one expression's work, in CEL's units.
const costLimit = 200_000

var language = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("arguments", cel.MapType(cel.StringType, cel.DynType)),
		cel.OptionalTypes(), ext.Strings(), cel.CrossTypeNumericComparisons(true), cel.ASTValidators(cel.ValidateRegexLiterals()),
		typed.Library())
})

// CheckData says what is wrong with source as one field of Mapping.Data.
func CheckData(source string) error {
	_, err := compile(source, &condition.Fields{})
	return err
}

// compile adds the arguments that source reads to reads.
func compile(source string, reads *condition.Fields) (cel.Program, error) {
	env, err := language()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%s; expected CEL such as arguments.postId, or '\"acme\"' for fixed text", issues.Errors()[0].Message)
	}
	for _, x := range ast.MatchDescendants(ast.NavigateAST(tree.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		if strings.TrimPrefix(x.AsIdent(), ".") == condition.Arguments {
			reads.At(pathFrom(x)...).Whole = true
		}
	}
	return env.Program(tree, cel.CostLimit(costLimit))
}

// pathFrom returns the fields that are selected from x by name, one from another.
func pathFrom(x ast.NavigableExpr) (path []string) {
	for parent, ok := x.Parent(); ok; parent, ok = x.Parent() {
		name, named := parent.AsSelect().FieldName(), parent.Kind() == ast.SelectKind
		switch call := parent.AsCall(); call.FunctionName() {
		case operators.Index, operators.OptIndex, operators.OptSelect:
			key, isText := call.Args()[1].AsLiteral().(types.String)
			name, named = string(key), isText
		}
		if !named {
			break
		}
		path, x = append(path, name), parent
	}
	return path
}

// Instance builds a decision's data from its arguments.
type Instance struct {
	// Reads has the arguments that its expressions read.
	Reads *condition.Fields

	names, sources []string
	programs       []cel.Program
}

// newInstance returns nil when there are no fields.
func newInstance(sources map[string]string) (*Instance, error) {
	if len(sources) == 0 {
		return nil, nil
	}
	in := &Instance{Reads: &condition.Fields{}, names: slices.Sorted(maps.Keys(sources))}
	for _, name := range in.names {
		program, err := compile(sources[name], in.Reads)
		if err != nil {
			return nil, fmt.Errorf("data.%s: %w", name, err)
		}
		in.sources, in.programs = append(in.sources, sources[name]), append(in.programs, program)
	}
	return in, nil
}

// Build returns the data. A field whose value is an empty optional is left out. Its error is fit for the caller.
func (in *Instance) Build(arguments map[string]any) (*structpb.Struct, error) {
	vars := map[string]any{condition.Arguments: arguments}
	data := &structpb.Struct{Fields: make(map[string]*structpb.Value, len(in.names))}
	for i, name := range in.names {
		out, _, err := in.programs[i].Eval(vars)
		if optional, ok := out.(*types.Optional); ok && !optional.HasValue() {
			continue
		}
		var native any
		if err == nil {
			native, err = out.ConvertToNative(reflect.TypeFor[*structpb.Value]())
		}
		value, ok := native.(*structpb.Value)
		if err != nil || !ok {
			// CEL's own error may quote an argument.
			return nil, fmt.Errorf("arguments must give the instance's %s, as %s", name, in.sources[i])
		}
		data.Fields[name] = value
	}
	return data, nil
}
