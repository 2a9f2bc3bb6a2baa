package config_test

import (
	"errors"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// withKeyFiles returns a folder that holds keys.json, and secret.json whose one key is symmetric.
func withKeyFiles(t *testing.T) string {
	return withFiles(t, t.TempDir(), map[string]string{"keys.json": `{"keys": []}`, "secret.json": `{"keys": [{"kty": "oct", "k": "canary00"}]}`})
}

func TestIssuersLoadWithEverySetting(t *testing.T) {
	dir := withKeyFiles(t)
	got := mustLoad(t, dir, minimal+`issuers:
  - issuer: corp
    jwks_file: keys.json
    preset: keycloak
    claims: {tenant: claims.org_id, is_user: true}
    subject_prefix: ""
    people: {audience: pdp, clients: [ui], can: {security: [audit]}}
  - {issuer: "https://b.example.com/", subject_prefix: "b:", aliases: [b], claims: &own {tenant: claims.t, roles: claims.r}}
  - {issuer: c, jwks_url: "http://[::1]:9000/keys?p=1", subject_prefix: "c:", claims: *own}
`).Issuers
	own := map[string]string{"tenant": "claims.t", "roles": "claims.r"}
	want := []tokens.Issuer{
		{
			Issuer: "corp", JWKSFile: filepath.Join(dir, "keys.json"), Preset: "keycloak",
			Claims: map[string]string{"tenant": "claims.org_id", "is_user": "true"},
			People: &tokens.People{Audience: "pdp", Clients: []string{"ui"}, Can: map[string][]identity.Capability{"security": {identity.Audit}}},
		},
		{Issuer: "https://b.example.com/", SubjectPrefix: "b:", Aliases: []string{"b"}, Claims: own},
		{Issuer: "c", JWKSURL: "http://[::1]:9000/keys?p=1", SubjectPrefix: "c:", Claims: own},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEachMistakeInAnIssuerIsNamedAtItsLine(t *testing.T) {
	dir := withKeyFiles(t)
	const first = "  - issuer: https://a.example.com\n"
	// The mistake is on the last line.
	for text, want := range map[string]string{
		"  - {jwks_file: keys.json}":                           `needs "issuer"`,
		"  - issuer: http://canary.example.com":                "discovery needs an https URL",
		"  - issuer: https://a.example.com?canary":             "discovery needs an https URL",
		first + "    jwks_uri: x":                              `did you mean "jwks_url"`,
		first + "    jwks_url: http://127.0.0.1.example.com":   "https URL",
		first + "    jwks_url: https://a:canary@a.example.com": "no credentials",
		first + "    jwks_file: keys.json\n    jwks_url: x":    "one place",
		first + "    jwks_file: absent.json":                   "no such file",
		first + "    jwks_file: pdp.yaml":                      "JWK Set",
		first + "    jwks_file: secret.json":                   "no key is usable",
		first + "    preset: keycloack":                        `did you mean "keycloak"`,
		first + "    claims:\n      role: claims.groups":       `did you mean "roles"`,
		first + "    claims:\n      tenant: org_id":            "such as claims.org_id",
		first + "    claims:\n      tenant: claims.":           "Syntax error",
		first + "    claims:\n      tenant: has(claims.org)":   "must give text",
		first + "    claims:\n      attributes: '[1]'":         "must give a map",
		first + "    claims:\n      tenant:":                   "has no value",
		first + "    subject_prefix: [a]":                      "expected text",
		first + "    people: {audience: a}":                    `needs "clients"`,
		first + "    people: {clients: [a]}":                   `needs "audience"`,
		first + "    people: {audience: a, clients: []}":       "the list is empty",

		first + "    people: {audience: a, clients: [b], can: {r: [audti]}}":  `did you mean "audit"`,
		first + "    people: {audience: a, clients: [b], can: {r: [assert]}}": `cannot have "assert"`,

		first + "  - issuer: https://a.example.com":                                                "line 4 has the same issuer",
		first + "  - issuer: https://b.example.com":                                                "its own subject_prefix",
		first + "    subject_prefix: a\n  - issuer: https://b.example.com\n    subject_prefix: ab": "its own subject_prefix",
	} {
		_, err := load(t, dir, minimal+"issuers:\n"+text)
		problems, _ := errors.AsType[yamldoc.Problems](err)
		if len(problems) != 1 || problems[0].Line != 4+strings.Count(text, "\n") ||
			!strings.Contains(problems[0].Message, want) || strings.Contains(problems[0].Message, "canary") {
			t.Errorf("%s\ngives %v\nwant %q", text, err, want)
		}
	}
}
