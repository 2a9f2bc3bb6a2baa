package audit

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	maxReasons     = 20
	maxObjectBytes = 64 << 10
)

// AddDecision adds a decision's record. r has what was decided; this adds as much of the request as may be kept.
// permission is nil if the request did not reach one.
func (b *Batch) AddDecision(r *pdpv1.AuditRecord, req *decide.Request, permission *policy.Permission, instance string) {
	r.Kind, r.Permission, r.Actor, r.Delegation = pdpv1.AuditKind_AUDIT_KIND_DECISION, req.Permission, req.Actor, req.Delegation
	r.Reasons = r.GetReasons()[:min(len(r.GetReasons()), maxReasons)]
	if s := req.Subject; s != nil {
		r.Subject = &b.subject
		r.Subject.Id, r.Subject.Tenant, r.Subject.Roles = s.GetId(), s.GetTenant(), s.GetRoles()
	}
	if hasDetails(req.Delegation) {
		r.Delegation = b.delegation(req.Delegation, permission)
	}
	if permission == nil {
		b.Add(r)
		return
	}
	if instance != "" {
		id := b.id(permission.Resource, req.Data.GetFields()[permission.Resource.IDField], instance)
		if r.Instance = store.Clip(id); r.GetInstance() != id {
			r.Instance = store.Clip(inspect.Redact(id)) // A secret that has been cut is no longer recognised.
		}
	}
	mark, kept := b.start(r), permission.Kept()
	b.object(40, "data", req.Data, kept.Data)
	b.object(41, "arguments", req.Arguments, kept.Arguments)
	b.object(42, "context", req.Context, kept.Context)
	b.object(43, "attributes", req.Subject.GetAttributes(), kept.Attributes)
	b.end(mark)
}

// id returns the text of an instance's id, masked if it is sensitive.
func (b *Batch) id(resource *policy.Resource, value *structpb.Value, text string) string {
	if resource.SensitiveID() {
		return schema.Masked(value, b.trail.masks.Sum)
	}
	return text
}

func (b *Batch) object(number protowire.Number, name string, object *structpb.Struct, keep *policy.Keep) {
	if keep == nil || len(object.GetFields()) == 0 {
		return
	}
	before := len(b.encoded)
	p := projector{out: b.encoded, end: before + maxObjectBytes, hash: b.trail.masks}
	mark := p.open(number)
	p.object(object, keep)
	p.close(mark)
	if b.encoded = p.out; len(p.out) > p.end {
		b.encoded = protowire.AppendString(protowire.AppendTag(p.out[:before], 44, protowire.BytesType), name)
	}
}

func hasDetails(d *pdpv1.Delegation) bool {
	return len(d.GetAuthorizationDetails()) > 0 ||
		slices.ContainsFunc(d.GetChain(), func(hop *pdpv1.Hop) bool { return len(hop.GetAuthority().GetAuthorizationDetails()) > 0 })
}

// delegation returns d without the authorization details that no policy could make cover the permission. Those can
// hold anything, such as an account number.
func (b *Batch) delegation(d *pdpv1.Delegation, permission *policy.Permission) *pdpv1.Delegation {
	relevant := func(details []*structpb.Struct) (kept []*structpb.Struct) {
		for _, entry := range details {
			if permission == nil || !decide.IsCheckable(entry, permission.Resource) {
				continue
			}
			if id, narrowed := entry.GetFields()["identifier"]; narrowed {
				entry = &structpb.Struct{Fields: maps.Clone(entry.GetFields())}
				entry.Fields["identifier"] = structpb.NewStringValue(b.id(permission.Resource, id, decide.IDText(id)))
			}
			kept = append(kept, entry)
		}
		return kept
	}
	pruned := &pdpv1.Delegation{Scopes: d.GetScopes(), AuthorizationDetails: relevant(d.GetAuthorizationDetails()), ExpiresAt: d.GetExpiresAt()}
	for _, hop := range d.GetChain() {
		if had := hop.GetAuthority(); had != nil {
			hop = &pdpv1.Hop{Actor: hop.GetActor(), Authority: &pdpv1.Authority{
				Scopes: had.GetScopes(), AuthorizationDetails: relevant(had.GetAuthorizationDetails()),
			}}
		}
		pruned.Chain = append(pruned.Chain, hop)
	}
	return pruned
}
