package tokens

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
)

const (
	maxTokenBytes = 64 << 10
	// maxKeys bounds the work of a token that names no key.
	maxKeys    = 100
	minRSABits = 2048
)

// algorithms has no HMAC, with which whoever can verify can also sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// verify checks raw's signature, and reads its claims.
func (v *Verifier) verify(ctx context.Context, raw string, now time.Time) (*verified, error) {
	if len(raw) > maxTokenBytes {
		return nil, invalid("is longer than the limit of %d bytes", maxTokenBytes)
	}
	jws, err := jose.ParseSignedCompact(raw, algorithms)
	if err != nil {
		return nil, invalid("is not a JWT signed with RSA, ECDSA or Ed25519")
	}
	// This decoder refuses a repeated name, which two readers might resolve differently.
	var claims map[string]any
	if json.Unmarshal(jws.UnsafePayloadWithoutVerification(), &claims) != nil {
		return nil, invalid("has malformed claims")
	}
	name, _ := claims["iss"].(string)
	if v.minter.issues(name) {
		return v.readDelegated(jws)
	}
	if name == identity.KeyIssuer && v.minter != nil {
		return v.readAgentToken(jws)
	}
	issuer := v.issuer(name)
	if issuer == nil {
		return nil, unknownIssuer()
	}
	source := issuer.keysOf(name)
	keys := source.current(ctx, now)
	if !keys.signed(jws) {
		keys = source.newer(ctx, now, keys)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case keys == nil:
			return nil, fault.Unavailable.Errorf("the keys of the access token's issuer cannot be fetched; try again")
		case !keys.signed(jws):
			return nil, invalid("is not signed by a current key of its issuer")
		}
	}
	e, err := issuer.read(mediaType(jws), claims)
	if err != nil {
		return nil, err
	}
	e.source, e.signedBy = source, keys
	return e, nil
}

// mediaType returns the typ header in its short, lower-case form.
func mediaType(jws *jose.JSONWebSignature) string {
	typ, present := jws.Signatures[0].Protected.ExtraHeaders[jose.HeaderType]
	if !present {
		return plainJWT
	}
	text, _ := typ.(string)
	return strings.TrimPrefix(strings.ToLower(text), "application/")
}

// keySet is one state of an issuer's keys. It is never changed.
type keySet struct {
	document []byte
	keys     []jose.JSONWebKey
	unusable int
}

// parseKeys reads a JWK Set, passing over each key that must not verify a token, as RFC 7517 asks. Its errors quote
// nothing, since a wrong file may hold a secret.
func parseKeys(document []byte) (*keySet, error) {
	var listed struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if json.Unmarshal(document, &listed) != nil || listed.Keys == nil {
		return nil, errors.New(`expected a JWK Set: a JSON object with a list of "keys"`)
	}
	if len(listed.Keys) > maxKeys {
		return nil, fmt.Errorf("there are more keys than the limit of %d", maxKeys)
	}
	set := &keySet{document: document}
	for _, text := range listed.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && usable(&key) {
			set.keys = append(set.keys, key)
		} else {
			set.unusable++
		}
	}
	return set, nil
}

func usable(key *jose.JSONWebKey) bool {
	if public, ok := key.Key.(*rsa.PublicKey); ok && public.N.BitLen() < minRSABits {
		return false
	}
	return key.IsPublic() && key.Valid() && (key.Use == "" || key.Use == "sig")
}

// signed reports whether one of the keys signed jws. Keys that jws carries or links to are never used.
func (s *keySet) signed(jws *jose.JSONWebSignature) bool {
	if s == nil {
		return false
	}
	header := jws.Signatures[0].Protected
	for _, key := range s.keys {
		named := header.KeyID == "" || key.KeyID == "" || header.KeyID == key.KeyID
		if named && (key.Algorithm == "" || key.Algorithm == header.Algorithm) {
			if _, err := jws.Verify(key.Key); err == nil {
				return true
			}
		}
	}
	return false
}
