package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// maxName is the longest permission that a request can carry.
const maxName = 1024

func (l *loader) resources(entries []yamldoc.Field) {
	p := l.policy
	p.resources, p.permissions = make(map[string]*Resource, len(entries)), map[string]*Permission{}
	for _, entry := range entries {
		r := l.resource(entry)
		p.resources[r.Name], p.Resources = r, append(p.Resources, r)
		for _, permission := range r.Permissions {
			p.permissions[permission.Name], p.Permissions = permission, append(p.Permissions, permission)
		}
	}
	slices.SortFunc(p.Permissions, byName)
}

func byName(a, b *Permission) int { return strings.Compare(a.Name, b.Name) }

func (l *loader) resource(entry yamldoc.Field) *Resource {
	l.checkName(entry, "a resource", ".*")
	n := l.Keys(entry.Value, "a resource", "id_field", "tenant_field", "schema", "actions")
	l.Require(entry.Value, "the resource "+entry.Name, "actions")
	r := &Resource{
		Name: entry.Name, IDField: cmp.Or(l.String(n.Get("id_field")), "id"), TenantField: l.String(n.Get("tenant_field")),
		Schema: l.schemas.Compile(n.Get("schema")), reads: &condition.Fields{},
	}
	declared := r.Schema.Shape
	for key, field := range map[string]string{"id_field": r.IDField, "tenant_field": r.TenantField} {
		at := n.Get(key)
		if field != "" && declared.Field(field).Is(schema.Volatile) {
			l.Errorf(cmp.Or(at, n).Pos, "%q is the %s, so it cannot be x-volatile", field, key)
		}
		if at != nil && len(declared.Fields) > 0 && declared.Field(field) == nil {
			if fix := l.suggest(field, maps.Keys(declared.Fields)); strings.Contains(fix, "did you mean") {
				// The check would then rest on a field that the application does not fill in, and a caller might.
				l.unsafe.Errorf(at.Pos, "the schema does not declare %q%s If it is another field, declare it", field, fix)
			} else {
				l.warnings.Errorf(at.Pos, "the schema does not declare %q%s", field, fix)
			}
		}
	}
	r.IntegerID, r.IntegerTenant = wantsNumber(declared.Field(r.IDField)), wantsNumber(declared.Field(r.TenantField))
	r.Shape = l.declare(keyedShape{declared, r.IDField, r.TenantField})

	for _, action := range l.Entries(n.Get("actions")) {
		r.Permissions = append(r.Permissions, l.action(r, action))
	}
	slices.SortFunc(r.Permissions, byName)
	return r
}

func wantsNumber(s *schema.Shape) bool {
	return s != nil && s.Types&schema.Integer != 0 && s.Types&schema.String == 0
}

// keyedShape is a shape with the fields that every instance has by the time that a rule is tried.
type keyedShape struct {
	shape      *schema.Shape
	id, tenant string
}

// declare returns the shape with those fields declared and required. Resources that share a schema share the result, and
// so the type check of a condition.
func (l *loader) declare(k keyedShape) *schema.Shape {
	if len(k.shape.Fields) == 0 && k.shape.Rest != nil {
		return k.shape // A map has every field.
	}
	if known := l.shapes[k]; known != nil {
		return known
	}
	shape := *k.shape
	shape.Fields, shape.Required = map[string]*schema.Shape{}, map[string]bool{}
	maps.Copy(shape.Fields, k.shape.Fields)
	maps.Copy(shape.Required, k.shape.Required)
	// Undeclared, they are text. Were an integer id let in as well, 7 would get past a deny rule on data.id == "7".
	add := func(field string) {
		declared := cmp.Or(k.shape.Field(field), &schema.Shape{Types: schema.String})
		if k.shape.Fields[field] == nil && declared.Types&schema.String != 0 {
			declared = &schema.Shape{Types: schema.String, Marks: declared.Marks, Within: declared.Marks}
		}
		shape.Fields[field], shape.Required[field] = declared, true
	}
	add(k.id)
	if k.tenant != "" {
		add(k.tenant)
	}
	l.shapes[k] = &shape
	return &shape
}

func (l *loader) action(r *Resource, entry yamldoc.Field) *Permission {
	l.checkName(entry, "an action", "*")
	n := l.Keys(entry.Value, "an action", "description", "scope", "collection", "arguments")
	p := &Permission{
		Name: r.Name + "." + entry.Name, Action: entry.Name, Resource: r, pos: entry.Pos,
		Scope: cmp.Or(l.String(n.Get("scope")), r.Name+":"+entry.Name), Description: l.String(n.Get("description")),
		Collection: l.Bool(n.Get("collection")), Arguments: l.schemas.Compile(n.Get("arguments")),
	}
	if p.Arguments.Shape.EndlessDefault() {
		l.Errorf(n.Get("arguments").Pos, "a default in this schema contains itself, through the defaults of its properties; remove that default")
	}
	if len(p.Name) > maxName {
		l.Errorf(entry.Pos, "a permission's name can have at most %d bytes", maxName)
	}
	if scope := n.Get("scope"); scope != nil && strings.ContainsFunc(p.Scope, breaksScope) {
		l.Errorf(scope.Pos, "an action has one scope, with no spaces, quotes or backslashes in it")
	}
	return p
}

func breaksScope(c rune) bool {
	return unicode.IsSpace(c) || unicode.IsControl(c) || c == '"' || c == '\\'
}

// checkName refuses what would make a permission or its scope ambiguous.
func (l *loader) checkName(entry yamldoc.Field, what, reserved string) {
	if entry.Name == "" || strings.ContainsFunc(entry.Name, breaksScope) || strings.ContainsAny(entry.Name, reserved) {
		l.Errorf(entry.Pos, "%q cannot name %s; leave out spaces, quotes, backslashes and %s", entry.Name, what,
			strings.Join(strings.Split(reserved, ""), " and "))
	}
}

// permissionSet reads names and patterns.
func (l *loader) permissionSet(items []*yamldoc.Node) *PermissionSet {
	p := l.policy
	set := &PermissionSet{patterns: sortedTexts(items), resources: map[*Resource]bool{}, permissions: map[*Permission]bool{}}
	for _, item := range items {
		name, isPattern := strings.CutSuffix(item.Text, ".*")
		switch r := p.resources[name]; {
		case item.Text == "*" && len(p.Permissions) > 0:
			set.all = true
		case isPattern && r != nil && len(r.Permissions) > 0:
			set.resources[r] = true
		case p.permissions[item.Text] != nil:
			set.permissions[p.permissions[item.Text]] = true
		case isPattern || item.Text == "*":
			l.Errorf(item.Pos, "the pattern %q matches nothing%s", item.Text, l.suggest(item.Text, p.patterns))
		case strings.Contains(name, "*"):
			l.Errorf(item.Pos, "the pattern %q matches nothing; the only patterns are resource.* and *", item.Text)
		case r != nil:
			l.Errorf(item.Pos, "unknown permission %q; for all its actions write \"%s.*\"", name, name)
		default:
			l.Errorf(item.Pos, "unknown permission %q%s", name, l.suggest(name, maps.Keys(p.permissions)))
		}
	}
	return set
}

// patterns yields the pattern of each resource that has an action.
func (p *Policy) patterns(yield func(string) bool) {
	for _, r := range p.Resources {
		if len(r.Permissions) > 0 && !yield(r.Name+".*") {
			return
		}
	}
}

// members returns the permissions in a set, sorted. The list may be shared.
func (p *Policy) members(set *PermissionSet) []*Permission {
	if set.all {
		return p.Permissions
	}
	members := slices.Collect(maps.Keys(set.permissions))
	for r := range set.resources {
		members = append(members, r.Permissions...)
	}
	slices.SortFunc(members, byName)
	return slices.Compact(members)
}
