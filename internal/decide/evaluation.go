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

// evaluation is the state of deciding one request. It keeps what the permissions of one resource have in common, so
// that finding alternatives does not work that out again.
//
// Each check method reports whether the request passes, and adds the reasons if it does not.
type evaluation struct {
	policy  *policy.Policy
	request Request
	roles   *policy.Roles
	// agents are earliest first, so the last is the actor.
	agents   []agent
	oneAgent [1]agent
	instance string
	vars     condition.Vars

	// data and context keep the results of validating the instance, and the context with the subject's attributes.
	data, context validation

	// reasons are those found so far, and argumentReasons those of them that concern the arguments' schema.
	reasons, argumentReasons []*pdpv1.Reason
	// skipReasons saves the work of wording reasons when only the outcome is wanted.
	skipReasons bool
}

type agent struct {
	condition.Agent
	limits *policy.Actor
}

type validation struct {
	done    bool
	misfits []schema.Misfit
}

// evaluations holds zeroed evaluations for reuse, because one is most of what a decision would otherwise allocate.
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

// person combines what a request or a credential says of someone with what the policy says of them.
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

// bind makes conditions read these objects, under the schemas of one permission.
func (e *evaluation) bind(permission *policy.Permission, data, arguments *structpb.Struct) {
	e.vars.Data = condition.Object{Struct: data, Shape: permission.Resource.Shape}
	e.vars.Arguments = condition.Object{Struct: arguments, Shape: permission.Arguments.Shape, Arguments: true}
}

// holds evaluates the condition of a rule whose roles select the subject. A rule with actors holds if it holds for one of
// the agents that it lists, and errs if it errs for one.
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

// deny adds a reason, whose message is its parts joined. It returns false, which the check then returns.
func (e *evaluation) deny(code pdpv1.ReasonCode, rule string, parts ...string) bool {
	if !e.skipReasons {
		e.reasons = append(e.reasons, &pdpv1.Reason{Code: code, Rule: rule, Message: strings.Join(parts, "")})
	}
	return false
}

// denyByRule adds the reason that a rule gives: its own message if it has one, and otherwise its id and these words.
func (e *evaluation) denyByRule(code pdpv1.ReasonCode, rule *policy.Rule, otherwise string) bool {
	if rule.Message != "" {
		return e.deny(code, rule.ID, rule.Message)
	}
	return e.deny(code, rule.ID, "The rule ", rule.ID, otherwise)
}

func (e *evaluation) denyForError(rule *policy.Rule, err error) bool {
	return e.deny(pdpv1.ReasonCode_REASON_CODE_CONDITION_ERROR, rule.ID, "The rule ", rule.ID, " could not be evaluated: ", err.Error(), ".")
}
