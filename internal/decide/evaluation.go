package decide

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// evaluation is one request on its way through the steps. It holds what the permissions of one resource have in common,
// so that alternatives do not work it out again.
type evaluation struct {
	policy  *policy.Policy
	request Request
	roles   *policy.Roles
	// agents are earliest first, so the last is the actor.
	agents   []agent
	oneAgent [1]agent
	instance string
	vars     condition.Vars

	// data and surroundings (context and attributes) are what their schemas find, once asked.
	data, surroundings validation

	// reasons are the findings so far. While quiet, none is worded.
	reasons []*pdpv1.Reason
	quiet   bool
}

type agent struct {
	condition.Agent
	limits *policy.Actor
}

type validation struct {
	done    bool
	misfits []schema.Misfit
}

// evaluations are all zero. An evaluation is most of what a decision would allocate.
var evaluations = sync.Pool{New: func() any { return new(evaluation) }}

// release lets another request use e's memory. Calling it is optional.
func (e *evaluation) release() {
	*e = evaluation{}
	evaluations.Put(e)
}

func newEvaluation(p *policy.Policy, resource *policy.Resource, req *Request, now time.Time) *evaluation {
	e, _ := evaluations.Get().(*evaluation)
	e.policy, e.request = p, *req
	e.vars.Subject, e.roles = person(p, req.Subject)
	e.vars.Context, e.vars.Now = condition.Object{Struct: req.Context, Shape: p.Context.Shape}, now
	if resource != nil {
		e.instance = IDText(req.Data.GetFields()[resource.IDField])
	}
	if req.Actor != nil {
		e.agents = e.oneAgent[:0]
		for _, hop := range req.Delegation.GetChain() {
			e.agents = append(e.agents, agentOf(p, hop.GetActor()))
		}
		e.agents = append(e.agents, agentOf(p, req.Actor))
	}
	return e
}

func agentOf(p *policy.Policy, actor *pdpv1.Actor) agent {
	limits := p.Actor(actor.GetId())
	return agent{condition.Agent{ID: actor.GetId(), Kind: cmp.Or(limits.Kind, actor.GetKind())}, limits}
}

// person joins what a request or a credential says of someone with what the policy does.
func person(p *policy.Policy, s *pdpv1.Subject) (condition.Person, *policy.Roles) {
	attributes := s.GetAttributes()
	var moreRoles []string
	if known := p.Subject(s.GetId(), s.GetTenant()); known != nil {
		moreRoles = known.Roles
		if known.Attributes != nil {
			attributes = &structpb.Struct{Fields: map[string]*structpb.Value{}}
			maps.Copy(attributes.Fields, s.GetAttributes().GetFields())
			maps.Copy(attributes.Fields, known.Attributes.GetFields())
		}
	}
	roles := p.Roles(s.GetRoles(), moreRoles)
	return condition.Person{
		ID: s.GetId(), Tenant: s.GetTenant(), Roles: roles, Attributes: condition.Object{Struct: attributes, Shape: p.Attributes.Shape},
	}, roles
}

// RolesOf returns the declared roles that a person holds.
func RolesOf(p *policy.Policy, s *pdpv1.Subject) *policy.Roles {
	_, roles := person(p, s)
	return roles
}

// IDText returns an id as text, or nothing if v is neither a string nor an integer.
func IDText(v *structpb.Value) string {
	if schema.TypeOf(v) == schema.Integer {
		return strconv.FormatInt(int64(v.GetNumberValue()), 10)
	}
	return v.GetStringValue()
}

// bind points the conditions at one permission's objects.
func (e *evaluation) bind(permission *policy.Permission, data, arguments *structpb.Struct) {
	e.vars.Data = condition.Object{Struct: data, Shape: permission.Resource.Shape}
	e.vars.Arguments = condition.Object{Struct: arguments, Shape: permission.Arguments.Shape, Arguments: true}
}

// holds tries a rule whose roles select the subject. It stops at the first error.
func (e *evaluation) holds(rule *policy.Rule) (bool, error) {
	if rule.Actors == nil {
		return rule.When.Holds(&e.vars)
	}
	holdsForAny := false
	for _, a := range e.agents {
		if rule.Actors.Lists(a.ID) {
			e.vars.Actor = a.Agent
			holds, err := rule.When.Holds(&e.vars)
			if err != nil {
				return false, err
			}
			holdsForAny = holdsForAny || holds
		}
	}
	return holdsForAny, nil
}

// find records a finding, whose message is its parts joined. It returns false, for the step to return.
func (e *evaluation) find(code pdpv1.ReasonCode, rule string, parts ...string) bool {
	if !e.quiet {
		e.reasons = append(e.reasons, &pdpv1.Reason{Code: code, Rule: rule, Message: strings.Join(parts, "")})
	}
	return false
}

// findRule records that a rule denies, in its author's words if it has any.
func (e *evaluation) findRule(code pdpv1.ReasonCode, rule *policy.Rule, otherwise string) bool {
	if rule.Message != "" {
		return e.find(code, rule.ID, rule.Message)
	}
	return e.find(code, rule.ID, "The rule ", rule.ID, otherwise)
}

func (e *evaluation) findError(rule *policy.Rule, err error) bool {
	return e.find(pdpv1.ReasonCode_REASON_CODE_CONDITION_ERROR, rule.ID, "The rule ", rule.ID, " could not be evaluated: ", err.Error(), ".")
}
