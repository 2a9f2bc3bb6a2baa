package tokens

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/secret"
)

const (
	delegatedLifetime = 5 * time.Minute
	// MaxChain is the bound on Delegation.chain.
	MaxChain = 16
)

// Minter makes the server's own tokens. A delegated token lets an upstream do some of what its caller could, and an agent
// token lets an agent do some of what the owner of a key could.
type Minter struct {
	issuer string
	key    *SigningKey
	// agentKey signs agent tokens. It is not published, since only this server can tell whether one is still good.
	agentKey *SigningKey
	// owners marks the id of an agent token as its person's.
	owners secret.Hasher
	now    func() time.Time
}

// NewMinter returns a Minter whose delegated tokens have this iss, which must be the same on every replica.
func NewMinter(secrets *secret.Ring, issuer string, now func() time.Time) *Minter {
	return &Minter{
		issuer: issuer, key: NewSigningKey(secrets, "delegated tokens"), now: now,
		agentKey: NewSigningKey(secrets, "agent tokens"), owners: secrets.Hasher("agent token owners"),
	}
}

// JWKS returns the JWK Set that verifies the tokens, with any other keys that are published beside theirs.
func (m *Minter) JWKS(others ...*SigningKey) []byte {
	return JWKS(append([]*SigningKey{m.key}, others...)...)
}

func (m *Minter) issues(name string) bool { return m != nil && m.issuer == name }

// delegatedClaims are an RFC 9068 access token's, and what it takes to get the caller's identity back unchanged.
type delegatedClaims struct {
	Issuer   string   `json:"iss"`
	Subject  string   `json:"sub"`
	Audience string   `json:"aud"`
	IssuedAt int64    `json:"iat"`
	Expires  int64    `json:"exp"`
	ID       string   `json:"jti"`
	Client   string   `json:"client_id"`
	Act      actClaim `json:"act"`

	Scope   string             `json:"scope"`
	Details []*structpb.Struct `json:"authorization_details,omitempty"`

	Tenant     string           `json:"tenant,omitempty"`
	Roles      []string         `json:"roles,omitempty"`
	Attributes *structpb.Struct `json:"attributes,omitzero"`
	// Origin is the issuer that vouched for the subject, and Ancestors the ids of the tokens that this one came from.
	Origin    string   `json:"subject_iss"`
	Ancestors []string `json:"ancestors,omitempty"`
	Standing  bool     `json:"standing,omitzero"`
	// Unknown is what the first of those tokens left unsaid.
	Unknown identity.Unknown `json:"unknown,omitzero"`
	// Key is set if the first of those tokens was created with a person's key.
	Key *identity.KeyOrigin `json:"key,omitzero"`
}

// actClaim is an agent and, as in RFC 8693, those before it.
type actClaim struct {
	Subject string `json:"sub"`
	Kind    string `json:"kind,omitempty"`
	// Held is nil for a hop with no authority of its own. An empty one covers nothing, and must not be left out.
	Held *heldClaim `json:"authority,omitzero"`
	Act  *actClaim  `json:"act,omitzero"`
}

type heldClaim struct {
	Scope   string             `json:"scope"`
	Details []*structpb.Struct `json:"authorization_details,omitempty"`
}

// scopeClaim leaves out a scope with a space in it, which would be read as two that were never granted.
func scopeClaim(scopes []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(scopes), func(s string) bool { return s == "" || strings.Contains(s, " ") }), " ")
}

// Mint returns a token with which an upstream acts for from's subject, after from's agents and within their authority.
// A fault's text is fit for from's holder.
func (m *Minter) Mint(from *Token, upstreamName, audience string) (string, error) {
	if from == nil || from.Subject.GetId() == "" || from.Actor.GetId() == "" || upstreamName == "" || audience == "" {
		return "", errors.New("a delegated token needs a subject, the caller's actor, an upstream and an audience")
	}
	now, d := m.now(), from.Delegation
	expires := min(now.Add(delegatedLifetime).Unix(), from.Expires.Unix())
	if end := d.GetExpiresAt(); end != nil {
		expires = min(expires, end.GetSeconds())
	}
	if expires <= now.Unix() {
		return "", fault.Unauthenticated.Errorf("the access token has expired, so nothing can be delegated from it")
	}
	if len(d.GetChain()) >= MaxChain {
		return "", fault.FailedPrecondition.Errorf("the work has passed through the limit of %d agents, and cannot be delegated again", MaxChain)
	}
	claims := delegatedClaims{
		Issuer: m.issuer, Audience: audience, IssuedAt: now.Unix(), Expires: expires, ID: rand.Text(), Client: upstreamName,
		Subject: from.Subject.GetId(), Tenant: from.Subject.GetTenant(), Roles: from.Subject.GetRoles(), Attributes: from.Subject.GetAttributes(),
		Origin: from.Issuer, Ancestors: from.IDs, Standing: from.Standing || d == nil, Key: from.Key, Unknown: from.Unknown,
	}
	caller := &actClaim{Subject: from.Actor.GetId(), Kind: from.Actor.GetKind()}
	if !claims.Standing {
		claims.Scope, claims.Details = scopeClaim(d.GetScopes()), d.GetAuthorizationDetails()
		caller.Held = &heldClaim{Scope: claims.Scope, Details: claims.Details}
	}
	for _, hop := range d.GetChain() {
		caller.Act = &actClaim{Subject: hop.GetActor().GetId(), Kind: hop.GetActor().GetKind(), Act: caller.Act}
		if had := hop.GetAuthority(); had != nil {
			caller.Act.Held = &heldClaim{Scope: scopeClaim(had.GetScopes()), Details: had.GetAuthorizationDetails()}
		}
	}
	claims.Act = actClaim{Subject: upstreamName, Act: caller}

	raw, err := m.key.sign(&claims)
	if err != nil {
		return "", fmt.Errorf("sign a delegated token: %w", err)
	}
	if len(raw) > maxTokenBytes {
		return "", fault.FailedPrecondition.Errorf("a delegated token would be longer than the limit of %d bytes; "+
			"use an access token with fewer roles, scopes or details", maxTokenBytes)
	}
	return raw, nil
}

// readDelegated checks and reads a token that names the minter as its issuer. No such token speaks for a person.
func (v *Verifier) readDelegated(jws *jose.JSONWebSignature) (*verified, error) {
	var c delegatedClaims
	if err := v.minter.key.open(jws, &c); err != nil {
		return nil, err
	}
	if c.Act.Act == nil {
		return nil, invalid("has malformed claims")
	}
	if c.Key == nil && v.issuer(c.Origin) == nil {
		return nil, invalid("was delegated from a token whose issuer is no longer trusted")
	}
	expires := time.Unix(c.Expires, 0).UTC()
	d := &pdpv1.Delegation{Scopes: spaced(c.Scope), AuthorizationDetails: c.Details, ExpiresAt: timestamppb.New(expires)}
	for act := c.Act.Act; act != nil; act = act.Act {
		hop := &pdpv1.Hop{Actor: &pdpv1.Actor{Id: act.Subject, Kind: act.Kind}}
		if act.Held != nil {
			hop.Authority = &pdpv1.Authority{Scopes: spaced(act.Held.Scope), AuthorizationDetails: act.Held.Details}
		}
		d.Chain = append(d.Chain, hop)
	}
	slices.Reverse(d.Chain)
	e := &verified{delegated: true, audiences: []string{c.Audience}, token: Token{
		Subject:    &pdpv1.Subject{Id: c.Subject, Tenant: c.Tenant, Roles: c.Roles, Attributes: c.Attributes},
		Actor:      &pdpv1.Actor{Id: c.Act.Subject},
		Delegation: d, Standing: c.Standing, Key: c.Key, Unknown: c.Unknown,
		IDs: append([]string{c.ID}, c.Ancestors...), Issuer: c.Origin, Expires: expires,
	}}
	return e, e.measure()
}
