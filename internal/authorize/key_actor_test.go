package authorize_test

import (
	"strings"
	"testing"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/listings"
)

func keyOf(agent string) *identity.Caller {
	caller := key("k", identity.Decide, identity.Assert)
	caller.Actor, caller.Audiences = agent, []string{tokentest.Audience, "a"}
	return caller
}

// grants returns the actions that an identity is granted. A batch, a precheck and a listing must agree.
func (r *relay) grants(caller *identity.Caller, who string) string {
	r.Helper()
	var actions []string
	for _, action := range []string{"add", "list", "purge"} {
		req := decidetest.ParseRequest(r, who, "permission: note."+action)
		one, err := r.service.Decide(r.Context(), caller, req)
		same(r.world, "deciding", err, nil)
		isGranted := answer(one.GetDecision()) == granted
		batch, err := r.service.DecideBatch(r.Context(), caller, &pdpv1.DecideBatchRequest{Defaults: req, Requests: []*pdpv1.DecideRequest{{}, req}})
		same(r.world, "deciding a batch", err, nil)
		for _, d := range batch.GetDecisions() {
			same(r.world, who+" in a batch", answer(d) == granted, isGranted)
		}
		pre, err := r.service.Precheck(r.Context(), caller, &pdpv1.PrecheckRequest{
			Subject: req.GetSubject(), Actor: req.GetActor(), Delegation: req.GetDelegation(), AccessToken: req.GetAccessToken(), Permission: req.GetPermission(),
		})
		same(r.world, who+" in a precheck", err == nil && pre.GetDecision() == nil, isGranted)
		listed, err := listings.ListPermissions(r.Context(), r.service, caller, &pdpv1.ListPermissionsRequest{
			Subject: req.GetSubject(), Actor: req.GetActor(), Delegation: req.GetDelegation(), AccessToken: req.GetAccessToken(), Permissions: []string{req.GetPermission()},
		})
		same(r.world, who+" in a listing", err == nil && listed.GetPermissions()[0].GetAccess() == pdpv1.Access_ACCESS_ALWAYS, isGranted)
		if isGranted {
			actions = append(actions, action)
		}
	}
	return strings.Join(actions, " ")
}

func TestAKeysAgentIsInEveryCallAndOnlyNarrows(t *testing.T) {
	eachRelay(t, func(r *relay) {
		r.actors(`{bot: {standing: [note.list, note.purge]}, own: {ceiling: [note.add, note.list], standing: [note.list]}, wide: {standing: ["*"]}}`)
		const subject, scopes = "subject: {id: ana}", ", delegation: {scopes: [write, notes]}"
		scoped := "accessToken: " + r.through(tokentest.Claims{"scope": "write notes"})
		for who, want := range map[string][2]string{
			subject:                                        {"list", "add list purge"},
			subject + ", actor: {id: own}":                 {"list", "list"},
			subject + ", actor: {id: own}" + scopes:        {"add list", "add list"},
			subject + ", actor: {id: wide}":                {"list", "add list purge"},
			subject + ", actor: {id: bot}":                 {"list", "list purge"},
			subject + ", actor: {id: stranger}":            {"", ""},
			subject + ", actor: {id: bot}" + scopes:        {"add list", "add list purge"},
			subject + ", actor: {id: bot}, delegation: {}": {"", ""},
			scoped: {"add list", "add list purge"},
			"accessToken: " + r.through(tokentest.Claims{}):      {"list", "list purge"},
			"accessToken: " + r.through(tokentest.Claims{}, "a"): {"list", "list purge"},
		} {
			same(r.world, who+" with a narrow agent", r.grants(keyOf("own"), who), want[0])
			same(r.world, who+" with a wide agent", r.grants(keyOf("wide"), who), want[1])
			same(r.world, who+" with no agent", r.grants(keyOf(""), who), want[1])
		}
	})
}

func TestRulesForAgentsApplyToAKeysAgent(t *testing.T) {
	each(t, func(w *world) {
		w.expect(granted)
		w = w.as(keyOf("own"))
		for _, actor := range []string{"actor: null", "actor: {id: own}", "actor: {id: bot}"} {
			d, err := w.try(actor)
			same(w, actor, err == nil && len(d.GetReasons()) == 1 && d.GetReasons()[0].GetRule() == "not-own", true)
		}
		_, err := w.try("delegation: {chain: [" + strings.Repeat("{actor: {id: x}}, ", 16) + "]}")
		same(w, "a full chain", fault.KindOf(err), fault.InvalidArgument)
	}, `id: not-own, effect: deny, permissions: ["*"], actors: [own]`)
}
