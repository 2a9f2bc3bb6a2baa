package replay

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// plan holds what is the same for all records of one permission that an old policy decided and a candidate replays.
type plan struct {
	old, candidate *policy.Policy
	// oldPermission is nil if the old policy lacked the permission, and permission is nil if the candidate does.
	oldPermission, permission *policy.Permission
	keeps                     [objects]*policy.Keep
	schemas                   [objects]schemaPlan
	rules                     []rulePlan
	// sameID and sameTenant say that both policies find an instance's id and tenant in the same fields.
	sameID, sameTenant bool
	// same says that the permission and its rules are unchanged, apart from the roles that the rules name.
	same bool
	// variant is the plan's own copy of the candidate, which evaluate adjusts to each record.
	variant *policy.Policy
}

type rulePlan struct {
	*policy.Rule
	when, cost []need
	// old is the old policy's rule of this id, if that gives the same result for the same people.
	old *policy.Rule
}

func newPlan(old, candidate *policy.Policy, name string, checker *condition.Checker) *plan {
	was, is := old.Permission(name), candidate.Permission(name)
	p := &plan{old: old, candidate: candidate, oldPermission: was, permission: is}
	if is == nil {
		return p
	}
	permission, resource := *is, *is.Resource
	permission.Resource, resource.Permissions = &resource, nil // With no other permissions, no alternatives are worked out.
	p.variant = candidate.WithOnly(&permission)

	oldSchemas := [objects]*schema.Schema{inContext: old.Context, inAttributes: old.Attributes}
	var oldRules []*policy.Rule
	if was != nil {
		kept := was.Kept()
		p.keeps, oldRules = [objects]*policy.Keep{kept.Data, kept.Arguments, kept.Context, kept.Attributes}, was.Rules()
		oldSchemas[inArguments] = was.Arguments
		if !was.Collection {
			oldSchemas[inData] = was.Resource.Schema
		}
		p.sameID = was.Collection == is.Collection && was.Resource.IDField == is.Resource.IDField
		p.sameTenant = p.sameID && was.Resource.TenantField == is.Resource.TenantField && was.Resource.IntegerTenant == is.Resource.IntegerTenant
	}
	for i, s := range [objects]*schema.Schema{is.Resource.Schema, is.Arguments, candidate.Context, candidate.Attributes} {
		p.schemas[i] = planSchema(i, oldSchemas[i], s, p.keeps[i])
	}
	if is.Collection {
		p.schemas[inData].same, p.schemas[inData].unchecked = was != nil && was.Collection, nil
	}
	p.same = p.sameTenant && p.sameSchemas() && was.Scope == is.Scope && len(oldRules) == len(is.Rules())
	for _, rule := range is.Rules() {
		r := rulePlan{Rule: rule, when: p.needsOf(rule.When, checker), cost: p.needsOf(costOf(rule), checker)}
		// A schema affects the rules that read its object: it gives defaults, and says which numbers are integers.
		readsChanged := slices.ContainsFunc(slices.Concat(r.when, r.cost), func(n need) bool { return !p.schemas[n.object].same })
		if before := old.Rule(rule.ID); slices.Contains(oldRules, before) && sameRule(before, rule) && !readsChanged {
			r.old = before
		}
		p.rules, p.same = append(p.rules, r), p.same && r.old != nil
	}
	return p
}

func costOf(rule *policy.Rule) *condition.Expr {
	if rule.Budget == nil {
		return nil
	}
	return rule.Budget.Cost
}

func sameRule(a, b *policy.Rule) bool {
	same := func(a, b *condition.Expr) bool { return a == b || a != nil && b != nil && a.Inlined == b.Inlined }
	return a.Effect == b.Effect && maps.Equal(a.Actors, b.Actors) && same(a.When, b.When) && same(costOf(a), costOf(b))
}

// needsOf lists the fields that an expression reads.
func (p *plan) needsOf(e *condition.Expr, checker *condition.Checker) (needs []need) {
	if e == nil {
		return nil
	}
	shapes := [objects]*schema.Shape{p.permission.Resource.Shape, p.permission.Arguments.Shape, p.candidate.Context.Shape, p.candidate.Attributes.Shape}
	reads := checker.Check(e, condition.Scope{
		Data: shapes[inData], Arguments: shapes[inArguments], Context: shapes[inContext], Attributes: shapes[inAttributes], Actor: true,
	}).Reads.Below
	subject := reads[condition.Subject]
	if subject != nil && !subject.Whole {
		subject = subject.Below["attributes"]
	}
	for i, fields := range [objects]*condition.Fields{reads[condition.Data], reads[condition.Arguments], reads[condition.Context], subject} {
		if fields != nil {
			needs = append(needs, needsIn(i, paths[i], fields, shapes[i])...)
		}
	}
	return needs
}

func (p *plan) sameSchemas() bool {
	return !slices.ContainsFunc(p.schemas[:], func(s schemaPlan) bool { return !s.same })
}

// attributesFrom returns the attributes that a policy gives a subject.
func attributesFrom(p *policy.Policy, s *pdpv1.Subject) *structpb.Struct {
	if known := p.Subject(s.GetId(), s.GetTenant()); known != nil {
		return known.Attributes
	}
	return nil
}

func (p *plan) sameAttributes(r *record) bool {
	a, b := attributesFrom(p.old, r.GetSubject()), attributesFrom(p.candidate, r.GetSubject())
	return a == b || proto.Equal(a, b)
}

// samePeople reports whether conditions see the same subject and agents under both policies.
func (p *plan) samePeople(r *record) bool {
	return p.old == p.candidate || p.sameAttributes(r) &&
		slices.Equal(decide.RolesOf(p.old, r.GetSubject()).Names(), decide.RolesOf(p.candidate, r.GetSubject()).Names()) &&
		!slices.ContainsFunc(r.request.Agents(), func(a *pdpv1.Actor) bool { return p.old.Actor(a.GetId()).Kind != p.candidate.Actor(a.GetId()).Kind })
}

// unaffected reports whether nothing that the decision depends on has changed.
func (p *plan) unaffected(r *record) bool {
	if !p.same || !p.samePeople(r) {
		return false
	}
	oldRoles, roles := decide.RolesOf(p.old, r.GetSubject()), decide.RolesOf(p.candidate, r.GetSubject())
	reach := func(a *policy.Actor, p *policy.Permission) [2]bool {
		return [2]bool{a.Ceiling == nil || a.Ceiling.Has(p), a.Standing.Has(p)}
	}
	return !slices.ContainsFunc(p.rules, func(rule rulePlan) bool { return rule.old.Selects(oldRoles) != rule.Selects(roles) }) &&
		!slices.ContainsFunc(r.request.Agents(), func(a *pdpv1.Actor) bool {
			return reach(p.old.Actor(a.GetId()), p.oldPermission) != reach(p.candidate.Actor(a.GetId()), p.permission)
		})
}
