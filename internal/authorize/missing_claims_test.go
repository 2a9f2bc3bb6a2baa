package authorize_test

import (
	"testing"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

func (r *relay) pays(claims tokentest.Claims, upstreams ...string) string {
	d, err := r.as(keyOf("")).try("subject: null, actor: null, accessToken: " + r.through(claims, upstreams...))
	same(r.world, "deciding", err, nil)
	return answer(d)
}

func TestAMissingClaimEscapesNoRestriction(t *testing.T) {
	eachRelay(t, func(r *relay) {
		for rule, claim := range map[string]string{
			`effect: deny, roles: [lawyer]`:                                            "roles",
			`effect: limit, roles: [lawyer], max: 1, window: 1h`:                       "roles",
			`effect: require_approval, roles: [lawyer], approvers: {roles: [manager]}`: "roles",
			`effect: deny, when: '"lawyer" in subject.roles'`:                          "roles",
			`effect: deny, when: 'subject.tenant == "trial"'`:                          "tenant",
		} {
			r.reload(`id: r, permissions: [bill.pay], ` + rule)
			claims := tokentest.Claims{"roles": []string{}, "tenant": "acme"}
			same(r.world, rule, r.pays(claims), granted)
			delete(claims, claim)
			same(r.world, rule+" with no claim", r.pays(claims), "invalid_token")
			same(r.world, rule+" delegated", r.pays(claims, "a"), "invalid_token")
		}
		r.reload(`id: r, permissions: [bill.void], effect: deny, roles: [lawyer]`)
		same(r.world, "another permission", r.pays(tokentest.Claims{}), granted)
		same(r.world, "someone with roles in one tenant", r.pays(tokentest.Claims{"sub": "lee"}), "invalid_token")
	})
}

func TestATokenWithNoTenantEscapesNoRevocation(t *testing.T) {
	eachRelay(t, func(r *relay) {
		r.reload()
		_, err := r.admin.Revoke(r.Context(), key("admin", identity.Admin), &pdpv1.RevokeRequest{Subject: "ana", Tenant: "acme"})
		same(r.world, "revoking", err, nil)
		same(r.world, "no tenant", r.pays(tokentest.Claims{}), "revoked")
		same(r.world, "another tenant", r.pays(tokentest.Claims{"tenant": "other"}), granted)
		same(r.world, "another subject", r.pays(tokentest.Claims{"sub": "bob"}), granted)
	})
}
