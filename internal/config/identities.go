package config

import (
	"regexp"
	"slices"

	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// This file finds the configurations in which one person would have two ids, or in which an agent or an issuer could
// pass for someone else. A person with two ids can approve their own request, and escapes a revocation.

// sameProvider reports, as a mistake, that an entry names the same provider as the one on an earlier line.
func (r *reader) sameProvider(earlier, issuer tokens.Issuer, n *yamldoc.Node, line int) bool {
	for _, name := range issuer.Names() {
		tenant := tokens.EntraTenant(name)
		switch {
		case tenant != "" && slices.ContainsFunc(earlier.Names(), func(other string) bool { return tokens.EntraTenant(other) == tenant }):
			r.Errorf(n.Pos, "the entry on line %d is for the same Entra tenant, so each person would have two ids; keep one entry with "+
				"`preset: entra`, which accepts v1.0 and v2.0 tokens, and change the ids with the other's subject_prefix "+
				"in the policy, in keys and in revocations", line)
		case slices.Contains(earlier.Names(), name):
			r.Errorf(n.Pos, "the entry on line %d has one of the same names, as its issuer or an alias; keep one entry, with aliases", line)
		default:
			continue
		}
		return true
	}
	return false
}

var readsSub = regexp.MustCompile(`\bclaims(\.\??sub\b|\[\??["']sub["'])`)

// lastingSubject checks the providers whose sub is not one lasting id for each person.
func (r *reader) lastingSubject(issuer tokens.Issuer, n *yamldoc.Node) {
	subject, mapped := issuer.Claims["subject"]
	isEntra := issuer.Preset == tokens.Entra || tokens.EntraTenant(issuer.Issuer) != ""
	switch {
	case isEntra && (readsSub.MatchString(subject) || !mapped && issuer.Preset != tokens.Entra):
		r.Errorf(n.Pos, "Entra gives a person a different sub for each application, so they could approve their own request; "+
			"use `preset: entra` with its own subject mapping, and name people by their object ids")
	case issuer.Preset == "okta" && !mapped:
		r.Errorf(n.Pos, "Okta's sub is a login name, which can change; add `subject: claims.?uid.orValue(claims.sub)` under claims and "+
			"name people by their Okta ids, or add `subject: claims.sub` if your logins never change")
	}
}

// confined checks that one of several issuers cannot claim the others' tenants and roles unless its entry says so.
func (r *reader) confined(issuer tokens.Issuer, n *yamldoc.Node) {
	if issuer.SubjectPrefix != "" && (issuer.Claims["tenant"] == "" || issuer.Claims["roles"] == "") {
		r.Errorf(n.Pos, "this issuer could claim the other issuers' tenants and roles; say which it may give with the tenant and roles "+
			`mappings under claims, such as tenant: '"partner"' and roles: claims.roles.filter(role, role in ["member"])`)
	}
}

// keysBesideIssuers checks that no agent which a key names is a client through which people sign in.
func (r *reader) keysBesideIssuers(c *Config, keys *yamldoc.Node) {
	for i, key := range c.Keys {
		pos := keys.Items[i].Pos
		for _, issuer := range c.Issuers {
			isAgent := func(client string) bool {
				id := issuer.SubjectPrefix + client
				return client != "" && (id == key.Actor || slices.Contains(key.Agents, id))
			}
			if issuer.People != nil && slices.ContainsFunc(issuer.People.Clients, isAgent) {
				r.Errorf(pos, "an agent of this key is among an issuer's people.clients, so it could approve requests; "+
					"give people a client of their own to sign in through")
			}
		}
	}
}
