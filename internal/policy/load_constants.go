package policy

import (
	"math"
	"regexp"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

var constantName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (l *loader) constants(fields []yamldoc.Field) {
	l.policy.constants = condition.Constants{}
	for _, f := range fields {
		if !constantName.MatchString(f.Name) {
			l.Errorf(f.Pos, "a condition could not spell the constant %q; use letters, digits and _, and start with a letter", f.Name)
		}
		l.checkConstant(f.Value)
		l.policy.constants[f.Name] = f.Value
	}
}

func (l *loader) checkConstant(n *yamldoc.Node) {
	switch {
	case n.Kind == yamldoc.Null:
		l.Errorf(n.Pos, "a constant needs a value here; write [] for an empty list")
	case n.Kind == yamldoc.Number && math.Abs(n.Number) >= 1<<53:
		l.Errorf(n.Pos, "a number beyond ±(2^53 − 1) cannot be compared exactly; put it in quotes if it is an id")
	}
	for _, item := range n.Items {
		l.checkConstant(item)
	}
	for _, f := range n.Fields {
		l.checkConstant(f.Value)
	}
}
