package decide

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// ruleBuffer has room for the rules that apply to a typical request, so that listing them does not allocate.
type ruleBuffer [8]*policy.Rule

// findAllowRule returns the first allow rule that holds, or nil if there is none or an earlier check denies.
func (e *evaluation) findAllowRule(permission *policy.Permission, data, arguments *structpb.Struct) *policy.Rule {
	var buffer ruleBuffer
	allowRules := permission.Allow.For(e.roles, buffer[:])
	if !e.checkRoles(permission, allowRules) || !e.checkDelegation(permission) || !e.checkInstance(permission) || !e.checkSchemas(permission, data, arguments) {
		return nil
	}
	e.bind(permission, data, arguments)
	if !e.checkDenyRules(permission) {
		return nil
	}
	return e.firstHoldingRule(allowRules)
}

// checkRoles checks that some allow rule selects the subject's roles.
func (e *evaluation) checkRoles(permission *policy.Permission, allowRules []*policy.Rule) bool {
	if role := e.roles.Miscased; role != "" {
		return e.deny(pdpv1.ReasonCode_REASON_CODE_INVALID_DATA, "", "subject.roles has a role that differs from the declared role ", role,
			" only in case. Send it as it is declared, or declare the other spelling as a role that inherits ", role, ".")
	}
	return len(allowRules) > 0 || e.deny(pdpv1.ReasonCode_REASON_CODE_NO_GRANT, "", "None of the subject's roles gives ", permission.Name, ".")
}

// checkInstance checks that the request has an instance, and that the instance is in the subject's tenant.
func (e *evaluation) checkInstance(permission *policy.Permission) bool {
	r := permission.Resource
	switch {
	case permission.Collection:
		return true
	case e.instance == "":
		return e.deny(pdpv1.ReasonCode_REASON_CODE_NO_INSTANCE, "", permission.Name, " needs an instance, with a string or an integer in data.", r.IDField, ".")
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
		return e.deny(pdpv1.ReasonCode_REASON_CODE_TENANT_MISMATCH, "",
			"The instance names no tenant: data.", r.TenantField, ", the resource's tenant_field, is missing, empty or not ", want, ".")
	}
	return tenant == e.request.Subject.GetTenant() ||
		e.deny(pdpv1.ReasonCode_REASON_CODE_TENANT_MISMATCH, "", "The instance is not in the subject's tenant.")
}

// checkSchemas checks the instance, the arguments, the context and the attributes against their schemas.
func (e *evaluation) checkSchemas(permission *policy.Permission, data, arguments *structpb.Struct) bool {
	var dataMisfits []schema.Misfit
	if !permission.Collection {
		if !e.data.done {
			e.data = validation{true, permission.Resource.Schema.ValidateFacts("data", data)}
		}
		dataMisfits = e.data.misfits
	} else if len(data.GetFields()) > 0 {
		dataMisfits = []schema.Misfit{{Message: "data must be left out, as " + permission.Name + " is a collection action."}}
	}
	dataFits := e.checkMisfits(dataMisfits)
	argumentsFit := e.checkArguments(permission, arguments)
	return e.checkMisfits(e.contextMisfits()) && dataFits && argumentsFit
}

func (e *evaluation) checkArguments(permission *policy.Permission, arguments *structpb.Struct) bool {
	before := len(e.reasons)
	fits := e.checkMisfits(permission.Arguments.ValidateArguments(arguments))
	e.argumentReasons = append(e.argumentReasons, e.reasons[before:]...)
	return fits
}

func (e *evaluation) contextMisfits() []schema.Misfit {
	if !e.context.done {
		e.context = validation{true, append(e.policy.Context.ValidateContext(e.request.Context),
			e.policy.Attributes.ValidateFacts("subject.attributes", e.vars.Subject.Attributes.Struct)...)}
	}
	return e.context.misfits
}

func (e *evaluation) checkMisfits(misfits []schema.Misfit) bool {
	for _, misfit := range misfits {
		e.deny(pdpv1.ReasonCode_REASON_CODE_INVALID_DATA, "", misfit.Message)
	}
	return len(misfits) == 0
}

// checkDenyRules checks that no deny rule holds or errs.
func (e *evaluation) checkDenyRules(permission *policy.Permission) bool {
	var buffer ruleBuffer
	return e.applyRules(permission.Deny.For(e.roles, buffer[:]), nil)
}

// firstHoldingRule returns the first of the allow rules that holds. If none does, it adds the reason for each.
func (e *evaluation) firstHoldingRule(allowRules []*policy.Rule) *policy.Rule {
	var buffer [len(ruleBuffer{})]error
	failures := buffer[:0]
	for _, rule := range allowRules {
		holds, err := e.holds(rule)
		if holds {
			return rule
		}
		failures = append(failures, err)
	}
	for i, err := range failures {
		if err != nil {
			e.denyForError(allowRules[i], err)
		} else {
			e.denyByRule(pdpv1.ReasonCode_REASON_CODE_CONDITION_FALSE, allowRules[i], " does not allow this case.")
		}
	}
	return nil
}

// collectObligations notes in result the approval and limit rules that hold, and checks that none of them errs.
func (e *evaluation) collectObligations(permission *policy.Permission, result *Result) bool {
	var approvalBuffer, limitBuffer ruleBuffer
	rules := append(permission.Approval.For(e.roles, approvalBuffer[:]), permission.Limit.For(e.roles, limitBuffer[:])...)
	slices.SortFunc(rules, policy.InOrder)
	return e.applyRules(rules, result)
}

// applyRules applies each of the rules that holds, and reports whether none of them denies. A rule that errs denies,
// because skipping it could skip a restriction.
func (e *evaluation) applyRules(rules []*policy.Rule, result *Result) bool {
	passes := true
	for _, rule := range rules {
		if holds, err := e.holds(rule); err != nil {
			passes = e.denyForError(rule, err)
		} else if holds && !e.applyEffect(rule, result) {
			passes = false
		}
		if !passes && e.skipReasons {
			break
		}
	}
	return passes
}

// applyEffect does what a rule that holds says, and reports whether the request may go on. It is the one place that gives
// the effects their meaning. The linter fails if one is missing, and an unknown effect denies.
func (e *evaluation) applyEffect(rule *policy.Rule, result *Result) bool {
	//exhaustive:enforce
	switch rule.Effect {
	case policy.Allow:
		return true
	case policy.Deny:
		return e.denyByRule(pdpv1.ReasonCode_REASON_CODE_DENY_RULE, rule, " forbids this.")
	case policy.RequireApproval:
		result.Approvals = append(result.Approvals, rule)
		return true
	case policy.Limit:
		var err error
		result.Charges, err = e.appendCharges(result.Charges, rule)
		return err == nil || e.denyForError(rule, err)
	}
	return e.denyForError(rule, errors.New("its effect is not known"))
}

// appendCharges appends what a limit rule that holds would count. A counter that agents share gets the highest of their
// costs, so that delegating to another agent never makes a call cheaper.
func (e *evaluation) appendCharges(charges []Charge, rule *policy.Rule) ([]Charge, error) {
	payers := e.agents
	if len(payers) == 0 {
		payers = []agent{{}} // Calls with no agent are counted under the empty agent id.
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
