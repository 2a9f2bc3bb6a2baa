package condition

import (
	"errors"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"github.com/agentpdp/agentpdp/internal/policy/condition/typed"
)

const (
	// costBudget is what one evaluation may spend. A unit is about one operation, one item, or bytesPerUnit of text.
	costBudget   = 1_000_000
	bytesPerUnit = 16
	// searchedBytesPerUnit is for contains, which runs at the speed of memory and makes no copy.
	searchedBytesPerUnit = 128
	// Parsing a path, a URL or a command line costs parseUnits for each operand, and parseFactor times as much as copying it.
	parseUnits, parseFactor = 5, 8
)

var errTooCostly = errors.New("it ran past the cost budget")

// programOptions bounds an expression's work. Without a loop each operation runs once and is linear in its operands, or
// is one of the products below, so the count, which would double the time of a simple condition, is not kept.
func programOptions(env *cel.Env, loops bool) []cel.ProgramOption {
	options := []cel.ProgramOption{
		cel.EvalOptions(cel.OptOptimize),
		cel.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
			return guardProduct(env, step)
		}),
	}
	if loops {
		options = append(options, cel.CostTracking(callCosts{}), cel.CostLimit(costBudget), ownPrices(env))
	}
	return options
}

// ownPrices has callCosts price the functions for which CEL's extensions charge far more than their work: a unit for each
// byte of a text that is copied, and one for each pair of items in lists that are indexed here.
func ownPrices(env *cel.Env) cel.ProgramOption {
	var trackers []cost.TrackerOption
	declared := env.Functions()
	for _, name := range []string{"lowerAscii", "upperAscii", "trim", "substring", "sets.contains", "sets.intersects", "sets.equivalent",
		"regex.extract", "regex.extractAll", "regex.replace", "isIP"} {
		for _, overload := range declared[name].OverloadDecls() {
			trackers = append(trackers, cost.OverloadTracker(overload.ID(), func(args []ref.Val, result ref.Val) *uint64 {
				return callCosts{}.CallCost(name, "", args, result)
			}))
		}
	}
	return cel.CostTrackerOptions(trackers...)
}

// callCosts prices calls by name. CEL prices them by overload, which is not known for values without a static type.
type callCosts struct{}

func (callCosts) CallCost(function, _ string, args []ref.Val, _ ref.Val) *uint64 {
	cost := 1
	switch last := len(args) - 1; {
	case products[function] != nil:
		cost += products[function](args)
	case function == operators.In && (args[1].Type() == types.MapType || isIndexed(args[1], args[0])):
		cost += weight(args[0])
	case function == "contains" && args[0].Type() == types.StringType:
		cost += length(args[0])/searchedBytesPerUnit + weight(args[1])
	case typed.Parses(function):
		for _, arg := range args {
			cost += parseUnits + weight(arg)*parseFactor
		}
	case function == "startsWith", function == "endsWith":
		cost += min(weight(args[0]), weight(args[1]))
	case function == "size" && args[0].Type() != types.StringType, function == "dyn", function == withNullsCall:
	case function == operators.Add:
		cost += weight(args[last]) // Only a loop's result, which grows in place, and other literal lists are added this way.
	default:
		for _, arg := range args {
			cost += weight(arg)
		}
	}
	units := uint64(cost)
	return &units
}

// weight is the cost of going over all of a value once. It stops counting past the budget.
func weight(value ref.Val) int {
	switch v := value.(type) {
	case types.String:
		return len(v) / bytesPerUnit
	case types.Bytes:
		return len(v) / bytesPerUnit
	case *typed.Value:
		return v.Len() / bytesPerUnit
	case *types.Optional:
		if v.HasValue() {
			return weight(v.GetValue())
		}
	case traits.Iterable:
		total := 0
		mapper, isMap := v.(traits.Mapper)
		for it := v.Iterator(); total <= costBudget && it.HasNext() == types.True; {
			item := it.Next()
			if total += 1 + weight(item); isMap {
				total += weight(mapper.Get(item))
			}
		}
		return total
	}
	return 0
}

func length(value ref.Val) int {
	if text, ok := value.(types.String); ok {
		return len(text)
	}
	if sized, ok := value.(traits.Sizer); ok {
		size, _ := sized.Size().(types.Int)
		return int(size)
	}
	return 0
}

// products are the functions whose work is one operand times another, with that work.
var products = map[string]func(args []ref.Val) int{
	"sets.contains": lookups, "sets.intersects": lookups, "sets.equivalent": lookups, "distinct": pairs,
	"indexOf": search, "lastIndexOf": search, "matches": search,
	"regex.extract": search, "regex.extractAll": searchAll, "regex.replace": searchAll,
	"replace": func(args []ref.Val) int { return length(args[0]) * (1 + length(args[2])) / bytesPerUnit },
	"join": func(args []ref.Val) int {
		total := weight(args[0])
		for _, separator := range args[1:] {
			total += length(args[0]) * length(separator) / bytesPerUnit
		}
		return total
	},
}

func pairs(args []ref.Val) int { return length(args[0]) * weight(args[len(args)-1]) }

// lookups is the work of looking for the items of one list in another. Either may be the one that is gone through.
func lookups(args []ref.Val) int {
	_, first := args[0].(*indexedList)
	_, second := args[1].(*indexedList)
	if first && second {
		return weight(args[0]) + weight(args[1])
	}
	return pairs(args)
}

func search(args []ref.Val) int { return length(args[0]) * (1 + length(args[1])/4) / bytesPerUnit }

// searchAll is the work of finding every match, and of writing the replacement for each if there is one.
func searchAll(args []ref.Val) int {
	text, _ := args[0].(types.String)
	pattern, _ := args[1].(types.String)
	perByte := 1 + len(pattern)/4
	work := search(args)
	if work <= costBudget {
		work = bytesScanned(string(text), string(pattern), costBudget*bytesPerUnit/perByte) * perByte / bytesPerUnit
	}
	if len(args) > 2 {
		work += length(args[0]) * (1 + length(args[2])) / bytesPerUnit
	}
	return work
}

// guardProduct refuses a product before it runs. CEL would count it afterwards, which can be minutes or gigabytes late.
func guardProduct(env *cel.Env, step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok || products[call.Function()] == nil {
		return step, nil
	}
	bindings, err := env.Functions()[call.Function()].Bindings()
	if err != nil {
		return nil, err
	}
	// The binding under the function's own name picks the overload.
	i := slices.IndexFunc(bindings, func(b *functions.Overload) bool { return b.Operator == call.Function() })
	if i < 0 {
		return nil, errors.New("no implementation of " + call.Function())
	}
	work, binding := products[call.Function()], bindings[i]
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		switch {
		case work(args) > costBudget:
			return types.WrapErr(errTooCostly)
		case strings.HasPrefix(call.Function(), "sets.") && shareANull(args):
			return types.WrapErr(errNullItem)
		case binding.OperandTrait != 0 && !args[0].Type().HasTrait(binding.OperandTrait):
			return types.NoSuchOverloadErr()
		case len(args) == 1 && binding.Unary != nil:
			return binding.Unary(args[0])
		case len(args) == 2 && binding.Binary != nil:
			return binding.Binary(args[0], args[1])
		}
		return binding.Function(args...)
	}), nil
}
