package replay

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// The objects of a request.
const (
	inData = iota
	inArguments
	inContext
	inAttributes
	objects
)

// paths name the objects as conditions and reasons do.
var paths = [objects]string{condition.Data, condition.Arguments, condition.Context, "subject.attributes"}

// plan is what can be worked out, for one permission, about putting one policy's records to another.
type plan struct {
	old, policy *policy.Policy
	// was is nil if the old policy lacked the permission, and permission if the other does.
	was, permission *policy.Permission
	keeps           [objects]*policy.Keep
	fits            [objects]*fit
	rules           map[*policy.Rule]*rulePlan
	// sameID and sameTenant say that steps 5 and 6 look at the same fields.
	sameID, sameTenant bool
	// sameDefaults says that rules see the same values for omitted arguments.
	sameDefaults bool
	// same says that the permission and its rules are as they were, but for the roles that the rules name.
	same bool
}

type rulePlan struct {
	when, cost needs
	// was is the old policy's rule, if that comes to the same for the same people.
	was *policy.Rule
}

// needs is what an expression reads of each object.
type needs [objects]*need

func newPlan(old, p *policy.Policy, name string, checker *condition.Checker) *plan {
	pl := &plan{old: old, policy: p, was: old.Permission(name), permission: p.Permission(name), rules: map[*policy.Rule]*rulePlan{}}
	was, is := pl.was, pl.permission
	if is == nil {
		return pl
	}
	before := [objects]*schema.Schema{inContext: old.Context, inAttributes: old.Attributes}
	var oldRules []*policy.Rule
	if was != nil {
		kept := was.Kept()
		pl.keeps, oldRules = [objects]*policy.Keep{kept.Data, kept.Arguments, kept.Context, kept.Attributes}, was.Rules()
		if before[inArguments] = was.Arguments; !was.Collection {
			before[inData] = was.Resource.Schema
		}
		pl.sameID = was.Collection == is.Collection && was.Resource.IDField == is.Resource.IDField
		pl.sameTenant = pl.sameID && was.Resource.TenantField == is.Resource.TenantField && was.Resource.IntegerTenant == is.Resource.IntegerTenant
	}
	pl.same = pl.sameTenant && was.Scope == is.Scope && len(oldRules) == len(is.Rules())
	for i, s := range [objects]*schema.Schema{is.Resource.Schema, is.Arguments, p.Context, p.Attributes} {
		if i == inData && is.Collection {
			pl.fits[i] = &fit{same: true}
			continue
		}
		pl.fits[i] = fitOf(before[i], s, pl.keeps[i])
		if i == inArguments || i == inContext {
			pl.fits[i].close(before[i], s)
		}
		pl.same = pl.same && pl.fits[i].same
	}
	pl.sameDefaults = was != nil && sameDefaults(was.Arguments.Shape, is.Arguments.Shape, map[[2]*schema.Shape]bool{})
	for _, rule := range is.Rules() {
		r := &rulePlan{when: pl.needsOf(rule.When, checker), cost: pl.needsOf(costOf(rule), checker)}
		if twin := old.Rule(rule.ID); slices.Contains(oldRules, twin) && alike(twin, rule) && pl.sameTypes(r.when) && pl.sameTypes(r.cost) {
			r.was = twin
		}
		pl.rules[rule], pl.same = r, pl.same && r.was != nil
	}
	return pl
}

func costOf(rule *policy.Rule) *condition.Expr {
	if rule.Budget == nil {
		return nil
	}
	return rule.Budget.Cost
}

func alike(a, b *policy.Rule) bool {
	same := func(a, b *condition.Expr) bool { return a == b || a != nil && b != nil && a.Text == b.Text }
	return a.Effect == b.Effect && maps.Equal(a.Actors, b.Actors) && same(a.When, b.When) && same(costOf(a), costOf(b))
}

// sameTypes reports whether the schemas of what is read are unchanged. They say, for one, which numbers are integers.
func (pl *plan) sameTypes(read needs) bool {
	for i, n := range read {
		if n != nil && (!pl.fits[i].same || i == inArguments && !pl.sameDefaults) {
			return false
		}
	}
	return true
}

// sameDefaults compares the defaults of two shapes whose schemas check the same things.
func sameDefaults(a, b *schema.Shape, seen map[[2]*schema.Shape]bool) bool {
	if a == nil || b == nil || seen[[2]*schema.Shape{a, b}] {
		return (a == nil) == (b == nil)
	}
	seen[[2]*schema.Shape{a, b}] = true
	same := func(a, b *schema.Shape) bool { return sameDefaults(a, b, seen) }
	return proto.Equal(a.Default, b.Default) && a.NullDefault == b.NullDefault &&
		same(a.Items, b.Items) && same(a.Rest, b.Rest) && maps.EqualFunc(a.Fields, b.Fields, same)
}

func (pl *plan) needsOf(e *condition.Expr, checker *condition.Checker) (found needs) {
	if e == nil {
		return found
	}
	shapes := [objects]*schema.Shape{pl.permission.Resource.Shape, pl.permission.Arguments.Shape, pl.policy.Context.Shape, pl.policy.Attributes.Shape}
	reads := checker.Check(e, condition.Scope{
		Data: shapes[inData], Arguments: shapes[inArguments], Context: shapes[inContext], Attributes: shapes[inAttributes], Actor: true,
	}).Reads.Below
	subject := reads[condition.Subject]
	if subject != nil && !subject.Whole {
		subject = subject.Below["attributes"]
	}
	for i, fields := range [objects]*condition.Fields{reads[condition.Data], reads[condition.Arguments], reads[condition.Context], subject} {
		if fields != nil {
			found[i] = new(needOf("", paths[i], fields, shapes[i]))
		}
	}
	return found
}
