package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// revocationRequest is what revoking and lifting have in common.
type revocationRequest interface {
	proto.Message
	GetActor() string
	GetSubject() string
	GetTokenId() string
	GetTenant() string
	GetReason() string
}

// entryFor checks a change to the revocation list, and returns its entry.
func (s *Service) entryFor(caller *identity.Caller, req revocationRequest) (revocations.Entry, error) {
	e := revocations.Entry{Reason: req.GetReason(), By: caller.Name(), Time: s.config.Now().UTC()}
	if err := bounds.Validate(req); err != nil {
		return e, err
	}
	named := 0
	for kind, id := range map[revocations.Kind]string{
		revocations.Actor: req.GetActor(), revocations.Subject: req.GetSubject(), revocations.Token: req.GetTokenId(),
	} {
		if id != "" {
			e.Kind, e.ID = kind, id
			named++
		}
	}
	e.Tenant, e.AllTenants = req.GetTenant(), req.GetTenant() == "" && caller.Tenants == nil
	if e.Tenant == "" && len(caller.Tenants) == 1 {
		e.Tenant = caller.Tenants[0]
	}
	switch {
	case named != 1:
		return e, fault.InvalidArgument.Errorf("name exactly one of actor, subject and token_id")
	case e.ID == "*" || e.Tenant == "*":
		return e, fault.InvalidArgument.Errorf(`"*" is not a pattern here; name one id, and leave out the tenant for all tenants`)
	case !caller.Reaches(e.Tenant):
		return e, fault.PermissionDenied.Errorf("name a tenant that this credential reaches")
	}
	return e, nil
}

// Revoke denies everything to an agent, a subject or a token. A person needs no capability to revoke a token that they
// created for an agent.
func (s *Service) Revoke(ctx context.Context, caller *identity.Caller, req *pdpv1.RevokeRequest) (*pdpv1.RevokeResponse, error) {
	if !s.config.Minter.IsTokenOf(caller.Person, req.GetTokenId()) {
		if err := caller.Require(identity.Admin); err != nil {
			return nil, err
		}
	}
	e, err := s.entryFor(caller, req)
	if err != nil {
		return nil, err
	}
	if err := s.refusePasteMistakes(ctx, caller, req, e.Target); err != nil {
		return nil, err
	}
	if err := s.changeRevocations(ctx, e); err != nil {
		return nil, err
	}
	return &pdpv1.RevokeResponse{Revocation: describeRevocation(&e), Warning: s.spellingWarning(ctx, caller, req)}, nil
}

// LiftRevocation ends a revocation.
func (s *Service) LiftRevocation(ctx context.Context, caller *identity.Caller, req *pdpv1.LiftRevocationRequest) (*pdpv1.LiftRevocationResponse, error) {
	if err := caller.Require(identity.Admin); err != nil {
		return nil, err
	}
	e, err := s.entryFor(caller, req)
	if err != nil {
		return nil, err
	}
	if err := s.revocations.Refresh(ctx); err != nil {
		return nil, err
	}
	held := s.revocations.Get(e.Target)
	if held == nil && e.AllTenants {
		held = s.revocations.Get(revocations.Target{Kind: e.Kind, ID: e.ID}) // A person with no tenant revokes only for calls with no tenant.
	}
	if held == nil {
		return nil, fault.NotFound.Errorf("there is no such revocation; name it as it was made, with its tenant")
	}
	e.Target, e.Lifts = held.Target, true
	if e.Time.Before(held.Time) {
		e.Time = held.Time // The replica that revoked has a faster clock.
	}
	if err := s.changeRevocations(ctx, e); err != nil {
		return nil, err
	}
	return &pdpv1.LiftRevocationResponse{Revocation: describeRevocation(held)}, nil
}

// changeRevocations applies a change and records it. A revocation takes effect even if it cannot be recorded, so that
// an agent can always be stopped. Lifting one is refused in that case.
func (s *Service) changeRevocations(ctx context.Context, e revocations.Entry) error {
	record := &pdpv1.AuditRecord{
		Kind: pdpv1.AuditKind_AUDIT_KIND_REVOCATION, Event: "revoked", Caller: e.By, TraceId: telemetry.TraceID(ctx), Revocation: describeRevocation(&e),
	}
	if e.Lifts {
		if err := s.config.Audit.Err(); err != nil {
			return err
		}
		record.Event = "lifted"
	}
	if e.Kind == revocations.Actor {
		record.Actor = &pdpv1.Actor{Id: e.ID}
	}
	if e.Kind == revocations.Subject || !e.AllTenants {
		record.Subject = &pdpv1.Subject{Id: record.GetRevocation().GetSubject(), Tenant: e.Tenant}
	}
	if err := s.revocations.Change(ctx, e); err != nil {
		record.Detail = "The store did not confirm this change, so it may or may not be in force."
		_ = s.config.Audit.Force(record) // The caller is told of the first failure, and tries again.
		return err
	}
	if err := s.config.Audit.Force(record); err != nil {
		s.config.Log.ErrorContext(ctx, "a change to the revocations could not be recorded", "error", err)
		return fault.Unavailable.Errorf("the change is in force, but the audit journal cannot be written, so it has not been recorded yet")
	}
	return nil
}

// ListRevocations returns a page of the revocations that hold in the caller's tenants.
func (s *Service) ListRevocations(ctx context.Context, caller *identity.Caller, req *pdpv1.ListRevocationsRequest) (*pdpv1.ListRevocationsResponse, error) {
	if err := authorize.CheckRequest(caller, req, identity.Admin, identity.Audit); err != nil {
		return nil, err
	}
	if err := s.revocations.Refresh(ctx); err != nil {
		return nil, err
	}
	type keyed struct {
		*revocations.Entry
		sortKey string
	}
	var listed []keyed
	for _, e := range s.revocations.All() {
		sortKey := store.Name(store.Stamp(e.Time), string(e.Kind), e.ID, e.Tenant)
		if (e.AllTenants || caller.Reaches(e.Tenant)) && (req.GetPageToken() == "" || sortKey < req.GetPageToken()) {
			listed = append(listed, keyed{e, sortKey})
		}
	}
	slices.SortFunc(listed, func(a, b keyed) int { return strings.Compare(b.sortKey, a.sortKey) })
	res := &pdpv1.ListRevocationsResponse{}
	if size := int(cmp.Or(req.GetPageSize(), 100)); len(listed) > size {
		listed, res.NextPageToken = listed[:size], listed[size-1].sortKey
	}
	for _, e := range listed {
		r := describeRevocation(e.Entry)
		if e.AllTenants && caller.Tenants != nil {
			r.Reason, r.RevokedBy = "", "" // These may mention another tenant.
		}
		res.Revocations = append(res.Revocations, r)
	}
	return res, nil
}

func describeRevocation(e *revocations.Entry) *pdpv1.Revocation {
	r := &pdpv1.Revocation{Tenant: e.Tenant, AllTenants: e.AllTenants, Reason: e.Reason, RevokedBy: e.By, Time: timestamppb.New(e.Time)}
	switch e.Kind {
	case revocations.Actor:
		r.Actor = e.ID
	case revocations.Subject:
		r.Subject = e.ID
	case revocations.Token:
		r.TokenId = e.ID
	}
	return r
}

// AgentRevoked reports whether an agent is revoked in a tenant.
func (s *Service) AgentRevoked(id, tenant string) bool {
	return s.revocations.Has(revocations.Actor, id, tenant)
}
