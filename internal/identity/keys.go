package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"slices"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

// KeyPrefix starts every generated key, so that secret scanners can find one that has leaked.
const KeyPrefix = "pdp_"

// Key is an API key as the configuration describes it. The key itself is never stored.
type Key struct {
	Name   string
	SHA256 [sha256.Size]byte
	// ClientCert, in place of SHA256, is the URI or DNS name in a client's certificate.
	ClientCert string
	Can        []Capability
	// Audiences, Permissions and Tenants are as in Caller.
	Audiences, Permissions, Tenants []string
	// Person makes it a person's own key, which reaches that person's tenant whatever Tenants says.
	Person *Person
	// Agents and Actor are as in Caller.
	Agents []string
	Actor  string
}

// Keys is an immutable set of API keys.
type Keys struct {
	byHash    map[[sha256.Size]byte]*Caller
	byCert    map[string]*Caller
	byName    map[string]*Caller
	audiences []string
}

// NewKeys indexes keys, whose names, hashes and certificate names must differ.
func NewKeys(keys []Key) *Keys {
	set := &Keys{byHash: map[[sha256.Size]byte]*Caller{}, byCert: map[string]*Caller{}, byName: map[string]*Caller{}}
	for _, k := range keys {
		if k.Person != nil {
			k.Tenants = []string{k.Person.Tenant}
		}
		set.audiences = append(set.audiences, k.Audiences...)
		fingerprint := sha256.Sum256(append(k.SHA256[:], k.ClientCert...))
		caller := &Caller{
			Key: k.Name, Fingerprint: hex.EncodeToString(fingerprint[:16]),
			Can: k.Can, Audiences: k.Audiences, Permissions: k.Permissions, Tenants: k.Tenants, Person: k.Person, Agents: k.Agents,
			Actor: k.Actor,
		}
		if set.byName[k.Name] = caller; k.ClientCert != "" {
			set.byCert[k.ClientCert] = caller
		} else {
			set.byHash[k.SHA256] = caller
		}
	}
	return set
}

// Audiences returns those of every key.
func (k *Keys) Audiences() []string { return k.audiences }

// Renew returns the caller that has the same name and key as one from an earlier set, or nil.
func (k *Keys) Renew(earlier *Caller) *Caller {
	if caller := k.byName[earlier.Key]; caller != nil && caller.Fingerprint == earlier.Fingerprint {
		return caller
	}
	return nil
}

// Current returns a token as it stands now. One that comes from a key has that key's present roles. It is nil if the key
// has been removed or replaced, belongs to another person, or no longer lists the agent.
func (k *Keys) Current(token *Token) *Token {
	from := token.Key
	if from == nil {
		return token
	}
	key := k.byName[from.Name]
	if key == nil || key.Fingerprint != from.Fingerprint || key.Person == nil || !slices.Contains(key.Agents, from.Agent) ||
		key.Person.ID != token.Subject.GetId() || key.Person.Tenant != token.Subject.GetTenant() {
		return nil
	}
	current := *token
	current.Subject = &pdpv1.Subject{Id: key.Person.ID, Tenant: key.Person.Tenant, Roles: key.Person.Roles, Attributes: key.Person.Attributes}
	return &current
}

// LookupCertificate returns the caller that a verified certificate names, or nil if it names none or several.
func (k *Keys) LookupCertificate(certificate *x509.Certificate) (found *Caller) {
	if certificate == nil {
		return nil
	}
	names := slices.Clone(certificate.DNSNames)
	for _, uri := range certificate.URIs {
		names = append(names, uri.String())
	}
	for _, name := range names {
		if caller := k.byCert[name]; caller != nil && found != nil && caller != found {
			return nil
		} else if caller != nil {
			found = caller
		}
	}
	return found
}

// Lookup returns the caller that holds key, or nil. Only hashes are compared, so its timing tells nothing of a key.
func (k *Keys) Lookup(key string) *Caller {
	if key == "" {
		// A script that hashed an unset variable must not open the server.
		return nil
	}
	var onStack [128]byte
	return k.byHash[sha256.Sum256(append(onStack[:0], key...))]
}

// GenerateKey returns a new key of 256 random bits, and the hash to put in the configuration.
func GenerateKey() (key, sha256hex string) {
	var random [32]byte
	rand.Read(random[:])
	key = KeyPrefix + base64.RawURLEncoding.EncodeToString(random[:])
	sum := sha256.Sum256([]byte(key))
	return key, hex.EncodeToString(sum[:])
}
