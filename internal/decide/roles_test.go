package decide_test

import (
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
)

func TestARoleInAnotherCaseIsRefused(t *testing.T) {
	p := decidetest.ParsePolicy(t, `
version: 1
resources: {post: {actions: {create: {collection: true}}}}
roles: {contractor: {}, Admin: {}, admin: {}, équipe: {}}
rules:
  - {id: everyone, effect: allow, permissions: [post.create]}
  - {id: no-contractors, effect: deny, permissions: [post.create], roles: [contractor]}`)
	for role, refused := range map[string]bool{
		"Contractor": true, "CONTRACTOR": true, "contractor ": true, "ADMIN": true, "Équipe": true, "e\u0301quipe": true,
		"Admin": false, "admin": false, "équipe": false, "contractors": false,
	} {
		subject := &pdpv1.Subject{Id: "ana", Roles: []string{"admin", role}}
		req := &decide.Request{Subject: subject, Permission: "post.create"}
		result := decide.Evaluate(p, req, time.Now())
		if (result.Rule == nil) != refused || refused && result.Reasons[0].GetCode() != pdpv1.ReasonCode_REASON_CODE_INVALID_DATA {
			t.Errorf("%q: %v", role, result.Reasons)
		}
		listed := decide.Access(p, req, p.Permissions, time.Now())[0].GetAccess() != pdpv1.Access_ACCESS_NEVER
		approves := decide.ApproverPasses(p, `!("contractor" in approver.roles)`, nil, subject, req, time.Now())
		if listed == refused || approves == refused {
			t.Errorf("%q: listed %v, and may approve %v", role, listed, approves)
		}
	}
}
