package authorize

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// ListPermissions says what a caller could do, whatever the instance and the arguments.
func (s *Service) ListPermissions(ctx context.Context, caller *identity.Caller, req *pdpv1.ListPermissionsRequest) (*pdpv1.ListPermissionsResponse, error) {
	if err := CheckRequest(caller, req, identity.Decide); err != nil {
		return nil, err
	}
	return s.listPermissions(ctx, caller, req)
}

// ListForGateway is ListPermissions for the holder of a token. The names come from the gateway's catalogue, so the bounds
// on a request do not apply to them.
func (s *Service) ListForGateway(ctx context.Context, token *identity.Token, names []string) (*pdpv1.ListPermissionsResponse, error) {
	return s.listPermissions(ctx, identity.Gateway(token), &pdpv1.ListPermissionsRequest{Permissions: names})
}

func (s *Service) listPermissions(ctx context.Context, caller *identity.Caller, req *pdpv1.ListPermissionsRequest) (*pdpv1.ListPermissionsResponse, error) {
	p := s.Policy()
	permissions, err := selected(p, caller, req.GetResource(), req.GetPermissions())
	if err != nil {
		return nil, err
	}
	l, err := s.list(ctx, p, caller, req, permissions)
	if err != nil {
		return nil, err
	}
	var shown []string
	for _, a := range l.access {
		if a.GetAccess() != pdpv1.Access_ACCESS_NEVER {
			shown = append(shown, a.GetName())
		}
	}
	if err := s.recordListing(ctx, l, "permissions", shown); err != nil {
		return nil, err
	}
	res := &pdpv1.ListPermissionsResponse{Permissions: l.access, PolicyRevision: p.Revision}
	if l.denial != nil {
		res.Refusal = decide.Refuse(&pdpv1.Decision{Outcome: pdpv1.Outcome_OUTCOME_DENIED, Reasons: l.denial})
	}
	return res, nil
}

// selected returns, sorted, the permissions that are named and of the resource. With no names, it is all that the caller
// may ask about.
func selected(p *policy.Policy, caller *identity.Caller, resource string, names []string) ([]*policy.Permission, error) {
	permissions := p.Permissions
	if r := p.Resource(resource); r != nil {
		permissions = r.Permissions
	} else if resource != "" {
		return nil, fault.InvalidArgument.Errorf("the policy has no resource %q", resource)
	}
	if len(names) == 0 {
		return slices.DeleteFunc(slices.Clone(permissions), func(p *policy.Permission) bool { return !caller.MayAsk(p.Name) }), nil
	}
	permissions = nil
	for _, name := range names {
		if err := mayAsk(caller, name); err != nil {
			return nil, err
		}
		if permission := p.Permission(name); permission == nil {
			return nil, fault.InvalidArgument.Errorf("the policy has no permission %q", name)
		} else if resource == "" || permission.Resource.Name == resource {
			permissions = append(permissions, permission)
		}
	}
	slices.SortFunc(permissions, func(a, b *policy.Permission) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(permissions), nil
}

// listing is what one identity could be granted.
type listing struct {
	*who
	caller *identity.Caller
	policy *policy.Policy
	// denial is set if step 1 fails, and then every access is NEVER.
	denial []*pdpv1.Reason
	access []*pdpv1.PermissionAccess
}

type listingRequest interface {
	bounds.Claim
	GetContext() *structpb.Struct
}

func (s *Service) list(ctx context.Context, p *policy.Policy, caller *identity.Caller, req listingRequest, permissions []*policy.Permission) (*listing, error) {
	if err := cmp.Or(bounds.CheckIdentity(req), bounds.CheckObjects("context", req.GetContext())); err != nil {
		return nil, err
	}
	w, err := s.identify(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	l, asked, now := &listing{who: w, caller: caller, policy: p, denial: s.barred(w)}, w.request(), s.config.Now()
	asked.Delegation = w.delegationUnder(p)
	if l.denial == nil {
		l.denial = decide.Precheck(p, &asked, now).Reasons
	}
	if asked.Context = req.GetContext(); l.denial != nil {
		asked = decide.Request{}
	}
	l.access = decide.Access(p, &asked, permissions, now)
	for i, a := range l.access {
		if a.GetAccess() != pdpv1.Access_ACCESS_NEVER && w.missingClaim(p, permissions[i], nil) != nil {
			a.Access, a.MayNeedApproval = pdpv1.Access_ACCESS_NEVER, false
		}
	}
	return l, nil
}

// recordListing records that something (permissions, a card) was shown with these names in it.
func (s *Service) recordListing(ctx context.Context, l *listing, what string, names []string) error {
	const mostNames = 1000
	record := &pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_LISTING, Event: what, Caller: l.caller.Name(), PolicyRevision: l.policy.Revision,
		TraceId: telemetry.TraceID(ctx), Reasons: l.denial, Count: uint64(len(names)), Names: names[:min(len(names), mostNames)],
	}
	l.describe(record)
	return s.config.Audit.Record(record)
}

// describe puts in a record whom it is about.
func (w *who) describe(record *pdpv1.AuditRecord) {
	if record.Actor = w.actor; w.subject != nil {
		record.Subject = &pdpv1.Subject{Id: w.subject.GetId(), Tenant: w.subject.GetTenant()}
	}
	for _, hop := range w.delegation.GetChain() {
		record.Delegation = cmp.Or(record.GetDelegation(), &pdpv1.Delegation{})
		record.Delegation.Chain = append(record.Delegation.Chain, &pdpv1.Hop{Actor: hop.GetActor()})
	}
}
