package authzen

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/server/wire"
)

// question is one evaluation, or the defaults for several. A part that was not sent is nil.
type question struct {
	subject  *subject
	action   *action
	resource *resource
	context  *requestContext
}

// In each entity, missing names the first required member that is missing.
type (
	subject struct {
		missing, kind string
		message       *pdpv1.Subject
	}
	action struct {
		missing, name string
		arguments     *structpb.Struct
	}
	resource struct {
		missing, kind, id string
		properties        *structpb.Struct
		// instance is properties with the id, made once however many evaluations share the resource.
		instance *structpb.Struct
	}
)

// requestContext is the standard's context, with the members that this PDP reads from it.
type requestContext struct {
	actor         *pdpv1.Actor
	delegation    *pdpv1.Delegation
	approvalToken string
	rest          *structpb.Struct
}

func (r *reader) question(o object) question {
	var q question
	if entity := r.object(o, "subject"); entity.present {
		q.subject = r.subject(entity)
	}
	if entity := r.object(o, "action"); entity.present {
		a := &action{arguments: r.object(entity, "properties").rest()}
		a.name = r.required(entity, "name", &a.missing)
		q.action = a
	}
	if entity := r.object(o, "resource"); entity.present {
		res := &resource{properties: r.object(entity, "properties").rest()}
		res.kind, res.id = r.required(entity, "type", &res.missing), r.required(entity, "id", &res.missing)
		q.resource = res
	}
	if entity := r.object(o, "context"); entity.present {
		q.context = r.requestContext(entity)
	}
	return q
}

func (r *reader) required(entity object, name string, missing *string) string {
	text, given := r.text(entity, name)
	if !given && *missing == "" {
		*missing = entity.path + name
	}
	return text
}

func (r *reader) subject(entity object) *subject {
	s := &subject{message: new(pdpv1.Subject)}
	s.kind = r.required(entity, "type", &s.missing)
	s.message.Id = r.required(entity, "id", &s.missing)
	properties := r.object(entity, "properties")
	s.message.Roles = r.texts(properties, "roles")
	s.message.Tenant, _ = r.text(properties, "tenant")
	delete(properties.members, "roles")
	delete(properties.members, "tenant")
	s.message.Attributes = properties.rest()
	return s
}

// requestContext refuses null in the members that it reads, because dropping one would turn an agent into its user.
func (r *reader) requestContext(o object) *requestContext {
	c := new(requestContext)
	if v, given := o.members["actor"]; given {
		actor := r.asObject(v, o.path+"actor.")
		c.actor = new(pdpv1.Actor)
		c.actor.Kind, _ = r.text(actor, "kind")
		c.actor.Id, _ = r.text(actor, "id")
		if c.actor.GetId() == "" {
			r.fail("%sid is required", actor.path)
		}
	}
	switch agent, given := r.text(o, "agent"); {
	case !given:
	case c.actor == nil:
		c.actor = &pdpv1.Actor{Id: agent}
	case c.actor.GetId() != agent:
		r.fail("%sagent and %[1]sactor name different agents; send one of them", o.path)
	}
	if v, given := o.members["delegation"]; given {
		c.delegation = r.delegation(r.asObject(v, o.path+"delegation."))
	}
	c.approvalToken, _ = r.text(o, "approval_token")
	for _, name := range [...]string{"actor", "agent", "delegation", "approval_token"} {
		delete(o.members, name)
	}
	c.rest = o.rest()
	return c
}

var delegationShape = sync.OnceValue(func() *wire.Shape {
	return wire.ShapeOf(new(pdpv1.Delegation).ProtoReflect().Descriptor())
})

// delegation is read as strictly as in an RPC: an unknown member may be a misspelt expiry or chain.
func (r *reader) delegation(o object) *pdpv1.Delegation {
	delegation := new(pdpv1.Delegation)
	text, err := protojson.Marshal(&structpb.Struct{Fields: o.members})
	if err == nil {
		err = delegationShape().DecodeJSON(text, delegation)
	}
	if err != nil {
		r.fail("in %s: %v", o.path[:len(o.path)-1], err)
	}
	return delegation
}

// withDefaults fills in the parts that q lacks. A context of its own replaces the default one, but if it names no agent the
// default's agent stays: adding a time of day to one evaluation must not give it the user's whole authority.
func (q question) withDefaults(defaults question) question {
	if own, shared := q.context, defaults.context; own != nil && shared != nil && own.actor == nil {
		own.actor, own.delegation = shared.actor, cmp.Or(own.delegation, shared.delegation)
	}
	return question{
		subject:  cmp.Or(q.subject, defaults.subject),
		action:   cmp.Or(q.action, defaults.action),
		resource: cmp.Or(q.resource, defaults.resource),
		context:  cmp.Or(q.context, defaults.context),
	}
}

// errNotAPerson denies a subject of another type. Its id may equal a person's, and must not get that person's grants.
var errNotAPerson = errors.New("subject.type is not one of the types that are people; the server's authzen.subject_types lists them")

// request fails when a required member is missing, and with errNotAPerson when the subject's type is not among people.
func (q question) request(p *policy.Policy, people []string) (*pdpv1.DecideRequest, error) {
	if missing := q.firstMissing(); missing != "" {
		return nil, fault.InvalidArgument.Errorf("%s is required", missing)
	}
	if !slices.Contains(people, q.subject.kind) {
		return nil, errNotAPerson
	}
	req := &pdpv1.DecideRequest{
		Subject: q.subject.message, Permission: q.resource.kind + "." + q.action.name,
		Data: q.resource.properties, Arguments: q.action.arguments,
	}
	if permission := p.Permission(req.GetPermission()); permission != nil && !permission.Collection {
		req.Data = q.resource.withID(permission.Resource.IDField, permission.Resource.IntegerID)
	}
	if c := q.context; c != nil {
		req.Actor, req.Delegation, req.ApprovalToken, req.Context = c.actor, c.delegation, c.approvalToken, c.rest
	}
	return req, nil
}

func (q question) firstMissing() string {
	switch {
	case q.subject == nil:
		return "subject"
	case q.action == nil:
		return "action"
	case q.resource == nil:
		return "resource"
	default:
		return cmp.Or(q.subject.missing, q.action.missing, q.resource.missing)
	}
}

// withID returns the resource as an instance. The standard's ids are strings, so one is made a number where the schema
// wants that and no digit is lost; any other is left for the schema to refuse.
func (r *resource) withID(field string, integer bool) *structpb.Struct {
	if r.instance != nil {
		return r.instance
	}
	id := structpb.NewStringValue(r.id)
	if integer {
		if n, err := strconv.ParseInt(r.id, 10, 54); err == nil && n != -1<<53 && strconv.FormatInt(n, 10) == r.id {
			id = structpb.NewNumberValue(float64(n))
		}
	}
	r.instance = &structpb.Struct{Fields: make(map[string]*structpb.Value, len(r.properties.GetFields())+1)}
	maps.Copy(r.instance.GetFields(), r.properties.GetFields())
	r.instance.Fields[field] = id
	return r.instance
}
