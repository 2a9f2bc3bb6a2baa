package policy

import (
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// roleID is a role's place among the sorted names.
type roleID int32

// roleTable is the declared roles.
type roleTable struct {
	names []string
	ids   map[string]roleID
	// folded has each name under foldRole.
	folded   map[string]string
	inherits [][]roleID
	// closures holds what each role comes to, once asked. A long chain of inheritance would make them quadratic in size,
	// so kept counts them against maxKept.
	closures []atomic.Pointer[Roles]
	kept     atomic.Int64
	none     *Roles
}

const maxKept = 1 << 20

// Roles is the declared roles that a person holds, inherited ones included.
type Roles struct {
	// Miscased, unless empty, is a declared role that the person was given in another case. Ignoring it could escape a
	// deny rule, and accepting it could give another role's rights, so the person holds no role and must be refused.
	Miscased string

	table *roleTable
	// ids is sorted.
	ids   []roleID
	names atomic.Pointer[[]string]
}

// RoleNames returns every declared role, sorted.
func (p *Policy) RoleNames() []string { return p.roles.names }

// Roles returns what the names in two lists come to. Those that are not declared are ignored.
func (p *Policy) Roles(names, more []string) *Roles {
	t := p.roles
	var room [8]roleID
	direct := room[:0]
	for _, list := range [][]string{names, more} {
		for _, name := range list {
			if id, declared := t.ids[name]; declared {
				direct = append(direct, id)
			} else if meant := t.folded[foldRole(name)]; meant != "" {
				return &Roles{table: t, Miscased: meant}
			}
		}
	}
	if len(direct) == 0 {
		return t.none
	}
	if len(direct) > 1 {
		return t.close(direct)
	}
	held := t.closures[direct[0]].Load()
	if held == nil {
		if held = t.close(direct); t.kept.Add(int64(len(held.ids))) <= maxKept {
			t.closures[direct[0]].Store(held)
		}
	}
	return held
}

// foldRole is the same for names that differ only in case, in Unicode form or in the space around them.
func foldRole(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		name = norm.NFC.String(cases.Fold().String(name))
	}
	return strings.ToLower(strings.TrimSpace(name))
}

func (t *roleTable) close(direct []roleID) *Roles {
	ids := slices.Clone(direct)
	seen := map[roleID]bool{}
	for i := 0; i < len(ids); i++ {
		if parents := t.inherits[ids[i]]; len(parents) > 0 && !seen[ids[i]] {
			seen[ids[i]] = true
			ids = append(ids, parents...)
		}
	}
	slices.Sort(ids)
	return &Roles{table: t, ids: slices.Compact(ids)}
}

// Names returns the roles, sorted. The list is shared.
func (r *Roles) Names() []string {
	if known := r.names.Load(); known != nil {
		return *known
	}
	names := make([]string, len(r.ids))
	for i, id := range r.ids {
		names[i] = r.table.names[id]
	}
	r.names.Store(&names)
	return names
}

// Has reports whether the role is among them.
func (r *Roles) Has(name string) bool {
	id, declared := r.table.ids[name]
	return declared && r.hasAny([]roleID{id})
}

func (r *Roles) hasAny(sorted []roleID) bool {
	few, many := r.ids, sorted
	if len(few) > len(many) {
		few, many = many, few
	}
	for _, id := range few {
		if _, found := slices.BinarySearch(many, id); found {
			return true
		}
	}
	return false
}
