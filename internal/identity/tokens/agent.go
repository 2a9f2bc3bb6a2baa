package tokens

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// maxAgentTokenBytes leaves room for a delegated token, which holds the scopes twice.
const maxAgentTokenBytes = 16 << 10

// agentClaims are those of a token that a person has created for an agent. They hold no roles, because the roles are
// read from the key at each use.
type agentClaims struct {
	Issuer   string             `json:"iss"`
	Subject  string             `json:"sub"`
	Tenant   string             `json:"tenant,omitempty"`
	Audience string             `json:"aud"`
	IssuedAt int64              `json:"iat"`
	Expires  int64              `json:"exp"`
	ID       string             `json:"jti"`
	Scope    *string            `json:"scope,omitzero"`
	Key      identity.KeyOrigin `json:"key"`
}

// MintForAgent returns a token with which an agent acts for the owner of a person's key, and what the token says. With no
// scopes it has no delegation. The caller must have checked that the key may name the agent.
func (m *Minter) MintForAgent(key *identity.Caller, agent, audience string, scopes []string, lifetime time.Duration) (string, *Token, error) {
	now := m.now()
	claims := agentClaims{
		Issuer: identity.KeyIssuer, Subject: key.Person.ID, Tenant: key.Person.Tenant, Audience: audience,
		IssuedAt: now.Unix(), Expires: now.Add(lifetime).Unix(), ID: m.newAgentTokenID(key.Person),
		Key: identity.KeyOrigin{Name: key.Key, Fingerprint: key.Fingerprint, Agent: agent},
	}
	if len(scopes) > 0 {
		claims.Scope = new(scopeClaim(scopes))
	}
	raw, err := m.agentKey.sign(&claims)
	if err != nil {
		return "", nil, fmt.Errorf("sign an agent token: %w", err)
	}
	if len(raw) > maxAgentTokenBytes {
		return "", nil, fault.InvalidArgument.Errorf("with these %d scopes the token would be longer than the limit of %d bytes; "+
			"ask for fewer, or give several permissions one scope in the policy", len(scopes), maxAgentTokenBytes)
	}
	return raw, new(claims.token()), nil
}

// newAgentTokenID returns a random id with a mark, by which IsTokenOf knows whose token it is though no token is stored.
func (m *Minter) newAgentTokenID(person *identity.Person) string {
	random := rand.Text()
	return random + "-" + ownerMark(m.owners.Sum(markedText(person, random)))
}

// IsTokenOf reports whether id is that of an agent token which was created with a key of this person.
func (m *Minter) IsTokenOf(person *identity.Person, id string) bool {
	if m == nil || person == nil {
		return false
	}
	random, mark, _ := strings.Cut(id, "-")
	return slices.ContainsFunc(m.owners.Sums(markedText(person, random)), func(sum []byte) bool {
		return subtle.ConstantTimeCompare([]byte(ownerMark(sum)), []byte(mark)) == 1
	})
}

func markedText(person *identity.Person, random string) []byte {
	return fmt.Appendf(nil, "%q %q %q", person.Tenant, person.ID, random)
}

func ownerMark(sum []byte) string { return hex.EncodeToString(sum[:8]) }

func (c *agentClaims) token() Token {
	token := Token{
		Subject: &pdpv1.Subject{Id: c.Subject, Tenant: c.Tenant}, Actor: &pdpv1.Actor{Id: c.Key.Agent},
		IDs: []string{c.ID}, Issuer: identity.KeyIssuer, Expires: time.Unix(c.Expires, 0).UTC(), Key: new(c.Key),
	}
	if c.Scope != nil {
		token.Delegation = &pdpv1.Delegation{Scopes: spaced(*c.Scope), ExpiresAt: timestamppb.New(token.Expires)}
	}
	return token
}

// readAgentToken checks and reads a token that names identity.KeyIssuer. No such token speaks for a person.
func (v *Verifier) readAgentToken(jws *jose.JSONWebSignature) (*verified, error) {
	var c agentClaims
	if err := v.minter.agentKey.open(jws, &c); err != nil {
		return nil, err
	}
	e := &verified{audiences: []string{c.Audience}, token: c.token()}
	return e, e.measure()
}
