package console

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/admin"
	"github.com/agentpdp/agentpdp/internal/fault"
)

// span is the part of a list that a page shows. Before and After, unless empty, are how many to skip for its neighbours.
type span struct {
	First, Last, Count int
	Before, After      string
}

func spanOf(w admin.NameFilter, size, count int) span {
	s := span{First: min(w.Skip+1, count), Last: min(w.Skip+size, count), Count: count}
	if w.Skip > 0 {
		s.Before = strconv.Itoa(max(w.Skip-size, 0))
	}
	if s.Last < count {
		s.After = strconv.Itoa(s.Last)
	}
	return s
}

func (c *Console) policy(v *visit) error {
	inForce, err := c.config.Admin.GetPolicy(v.ctx, v.caller, &pdpv1.GetPolicyRequest{})
	if err != nil {
		return err
	}
	replicas, err := c.config.Admin.Replicas(v.ctx, v.caller)
	if err != nil {
		return err
	}
	window := func(name string) admin.NameFilter {
		skip, _ := strconv.ParseUint(v.query.Get(name+"_skip"), 10, 30) // An invalid number skips nothing.
		return admin.NameFilter{Match: v.query.Get(name), Skip: int(skip)}
	}
	roles, permissions := window("role"), window("permission")
	table, err := c.config.Admin.RoleTable(v.caller, roles, permissions)
	if err != nil {
		return err
	}
	revision := inForce.GetPolicyRevision()
	return c.show(v, page{Template: "policy", Title: "Policy", Section: "policy", Data: map[string]any{
		"Revision": revision, "Replicas": replicas, "Table": table,
		"Split":       slices.ContainsFunc(replicas, func(r admin.Replica) bool { return r.Revision != revision }),
		"Roles":       spanOf(roles, admin.TableRoles, table.RoleCount),
		"Permissions": spanOf(permissions, admin.TablePermissions, table.PermissionCount),
	}})
}

func (c *Console) playgroundPage(v *visit) error { return c.showPlayground(v, nil) }

func (c *Console) rehearse(v *visit) error {
	var d *pdpv1.Decision
	req, err := playgroundRequest(v)
	if err == nil {
		d, err = c.config.Admin.DryRun(v.ctx, v.caller, req)
	}
	v.problem = err
	return c.showPlayground(v, d)
}

func (c *Console) showPlayground(v *visit, d *pdpv1.Decision) error {
	table, err := c.config.Admin.RoleTable(v.caller, admin.NameFilter{}, admin.NameFilter{})
	if err != nil {
		return err
	}
	form := map[string]string{}
	for name, values := range v.r.Form {
		form[name] = strings.ReplaceAll(values[0], "\r\n", "\n")
	}
	return c.show(v, page{Template: "playground", Title: "Playground", Section: "policy", Data: map[string]any{
		"Decision": d, "Form": form, "Suggestions": table.Rows,
	}})
}

// playgroundRequest reads the playground's form, as a request in the person's own tenant.
func playgroundRequest(v *visit) (*pdpv1.DecideRequest, error) {
	words := func(name string) []string {
		return strings.FieldsFunc(v.field(name), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	}
	req := &pdpv1.DecideRequest{
		Subject:    &pdpv1.Subject{Id: strings.TrimSpace(v.field("subject")), Tenant: v.caller.Person.Tenant, Roles: words("roles")},
		Permission: strings.TrimSpace(v.field("permission")),
	}
	delegation := &pdpv1.Delegation{Scopes: words("scopes")}
	for _, id := range words("agents") {
		if req.GetActor() != nil {
			delegation.Chain = append(delegation.Chain, &pdpv1.Hop{Actor: req.GetActor()})
		}
		req.Actor = &pdpv1.Actor{Id: id}
	}
	if len(delegation.GetScopes())+len(delegation.GetChain()) > 0 {
		req.Delegation = delegation
		if req.GetActor() == nil {
			return nil, fault.InvalidArgument.Errorf("scopes are delegated to an agent; name one, or leave the scopes out")
		}
	}
	for _, object := range []struct {
		name string
		into **structpb.Struct
	}{{"data", &req.Data}, {"arguments", &req.Arguments}, {"context", &req.Context}, {"attributes", &req.Subject.Attributes}} {
		if text := strings.TrimSpace(v.field(object.name)); text != "" {
			*object.into = new(structpb.Struct)
			if protojson.Unmarshal([]byte(text), *object.into) != nil {
				return nil, fault.InvalidArgument.Errorf(`%s must be one JSON object with no repeated name, such as {"id": "p1"}`, object.name)
			}
		}
	}
	return req, nil
}
