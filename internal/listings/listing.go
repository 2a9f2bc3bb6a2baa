// Package listings says what a principal could be granted, as a list of permissions or as an Agent Card. It grants nothing.
package listings

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/principal"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// ListPermissions says what a caller could do, whatever the instance and the arguments.
func ListPermissions(ctx context.Context, s *authorize.Service, caller *identity.Caller, req *pdpv1.ListPermissionsRequest) (*pdpv1.ListPermissionsResponse, error) {
	if err := authorize.CheckRequest(caller, req, identity.Decide); err != nil {
		return nil, err
	}
	return listPermissions(ctx, s, caller, req)
}

// ListForGateway is ListPermissions for the holder of a token. The names come from the gateway's catalogue, so the bounds
// on a request do not apply to them.
func ListForGateway(ctx context.Context, s *authorize.Service, token *identity.Token, names []string) (*pdpv1.ListPermissionsResponse, error) {
	return listPermissions(ctx, s, identity.Gateway(token), &pdpv1.ListPermissionsRequest{Permissions: names})
}

func listPermissions(ctx context.Context, s *authorize.Service, caller *identity.Caller, req *pdpv1.ListPermissionsRequest) (*pdpv1.ListPermissionsResponse, error) {
	p := s.Policy()
	permissions, err := selectPermissions(p, caller, req.GetResource(), req.GetPermissions())
	if err != nil {
		return nil, err
	}
	l, err := list(ctx, s, p, caller, req, permissions)
	if err != nil {
		return nil, err
	}
	var shown []string
	for _, a := range l.access {
		if a.GetAccess() != pdpv1.Access_ACCESS_NEVER {
			shown = append(shown, a.GetName())
		}
	}
	if err := recordListing(ctx, s, l, "permissions", shown); err != nil {
		return nil, err
	}
	res := &pdpv1.ListPermissionsResponse{Permissions: l.access, PolicyRevision: p.Revision}
	if l.rejection.Reasons != nil {
		res.Refusal = decide.Refuse(&pdpv1.Decision{Outcome: pdpv1.Outcome_OUTCOME_DENIED, Reasons: l.rejection.Reasons},
			decide.RefusalFacts{OnlyTokenRevoked: l.rejection.OnlyTokenRevoked})
	}
	return res, nil
}

// selectPermissions returns, sorted, the permissions that are named and of the resource. With no names, it is all that the caller
// may ask about.
func selectPermissions(p *policy.Policy, caller *identity.Caller, resource string, names []string) ([]*policy.Permission, error) {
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
		if err := caller.RequireMayAsk(name); err != nil {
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
	principal *principal.Principal
	caller    *identity.Caller
	policy    *policy.Policy
	// rejection has reasons if there is no valid principal. Every access is then NEVER.
	rejection principal.Rejection
	request   decide.Request
	access    []*pdpv1.PermissionAccess
}

type listingRequest interface {
	bounds.Claim
	GetContext() *structpb.Struct
}

func list(ctx context.Context, s *authorize.Service, p *policy.Policy, caller *identity.Caller, req listingRequest, permissions []*policy.Permission) (*listing, error) {
	if err := cmp.Or(bounds.CheckIdentity(req), bounds.CheckObjects("context", req.GetContext())); err != nil {
		return nil, err
	}
	who, err := s.Identify(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	l := &listing{principal: who, caller: caller, policy: p, rejection: s.CheckPrincipal(who), request: who.Request("")}
	l.request.Delegation, l.request.Context = who.DelegationUnder(p), req.GetContext()
	now := s.Now()
	if l.rejection.Reasons == nil {
		l.rejection.Reasons = decide.Precheck(p, &l.request, now).Reasons
	}
	if l.rejection.Reasons != nil {
		l.request = decide.Request{}
	}
	l.access = decide.Access(p, &l.request, permissions, now)
	for i, a := range l.access {
		if a.GetAccess() != pdpv1.Access_ACCESS_NEVER && who.MissingClaim(p, permissions[i], nil) != nil {
			a.Access, a.MayNeedApproval = pdpv1.Access_ACCESS_NEVER, false
		}
	}
	return l, nil
}

// recordListing records that something (permissions, a card) was shown with these names in it.
func recordListing(ctx context.Context, s *authorize.Service, l *listing, what string, names []string) error {
	const maxNames = 1000
	record := &pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_LISTING, Event: what, Caller: l.caller.Name(), PolicyRevision: l.policy.Revision,
		TraceId: telemetry.TraceID(ctx), Reasons: l.rejection.Reasons, Count: uint64(len(names)), Names: names[:min(len(names), maxNames)],
	}
	l.principal.Describe(record)
	return s.Trail().Record(record)
}
