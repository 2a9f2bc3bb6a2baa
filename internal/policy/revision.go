package policy

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// digest gathers what a hash covers. Lengths go before lists and texts, so no two meanings give the same bytes.
type digest []byte

func (d *digest) number(n int64) { *d = binary.AppendVarint(*d, n) }

func (d *digest) texts(texts ...string) {
	d.number(int64(len(texts)))
	for _, text := range texts {
		d.number(int64(len(text)))
		*d = append(*d, text...)
	}
}

func (d *digest) roles(t *roleTable, ids []roleID) {
	d.texts((&Roles{table: t, ids: ids}).Names()...)
}

func (d *digest) permissions(set *PermissionSet) {
	if set == nil {
		d.number(-1)
	} else {
		d.texts(set.patterns...)
	}
}

func (d digest) sum(size int) string {
	sum := sha256.Sum256(d)
	return hex.EncodeToString(sum[:size])
}

func textOf(e *condition.Expr) string {
	if e == nil {
		return ""
	}
	return e.Inlined
}

// fingerprint hashes a rule. Stored approvals hold the result, so a change here makes each of them a mismatch.
func (p *Policy) fingerprint(r *Rule) string {
	var d digest
	d.texts(r.ID, string(r.Effect), r.Message, textOf(r.When))
	d.permissions(r.covers)
	d.roles(p.roles, r.roles)
	d.texts(slices.Sorted(maps.Keys(r.Actors))...)
	if a := r.Approvers; a != nil {
		d.texts(a.Roles...)
		d.texts(a.Subjects...)
		d.texts(a.When, strconv.FormatBool(a.Self))
		d.number(int64(a.Quorum))
		d.number(int64(r.TTL))
	}
	if b := r.Budget; b != nil {
		d.texts(textOf(b.Cost), strconv.FormatBool(b.Adjustable))
		d.number(int64(b.Max))
		d.number(int64(b.Window))
		for _, dimension := range b.Per {
			d.texts(string(dimension))
		}
		if b.Resets != "" {
			d.texts(string(b.Resets), b.Timezone.String())
		}
	}
	return d.sum(16)
}

// revision hashes the compiled policy, in which layout, comments, defaults and the division into files no longer show.
func (p *Policy) revision() string {
	var d digest
	sums := map[*schema.Schema]string{}
	sumOf := func(s *schema.Schema) string {
		if sums[s] == "" {
			sums[s] = digest(s.JSON).sum(16)
		}
		return sums[s]
	}
	d.texts(sumOf(p.Attributes), sumOf(p.Context))
	for _, name := range slices.Sorted(maps.Keys(p.constants)) {
		d.texts("constant", name, p.constants.Text(name))
	}
	for _, r := range p.Resources {
		d.texts("resource", r.Name, r.IDField, r.TenantField, sumOf(r.Schema))
		for _, a := range r.Permissions {
			d.texts("action", a.Action, a.Scope, a.Description, strconv.FormatBool(a.Collection), sumOf(a.Arguments))
		}
	}
	for id, name := range p.roles.names {
		d.texts("role", name)
		d.roles(p.roles, p.roles.inherits[id])
	}
	for _, id := range slices.Sorted(maps.Keys(p.subjects)) {
		s := p.subjects[id]
		d.texts("subject", id, s.Tenant, string(schema.AppendCanonical(nil, structpb.NewStructValue(s.Attributes), nil)))
		d.texts(s.Roles...)
	}
	for _, id := range slices.Sorted(maps.Keys(p.actors)) {
		a := p.actors[id]
		d.texts("actor", id, a.Kind)
		d.permissions(a.Ceiling)
		d.permissions(a.Standing)
	}
	for _, r := range p.Rules {
		d.texts("rule", r.Fingerprint)
	}
	return d.sum(12)
}
