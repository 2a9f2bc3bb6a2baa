package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

func (l *loader) roles(entries []yamldoc.Field) {
	t := &roleTable{
		ids: make(map[string]roleID, len(entries)), folded: make(map[string]string, len(entries)), inherits: make([][]roleID, len(entries)),
		closures: make([]atomic.Pointer[Roles], len(entries)),
	}
	t.none, l.policy.roles = &Roles{table: t}, t
	for i, entry := range entries {
		t.ids[entry.Name], t.names = roleID(i), append(t.names, entry.Name)
		t.folded[foldRole(entry.Name)] = entry.Name
	}
	for i, entry := range entries {
		n := l.Keys(entry.Value, "a role", "inherits", "description")
		l.String(n.Get("description"))
		t.inherits[i] = l.roleIDs(l.names(n.Get("inherits")))
	}
	l.refuseCycles(entries)
}

// roleIDs returns the roles named, sorted, or nil if there are none.
func (l *loader) roleIDs(items []*yamldoc.Node) []roleID {
	var ids []roleID
	for _, item := range items {
		if id, declared := l.policy.roles.ids[item.Text]; declared {
			ids = append(ids, id)
		} else if strings.Contains(item.Text, "*") {
			l.Errorf(item.Pos, "%q is not a pattern here; list each role (a rule with no roles selects every subject)", item.Text)
		} else {
			fix := cmp.Or(l.suggest(item.Text, maps.Keys(l.policy.roles.ids)), "; declare it under roles")
			l.Errorf(item.Pos, "unknown role %q%s", item.Text, fix)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (l *loader) refuseCycles(entries []yamldoc.Field) {
	const shown, done = 10, -1
	t := l.policy.roles
	// depth is a role's place on path, counting from 1, while it is there.
	depth := make([]int, len(entries))
	var path []string
	var visit func(id roleID)
	visit = func(id roleID) {
		path = append(path, t.names[id])
		depth[id] = len(path)
		for _, parent := range t.inherits[id] {
			if depth[parent] == 0 {
				visit(parent)
			} else if depth[parent] != done {
				circle := path[depth[parent]-1:]
				if len(circle) > shown {
					circle = append(slices.Clone(circle[:shown]), "…")
				}
				l.Errorf(entries[id].Pos, "roles inherit in a cycle (%s -> %s); remove %[2]q from what %q inherits",
					strings.Join(circle, " -> "), t.names[parent], t.names[id])
			}
		}
		depth[id], path = done, path[:len(path)-1]
	}
	for id := range entries {
		if depth[id] == 0 {
			visit(roleID(id))
		}
	}
}

func (l *loader) subjects(entries []yamldoc.Field) {
	l.policy.subjects = make(map[string]*Subject, len(entries))
	for _, entry := range entries {
		l.checkPerson(entry.Pos, entry.Name)
		n := l.Keys(entry.Value, "a subject", "roles", "attributes", "tenant")
		roles := l.names(n.Get("roles"))
		l.roleIDs(roles)
		l.policy.subjects[entry.Name] = &Subject{
			Tenant: l.String(n.Get("tenant")), Roles: sortedTexts(roles), Attributes: l.attributes(n.Get("attributes")),
		}
	}
}

// attributes reads those of one subject. A request may bring the rest, so none is required here.
func (l *loader) attributes(n *yamldoc.Node) *structpb.Struct {
	if len(l.Entries(n)) == 0 {
		return nil
	}
	value, err := structpb.NewValue(n.Value())
	if err != nil {
		l.Errorf(n.Pos, "these attributes are not JSON: %v", err)
		return nil
	}
	for _, misfit := range l.policy.Attributes.ValidateFacts("attributes", value.GetStructValue()) {
		if !misfit.Missing {
			l.Errorf(n.Pos, "this does not fit the subject's schema: %s", misfit.Message)
		}
	}
	if declared := l.policy.Attributes.Shape; len(declared.Fields) > 0 {
		for _, f := range n.Fields {
			if declared.Field(f.Name) == nil {
				l.unsafe.Errorf(f.Pos, "no rule can read %q until the subject's schema declares it; declare it or remove it%s",
					f.Name, l.suggest(f.Name, maps.Keys(declared.Fields)))
			}
		}
	}
	return value.GetStructValue()
}

func (l *loader) actors(entries []yamldoc.Field) {
	actors := make(map[string]*Actor, len(entries))
	for _, entry := range entries {
		l.checkActor(entry.Pos, entry.Name)
		n := l.Keys(entry.Value, "an actor", "kind", "ceiling", "standing")
		a := &Actor{Kind: l.String(n.Get("kind"))}
		if ceiling := n.Get("ceiling"); ceiling != nil {
			a.Ceiling = l.permissionSet(l.names(ceiling))
		}
		if standing := n.Get("standing"); standing != nil {
			a.Standing = l.permissionSet(l.names(standing))
		}
		actors[entry.Name] = a
	}
	others := cmp.Or(actors[AnyActor], &Actor{})
	for _, a := range actors {
		*a = Actor{cmp.Or(a.Kind, others.Kind), cmp.Or(a.Ceiling, others.Ceiling), cmp.Or(a.Standing, others.Standing)}
	}
	l.policy.actors, l.policy.otherActors = actors, others
}

// checkPerson refuses what looks like a pattern: taken as an id, it would stand for nobody.
func (l *loader) checkPerson(pos yamldoc.Pos, id string) {
	if strings.Contains(id, "*") {
		l.Errorf(pos, "%q is not a pattern here; list each person's id, or use a role", id)
	}
}

// checkActor refuses what looks like a pattern: taken as an id, it would restrict no agent.
func (l *loader) checkActor(pos yamldoc.Pos, id string) {
	if id != AnyActor && strings.Contains(id, "*") {
		l.Errorf(pos, "%q is not a pattern here; list each agent's id, or write \"*\" for all of them", id)
	}
}
