package tokens

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/agentpdp/agentpdp/internal/secret"
)

// SigningKey is an ES256 key that every replica derives alike from the deployment's secret.
type SigningKey struct {
	// Private is the key under the current secret, and ID its RFC 7638 thumbprint.
	Private *ecdsa.PrivateKey
	ID      string
	// public has the key under each secret, the current one first.
	public []jose.JSONWebKey
}

// NewSigningKey returns the key for a purpose. What it signs is never valid under another purpose.
func NewSigningKey(secrets *secret.Ring, purpose string) *SigningKey {
	k := new(SigningKey)
	for _, seed := range secrets.Keys("signing key for " + purpose) {
		private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
		for err != nil { // One seed in 2^32 is past the curve's order.
			next := sha256.Sum256(seed)
			seed = next[:]
			private, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
		}
		public := jose.JSONWebKey{Key: &private.PublicKey, Algorithm: string(jose.ES256), Use: "sig"}
		thumbprint, _ := public.Thumbprint(crypto.SHA256) // Every P-256 key has one.
		public.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
		if k.Private == nil {
			k.Private, k.ID = private, public.KeyID
		}
		k.public = append(k.public, public)
	}
	return k
}

// JWKS returns the JWK Set that verifies what the keys have signed, under old secrets too.
func JWKS(keys ...*SigningKey) []byte {
	var set jose.JSONWebKeySet
	for _, k := range keys {
		set.Keys = append(set.Keys, k.public...)
	}
	document, _ := json.Marshal(set) // Every P-256 key has a JSON form.
	return document
}

// sign returns an access token with these claims.
func (k *SigningKey) sign(claims any) (string, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: k.Private},
		new(jose.SignerOptions).WithType(accessJWT).WithHeader("kid", k.ID))
	if err != nil {
		return "", err
	}
	jws, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return jws.CompactSerialize()
}

// open reads the claims of a token that the key has signed, under any of the secrets.
func (k *SigningKey) open(jws *jose.JSONWebSignature, claims any) error {
	if !(&keySet{keys: k.public}).signed(jws) {
		return invalid("is not signed by a current key of its issuer")
	}
	// A claim that another version of the server added may be a restriction.
	if json.Unmarshal(jws.UnsafePayloadWithoutVerification(), claims, json.RejectUnknownMembers(true)) != nil {
		return invalid("has malformed claims")
	}
	return nil
}
