package config_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/webhooks"
)

func webhookSecretFiles(t *testing.T) (dir string) {
	return withFiles(t, t.TempDir(), map[string]string{
		"two":   "\ufeffwhsec_" + strings.Repeat("YWFh", 8) + "\r\nwhsec_" + strings.Repeat("YmJi", 8) + "\n",
		"short": "whsec_canary00",
		"bare":  strings.Repeat("canary00", 4),
		"empty": "\n",
	})
}

func TestWebhooksAreStandardUnlessToldOtherwise(t *testing.T) {
	got := mustLoad(t, webhookSecretFiles(t), minimal+
		`webhooks: [{url: "http://[::1]:9/a?b", secret_file: two}, {url: "https://a.example/b", format: slack}]`).Webhooks
	want := []webhooks.Hook{
		{URL: "http://[::1]:9/a?b", Format: webhooks.Standard, Secrets: [][]byte{[]byte(strings.Repeat("a", 24)), []byte(strings.Repeat("b", 24))}},
		{URL: "https://a.example/b", Format: webhooks.Slack},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAWebhooksMistakesQuoteNeitherURLNorSecret(t *testing.T) {
	const at, slack = "{url: https://a.example/canary", "{url: https://a.example/canary, format: slack},"
	dir := webhookSecretFiles(t)
	for entries, says := range map[string]string{
		"{format: slack}": `needs "url"`,
		"{url: http://a.example/canary, format: slack}":     "needs https",
		"{url: ftp://a.example/canary, format: slack}":      "expected a URL",
		"{url: https://a.example/%zzcanary, format: slack}": "expected a URL",
		"https://a.example/canary":                          "map",
		at + "}":                                            `needs "secret_file"`,
		at + ", format: canary}":                            "standard or slack",
		at + ", format: slack, secret_file: two}":           "not signed",
		at + ", secret_file: short}":                        "24 to 64 bytes",
		at + ", secret_file: bare}":                         "whsec_ and then",
		at + ", secret_file: empty}":                        "no secret",
		at + ", secret_file: whsec_canary}":                 "cannot be used",
		slack + slack:                                       "same url",
		strings.Repeat(slack, 33):                           "32 webhooks at most",
	} {
		_, err := load(t, dir, minimal+"webhooks: ["+entries+"]")
		if text := fmt.Sprint(err); !strings.Contains(text, says) || !strings.Contains(text, "pdp.yaml:3:") || strings.Contains(text, "canary") {
			t.Errorf("%s: want %q, got %v", entries, says, err)
		}
	}
}
