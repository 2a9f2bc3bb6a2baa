// Package policy turns files into a checked, compiled and immutable Policy. All that can be worked out before a request
// arrives is worked out here.
package policy

import (
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// Policy is a loaded policy. It is safe for concurrent use, and nothing reached from it may be changed.
type Policy struct {
	// Revision is a hash of the policy's meaning.
	Revision string
	// Warnings name what loads but is probably not meant.
	Warnings yamldoc.Problems
	// Files are the texts that it was made from.
	Files []File

	// Attributes and Context are the schemas of subject.attributes and of context.
	Attributes, Context *schema.Schema
	// Resources and Permissions are sorted by name, and Rules are in policy order.
	Resources   []*Resource
	Permissions []*Permission
	Rules       []*Rule

	resources   map[string]*Resource
	permissions map[string]*Permission
	rules       map[string]*Rule
	roles       *roleTable
	subjects    map[string]*Subject
	actors      map[string]*Actor
	otherActors *Actor
	constants   condition.Constants
	conditions  map[string]*condition.Expr
}

// Resource is a kind of thing.
type Resource struct {
	Name, IDField string
	// TenantField is empty if instances belong to no tenant.
	TenantField string
	// IntegerID and IntegerTenant say that the schema wants a number in that field.
	IntegerID, IntegerTenant bool
	Schema                   *schema.Schema
	// Shape is the schema's, with the id and the tenant declared.
	Shape *schema.Shape
	// Permissions are sorted by name.
	Permissions []*Permission

	// reads has, while the policy loads, the fields that its rules read, under each variable's name.
	reads *condition.Fields
}

// SensitiveID reports whether the schema hides an instance's id, alone or with all the rest.
func (r *Resource) SensitiveID() bool {
	return r.Shape.Is(schema.Sensitive) || r.Shape.Field(r.IDField).Is(schema.Sensitive)
}

// Permission is one action on one resource, with the rules that cover it.
type Permission struct {
	Name, Action, Scope, Description string
	// Collection says that the action concerns no one instance.
	Collection bool
	Resource   *Resource
	Arguments  *schema.Schema
	// ArgumentsRead has the arguments that any expression in its rules reads. It is nil if they read none.
	ArgumentsRead *condition.Fields

	Allow, Deny, Approval, Limit RuleList

	pos  yamldoc.Pos
	kept *Kept
}

// Subject is what the policy adds to a request about one person.
type Subject struct {
	// Tenant, unless empty, is the only one in which the rest applies.
	Tenant     string
	Roles      []string
	Attributes *structpb.Struct
}

// Actor is what the policy says of one agent.
type Actor struct {
	// Kind, unless empty, overrides the request's.
	Kind string
	// Ceiling, unless nil, is the most that the agent can have. Standing is what it has with no delegation.
	Ceiling, Standing *PermissionSet
}

// PermissionSet is what a list of names and patterns matches.
type PermissionSet struct {
	// patterns are as written, sorted.
	patterns    []string
	all         bool
	resources   map[*Resource]bool
	permissions map[*Permission]bool
}

// Has reports whether the set has the permission. A nil set is empty.
func (s *PermissionSet) Has(p *Permission) bool {
	return s != nil && (s.all || s.resources[p.Resource] || s.permissions[p])
}

// Resource returns the resource of that name, or nil.
func (p *Policy) Resource(name string) *Resource { return p.resources[name] }

// Permission returns the permission of that name, or nil.
func (p *Policy) Permission(name string) *Permission { return p.permissions[name] }

// WithOnly returns a copy of p whose only permission is variant, an altered copy of p's permission of that name. Ceilings
// and standing permissions apply to the variant as they do to the original.
func (p *Policy) WithOnly(variant *Permission) *Policy {
	original := p.permissions[variant.Name]
	narrow := func(a *Actor) *Actor {
		return &Actor{
			Kind:     a.Kind,
			Ceiling:  &PermissionSet{all: a.Ceiling == nil || a.Ceiling.Has(original)},
			Standing: &PermissionSet{all: a.Standing.Has(original)},
		}
	}
	only := *p
	only.permissions = map[string]*Permission{variant.Name: variant}
	only.actors, only.otherActors = make(map[string]*Actor, len(p.actors)), narrow(p.otherActors)
	for id, a := range p.actors {
		only.actors[id] = narrow(a)
	}
	return &only
}

// Rule returns the rule with that id, or nil.
func (p *Policy) Rule(id string) *Rule { return p.rules[id] }

// Subject returns what the policy adds about a person in a tenant, or nil.
func (p *Policy) Subject(id, tenant string) *Subject {
	if s := p.subjects[id]; s != nil && (s.Tenant == "" || s.Tenant == tenant) {
		return s
	}
	return nil
}

// ListsInOneTenant reports whether what the policy adds about a person depends on their tenant.
func (p *Policy) ListsInOneTenant(id string) bool {
	return p.subjects[id] != nil && p.subjects[id].Tenant != ""
}

// Actor returns what the policy says of an agent, with the defaults filled in. It is never nil.
func (p *Policy) Actor(id string) *Actor {
	if a := p.actors[id]; a != nil {
		return a
	}
	return p.otherActors
}

// Condition returns the expression with this Inlined text, which an earlier policy may have had.
func (p *Policy) Condition(text string) (*condition.Expr, bool) {
	if e := p.conditions[text]; e != nil {
		return e, true
	}
	e, _ := condition.Compile(text)
	return e, e != nil
}
