package tokens

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/identity"
)

// Issuer is one entry of the configuration's issuers.
type Issuer struct {
	// Issuer is compared exactly with a token's iss.
	Issuer string
	// Aliases are other values of iss under which the same keys sign for the same subjects and agents.
	Aliases []string
	// JWKSFile or JWKSURL holds the keys. With neither, they are found by OpenID Connect discovery.
	JWKSFile, JWKSURL string
	// Preset is one of Presets, or empty for RFC 9068's claim names.
	Preset string
	// Claims maps some of Mappings to CEL expressions that replace the preset's.
	Claims map[string]string
	// SubjectPrefix is put before the ids of subjects and agents.
	SubjectPrefix string
	// People is nil when none of the issuer's tokens speaks for a person.
	People *People
}

// People says which of an issuer's tokens speak for a person in person.
type People struct {
	Audience string
	// Clients are client ids as the issuer writes them, with no prefix.
	Clients []string
	// Can maps a role in the token to capabilities.
	Can    map[string][]identity.Capability
	SignIn SignIn
}

// Names returns every iss that the entry accepts, its own first.
func (i Issuer) Names() []string {
	names := append([]string{i.Issuer}, i.Aliases...)
	if twin := i.twin(); twin != "" && !slices.Contains(names, twin) {
		names = append(names, twin)
	}
	return names
}

// PrefixesClash reports whether two issuers may not have these prefixes. One issuer can go without a prefix, since its
// ids are refused where they start with another's.
func PrefixesClash(a, b string) bool {
	return a == b || a != "" && b != "" && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a))
}

// trusted is an Issuer made ready for use.
type trusted struct {
	Issuer
	keys *keySource
	// twinKeys is nil unless the tokens under Entra's other iss have keys from a place of their own.
	twinKeys *keySource
	mapping  mapping
	// reserved are the other issuers' prefixes.
	reserved []string
}

func trust(issuer Issuer, all []Issuer, previous *trusted, options Options) (*trusted, error) {
	if issuer.Issuer == "" {
		return nil, errors.New("it has no name")
	}
	if previous != nil && previous.Issuer.Issuer != issuer.Issuer {
		previous = nil // The name was an alias, and its keys were another issuer's.
	}
	t := &trusted{Issuer: issuer}
	for _, other := range all {
		switch {
		case other.Issuer == issuer.Issuer:
		case PrefixesClash(other.SubjectPrefix, issuer.SubjectPrefix):
			return nil, fmt.Errorf("its subject_prefix lets ids collide with those of %s", other.Issuer)
		case other.SubjectPrefix != "":
			t.reserved = append(t.reserved, other.SubjectPrefix)
		}
	}
	var err error
	if t.mapping, err = newMapping(issuer.Preset, issuer.Claims); err != nil {
		return nil, err
	}
	switch {
	case issuer.JWKSFile != "":
		t.keys, err = fileSource(issuer, options)
	case previous != nil && previous.JWKSFile == "" && previous.JWKSURL == issuer.JWKSURL:
		t.keys = previous.keys
	default:
		t.keys, err = remoteSource(issuer, options)
	}
	// Each version of Entra's tokens has its own discovery document.
	if twin := issuer.twin(); err == nil && twin != "" && issuer.JWKSFile == "" && issuer.JWKSURL == "" {
		if previous != nil && previous.twinKeys != nil {
			t.twinKeys = previous.twinKeys
		} else {
			t.twinKeys, err = remoteSource(Issuer{Issuer: twin}, options)
		}
	}
	return t, err
}

// keysOf returns the keys that sign under one of the issuer's names.
func (t *trusted) keysOf(name string) *keySource {
	if t.twinKeys != nil && name == t.twin() {
		return t.twinKeys
	}
	return t.keys
}

// id returns the name by which policies know one of the issuer's subjects or agents.
func (t *trusted) id(own string) (string, error) {
	id := t.SubjectPrefix + own
	if slices.ContainsFunc(t.reserved, func(prefix string) bool { return strings.HasPrefix(id, prefix) }) {
		return "", invalid("names a subject or an agent that belongs to another issuer")
	}
	return id, nil
}

// caller returns the credential of the person whom the token names.
func (p *People) caller(token *Token) *identity.Caller {
	s := token.Subject
	c := &identity.Caller{
		Tenants: []string{s.GetTenant()},
		Person: &identity.Person{
			ID: s.GetId(), Tenant: s.GetTenant(), Roles: s.GetRoles(), Attributes: s.GetAttributes(), TenantUnknown: token.Unknown.Tenant,
		},
		Expires: token.Expires,
	}
	if len(token.IDs) > 0 {
		c.TokenID = token.IDs[0]
	}
	for _, role := range s.GetRoles() {
		for _, capability := range p.Can[role] {
			if !c.Has(capability) {
				c.Can = append(c.Can, capability)
			}
		}
	}
	return c
}
