// Package identity owns who is calling and for whom: API keys, access tokens and revocations.
package identity

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/fault"
)

// Capability is something that a credential may do, as the configuration spells it.
type Capability string

// The capabilities.
const (
	Decide  Capability = "decide"
	Assert  Capability = "assert"
	Audit   Capability = "audit"
	Admin   Capability = "admin"
	Metrics Capability = "metrics"
)

// Capabilities lists every Capability.
func Capabilities() []Capability { return []Capability{Decide, Assert, Audit, Admin, Metrics} }

// Caller is an authenticated credential. It is shared between calls and never changed.
type Caller struct {
	// Key is the name of the API key; empty for a person's token.
	Key string
	// Fingerprint tells the key from others that have had its name. It is no credential.
	Fingerprint string
	Can         []Capability
	// Audiences are those of the access tokens that it may present.
	Audiences []string
	// Permissions, unless nil, are patterns (post.read, post.*, *) for all that it may ask about.
	Permissions []string
	// Tenants, unless nil, are all that it may ask about or see. A person's credential has that person's tenant alone.
	Tenants []string
	// Person is set when the credential speaks for a person in person.
	Person *Person
	// Agents are those for which a person's key may create tokens.
	Agents []string
	// Actor, unless empty, is an agent that is in every call that the key makes.
	Actor string
	// For is set for the gateway alone: the verified token for whose holder it asks.
	For *Token
	// TokenID and Expires are those of a person's token.
	TokenID string
	Expires time.Time
}

// Person is a human known from their own credential.
type Person struct {
	ID, Tenant string
	Roles      []string
	Attributes *structpb.Struct
	// TenantUnknown says that their token has no tenant claim.
	TenantUnknown bool
}

// Name is who the caller is, for a record: the person, or else the key.
func (c *Caller) Name() string {
	if c.Person != nil {
		return c.Person.ID
	}
	return c.Key
}

// Has reports whether the caller has the capability.
func (c *Caller) Has(capability Capability) bool { return slices.Contains(c.Can, capability) }

// Require returns a PermissionDenied fault unless the caller has the capability.
func (c *Caller) Require(capability Capability) error {
	if !c.Has(capability) {
		return fault.PermissionDenied.Errorf("this needs a credential with the %q capability", capability)
	}
	return nil
}

// RequireMayAsk returns the error for a permission that the caller may not ask about.
func (c *Caller) RequireMayAsk(permission string) error {
	if !c.MayAsk(permission) {
		return fault.PermissionDenied.Errorf("this key may not ask about the permission %q", permission)
	}
	return nil
}

// Reaches reports whether the caller may ask about or see the tenant.
func (c *Caller) Reaches(tenant string) bool {
	return c.Tenants == nil || slices.Contains(c.Tenants, tenant)
}

// MayAsk reports whether the caller may ask about the permission.
func (c *Caller) MayAsk(permission string) bool {
	return c.Permissions == nil || slices.ContainsFunc(c.Permissions, func(pattern string) bool {
		if pattern == "*" || pattern == permission {
			return true
		}
		return strings.HasSuffix(pattern, ".*") && strings.HasPrefix(permission, pattern[:len(pattern)-1])
	})
}
