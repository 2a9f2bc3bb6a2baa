package authorize

import (
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
)

// IssueTokens lets the service issue tokens for a gateway with this audience. It must be called before anything is served.
func (s *Service) IssueTokens(minter *tokens.Minter, audience string) {
	s.minter, s.gatewayAudience = minter, audience
}

// Delegate derives a token for an upstream from a caller's token. If a key created the caller's token, the key's current
// roles are used, so that an upstream is never told of a role that the key has lost.
func (s *Service) Delegate(from *identity.Token, upstream, audience string) (string, error) {
	from = s.credentials.Load().Keys.Current(from)
	if from == nil {
		return "", fault.Unauthenticated.Errorf("the key that created the access token has ended, so nothing can be delegated from it")
	}
	return s.minter.Mint(from, upstream, audience)
}
