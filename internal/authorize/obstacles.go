package authorize

import (
	"context"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// Obstacles says why ListPermissions would show the holder of a token that they can never have these permissions, and
// returns nil if it would not. The sentences are for operators. Nothing is decided or recorded.
func (s *Service) Obstacles(ctx context.Context, caller *identity.Caller, permissions []string) []string {
	p := s.Policy()
	l, err := s.list(ctx, p, caller, &pdpv1.ListPermissionsRequest{}, nil)
	if err != nil {
		return []string{"The caller's permissions could not be listed."}
	}
	if len(l.denial) > 0 {
		return []string{l.denial[0].GetMessage()}
	}
	asked := l.request()
	asked.Delegation = l.delegationUnder(p)
	return decide.Obstacles(p, &asked, permissions, s.config.Now())
}
