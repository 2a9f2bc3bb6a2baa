package admin

import (
	"context"
	"regexp"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

var (
	wholeToken = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.`)
	wholeKey   = regexp.MustCompile(identity.KeyPrefix + `[\w-]{43}`)
)

// slip says why a name was probably pasted by mistake, or returns "". It quotes nothing, as that may be a credential.
func slip(name string) string {
	switch {
	case wholeToken.MatchString(name):
		return "is a whole token; revoke the value of its jti claim as token_id"
	case wholeKey.MatchString(name):
		return "is an API key; to stop a key, remove it from the configuration"
	case identity.HasStrays(name):
		return "has white space at an end or an invisible character, and ids are compared exactly; type it again"
	}
	return ""
}

// refuseSlips refuses a revocation that would stop nothing, and might put a live credential on the list. A name that a
// recorded decision has is taken whatever it looks like: nobody may escape the kill switch by their choice of id.
func (s *Service) refuseSlips(ctx context.Context, caller *identity.Caller, target revocations.Target) error {
	// The trail has a marker in place of whatever looks like a secret.
	tenant, id := inspect.RedactUnder("", target.Tenant), inspect.RedactUnder("", target.ID)
	for _, part := range []struct {
		field, name string
		search      *pdpv1.QueryAuditRequest
	}{
		{"the tenant", target.Tenant, &pdpv1.QueryAuditRequest{Tenant: tenant}},
		{"the id", target.ID, map[revocations.Kind]*pdpv1.QueryAuditRequest{
			revocations.Actor: {Actor: id}, revocations.Subject: {Subject: id},
		}[target.Kind]},
	} {
		problem := slip(part.name)
		if problem == "" {
			continue
		}
		if part.search != nil {
			part.search.Kind, part.search.PageSize = pdpv1.AuditKind_AUDIT_KIND_DECISION, 1
			found, err := s.config.Audit.Query(ctx, part.search, caller.Tenants)
			if err != nil {
				return err
			}
			if len(found.GetRecords()) > 0 {
				continue
			}
		}
		return fault.InvalidArgument.Errorf("nothing was revoked: %s %s", part.field, problem)
	}
	return nil
}
