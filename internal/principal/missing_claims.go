package principal

import (
	"slices"
	"strings"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// MissingClaim returns a denial if the token lacks a roles or tenant claim on which the decision could depend. allow is
// the rule that would grant, and is nil in a listing.
func (p *Principal) MissingClaim(current *policy.Policy, permission *policy.Permission, allow *policy.Rule) []*pdpv1.Reason {
	if p.Token == nil || p.Token.Unknown == (identity.Unknown{}) {
		return nil
	}
	unknown, roles := p.Token.Unknown, decide.RolesOf(current, p.Subject)
	byRole, byTenant := readsSubject(allow, "roles"), readsSubject(allow, "tenant")
	for _, rules := range [...]*policy.RuleList{&permission.Deny, &permission.Approval, &permission.Limit} {
		byRole = byRole || slices.ContainsFunc(rules.All, func(r *policy.Rule) bool { return !r.Selects(roles) || readsSubject(r, "roles") })
		byTenant = byTenant || slices.ContainsFunc(rules.All, func(r *policy.Rule) bool { return readsSubject(r, "tenant") })
	}
	switch {
	case unknown.Roles && byRole:
		return decide.Because(pdpv1.ReasonCode_REASON_CODE_INVALID_TOKEN, "The access token has no roles claim, and a rule for this "+
			"permission depends on roles. If its issuer leaves the claim out for people with no roles, end the issuer's roles mapping with .orValue([]).")
	case unknown.Tenant && (byTenant || current.ListsInOneTenant(p.Subject.GetId())):
		return decide.Because(pdpv1.ReasonCode_REASON_CODE_INVALID_TOKEN, "The access token has no tenant claim, and this decision "+
			`depends on the tenant. If its issuer leaves the claim out for people with no tenant, end the issuer's tenant mapping with .orValue("").`)
	}
	return nil
}

// readsSubject reports whether a rule's condition may read a field of the subject. It errs towards yes, because a
// condition can give the subject another name before it reads the field.
func readsSubject(rule *policy.Rule, field string) bool {
	if rule == nil || rule.When == nil {
		return false
	}
	text := rule.When.Text
	renamed := strings.Count(text, "subject") > strings.Count(text, "subject.")
	return strings.Contains(text, "subject."+field) || strings.Contains(text, "subject.?"+field) || renamed && strings.Contains(text, field)
}
