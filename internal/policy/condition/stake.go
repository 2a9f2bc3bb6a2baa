package condition

import (
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// Stake says what it does to the caller when a condition, or a test within one, is true.
type Stake int8

const (
	// Helps is the stake of an allow rule and of approvers.when.
	Helps Stake = 1
	// Hurts is the stake of a deny, approval or limit rule.
	Hurts Stake = -1
	// Either is for a test that may help or hurt, such as one in a cost. It must be safe both ways.
	Either Stake = 0
)

// stakeOf follows the value of the test x up to the whole condition.
func (a *analyser) stakeOf(x ast.NavigableExpr) Stake {
	parent, ok := x.Parent()
	if !ok {
		return a.stake
	}
	if parent.Kind() == ast.ComprehensionKind {
		// The step of exists() or all() is an || or an &&, and the body of cel.bind() is its result.
		loop := parent.AsComprehension()
		step := loop.LoopStep().AsCall().FunctionName()
		if loop.Result().ID() == x.ID() || loop.LoopStep().ID() == x.ID() && (step == operators.LogicalOr || step == operators.LogicalAnd) {
			return a.stakeOf(parent)
		}
		return Either
	}
	switch name, args := parent.AsCall().FunctionName(), parent.AsCall().Args(); name {
	case operators.LogicalNot:
		return -a.stakeOf(parent)
	case operators.LogicalAnd, operators.LogicalOr, "optional.of", "orValue", "value", "dyn":
		return a.stakeOf(parent)
	case operators.Conditional:
		if args[0].ID() != x.ID() {
			return a.stakeOf(parent)
		}
	case internalPrefix + operators.Equals, internalPrefix + operators.NotEquals:
		for _, arg := range args {
			if constant, ok := arg.AsLiteral().(types.Bool); ok && bool(constant) == (name == internalPrefix+operators.Equals) {
				return a.stakeOf(parent)
			} else if ok {
				return -a.stakeOf(parent)
			}
		}
	}
	return Either
}

// stakeOfMatch is the stake of a match between the operands of the test x.
func (a *analyser) stakeOfMatch(x ast.NavigableExpr) Stake {
	if x.AsCall().FunctionName() == internalPrefix+operators.NotEquals {
		return -a.stakeOf(x)
	}
	return a.stakeOf(x)
}

// reporter records a finding at an expression.
type reporter func(x ast.Expr, format string, args ...any)

// missedMatch returns how to report that a comparison can miss values which its author takes to be equal. That is a
// warning where it can only deny, and a mistake anywhere else.
func (a *analyser) missedMatch(comparison ast.NavigableExpr) reporter {
	if a.stakeOfMatch(comparison) == Helps {
		return a.warn
	}
	return a.refuse
}
