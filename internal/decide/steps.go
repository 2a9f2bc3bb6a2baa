package decide

import (
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// ruleRoom holds the rules that select a usual request, without an allocation.
type ruleRoom [8]*policy.Rule

// allows is steps 3 to 9. It returns the first allow rule that holds, or nil.
func (e *evaluation) allows(permission *policy.Permission, data, arguments *structpb.Struct) *policy.Rule {
	var room ruleRoom
	grants := permission.Allow.For(e.roles, room[:])
	if !e.granted(permission, grants) || !e.delegated(permission) || !e.admitted(permission, data, arguments) {
		return nil
	}
	e.bind(permission, data, arguments)
	if !e.undenied(permission) {
		return nil
	}
	return e.firstHolding(grants)
}

// granted is step 3.
func (e *evaluation) granted(permission *policy.Permission, grants []*policy.Rule) bool {
	if role := e.roles.Miscased; role != "" {
		return e.find(pdpv1.ReasonCode_REASON_CODE_INVALID_DATA, "", "subject.roles has a role that differs from the declared role ", role,
			" only in case. Send it as it is declared, or declare the other spelling as a role that inherits ", role, ".")
	}
	return len(grants) > 0 || e.find(pdpv1.ReasonCode_REASON_CODE_NO_GRANT, "", "None of the subject's roles gives ", permission.Name, ".")
}

// admitted is steps 5 to 7.
func (e *evaluation) admitted(permission *policy.Permission, data, arguments *structpb.Struct) bool {
	return e.located(permission) && e.valid(permission, data, arguments)
}

// located is steps 5 and 6.
func (e *evaluation) located(permission *policy.Permission) bool {
	r := permission.Resource
	switch {
	case permission.Collection:
		return true
	case e.instance == "":
		return e.find(pdpv1.ReasonCode_REASON_CODE_NO_INSTANCE, "", permission.Name, " needs an instance, with a string or an integer in data.", r.IDField, ".")
	case r.TenantField == "":
		return true
	}
	field := e.request.Data.GetFields()[r.TenantField]
	tenant := field.GetStringValue()
	if r.IntegerTenant {
		tenant = IDText(field)
	}
	if tenant == "" {
		// Refuse gives a remote caller the same words for this as for an instance that does not exist.
		want := "a string"
		if r.IntegerTenant {
			want = "an integer"
		}
		return e.find(pdpv1.ReasonCode_REASON_CODE_TENANT_MISMATCH, "",
			"The instance names no tenant: data.", r.TenantField, ", the resource's tenant_field, is missing, empty or not ", want, ".")
	}
	return tenant == e.request.Subject.GetTenant() ||
		e.find(pdpv1.ReasonCode_REASON_CODE_TENANT_MISMATCH, "", "The instance is not in the subject's tenant.")
}

// valid is step 7.
func (e *evaluation) valid(permission *policy.Permission, data, arguments *structpb.Struct) bool {
	var ofData []schema.Misfit
	if !permission.Collection {
		if !e.data.done {
			e.data = validation{true, permission.Resource.Schema.ValidateFacts("data", data)}
		}
		ofData = e.data.misfits
	} else if len(data.GetFields()) > 0 {
		ofData = []schema.Misfit{{Message: "data must be left out, as " + permission.Name + " is a collection action."}}
	}
	return e.fit(ofData, permission.Arguments.ValidateArguments(arguments), e.surroundingMisfits())
}

func (e *evaluation) surroundingMisfits() []schema.Misfit {
	if !e.surroundings.done {
		e.surroundings = validation{true, append(e.policy.Context.ValidateContext(e.request.Context),
			e.policy.Attributes.ValidateFacts("subject.attributes", e.vars.Subject.Attributes.Struct)...)}
	}
	return e.surroundings.misfits
}

func (e *evaluation) fit(lists ...[]schema.Misfit) bool {
	fits := true
	for _, misfits := range lists {
		for _, misfit := range misfits {
			fits = e.find(pdpv1.ReasonCode_REASON_CODE_INVALID_DATA, "", misfit.Message)
		}
	}
	return fits
}

// undenied is step 8.
func (e *evaluation) undenied(permission *policy.Permission) bool {
	var room ruleRoom
	passes := true
	for _, rule := range permission.Deny.For(e.roles, room[:]) {
		if holds, err := e.holds(rule); err != nil {
			// Skipping a rule that errs could skip a deny.
			passes = e.findError(rule, err)
		} else if holds {
			passes = e.findRule(pdpv1.ReasonCode_REASON_CODE_DENY_RULE, rule, " forbids this.")
		}
		if !passes && e.quiet {
			break
		}
	}
	return passes
}

// firstHolding is step 9.
func (e *evaluation) firstHolding(grants []*policy.Rule) *policy.Rule {
	var room [len(ruleRoom{})]error
	failures := room[:0]
	for _, rule := range grants {
		holds, err := e.holds(rule)
		if holds {
			return rule
		}
		failures = append(failures, err)
	}
	for i, err := range failures {
		if err != nil {
			e.findError(grants[i], err)
		} else {
			e.findRule(pdpv1.ReasonCode_REASON_CODE_CONDITION_FALSE, grants[i], " does not allow this case.")
		}
	}
	return nil
}

// obligations is step 10. It notes in result the approval and limit rules that hold.
func (e *evaluation) obligations(permission *policy.Permission, result *Result) bool {
	var room, more ruleRoom
	rules := append(permission.Approval.For(e.roles, room[:]), permission.Limit.For(e.roles, more[:])...)
	slices.SortFunc(rules, policy.InOrder)
	passes := true
	for _, rule := range rules {
		holds, err := e.holds(rule)
		if holds && rule.Effect == policy.RequireApproval {
			result.Approvals = append(result.Approvals, rule)
		} else if holds {
			result.Charges, err = e.charge(result.Charges, rule)
		}
		if err != nil {
			passes = e.findError(rule, err)
		}
	}
	return passes
}

// charge appends what a limit rule that holds would count. Where agents share a counter, it gets the highest of their
// costs, so that a further hop never makes a call cheaper.
func (e *evaluation) charge(charges []Charge, rule *policy.Rule) ([]Charge, error) {
	payers := e.agents
	if len(payers) == 0 {
		payers = []agent{{}} // Calls made in person share the counter of no agent.
	}
	first := len(charges)
	for _, a := range payers {
		if rule.Actors != nil && !rule.Actors.Lists(a.ID) {
			continue
		}
		e.vars.Actor = a.Agent
		cost, err := rule.Budget.Cost.Cost(&e.vars)
		if err != nil {
			return charges, costError{err}
		}
		charge := Charge{Rule: rule, Cost: policy.AmountOf(cost)}
		if slices.Contains(rule.Budget.Per, policy.PerActor) {
			charge.Actor = a.ID
		}
		if i := slices.IndexFunc(charges[first:], func(c Charge) bool { return c.Actor == charge.Actor }); i >= 0 {
			charges[first+i].Cost = max(charges[first+i].Cost, charge.Cost)
		} else {
			charges = append(charges, charge)
		}
	}
	return charges, nil
}

type costError struct{ cause error }

func (e costError) Error() string { return "in its cost, " + e.cause.Error() }
