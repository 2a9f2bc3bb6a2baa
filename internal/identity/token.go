package identity

import (
	"strings"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

// Token is what a valid access token says. It is shared between calls and never changed.
type Token struct {
	Subject *pdpv1.Subject
	Actor   *pdpv1.Actor
	// Delegation is nil for a token with no authorization details, no chain, and either no scope claim or only OpenID's
	// own scopes.
	Delegation *pdpv1.Delegation
	// IDs are the token ids whose revocation ends this token, its own first. A token may have none.
	IDs []string
	// Issuer is the one that vouches for the subject. For a delegated token it is that of the first token in the chain.
	Issuer  string
	Expires time.Time
	// Standing marks a delegated token whose first agent had only its standing list. Delegation then covers nothing as
	// it is: its authority is that list, in the policy that decides.
	Standing bool
	// Key is set for a token that was created with a person's key, and for those delegated from it. Such a token must pass
	// through Keys.Current at each use.
	Key *KeyOrigin
	// Unknown is what the token's claims leave unsaid.
	Unknown Unknown
	// ScopePrefix is what a client must put before a scope when it asks this token's issuer for it. It is usually empty.
	ScopePrefix ScopePrefix
	// Bearer is the token as it was presented. A Token that has been read from the store has none.
	Bearer Bearer
}

// Unknown marks the claims that a token lacks. A missing claim does not show that the subject has no roles or no tenant,
// so it must not get them past a restriction.
type Unknown struct {
	Roles  bool `json:"roles,omitzero"`
	Tenant bool `json:"tenant,omitzero"`
}

// ScopePrefix names the API that a scope belongs to, for an issuer that wants this in requests and leaves it out of tokens.
type ScopePrefix string

// ScopePrefixOf returns the prefix for the API with this audience. It is empty if the audience could not be part of a scope.
func ScopePrefixOf(audience string) ScopePrefix {
	if audience == "" || strings.ContainsFunc(audience, func(c rune) bool { return c <= ' ' || c > '~' || c == '"' || c == '\\' }) {
		return ""
	}
	return ScopePrefix(strings.TrimSuffix(audience, "/") + "/")
}

// Qualify returns what a client must ask for to get a scope. A scope that already names an API is left as it is.
func (p ScopePrefix) Qualify(scope string) string {
	if strings.HasPrefix(scope, string(p)) || strings.Contains(scope, "://") {
		return scope
	}
	return string(p) + scope
}

// Bearer holds a token's text in such a way that printing, logging or encoding it shows nothing of the text.
type Bearer struct{ text *string }

// NewBearer wraps a token's text.
func NewBearer(text string) Bearer { return Bearer{&text} }

// Reveal returns the text, which is empty for the zero value.
func (b Bearer) Reveal() string {
	if b.text == nil {
		return ""
	}
	return *b.text
}

// KeyIssuer is the issuer of the tokens that are created with people's keys. It is the same on every replica.
const KeyIssuer = "urn:agentpdp:keys"

// KeyOrigin names the key with which a token was created, and the agent for which.
type KeyOrigin struct {
	Name        string `json:"name"`
	Fingerprint string `json:"fingerprint"`
	Agent       string `json:"agent"`
}

// GatewayKey is the name under which the gateway asks. No configured key can have it.
const GatewayKey = "@gateway"

// Gateway returns the caller as which the gateway asks for the holder of a token, which may be nil.
func Gateway(token *Token) *Caller {
	return &Caller{Key: GatewayKey, Can: []Capability{Decide}, For: token}
}
