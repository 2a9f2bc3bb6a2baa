package policy

import (
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
)

// lint points out permissions that nobody holds and rules that never have a say.
func (l *loader) lint() {
	p := l.policy
	barred := map[*Permission]bool{}
	for _, permission := range p.Permissions {
		barred[permission] = slices.ContainsFunc(permission.Deny.All, func(r *Rule) bool {
			return r.roles == nil && r.Actors == nil && r.When == nil
		})
		if len(permission.Allow.All) == 0 {
			l.warnings.Errorf(permission.pos, "nobody holds %s; add an allow rule, or remove the action", permission.Name)
		}
	}
	for _, r := range p.Rules {
		// A condition that is just false, or that a constant decides, is a rule that its author has switched off.
		if r.Effect != Allow && neverHolds(r.When) && r.When.Text != "false" && !strings.Contains(r.When.Text, "constants.") {
			l.unsafe.Errorf(r.Pos, "the rule %q can never apply: its condition is always false; "+
				"correct it, or write when: \"false\" to switch the rule off", r.ID)
		} else if why := p.dead(r, barred); why != "" {
			l.warnings.Errorf(r.Pos, "the rule %q can never apply: %s", r.ID, why)
		}
	}
}

// dead says why a rule can never decide anything, if that can be told.
func (p *Policy) dead(r *Rule, barred map[*Permission]bool) string {
	members := p.members(r.covers)
	none := func(test func(*Permission) bool) bool { return !slices.ContainsFunc(members, test) }
	withinReach := func(permission *Permission) bool {
		for id := range r.Actors {
			if ceiling := p.Actor(id).Ceiling; id == AnyActor || ceiling == nil || ceiling.Has(permission) {
				return true
			}
		}
		return r.Actors == nil
	}
	switch {
	case neverHolds(r.When):
		return "its condition is always false"
	case none(func(permission *Permission) bool { return len(permission.Allow.All) > 0 }):
		return "no allow rule gives any of its permissions"
	case r.Effect != Deny && none(func(permission *Permission) bool { return !barred[permission] }):
		return "a deny rule with no condition covers all of its permissions"
	case none(withinReach):
		return "its permissions are above the ceilings of its actors"
	}
	return ""
}

func neverHolds(when *condition.Expr) bool {
	variables := []string{condition.Subject, condition.Actor, condition.Data, condition.Arguments, condition.Context, condition.Now}
	if slices.ContainsFunc(variables, when.Reads) {
		return false
	}
	holds, err := when.Holds(&condition.Vars{})
	return err == nil && !holds
}
