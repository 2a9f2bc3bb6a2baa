package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// site is where an expression stands.
type site struct {
	permissions           []*Permission
	actor, approver, cost bool
	// stake is what it does to the caller when the expression is true.
	stake condition.Stake
}

type compiled struct {
	expr   *condition.Expr
	issues []condition.Issue
}

// expression compiles the text at n, and checks it against the schemas of each permission that it will meet.
func (l *loader) expression(n *yamldoc.Node, site site) *condition.Expr {
	text := l.String(n)
	if text == "" {
		return nil
	}
	c, known := l.compiled[text]
	if !known {
		c.expr, c.issues = l.policy.constants.Compile(text)
		l.compiled[text] = c
	}
	if c.expr == nil {
		for _, issue := range c.issues {
			l.Errorf(n.At(issue.Offset), "%s", issue.Message)
		}
		return nil
	}
	if n.Folded && c.expr.HasComment() {
		l.Errorf(n.Pos, "YAML joins the lines of this text, so its // comment would hide all that follows; "+
			"write it in a block that starts with |, or remove the comment")
	}
	l.policy.conditions[c.expr.Inlined] = c.expr

	analysed, said := map[*condition.Analysis]bool{}, map[condition.Issue]bool{}
	say := func(to *yamldoc.Report, issues []condition.Issue, prefix string) {
		for _, issue := range issues {
			if !said[issue] {
				said[issue] = true
				to.Errorf(n.At(issue.Offset), "%s%s", prefix, issue.Message)
			}
		}
	}
	for _, permission := range site.permissions {
		a := l.checker.Check(c.expr, l.scope(permission, site))
		permission.Resource.reads.Merge(a.Reads)
		if a.Reads != nil && a.Reads.Below[condition.Arguments] != nil {
			permission.ArgumentsRead = cmp.Or(permission.ArgumentsRead, &condition.Fields{})
			permission.ArgumentsRead.Merge(a.Reads.Below[condition.Arguments])
		}
		if analysed[a] {
			continue
		}
		analysed[a] = true
		prefix := ""
		if len(site.permissions) > 1 && (c.expr.Reads(condition.Data) || c.expr.Reads(condition.Arguments)) {
			prefix = "for " + permission.Name + ": "
		}
		say(&l.Report, a.Mistakes, prefix)
		say(&l.unsafe, a.Unsafe, prefix)
		say(&l.warnings, a.Warnings, "")
		say(&l.Report, l.unknownRoles(a.Roles), "")
	}
	return c.expr
}

func (l *loader) readsSensitive(e *condition.Expr, site site) bool {
	return e != nil && slices.ContainsFunc(site.permissions, func(p *Permission) bool {
		scope := l.scope(p, site)
		subject := &schema.Shape{Fields: map[string]*schema.Shape{"attributes": scope.Attributes}, Within: scope.Attributes.Within}
		return reachesSensitive(l.checker.Check(e, scope).Reads, &schema.Shape{Fields: map[string]*schema.Shape{
			condition.Data: scope.Data, condition.Arguments: scope.Arguments, condition.Context: scope.Context, condition.Subject: subject,
		}})
	})
}

func reachesSensitive(reads *condition.Fields, shape *schema.Shape) bool {
	if reads == nil || shape == nil {
		return false
	}
	for hops := 0; shape.Items != nil && !shape.Is(schema.Sensitive) && hops < 8; hops++ {
		shape = shape.Items
	}
	for name, below := range reads.Below {
		if reachesSensitive(below, shape.Field(name)) {
			return true
		}
	}
	return shape.Is(schema.Sensitive) || reads.Whole && shape.Holds(schema.Sensitive)
}

func (l *loader) scope(p *Permission, site site) condition.Scope {
	scope := condition.Scope{
		Arguments: p.Arguments.Shape, Context: l.policy.Context.Shape, Attributes: l.policy.Attributes.Shape,
		Actor: site.actor, Approver: site.approver, Cost: site.cost, Stake: site.stake,
	}
	if !p.Collection {
		scope.Data = p.Resource.Shape
	}
	return scope
}

// unknownRoles finds the roles that a condition looks for and that nobody can hold.
func (l *loader) unknownRoles(named []condition.Issue) []condition.Issue {
	var issues []condition.Issue
	for _, role := range named {
		if _, declared := l.policy.roles.ids[role.Message]; !declared {
			fix := l.suggest(role.Message, maps.Keys(l.policy.roles.ids))
			issues = append(issues, condition.Issue{Offset: role.Offset, Message: "unknown role \"" + role.Message + "\"" + fix})
		}
	}
	return issues
}
