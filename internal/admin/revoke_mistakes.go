package admin

import (
	"context"
	"regexp"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

var (
	wholeToken = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.`)
	wholeKey   = regexp.MustCompile(identity.KeyPrefix + `[\w-]{43}`)
)

// pasteMistake says why a name was probably pasted by mistake, or returns "". It never quotes the name, which may be a
// credential.
func pasteMistake(name string) string {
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

// refusePasteMistakes refuses a revocation that would stop nothing, and might put a live credential on the list. It
// accepts any name that a recorded decision has, so that nobody can escape revocation by their choice of id.
func (s *Service) refusePasteMistakes(ctx context.Context, caller *identity.Caller, req *pdpv1.RevokeRequest, target revocations.Target) error {
	for _, part := range []struct {
		field, name string
		search      *pdpv1.RevokeRequest
	}{
		{"the tenant", target.Tenant, &pdpv1.RevokeRequest{Tenant: target.Tenant}},
		{"the id", target.ID, &pdpv1.RevokeRequest{Actor: req.GetActor(), Subject: req.GetSubject(), TokenId: req.GetTokenId()}},
	} {
		problem := pasteMistake(part.name)
		if problem == "" {
			continue
		}
		found, err := s.hasDecision(ctx, caller, part.search)
		if err != nil {
			return err
		}
		if !found {
			return fault.InvalidArgument.Errorf("nothing was revoked: %s %s", part.field, problem)
		}
	}
	return nil
}

// hasDecision reports whether a recent decision in the caller's tenants has the agent, subject and tenant that req
// names. It reports false for a token id, which the trail cannot be searched for.
func (s *Service) hasDecision(ctx context.Context, caller *identity.Caller, req *pdpv1.RevokeRequest) (bool, error) {
	if req.GetTokenId() != "" {
		return false, nil
	}
	// The trail has a marker in place of whatever looks like a secret.
	found, err := s.config.Audit.Query(ctx, &pdpv1.QueryAuditRequest{
		Kind: pdpv1.AuditKind_AUDIT_KIND_DECISION, PageSize: 1, Tenant: inspect.RedactUnder("", req.GetTenant()),
		Actor: inspect.RedactUnder("", req.GetActor()), Subject: inspect.RedactUnder("", req.GetSubject()),
	}, caller.Tenants)
	return len(found.GetRecords()) > 0, err
}

// MayBeMisspelt reports whether req names an agent or a subject that no recent decision has. It needs `audit`.
func (s *Service) MayBeMisspelt(ctx context.Context, caller *identity.Caller, req *pdpv1.RevokeRequest) (bool, error) {
	if req.GetTokenId() != "" {
		return false, nil
	}
	if err := authorize.CheckRequest(caller, req, identity.Audit); err != nil {
		return false, err
	}
	if req.GetTenant() != "" && !caller.Reaches(req.GetTenant()) {
		return false, fault.PermissionDenied.Errorf("this credential does not reach that tenant")
	}
	found, err := s.hasDecision(ctx, caller, req)
	return err == nil && !found, err
}

// spellingWarning returns the warning for a revocation that is already in force, so a failed search is only a warning.
func (s *Service) spellingWarning(ctx context.Context, caller *identity.Caller, req *pdpv1.RevokeRequest) string {
	// A slow store must not make the caller time out and believe that nothing was revoked.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	misspelt, err := s.MayBeMisspelt(ctx, caller, req)
	switch {
	case fault.KindOf(err) == fault.PermissionDenied:
		return "The id was not checked against the audit trail: " + err.Error() + "."
	case err != nil:
		return "The id was not checked against the audit trail, which could not be searched."
	case misspelt:
		return "No recent decision matches, so this may stop nothing."
	}
	return ""
}
