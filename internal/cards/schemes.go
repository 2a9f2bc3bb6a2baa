package cards

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/identity"
)

// Scheme is one way to get and send an access token, in A2A 1.0's terms.
type Scheme struct {
	Name string
	// Kind is OpenID, OAuth2 or HTTP, and Settings is what stands under it.
	Kind     string
	Settings *structpb.Struct
	// Qualified says that a client must put the API's audience before each scope that it asks for.
	Qualified bool

	prefix identity.ScopePrefix
}

// Schemes is those that cards offer. Any one of them will do.
type Schemes []Scheme

// The kinds of scheme that carry a bearer token.
const (
	OpenID = "openIdConnectSecurityScheme"
	OAuth2 = "oauth2SecurityScheme"
	HTTP   = "httpAuthSecurityScheme"
)

// legacyTypes has 0.3's name for each kind.
var legacyTypes = map[string]string{OpenID: "openIdConnect", OAuth2: "oauth2", HTTP: "http"}

// DefaultSchemes returns OpenID Connect for each issuer or, with none, plain bearer tokens.
func DefaultSchemes(issuers []string) Schemes {
	if len(issuers) == 0 {
		return Schemes{{Name: "bearer", Kind: HTTP, Settings: &structpb.Struct{Fields: members{"scheme": text("Bearer")}}}}
	}
	schemes := make(Schemes, len(issuers))
	for i, issuer := range issuers {
		schemes[i] = Scheme{Name: "oidc", Kind: OpenID, Settings: &structpb.Struct{Fields: members{
			"openIdConnectUrl": text(strings.TrimSuffix(issuer, "/") + "/.well-known/openid-configuration"),
		}}}
		if i > 0 {
			schemes[i].Name += strconv.Itoa(i + 1)
		}
	}
	return schemes
}

// For returns the schemes as the card of the API with this audience has them.
func (schemes Schemes) For(audience string) Schemes {
	schemes = slices.Clone(schemes)
	for i := range schemes {
		if schemes[i].Qualified {
			schemes[i].prefix = identity.ScopePrefixOf(audience)
		}
	}
	return schemes
}

// Scope returns what a client of the named scheme must ask for to get a scope.
func (schemes Schemes) Scope(name, scope string) string {
	for _, s := range schemes {
		if s.Name == name {
			return s.prefix.Qualify(scope)
		}
	}
	return scope
}

func (schemes Schemes) requirements(d dialect, scope string) []*structpb.Value {
	alternatives := make([]*structpb.Value, len(schemes))
	for i, s := range schemes {
		scopes := list(text(s.prefix.Qualify(scope)))
		if d.legacy {
			alternatives[i] = object(members{s.Name: scopes})
		} else {
			alternatives[i] = object(members{"schemes": object(members{s.Name: object(members{"list": scopes})})})
		}
	}
	return alternatives
}

// render lists in OAuth flows each scope that is shown, with its description, and none that only hidden skills use.
func (schemes Schemes) render(d dialect, shown map[string]string, hidden map[string]bool) *structpb.Value {
	all := members{}
	for _, s := range schemes {
		settings := pruned(structpb.NewStructValue(s.Settings))
		if s.Kind == OAuth2 {
			flows := members{}
			for name, source := range settings["flows"].GetStructValue().GetFields() {
				flow := copyOf(source)
				if d.legacy || !flow["pkceRequired"].GetBoolValue() {
					delete(flow, "pkceRequired")
				}
				if flow["scopes"] = s.flowScopes(copyOf(flow["scopes"]), shown, hidden); !d.legacy && prune(flow["scopes"]) == nil {
					delete(flow, "scopes")
				}
				flows[name] = object(flow)
			}
			settings["flows"] = object(flows)
		}
		if all[s.Name] = object(members{s.Kind: object(settings)}); d.legacy {
			settings["type"], all[s.Name] = text(legacyTypes[s.Kind]), object(settings)
		}
	}
	return object(all)
}

func (s Scheme) flowScopes(configured members, shown map[string]string, hidden map[string]bool) *structpb.Value {
	for scope := range hidden {
		if _, used := shown[scope]; !used {
			delete(configured, scope)
			delete(configured, s.prefix.Qualify(scope))
		}
	}
	for short, description := range shown {
		scope := s.prefix.Qualify(short)
		configured[scope] = text(cmp.Or(configured[scope].GetStringValue(), description, scope))
	}
	return object(configured)
}
