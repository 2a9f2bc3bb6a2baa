package listings

import (
	"context"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// Obstacles says why ListPermissions would show the holder of a token that they can never have these permissions, and
// returns nil if it would not. The sentences are for operators. Nothing is decided or recorded.
func Obstacles(ctx context.Context, s *authorize.Service, caller *identity.Caller, permissions []string) []string {
	p := s.Policy()
	l, err := list(ctx, s, p, caller, &pdpv1.ListPermissionsRequest{}, nil)
	if err != nil {
		return []string{"The caller's permissions could not be listed."}
	}
	if len(l.rejection.Reasons) > 0 {
		return []string{l.rejection.Reasons[0].GetMessage()}
	}
	return decide.Obstacles(p, &l.request, permissions, s.Now())
}
