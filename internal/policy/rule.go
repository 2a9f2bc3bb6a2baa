package policy

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// Effect is what a rule does, as a policy spells it.
type Effect string

// The effects. Only Allow gives anything.
const (
	Allow           Effect = "allow"
	Deny            Effect = "deny"
	RequireApproval Effect = "require_approval"
	Limit           Effect = "limit"
)

// Rule is one rule of a policy.
type Rule struct {
	ID      string
	Effect  Effect
	Message string
	Pos     yamldoc.Pos
	// Order is its place in Policy.Rules.
	Order int
	// Fingerprint is a hash of its meaning.
	Fingerprint string
	// Actors is nil for a rule that does not look at agents.
	Actors Actors
	// When is nil for a rule with no condition.
	When *condition.Expr

	// Approvers and TTL are those of an approval rule, and Budget that of a limit rule.
	Approvers *Approvers
	TTL       time.Duration
	Budget    *Budget

	// covers is kept only while the policy loads.
	covers *PermissionSet
	// roles is sorted, and nil for a rule that selects every subject.
	roles []roleID
}

// Actors is the agents that a rule lists.
type Actors map[string]bool

// AnyActor stands for every agent.
const AnyActor = "*"

// Lists reports whether the agent is among them.
func (a Actors) Lists(id string) bool { return a[AnyActor] || a[id] }

// Selects reports whether the rule's roles match a subject who holds these.
func (r *Rule) Selects(held *Roles) bool { return r.roles == nil || held.hasAny(r.roles) }

// Approvers says who may approve. An approval keeps a copy, in this JSON form.
type Approvers struct {
	Roles    []string `json:"roles,omitempty"`
	Subjects []string `json:"subjects,omitempty"`
	// When is the Inlined text of a condition.
	When   string `json:"when,omitempty"`
	Self   bool   `json:"self,omitzero"`
	Quorum int    `json:"quorum"`
}

// Budget is what a limit rule counts.
type Budget struct {
	Max Amount
	// Cost is nil for a cost of 1.
	Cost *condition.Expr
	// Per is sorted.
	Per []Dimension
	// Window is how long a charge counts. It is zero for a calendar budget, which has Resets and Timezone instead.
	Window     time.Duration
	Resets     Period
	Timezone   *time.Location
	Adjustable bool
	// Sensitive says that the cost is worked out from a sensitive value, and so could give it away.
	Sensitive bool
}

// Period is a unit of the calendar.
type Period string

// The periods. A week starts on Monday.
const (
	Day   Period = "day"
	Week  Period = "week"
	Month Period = "month"
)

// Dimension is something that has a counter for each of its values.
type Dimension string

// The dimensions.
const (
	PerActor      Dimension = "actor"
	PerInstance   Dimension = "instance"
	PerPermission Dimension = "permission"
	PerSubject    Dimension = "subject"
	PerTenant     Dimension = "tenant"
)

// Amount is a cost or a budget, in millionths.
type Amount int64

const (
	amountScale = 1e6
	maxBudget   = 1e12
)

// AmountOf rounds a number that is not negative. One too small to show counts as the least amount, so that it is not
// free, and one above every budget as twice the largest.
func AmountOf(n float64) Amount {
	whole, fraction := math.Modf(min(n, 2*maxBudget))
	amount := Amount(whole)*amountScale + Amount(math.Round(fraction*amountScale))
	if amount == 0 && n > 0 {
		return 1
	}
	return amount
}

// Float returns the amount as a policy would write it.
func (a Amount) Float() float64 { return float64(a) / amountScale }

// RuleList is the rules of one effect that cover one permission.
type RuleList struct {
	// All is in policy order.
	All []*Rule
	// byRole is set for a long list.
	byRole func() map[roleID][]*Rule
}

const (
	longList = 16
	// everyone is the key in byRole of the rules with no roles.
	everyone roleID = -1
)

func (l *RuleList) add(r *Rule) {
	if l.All = append(l.All, r); len(l.All) != longList {
		return
	}
	l.byRole = sync.OnceValue(func() map[roleID][]*Rule {
		index := map[roleID][]*Rule{}
		for _, r := range l.All {
			for _, role := range r.roles {
				index[role] = append(index[role], r)
			}
			if r.roles == nil {
				index[everyone] = append(index[everyone], r)
			}
		}
		return index
	})
}

// For returns, in policy order, the rules whose roles match a subject who holds these. It uses the room in buffer.
func (l *RuleList) For(held *Roles, buffer []*Rule) []*Rule {
	rules := buffer[:0]
	if l.byRole == nil || len(held.ids) >= len(l.All) {
		for _, r := range l.All {
			if r.Selects(held) {
				rules = append(rules, r)
			}
		}
		return rules
	}
	index := l.byRole()
	rules = append(rules, index[everyone]...)
	for _, role := range held.ids {
		rules = append(rules, index[role]...)
	}
	slices.SortFunc(rules, InOrder)
	return slices.Compact(rules)
}

// InOrder compares rules by their place in the policy.
func InOrder(a, b *Rule) int { return a.Order - b.Order }

// Rules returns every rule that covers the permission, in policy order.
func (p *Permission) Rules() (rules []*Rule) {
	for _, effect := range effects {
		rules = append(rules, p.list(Effect(effect)).All...)
	}
	slices.SortFunc(rules, InOrder)
	return rules
}

// list returns the permission's rules of one effect, or nil if there is no such effect.
func (p *Permission) list(effect Effect) *RuleList {
	//exhaustive:enforce
	switch effect {
	case Allow:
		return &p.Allow
	case Deny:
		return &p.Deny
	case RequireApproval:
		return &p.Approval
	case Limit:
		return &p.Limit
	}
	return nil
}

// SetRules replaces the rules of a variant that was given to Policy.WithOnly. Allow rules are tried in the order given.
func (p *Permission) SetRules(rules []*Rule) {
	p.Allow, p.Deny, p.Approval, p.Limit = RuleList{}, RuleList{}, RuleList{}, RuleList{}
	for _, rule := range rules {
		list := p.list(rule.Effect)
		list.All = append(list.All, rule)
	}
}
