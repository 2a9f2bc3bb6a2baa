package listings

import (
	"context"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/cards"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/principal"
)

// RenderCard makes an agent's public card, or its extended card for one caller.
func RenderCard(ctx context.Context, s *authorize.Service, caller *identity.Caller, req *pdpv1.RenderCardRequest) (*pdpv1.RenderCardResponse, error) {
	if err := authorize.CheckRequest(caller, req, identity.Decide); err != nil {
		return nil, err
	}
	return renderCard(ctx, s, caller, req)
}

// RenderForGateway is RenderCard for the gateway's own card, which can have more skills than a request may. The token is
// nil for the public card.
func RenderForGateway(ctx context.Context, s *authorize.Service, token *identity.Token, req *pdpv1.RenderCardRequest) (*pdpv1.RenderCardResponse, error) {
	return renderCard(ctx, s, identity.Gateway(token), req)
}

func renderCard(ctx context.Context, s *authorize.Service, caller *identity.Caller, req *pdpv1.RenderCardRequest) (*pdpv1.RenderCardResponse, error) {
	if err := bounds.CheckObjects("card", req.GetCard()); err != nil {
		return nil, err
	}
	ids, err := cards.SkillIDs(req.GetCard())
	if err != nil {
		return nil, err
	}
	p := s.Policy()
	permissions, err := permissionsOfSkills(p, caller, ids, req.GetSkills())
	if err != nil {
		return nil, err
	}
	l, what := &listing{principal: &principal.Principal{}, caller: caller, policy: p}, "public card"
	if req.GetExtended() {
		if l, err = list(ctx, s, p, caller, req, permissions); err != nil {
			return nil, err
		}
		what = "extended card"
	}

	skills := make([]cards.Skill, len(ids))
	var shown []string
	for i, id := range ids {
		guard := req.GetSkills()[id]
		skills[i] = cards.Skill{Scope: permissions[i].Scope, Description: permissions[i].Description, Shown: !guard.GetRestricted()}
		if req.GetExtended() {
			if skills[i].Shown = l.access[i].GetAccess() != pdpv1.Access_ACCESS_NEVER; guard.Advertise != nil {
				skills[i].Shown = guard.GetAdvertise()
			}
		}
		if skills[i].Shown && l.rejection.Reasons == nil {
			shown = append(shown, id)
		}
	}
	if err := recordListing(ctx, s, l, what, shown); err != nil {
		return nil, err
	}
	if l.rejection.Reasons != nil {
		return nil, fault.Unauthenticated.Errorf("an extended card needs a valid identity: %s", l.rejection.Reasons[0].GetMessage())
	}
	return &pdpv1.RenderCardResponse{Card: cards.Render(req.GetCard(), skills, s.CardSchemes(caller))}, nil
}

// permissionsOfSkills returns the permission of each skill. A guard must name a real permission even if its skill is not in the card.
func permissionsOfSkills(p *policy.Policy, caller *identity.Caller, ids []string, guards map[string]*pdpv1.SkillGuard) ([]*policy.Permission, error) {
	for id, guard := range guards {
		if err := caller.RequireMayAsk(guard.GetPermission()); err != nil {
			return nil, err
		}
		if p.Permission(guard.GetPermission()) == nil {
			return nil, fault.InvalidArgument.Errorf("the skill %.100q needs %q, and the policy has no such permission", id, guard.GetPermission())
		}
	}
	permissions := make([]*policy.Permission, len(ids))
	for i, id := range ids {
		if permissions[i] = p.Permission(guards[id].GetPermission()); permissions[i] == nil {
			return nil, fault.InvalidArgument.Errorf("the skill %.100q has no permission in skills; every skill needs one", id)
		}
	}
	return permissions, nil
}
