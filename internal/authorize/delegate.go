package authorize

import (
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
)

const keyEnded = "The access token was created with a key that has been removed or changed, or that no longer lists its agent."

// IssueTokens has the service make tokens for a gateway with this audience. It must be called before anything is served.
func (s *Service) IssueTokens(minter *tokens.Minter, audience string) {
	s.minter, s.gatewayAudience = minter, audience
}

// Delegate is Minter.Mint for a token as it stands now, so that an upstream is never told of roles that a key has lost.
func (s *Service) Delegate(from *identity.Token, upstream, audience string) (string, error) {
	if from = s.credentials.Load().Keys.Current(from); from == nil {
		return "", fault.Unauthenticated.Errorf("the key that created the access token has ended, so nothing can be delegated from it")
	}
	return s.minter.Mint(from, upstream, audience)
}
