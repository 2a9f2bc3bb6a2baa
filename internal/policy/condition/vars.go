package condition

import (
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// Vars is what expressions read. It serves one goroutine, and must not be copied after an evaluation.
type Vars struct {
	Subject, Approver        Person
	Actor                    Agent
	Data, Arguments, Context Object
	Now                      time.Time
	// Unknown leaves `data` and `arguments` open: what depends on them evaluates to ErrUnknown.
	Unknown bool

	// keys holds the sorted keys of each object that a loop has gone over.
	keys map[listed]listing
	// misfit is set when an evaluation meets a value that is not of its declared type, or a number that it would have to round.
	misfit error
	// null names the last field in which an evaluation found a null that counts as absent.
	null string
	// sensitive is set when an evaluation meets a value that is marked x-sensitive.
	sensitive bool
}

// Person is `subject` or `approver`.
type Person struct {
	ID, Tenant string
	// Roles is asked only by expressions that read the roles, of which there can be thousands.
	Roles      interface{ Names() []string }
	Attributes Object
}

// Agent is `actor`. An empty Kind is an absent field.
type Agent struct {
	ID, Kind string
}

// ResolveName implements interpreter.Activation.
func (v *Vars) ResolveName(name string) (any, bool) {
	switch name {
	case Data, Arguments:
		if v.Unknown {
			return types.NewUnknown(0, types.NewAttributeTrail(name)), true
		}
		if name == Data {
			return v.Data.in(v), true
		}
		return v.Arguments.in(v), true
	case Context:
		return v.Context.in(v), true
	case Subject:
		v.Subject.Attributes.in(v)
		return mapping[*Person]{&v.Subject}, true
	case Approver:
		v.Approver.Attributes.in(v)
		return mapping[*Person]{&v.Approver}, true
	case Actor:
		return mapping[*Agent]{&v.Actor}, true
	case Now:
		return types.Timestamp{Time: v.Now.UTC()}, true
	}
	return nil, false
}

// Parent implements interpreter.Activation.
func (*Vars) Parent() interpreter.Activation { return nil }

func (p *Person) field(name string) (any, bool) {
	switch name {
	case "id":
		return types.String(p.ID), true
	case "tenant":
		return types.String(p.Tenant), true
	case "roles":
		return types.NewStringList(types.DefaultTypeAdapter, p.Roles.Names()), true
	case "attributes":
		return mapping[*Object]{&p.Attributes}, true
	}
	return nil, false
}

func (*Person) names() (_, unclear []string) {
	return []string{"attributes", "id", "roles", "tenant"}, nil
}

func (a *Agent) field(name string) (any, bool) {
	switch {
	case name == "id":
		return types.String(a.ID), true
	case name == "kind" && a.Kind != "":
		return types.String(a.Kind), true
	}
	return nil, false
}

func (a *Agent) names() (_, unclear []string) {
	if a.Kind == "" {
		return []string{"id"}, nil
	}
	return []string{"id", "kind"}, nil
}

func fixedShape(fields map[string]*schema.Shape) *schema.Shape {
	shape := &schema.Shape{Types: schema.Object, Fields: fields, Required: map[string]bool{}}
	for name := range fields {
		shape.Required[name] = true
	}
	return shape
}

func personShape(attributes *schema.Shape) *schema.Shape {
	text := &schema.Shape{Types: schema.String}
	shape := fixedShape(map[string]*schema.Shape{
		"id": text, "tenant": text, "roles": {Types: schema.List, Items: text}, "attributes": attributes,
	})
	shape.Within = attributes.Within
	return shape
}

func agentShape() *schema.Shape {
	text := &schema.Shape{Types: schema.String}
	return fixedShape(map[string]*schema.Shape{"id": text, "kind": text})
}
