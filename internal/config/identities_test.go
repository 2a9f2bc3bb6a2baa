package config_test

import (
	"strings"
	"testing"
)

const (
	entraV1 = "https://sts.windows.net/11111111-2222-3333-4444-555555555555/"
	entraV2 = "https://login.microsoftonline.com/11111111-2222-3333-4444-555555555555/v2.0"
)

func TestWaysToPassForSomeoneElseAreMistakes(t *testing.T) {
	const a, b = "{issuer: 'https://a.example.com'", "{issuer: 'https://b.example.com', subject_prefix: 'b:'"
	const people = "issuers: [" + a + ", people: {audience: pdp, clients: [bot]}}]"
	key := func(settings string) string {
		return "policy: p\nkeys: [{name: k, sha256: " + strings.Repeat("ab", 32) + ", " + settings + "}]\n"
	}
	issuers := func(entries ...string) string { return minimal + "issuers: [" + strings.Join(entries, "}, ") + "}]" }
	for _, c := range [][2]string{
		{issuers("{preset: entra, issuer: '"+entraV2+"'", "{preset: entra, subject_prefix: 'v1:', issuer: '"+entraV1+"'"), "same Entra tenant"},
		{issuers("{claims: {subject: claims.oid}, issuer: '"+entraV1+"'", "{claims: {subject: claims.oid}, subject_prefix: x, issuer: '"+entraV2+"'"), "same Entra tenant"},
		{issuers(a, b+", aliases: ['https://a.example.com']"), "one of the same names"},
		{issuers(a + ", aliases: [x, x]"), "each name once"},
		{issuers("{issuer: '" + entraV2 + "'"), "different sub"},
		{issuers(a + ", preset: entra, claims: {subject: claims.sub}"), "different sub"},
		{issuers(a + ", preset: okta"), "login name"},
		{issuers(a, b), "other issuers' tenants and roles"},
		{issuers(a, b+", claims: {roles: claims.roles}"), "other issuers' tenants and roles"},
		{issuers(a + ", claims: {is_access_token: 'true'}"), "true for an ID token"},
		{issuers(a + ", claims: {is_access_token: '!has(claims.nonce)'}"), "true for an ID token"},
		{key("can: [decide], actor: bot") + people, "among an issuer's people.clients"},
		{key("person: {id: dana}, agents: [bot]") + people, "among an issuer's people.clients"},
		{key("person: {id: dana}, actor: bot"), "that person alone"},
		{key("can: [decide], actor: '*'"), "not a pattern"},
		{key("can: [decide], actor: ''"), "empty"},
		{minimal + "authzen: {subject_types: []}", "the list is empty"},
	} {
		if _, err := load(t, t.TempDir(), c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s\ngives %v\nwant %q", c[0], err, c[1])
		}
	}
	for _, text := range []string{
		issuers(a + ", preset: okta, claims: {subject: claims.uid, is_access_token: has(claims.scp)}"),
		issuers("{preset: entra, issuer: '" + entraV2 + "', aliases: ['" + entraV1 + "']"),
		key("person: {id: dana}") + "issuers: [" + b + "}]",
		key("can: [decide], actor: other") + people,
	} {
		mustLoad(t, t.TempDir(), text)
	}
}

func TestOnlyEntrasSchemesQualifyScopes(t *testing.T) {
	issuers := minimal + "issuers: [{preset: entra, issuer: '" + entraV2 + "'},\n" +
		"  {issuer: 'https://b.example.com', subject_prefix: 'b:', claims: {tenant: claims.t, roles: claims.r}}]\n"
	for _, text := range []string{issuers, issuers + "security_schemes:\n" +
		"  oidc: {openIdConnectSecurityScheme: {openIdConnectUrl: '" + entraV2 + "/.well-known/openid-configuration'}}\n" +
		"  oidc2: {httpAuthSecurityScheme: {scheme: Bearer}}"} {
		schemes := mustLoad(t, t.TempDir(), text).CardSchemes().For("api://posts")
		if got := schemes.Scope("oidc", "read") + " " + schemes.Scope("oidc2", "read"); got != "api://posts/read read" {
			t.Errorf("%s\ngives %s", text, got)
		}
	}
}
