package authorize

import (
	"context"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/cards"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// RenderCard makes an agent's public card, or its extended card for one caller.
func (s *Service) RenderCard(ctx context.Context, caller *identity.Caller, req *pdpv1.RenderCardRequest) (*pdpv1.RenderCardResponse, error) {
	if err := CheckRequest(caller, req, identity.Decide); err != nil {
		return nil, err
	}
	return s.renderCard(ctx, caller, req)
}

// RenderForGateway is RenderCard for the gateway's own card, which can have more skills than a request may. The token is
// nil for the public card.
func (s *Service) RenderForGateway(ctx context.Context, token *identity.Token, req *pdpv1.RenderCardRequest) (*pdpv1.RenderCardResponse, error) {
	return s.renderCard(ctx, identity.Gateway(token), req)
}

func (s *Service) renderCard(ctx context.Context, caller *identity.Caller, req *pdpv1.RenderCardRequest) (*pdpv1.RenderCardResponse, error) {
	if err := bounds.CheckObjects("card", req.GetCard()); err != nil {
		return nil, err
	}
	ids, err := cards.SkillIDs(req.GetCard())
	if err != nil {
		return nil, err
	}
	p := s.Policy()
	permissions, err := guarding(p, caller, ids, req.GetSkills())
	if err != nil {
		return nil, err
	}
	l, what := &listing{who: &who{}, caller: caller, policy: p}, "public card"
	if req.GetExtended() {
		if l, err = s.list(ctx, p, caller, req, permissions); err != nil {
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
		if skills[i].Shown && l.denial == nil {
			shown = append(shown, id)
		}
	}
	if err := s.recordListing(ctx, l, what, shown); err != nil {
		return nil, err
	}
	if l.denial != nil {
		return nil, fault.Unauthenticated.Errorf("an extended card needs a valid identity: %s", l.denial[0].GetMessage())
	}
	return &pdpv1.RenderCardResponse{Card: cards.Render(req.GetCard(), skills, s.CardSchemes(caller))}, nil
}

// guarding returns the permission of each skill. A guard must name a real permission even if its skill is not in the card.
func guarding(p *policy.Policy, caller *identity.Caller, ids []string, guards map[string]*pdpv1.SkillGuard) ([]*policy.Permission, error) {
	for id, guard := range guards {
		if err := mayAsk(caller, guard.GetPermission()); err != nil {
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
