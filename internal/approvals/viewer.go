package approvals

import (
	"slices"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Viewer is a caller who wants to see or change approvals, with their roles under one policy.
type Viewer struct {
	caller *identity.Caller
	policy *policy.Policy
	// person and roles are nil unless the caller is a person.
	person *pdpv1.Subject
	roles  *policy.Roles
}

// NewViewer resolves the caller's roles in the same way as a subject's.
func NewViewer(p *policy.Policy, caller *identity.Caller) *Viewer {
	v := &Viewer{caller: caller, policy: p}
	if person := caller.Person; person != nil {
		v.person = &pdpv1.Subject{Id: person.ID, Tenant: person.Tenant, Roles: person.Roles, Attributes: person.Attributes}
		v.roles = decide.RolesOf(p, v.person)
	}
	return v
}

// isRequester reports whether the viewer holds the key that opened r.
func (v *Viewer) isRequester(r *Record) bool {
	return v.caller.Key != "" && v.caller.Key == r.Key && v.caller.Reaches(r.Tenant)
}

func (v *Viewer) isSubject(r *Record) bool {
	return v.person != nil && v.person.GetId() == r.Subject && v.person.GetTenant() == r.Tenant
}

// isObserver reports whether the viewer may see r without being an approver.
func (v *Viewer) isObserver(r *Record) bool {
	return v.isRequester(r) || v.isSubject(r) || v.caller.Has(identity.Audit) && v.caller.Reaches(r.Tenant)
}

// mightSee reports whether r may be visible to the viewer. The full answer also depends on the approvers' conditions.
func (v *Viewer) mightSee(r *Record) bool {
	return r != nil && (v.isObserver(r) || slices.ContainsFunc(r.Rules, func(rule Rule) bool { return v.isListedApprover(r, rule.Approvers) }))
}

// isListedApprover reports whether the viewer meets all of a rule's requirements for an approver, apart from its condition.
func (v *Viewer) isListedApprover(r *Record, a policy.Approvers) bool {
	id := v.person.GetId()
	switch {
	case id == "" || v.person.GetTenant() != r.Tenant:
		return false
	case v.isRequester(r) || slices.ContainsFunc(r.Agents, func(agent Agent) bool { return agent.ID == id }):
		// An agent must not approve its own request. A viewer who holds the requesting key, or who has the same id as an
		// agent in the call, could be that agent.
		return false
	case id == r.Subject && !a.Self:
		return false
	case len(a.Roles) > 0 || len(a.Subjects) > 0:
		return slices.Contains(a.Subjects, id) || slices.ContainsFunc(a.Roles, v.roles.Has)
	default:
		return a.When != "" || id == r.Subject
	}
}

// eligibleRules returns the ids of the rules under which the viewer may approve or reject r.
func (v *Viewer) eligibleRules(r *Record, original *pdpv1.DecideRequest, now time.Time) []string {
	var ids []string
	for _, rule := range r.Rules {
		when := rule.Approvers.When
		if v.isListedApprover(r, rule.Approvers) &&
			(when == "" || original != nil && decide.ApproverPasses(v.policy, when, rule.Listed, v.person, r.request(original), now)) {
			ids = append(ids, rule.ID)
		}
	}
	return ids
}

// request rebuilds the parts of the original request that a condition can read.
func (r *Record) request(original *pdpv1.DecideRequest) *decide.Request {
	req := &decide.Request{
		Subject: original.GetSubject(), Permission: r.Permission, Data: original.GetData(), Arguments: original.GetArguments(), Context: original.GetContext(),
	}
	req.Actor, req.Delegation = r.Delegation()
	return req
}

// Delegation returns r's agents in the form that a request uses. With no earlier agent there is no delegation.
func (r *Record) Delegation() (*pdpv1.Actor, *pdpv1.Delegation) {
	actor, chain := r.actors()
	if len(chain) == 0 {
		return actor, nil
	}
	delegation := &pdpv1.Delegation{}
	for _, earlier := range chain {
		delegation.Chain = append(delegation.Chain, &pdpv1.Hop{Actor: earlier})
	}
	return actor, delegation
}

func (r *Record) actors() (actor *pdpv1.Actor, chain []*pdpv1.Actor) {
	for _, a := range r.Agents {
		if actor != nil {
			chain = append(chain, actor)
		}
		actor = &pdpv1.Actor{Id: a.ID, Kind: a.Kind}
	}
	return actor, chain
}

// audience is a group of callers who may be able to see an approval. It only narrows a search: what each of them sees
// is judged from the record.
type audience string

const everybody audience = "all"

func ofKey(key string) audience { return audience(store.Name("key", key)) }

// ofTenant is the audience of a tenant's auditors, and ofPeople is that of everyone in the tenant.
func ofTenant(tenant string) audience { return audience(store.Name("tenant", tenant)) }

func ofPeople(tenant string) audience { return audience(store.Name("people", tenant)) }

func ofPerson(tenant, id string) audience { return audience(store.Name("person", tenant, id)) }

func ofRole(tenant, role string) audience { return audience(store.Name("role", tenant, role)) }

// index names the index of the audience's approvals in one state, ordered by creation time. Pending and approved approvals
// share an index, because revoking an approver turns an approved one back to pending without a write.
func (a audience) index(s State) string {
	if isLive(s) {
		return "approvals/live/" + string(a)
	}
	return "approvals/" + stateName(s) + "/" + string(a)
}

func (r *Record) audiences() []audience {
	all := []audience{everybody, ofKey(r.Key), ofTenant(r.Tenant), ofPerson(r.Tenant, r.Subject)}
	for _, rule := range r.Rules {
		a := rule.Approvers
		for _, role := range a.Roles {
			all = append(all, ofRole(r.Tenant, role))
		}
		for _, id := range a.Subjects {
			all = append(all, ofPerson(r.Tenant, id))
		}
		if len(a.Roles) == 0 && len(a.Subjects) == 0 && a.When != "" {
			all = append(all, ofPeople(r.Tenant))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (v *Viewer) audiences() []audience {
	var all []audience
	if v.caller.Has(identity.Audit) {
		if v.caller.Tenants == nil {
			return []audience{everybody}
		}
		for _, tenant := range v.caller.Tenants {
			all = append(all, ofTenant(tenant))
		}
		return all
	}
	if v.caller.Key != "" {
		all = append(all, ofKey(v.caller.Key))
	}
	if tenant := v.person.GetTenant(); v.person != nil {
		all = append(all, ofPerson(tenant, v.person.GetId()), ofPeople(tenant))
		for _, role := range v.roles.Names() {
			all = append(all, ofRole(tenant, role))
		}
	}
	return all
}
