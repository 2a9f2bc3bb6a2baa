package authorize

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/cards"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
)

// Credentials holds the keys and token issuers that identify callers and subjects.
type Credentials struct {
	Keys *identity.Keys
	// Tokens is nil if no issuer is trusted.
	Tokens *tokens.Verifier
	// Schemes tell a card's readers where to get a token.
	Schemes cards.Schemes
	// SubjectTypes are the types of AuthZEN subject that are people.
	SubjectTypes []string
}

// Credentials returns the credentials in force.
func (s *Service) Credentials() Credentials { return *s.credentials.Load() }

// CardSchemes returns the security schemes for the caller's cards, which tell a reader how to get a token for the caller.
func (s *Service) CardSchemes(caller *identity.Caller) cards.Schemes {
	schemes := s.Credentials().Schemes
	switch {
	case schemes == nil:
		return cards.DefaultSchemes(nil)
	case caller.Key == identity.GatewayKey:
		return schemes.For(s.gatewayAudience)
	case len(caller.Audiences) > 0:
		return schemes.For(caller.Audiences[0])
	}
	return schemes
}

// SetCredentials puts c in force.
func (s *Service) SetCredentials(c Credentials) { s.credentials.Store(&c) }

// Authenticate returns the holder of an API key or a person's token. If bearer is empty, it returns the holder of the
// client certificate that TLS has verified.
func (s *Service) Authenticate(ctx context.Context, bearer string, certificate *x509.Certificate) (*identity.Caller, error) {
	caller, err := s.credentials.Load().find(ctx, bearer, certificate)
	if err == nil {
		err = s.checkNotRevoked(caller)
	}
	if err != nil {
		if fault.KindOf(err) == fault.Unauthenticated {
			s.config.Audit.CountFailure()
		}
		return nil, err
	}
	return caller, nil
}

func (c *Credentials) find(ctx context.Context, bearer string, certificate *x509.Certificate) (*identity.Caller, error) {
	if bearer == "" {
		if caller := c.Keys.LookupCertificate(certificate); caller != nil {
			return caller, nil
		}
		return nil, fault.Unauthenticated.Errorf("send a key in one header, as `Authorization: Bearer KEY`")
	}
	if caller := c.Keys.Lookup(bearer); caller != nil {
		return caller, nil
	}
	if strings.Count(bearer, ".") != 2 {
		return nil, fault.Unauthenticated.Errorf("the key is not one of those in the server's configuration")
	}
	caller, err := c.Tokens.Person(ctx, bearer)
	if invalid, ok := errors.AsType[*tokens.Invalid](err); ok {
		return nil, fault.Unauthenticated.Errorf("the token does not speak for a person: %s", invalid.Reason)
	}
	_, agentErr := c.Tokens.Verify(ctx, bearer, c.Keys.Audiences())
	if err == nil && agentErr == nil {
		return nil, fault.Unauthenticated.Errorf("the token has an agent's audience too, so an agent may be holding it; " +
			"sign in for the people audience alone")
	}
	return caller, err
}

// Renew checks that a caller who was authenticated earlier is still valid, and returns it with its current capabilities.
func (s *Service) Renew(caller *identity.Caller) (*identity.Caller, error) {
	if caller.Key == identity.GatewayKey {
		return caller, nil
	}
	if caller.Key != "" {
		caller = s.credentials.Load().Keys.Renew(caller)
		if caller == nil {
			return nil, fault.Unauthenticated.Errorf("the key is no longer in the server's configuration")
		}
	} else if !s.config.Now().Before(caller.Expires) {
		return nil, fault.Unauthenticated.Errorf("the token has expired")
	}
	return caller, s.checkNotRevoked(caller)
}

func (s *Service) checkNotRevoked(caller *identity.Caller) error {
	switch p := caller.Person; {
	case p == nil:
		return nil
	case !s.revocations.Fresh():
		return errStale()
	case s.isRevoked(revocations.Subject, p.ID, p.Tenant, p.TenantUnknown),
		caller.TokenID != "" && s.isRevoked(revocations.Token, caller.TokenID, p.Tenant, p.TenantUnknown):
		return fault.Unauthenticated.Errorf("this credential has been revoked")
	}
	return nil
}

// CheckRequest checks that the caller has one of the capabilities, and that the request is within its bounds.
func CheckRequest(caller *identity.Caller, req proto.Message, anyOf ...identity.Capability) error {
	if !slices.ContainsFunc(anyOf, caller.Has) {
		return caller.Require(anyOf[0])
	}
	return bounds.Validate(req)
}
