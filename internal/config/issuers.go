package config

import (
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

func (r *reader) issuers(n *yamldoc.Node) []tokens.Issuer {
	var issuers []tokens.Issuer
	items, before := r.List(n), r.Count()
	for _, item := range items {
		issuer := r.issuer(item)
		for i, earlier := range issuers {
			if issuer.Issuer == "" || earlier.Issuer == "" {
				continue
			}
			if earlier.Issuer == issuer.Issuer {
				r.Errorf(item.Get("issuer").Pos, "the entry on line %d has the same issuer; keep one of them", items[i].Line)
				break
			}
			if r.sameProvider(earlier, issuer, item, items[i].Line) {
				break
			}
			if tokens.PrefixesClash(earlier.SubjectPrefix, issuer.SubjectPrefix) {
				pos := item.Pos
				if prefix := item.Get("subject_prefix"); prefix != nil {
					pos = prefix.Pos
				}
				r.Errorf(pos, "the issuer on line %d could name the same subjects and agents; "+
					`give each its own subject_prefix, such as "partner:", of which neither starts the other`, items[i].Line)
				break
			}
		}
		issuers = append(issuers, issuer)
	}
	if len(issuers) > 1 && r.Count() == before {
		for i, issuer := range issuers {
			r.confined(issuer, items[i])
		}
	}
	return issuers
}

func (r *reader) issuer(n *yamldoc.Node) tokens.Issuer {
	entry := r.Keys(n, "an issuer", "issuer", "aliases", "jwks_file", "jwks_url", "preset", "claims", "subject_prefix", "people")
	r.Require(n, "an issuer", "issuer")
	issuer := tokens.Issuer{
		Issuer:   r.id(entry.Get("issuer")),
		Aliases:  r.ids(entry.Get("aliases")),
		JWKSFile: r.input(entry.Get("jwks_file")),
		JWKSURL:  r.String(entry.Get("jwks_url")),
		Preset:   r.String(entry.Get("preset")),
		Claims:   r.claims(entry.Get("claims")),
		People:   r.people(entry.Get("people")),
	}
	if prefix := entry.Get("subject_prefix"); prefix != nil && (prefix.Kind != yamldoc.String || prefix.Text != "") {
		issuer.SubjectPrefix = r.id(prefix)
	}
	if issuer.Preset != "" && !slices.Contains(tokens.Presets(), issuer.Preset) {
		r.Errorf(entry.Get("preset").Pos, "unknown preset%s", yamldoc.Suggest(issuer.Preset, tokens.Presets()))
	}
	for i, alias := range issuer.Aliases {
		if alias == issuer.Issuer || slices.Contains(issuer.Aliases[:i], alias) {
			r.Errorf(entry.Get("aliases").Pos, "an alias repeats the issuer or another alias; list each name once")
		}
	}
	r.keySource(entry, issuer)
	r.lastingSubject(issuer, n)
	return issuer
}

// keySource checks the place that an issuer's keys come from.
func (r *reader) keySource(entry *yamldoc.Node, issuer tokens.Issuer) {
	switch {
	case issuer.JWKSFile != "" && issuer.JWKSURL != "":
		r.Errorf(entry.Get("jwks_url").Pos, `keys come from one place; remove "jwks_file" or "jwks_url"`)
	case issuer.JWKSFile != "":
		if err := tokens.CheckKeyFile(issuer.JWKSFile); err != nil {
			r.Errorf(entry.Get("jwks_file").Pos, "%v", err)
		}
	case issuer.JWKSURL != "":
		if err := tokens.CheckURL(issuer.JWKSURL); err != nil {
			r.Errorf(entry.Get("jwks_url").Pos, "%v", err)
		}
	case issuer.Issuer != "" && (tokens.CheckURL(issuer.Issuer) != nil || strings.ContainsAny(issuer.Issuer, "?#")):
		r.Errorf(entry.Get("issuer").Pos, "discovery needs an https URL with no credentials, query or fragment "+
			`(http is for loopback only); or give "jwks_file" or "jwks_url"`)
	}
}

func (r *reader) claims(n *yamldoc.Node) map[string]string {
	if n == nil {
		return nil
	}
	claims := map[string]string{}
	for _, f := range r.Keys(n, "claims", tokens.Mappings()...).Fields {
		source := r.String(f.Value)
		if err := tokens.CheckMapping(f.Name, source); err != nil && source != "" {
			r.Errorf(f.Value.Pos, "%v", err)
		}
		claims[f.Name] = source
	}
	return claims
}

func (r *reader) people(n *yamldoc.Node) *tokens.People {
	if n == nil {
		return nil
	}
	entry := r.Keys(n, "people", "audience", "clients", "can", "sign_in")
	r.Require(n, "people", "audience", "clients")
	people := &tokens.People{Audience: r.id(entry.Get("audience")), Can: map[string][]identity.Capability{}}
	for _, client := range r.filled(entry.Get("clients"), "name the clients through which people sign in, and no agent") {
		people.Clients = append(people.Clients, r.id(client))
	}
	for _, role := range r.Entries(entry.Get("can")) {
		people.Can[role.Name] = r.capabilities(r.List(role.Value), true)
	}
	signIn := r.Keys(entry.Get("sign_in"), "sign_in", "client", "secret_file", "scopes")
	people.SignIn = tokens.SignIn{Client: r.id(signIn.Get("client")), SecretFile: r.path(signIn.Get("secret_file"))}
	if client := people.SignIn.Client; client != "" && !slices.Contains(people.Clients, client) {
		r.Errorf(signIn.Get("client").Pos, `the console's client must be one of "clients"`)
	}
	for _, scope := range r.List(signIn.Get("scopes")) {
		people.SignIn.Scopes = append(people.SignIn.Scopes, r.String(scope))
	}
	return people
}
