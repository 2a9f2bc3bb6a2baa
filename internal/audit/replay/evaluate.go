package replay

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// evaluate returns the candidate's answer to a record. If it also returns a lack, the answer is undetermined.
//
// The engine gets a variant of the candidate in which every check that needs something the record lacks is decided in
// the request's favour. A denial is then certain. Any other answer is certain only if it rests on no such check.
func (p *plan) evaluate(r *record) (Answer, Lack) {
	req, now := r.request, r.GetTime().AsTime()
	if p.permission == nil {
		result := decide.Evaluate(p.candidate, &req, now)
		return answerOf(&result), Lack{}
	}
	variant := p.variant.Permission(p.permission.Name)
	idLack, instanceLack := p.prepareInstance(r, variant, &req)
	schemaLack := p.prepareSchemas(r, variant)
	ruleLack, assumed := p.prepareRules(r, variant)

	result := decide.Evaluate(p.variant, &req, now)
	answer := answerOf(&result)
	if result.Rule != nil {
		return answer, cmp.Or(instanceLack, schemaLack, ruleLack, assumed[result.Rule.ID])
	}
	// These two checks cannot be decided in the request's favour beforehand.
	switch result.Reasons[0].GetCode() {
	case pdpv1.ReasonCode_REASON_CODE_NO_INSTANCE:
		return answer, idLack
	case pdpv1.ReasonCode_REASON_CODE_INSUFFICIENT_SCOPE:
		return answer, p.detailsLack(r, idLack)
	default:
		return answer, Lack{}
	}
}

// lack returns the first of the needs that the record does not meet.
func (p *plan) lack(r *record, needs ...need) Lack {
	return firstLack(needs, func(n need) Lack {
		switch {
		case n.object == inAttributes && attributesFrom(p.candidate, r.GetSubject()).GetFields()[n.name] != nil:
			return Lack{}
		case r.unusable[n.object] != "":
			return Lack{Field: paths[n.object], Why: r.unusable[n.object]}
		}
		return n.lackIn(p.keeps[n.object], r.objects[n.object])
	})
}

// detailsLack returns what is missing to tell whether the delegation's authorization details cover the request.
func (p *plan) detailsLack(r *record, idLack Lack) Lack {
	const field = "delegation.authorization_details"
	hasDetails := len(r.GetDelegation().GetAuthorizationDetails()) > 0 ||
		slices.ContainsFunc(r.GetDelegation().GetChain(), func(h *pdpv1.Hop) bool { return len(h.GetAuthority().GetAuthorizationDetails()) > 0 })
	switch {
	case p.oldPermission == nil && r.GetDelegation() != nil:
		return Lack{Field: field, Why: NotRecorded}
	case !hasDetails:
		return Lack{}
	case p.oldPermission.Resource.SensitiveID():
		return Lack{Field: field, Why: Masked} // The masks of 7 and "7" differ, though they are one id.
	}
	return idLack
}

// prepareInstance sets up the checks of the instance's id and tenant. It returns what the record lacks of the id, and
// what it lacks to show that both checks pass.
func (p *plan) prepareInstance(r *record, variant *policy.Permission, req *decide.Request) (idLack, lack Lack) {
	resource := p.permission.Resource
	withID := func(id string) *structpb.Struct {
		return &structpb.Struct{Fields: map[string]*structpb.Value{resource.IDField: structpb.NewStringValue(id)}}
	}
	if p.permission.Collection {
		// A collection action refuses any data. Data of which no field was kept is recorded as an empty object.
		if req.Data != nil || r.unusable[inData] != "" {
			req.Data = withID("")
		}
		if p.oldPermission == nil {
			lack = Lack{Field: condition.Data, Why: NotRecorded}
		}
		return Lack{}, lack
	}
	lackOf := func(name string) Lack {
		return p.lack(r, need{object: inData, name: name, path: schema.Join(condition.Data, name), whole: true})
	}
	idLack = lackOf(resource.IDField)
	if !p.sameID || r.GetInstance() == "" {
		lack = idLack
	} else if r.unusable[inData] != "" {
		req.Data = withID(r.GetInstance())
	}
	variant.Resource.TenantField = resource.TenantField
	if tenantLack := lackOf(resource.TenantField); resource.TenantField != "" && tenantLack.found() {
		variant.Resource.TenantField = ""
		if !p.sameTenant || r.stage <= atInstance {
			lack = cmp.Or(lack, tenantLack)
		}
	}
	return idLack, lack
}

// prepareSchemas gives the variant the parts of the schemas that the record can be checked against. It returns what the
// record lacks to check the rest. Where a schema is unchanged, the fields that were not recorded are taken to fit it.
func (p *plan) prepareSchemas(r *record, variant *policy.Permission) (lack Lack) {
	for i, target := range [objects]**schema.Schema{&variant.Resource.Schema, &variant.Arguments, &p.variant.Context, &p.variant.Attributes} {
		s := &p.schemas[i]
		*target = s.recorded
		if r.unusable[i] != "" {
			*target = s.open
			if !s.same {
				lack = cmp.Or(lack, Lack{Field: paths[i], Why: r.unusable[i]})
			}
		}
		for _, n := range s.unchecked {
			// A field that would have been recorded, and is absent, fits any schema that does not require it.
			if n.name == condition.AnyKey || p.keeps[i].Field(n.name) == nil || r.objects[i].GetFields()[n.name] != nil {
				lack = cmp.Or(lack, n.lackIn(p.keeps[i], r.objects[i]), Lack{Field: n.path, Why: NotRecorded})
			}
		}
		if (!s.complete || r.unusable[i] != "") && r.mayHaveBroken(i) {
			lack = cmp.Or(lack, Lack{Field: paths[i], Why: Misfit})
		}
	}
	return lack
}

// prepareRules gives the variant the rules that apply to the request. If the record lacks what a rule reads, and the rule
// is unchanged, the rule gets the outcome that the recorded answer shows. Failing that, an allow rule is assumed to hold,
// and is returned in assumed, and any other rule is left out, and the first of those is returned in omitted.
func (p *plan) prepareRules(r *record, variant *policy.Permission) (omitted Lack, assumed map[string]Lack) {
	var rules, lastResort []*policy.Rule
	roles := decide.RolesOf(p.candidate, r.GetSubject())
	for _, rule := range p.rules {
		listed := rule.Actors == nil || slices.ContainsFunc(r.request.Agents(), func(a *pdpv1.Actor) bool { return rule.Actors.Lists(a.GetId()) })
		if !listed || !rule.Selects(roles) {
			continue
		}
		whenLack := p.lack(r, rule.when...)
		lack := cmp.Or(whenLack, p.lack(r, rule.cost...))
		if !lack.found() {
			rules = append(rules, rule.Rule)
			continue
		}
		lack.Rule = rule.ID
		unchanged := rule.old != nil && p.samePeople(r) && rule.old.Selects(decide.RolesOf(p.old, r.GetSubject()))
		recorded := unknown
		if unchanged {
			recorded = r.outcomeOf(rule.old, p.old)
		}
		always := &policy.Rule{ID: rule.ID, Effect: rule.Effect, Order: rule.Order, Budget: &policy.Budget{}}
		switch {
		case unchanged && r.stage == passed && !whenLack.found():
			// Only the cost is missing, and the recorded answer shows that it did not fail.
			always.When, always.Actors = rule.When, rule.Actors
			rules = append(rules, always)
		case recorded == didNotHold, recorded == failed && rule.Effect == policy.Allow:
		case recorded == failed:
			always.Effect = policy.Deny // Any other rule that fails denies the request.
			rules = append(rules, always)
		case recorded == held:
			rules = append(rules, always)
		case rule.Effect == policy.Allow:
			if assumed == nil {
				assumed = map[string]Lack{}
			}
			lastResort, assumed[rule.ID] = append(lastResort, always), lack
		default:
			omitted = cmp.Or(omitted, lack)
		}
	}
	variant.SetRules(append(rules, lastResort...))
	return omitted, assumed
}
