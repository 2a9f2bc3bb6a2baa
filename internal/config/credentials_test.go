package config_test

import (
	"strings"
	"testing"
)

func TestAgentsAndExchangeAreRefusedWhereTheyWouldMislead(t *testing.T) {
	const person, oauth = "person: {id: ana}", "oauth: {exchange: true, token_url: 'https://login.example', client_id: c, client_secret_file: s"
	for _, c := range [][3]string{
		{"can: [decide], agents: [a]", oauth + "}", "only a person's key"},
		{person + ", agents: [a], permissions: [post.read]", oauth + "}", "limited by its scopes"},
		{person + ", agents: ['*']", oauth + "}", "name each agent"},
		{person, oauth + "}, delegated: true", "either a delegated token"},
		{person, oauth + ", refresh_token_file: r}", `remove "refresh_token_file"`},
		{person, oauth + ", params: {subject_token: x}}", "sets this parameter"},
	} {
		text := "policy: p\nkeys: [{name: k, sha256: HASH_A, " + c[0] + "}]\n" +
			"gateway: {audience: g, upstreams: {u: {mcp: 'https://u.example', permission: a.b, auth: {" + c[1] + "}}}}\n"
		if _, err := load(t, t.TempDir(), text); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("want %q, got %v", c[2], err)
		}
	}
}
