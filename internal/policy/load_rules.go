package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

const (
	defaultTTL = time.Hour
	maxQuorum  = 100
)

var (
	effects    = []string{string(Allow), string(Deny), string(RequireApproval), string(Limit)}
	dimensions = []string{string(PerSubject), string(PerActor), string(PerTenant), string(PerPermission), string(PerInstance)}
	// keysOf has the keys that belong to one effect.
	keysOf = map[string]Effect{
		"approvers": RequireApproval, "ttl": RequireApproval,
		"max": Limit, "cost": Limit, "per": Limit, "window": Limit, "resets": Limit, "timezone": Limit, "adjustable": Limit,
	}
	ruleKeys = append(strings.Fields("id effect permissions roles actors when message"), slices.Sorted(maps.Keys(keysOf))...)
)

func (l *loader) rules(documents []*yamldoc.Node) {
	p := l.policy
	p.rules = map[string]*Rule{}
	for _, doc := range documents {
		for _, item := range l.List(doc.Get("rules")) {
			r := l.rule(item)
			if first := p.rules[r.ID]; first != nil && r.ID != "" {
				l.Errorf(item.Get("id").Pos, "the rule id %q is already used at %s; give each rule its own", r.ID, first.Pos)
				continue
			}
			r.Order, r.Fingerprint = len(p.Rules), p.fingerprint(r)
			p.rules[r.ID], p.Rules = r, append(p.Rules, r)
		}
	}
}

func (l *loader) rule(item *yamldoc.Node) *Rule {
	n := l.Keys(item, "a rule", ruleKeys...)
	l.Require(item, "a rule", "id", "effect", "permissions")
	r := &Rule{
		ID: l.String(n.Get("id")), Effect: Effect(l.String(n.Get("effect"))), Message: l.String(n.Get("message")), Pos: item.Pos,
		covers: l.permissionSet(l.filled(n.Get("permissions"), "permissions", "name at least one")),
		roles:  l.roleIDs(l.filled(n.Get("roles"), "roles", "name at least one, or remove the key to select every subject")),
	}
	known := slices.Contains(effects, string(r.Effect))
	if !known && r.Effect != "" {
		l.Errorf(n.Get("effect").Pos, "unknown effect %q%s", r.Effect, yamldoc.Suggest(string(r.Effect), effects))
	}
	for _, f := range n.Fields {
		if owner := keysOf[f.Name]; known && owner != "" && owner != r.Effect {
			l.Errorf(f.Pos, "%q belongs in a rule with effect: %s; put it in a rule of its own", f.Name, owner)
		}
	}
	if actors := n.Get("actors"); actors != nil {
		l.ruleActors(r, actors)
	}

	site := site{permissions: l.policy.members(r.covers), actor: item.Get("actors") != nil, stake: condition.Hurts}
	if r.Effect == Allow {
		site.stake = condition.Helps
	}
	r.When = l.expression(n.Get("when"), site)
	switch r.Effect {
	case RequireApproval:
		l.Require(item, "an approval rule", "approvers")
		r.Approvers, r.TTL = l.approvers(n.Get("approvers"), site), cmp.Or(l.Duration(n.Get("ttl")), defaultTTL)
	case Limit:
		l.Require(item, "a limit rule", "max")
		r.Budget = l.budget(n, site)
		l.budgetPeriod(r.Budget, item, n)
	}
	for _, permission := range site.permissions {
		if known {
			permission.list(r.Effect).add(r)
		}
	}
	return r
}

func (l *loader) ruleActors(r *Rule, n *yamldoc.Node) {
	r.Actors = Actors{}
	if r.Effect == Allow {
		l.Errorf(n.Pos, "an allow rule cannot have \"actors\", as an agent never gets more than its user; "+
			"narrow agents with a ceiling or a deny rule")
	}
	for _, item := range l.filled(n, "actors", `name at least one, or write ["*"] for any agent`) {
		l.checkActor(item.Pos, item.Text)
		r.Actors[item.Text] = true
		if l.policy.actors[item.Text] != nil || item.Text == AnyActor {
			continue
		}
		// Agents need not be declared, so only a near miss is a mistake.
		if fix := l.suggest(item.Text, maps.Keys(l.policy.actors)); strings.Contains(fix, "did you mean") {
			l.unsafe.Errorf(item.Pos, "no actor %q is declared%s If it is another agent, add %[1]q: {} under actors", item.Text, fix)
		}
	}
}

func (l *loader) approvers(at *yamldoc.Node, site site) *Approvers {
	if at == nil {
		return &Approvers{}
	}
	mistakes := l.Count()
	n := l.Keys(at, "approvers", "roles", "subjects", "when", "quorum", "self")
	roles := l.filled(n.Get("roles"), "roles", "name at least one, or remove the key")
	l.roleIDs(roles)
	subjects := l.filled(n.Get("subjects"), "subjects", "name at least one, or remove the key")
	for _, item := range subjects {
		l.checkPerson(item.Pos, item.Text)
	}
	a := &Approvers{
		Roles: sortedTexts(roles), Subjects: sortedTexts(subjects),
		Self: l.Bool(n.Get("self")), Quorum: cmp.Or(l.Int(n.Get("quorum"), 1, maxQuorum), 1),
	}
	site.approver, site.stake = true, condition.Helps
	if when := l.expression(n.Get("when"), site); when != nil {
		a.When = when.Inlined
		// An approval stores this text, and a later policy has to compile it.
		if _, issues := condition.Compile(a.When); issues != nil {
			l.Errorf(n.Get("when").Pos, "with its constants written out, this condition cannot be kept in an approval: %s", issues[0].Message)
		}
	}
	if l.Count() > mistakes || a.Roles != nil {
		return a
	}
	people := len(a.Subjects)
	if people == 0 && a.When != "" {
		return a
	}
	if people == 0 && !a.Self {
		l.Errorf(at.Pos, "these approvers name nobody; give roles, subjects, when or self: true")
	} else if a.Quorum > max(people, 1) {
		l.Errorf(n.Get("quorum").Pos, "a quorum of %d can never be reached by %d; name more approvers", a.Quorum, max(people, 1))
	}
	return a
}

func (l *loader) budget(n *yamldoc.Node, site site) *Budget {
	site.cost, site.stake = true, condition.Either
	b := &Budget{Cost: l.expression(n.Get("cost"), site), Adjustable: l.Bool(n.Get("adjustable"))}
	b.Sensitive = l.readsSensitive(b.Cost, site)
	if most, ok := l.Number(n.Get("max")); ok && !(most >= 0 && most <= maxBudget) {
		l.Errorf(n.Get("max").Pos, "max must be from 0 to %.0f; count in a larger unit", maxBudget)
	} else {
		b.Max = AmountOf(most)
	}
	for _, item := range l.names(n.Get("per")) {
		if !slices.Contains(dimensions, item.Text) {
			l.Errorf(item.Pos, "a limit cannot be counted per %q%s", item.Text, yamldoc.Suggest(item.Text, dimensions))
		}
		b.Per = append(b.Per, Dimension(item.Text))
	}
	slices.Sort(b.Per)
	b.Per = slices.Compact(b.Per)
	return b
}
