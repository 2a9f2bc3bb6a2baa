package authorize_test

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"
	"pgregory.net/rapid"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/listings"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

func TestTheExtendedCardAndTheListAgreeAndHideNoGrant(t *testing.T) {
	w := newWorld(t, storetest.Embedded(t))
	grants := 0
	rapid.Check(t, func(r *rapid.T) {
		p := decidetest.Policies(3, 12).Draw(r, "policy").Load(r)
		same(w, "setting the policy", w.service.SetPolicy(p), nil)
		var skills []any
		guards := map[string]*pdpv1.SkillGuard{}
		for _, permission := range p.Permissions {
			skills = append(skills, map[string]any{"id": permission.Name})
			guards[permission.Name] = &pdpv1.SkillGuard{Permission: permission.Name, Restricted: rapid.Bool().Draw(r, "restricted")}
		}
		card, err := structpb.NewStruct(map[string]any{"supportedInterfaces": []any{map[string]any{"url": "https://agent.example"}}, "skills": skills})
		same(w, "making the card", err, nil)

		for range 10 {
			req := decidetest.Requests().Draw(r, "request")
			list, err := listings.ListPermissions(t.Context(), w.service, guard, &pdpv1.ListPermissionsRequest{
				Subject: req.GetSubject(), Actor: req.GetActor(), Delegation: req.GetDelegation(), Context: req.GetContext(),
			})
			same(w, "listing", err, nil)
			rendered, err := listings.RenderCard(t.Context(), w.service, guard, &pdpv1.RenderCardRequest{
				Card: card, Skills: guards, Extended: true,
				Subject: req.GetSubject(), Actor: req.GetActor(), Delegation: req.GetDelegation(), Context: req.GetContext(),
			})
			if refused := list.GetRefusal() != nil; refused != (err != nil) || refused && fault.KindOf(err) != fault.Unauthenticated {
				r.Fatalf("the list's refusal is %v, and the card's error %v", list.GetRefusal(), err)
			}
			var listed, shown []string
			for _, a := range list.GetPermissions() {
				if a.GetAccess() != pdpv1.Access_ACCESS_NEVER {
					listed = append(listed, a.GetName())
				}
			}
			for _, skill := range rendered.GetCard().GetFields()["skills"].GetListValue().GetValues() {
				shown = append(shown, skill.GetStructValue().GetFields()["id"].GetStringValue())
			}
			if slices.Sort(shown); !slices.Equal(shown, listed) {
				r.Fatalf("the card has %v, and the list %v", shown, listed)
			}

			req.DryRun = new(true)
			res, err := w.service.Decide(t.Context(), guard, req)
			same(w, "deciding", err, nil)
			if res.GetDecision().GetOutcome() != pdpv1.Outcome_OUTCOME_DENIED {
				if grants++; !slices.Contains(shown, req.GetPermission()) {
					r.Fatalf("the card hides %v", res)
				}
			}
		}
	})
	if grants < 50 {
		t.Errorf("only %d calls were let through", grants)
	}
}
