package config

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/cards"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// CardSchemes returns what cards say of getting a token.
func (c *Config) CardSchemes() cards.Schemes {
	if c.Schemes != nil {
		schemes := slices.Clone(c.Schemes)
		for i := range schemes {
			schemes[i].Qualified = c.leadsToEntra(schemes[i])
		}
		return schemes
	}
	issuers := make([]string, len(c.Issuers))
	for i, issuer := range c.Issuers {
		issuers[i] = issuer.Issuer
	}
	schemes := cards.DefaultSchemes(issuers)
	for i, issuer := range c.Issuers {
		schemes[i].Qualified = issuer.Preset == tokens.Entra
	}
	return schemes
}

// leadsToEntra reports whether a scheme's tokens come from Entra: either no other issuer is trusted, or the scheme's
// URLs name a trusted tenant.
func (c *Config) leadsToEntra(scheme cards.Scheme) bool {
	onlyEntra, settings := len(c.Issuers) > 0, scheme.Settings.String()
	for _, issuer := range c.Issuers {
		if issuer.Preset != tokens.Entra {
			onlyEntra = false
		} else if tenant := tokens.EntraTenant(issuer.Issuer); tenant != "" && strings.Contains(settings, "/"+tenant+"/") {
			return true
		}
	}
	return onlyEntra
}

// schemeKeys is the keys of one kind of scheme or flow, as A2A 1.0 spells them.
type schemeKeys struct{ required, optional []string }

var (
	schemeKinds = map[string]schemeKeys{
		cards.OpenID: {[]string{"openIdConnectUrl"}, []string{"description"}},
		cards.OAuth2: {[]string{"flows"}, []string{"description", "oauth2MetadataUrl"}},
		cards.HTTP:   {[]string{"scheme"}, []string{"description", "bearerFormat"}},
	}
	// flowKinds are those that 0.3 has too, and that 1.0 has not deprecated.
	flowKinds = map[string]schemeKeys{
		"authorizationCode": {[]string{"authorizationUrl", "tokenUrl"}, []string{"refreshUrl", "scopes", "pkceRequired"}},
		"clientCredentials": {[]string{"tokenUrl"}, []string{"refreshUrl", "scopes"}},
	}
)

// dropEmptySchemes lets security_schemes, alone among keys, be written with no value for its default: it restricts nothing.
func dropEmptySchemes(root *yamldoc.Node) {
	root.Fields = slices.DeleteFunc(root.Fields, func(f yamldoc.Field) bool {
		return f.Name == "security_schemes" && f.Value.Kind == yamldoc.Null
	})
}

// securitySchemes reads security_schemes.
func (r *reader) securitySchemes(n *yamldoc.Node) (schemes cards.Schemes) {
	entries := r.Entries(n)
	if n != nil && n.Kind == yamldoc.Map && len(entries) == 0 {
		r.Errorf(n.Pos, "name a scheme, or remove security_schemes to have cards follow the issuers")
	}
	for _, entry := range entries {
		if entry.Name == "" {
			r.Errorf(entry.Pos, "a security scheme needs a name")
		}
		kind, settings := r.oneKind(entry.Value, "a security scheme", schemeKinds)
		schemes = append(schemes, cards.Scheme{Name: entry.Name, Kind: kind, Settings: settings})
	}
	return schemes
}

// oneKind reads a map whose only key is one of the kinds, and the settings under it.
func (r *reader) oneKind(n *yamldoc.Node, what string, kinds map[string]schemeKeys) (string, *structpb.Struct) {
	names, before := slices.Sorted(maps.Keys(kinds)), r.Count()
	chosen := r.Keys(n, what, names...)
	if r.Count() > before {
		return "", nil
	}
	if len(chosen.Fields) != 1 {
		r.Errorf(n.Pos, "%s needs exactly one of %s", what, strings.Join(names, ", "))
		return "", nil
	}
	kind, body := chosen.Fields[0].Name, chosen.Fields[0].Value
	keys := slices.Concat(kinds[kind].required, kinds[kind].optional)
	section := r.Keys(body, kind, keys...)
	r.Require(body, kind, kinds[kind].required...)
	settings := map[string]*structpb.Value{}
	for _, key := range keys {
		if value := section.Get(key); value != nil {
			settings[key] = r.schemeSetting(key, value)
		}
	}
	return kind, &structpb.Struct{Fields: settings}
}

func (r *reader) schemeSetting(key string, n *yamldoc.Node) *structpb.Value {
	members := map[string]*structpb.Value{}
	switch key {
	case "pkceRequired":
		return structpb.NewBoolValue(r.Bool(n))
	case "flows":
		kind, settings := r.oneKind(n, "flows", flowKinds)
		members[kind] = structpb.NewStructValue(settings)
	case "scopes":
		for _, scope := range r.Entries(n) {
			members[scope.Name] = structpb.NewStringValue(r.String(scope.Value))
		}
	default:
		return structpb.NewStringValue(r.schemeText(key, n))
	}
	return structpb.NewStructValue(&structpb.Struct{Fields: members})
}

func (r *reader) schemeText(key string, n *yamldoc.Node) string {
	text := r.String(n)
	switch {
	case text == "":
	case key == "scheme" && !strings.EqualFold(text, "Bearer"):
		r.Errorf(n.Pos, "expected Bearer: guards read no other credential")
	case strings.HasSuffix(key, "Url"):
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" || u.User != nil || u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())) {
			r.Errorf(n.Pos, "expected an https URL with no credentials, since cards publish it; http is for loopback only")
		}
	}
	return text
}
