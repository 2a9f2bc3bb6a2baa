package e2e

import (
	"strings"
	"testing"
)

func TestUnsafeTLSAndCORSSettingsAreMistakes(t *testing.T) {
	const mutual = "tls: {cert: c, key: k, client_ca: ca}\n"
	hash := "sha256: a" + strings.Repeat("1", 63)
	keys := "\nkeys: [{name: a, " + hash + ", can: [decide]}]"
	certificate := func(name string) string { return "{name: a, client_cert: '" + name + "', can: [decide]}" }
	for text, want := range map[string]string{
		"listen: 0.0.0.0:8470" + keys:                                        "add `tls`",
		mutual + "plaintext: true" + keys:                                    "remove one",
		"tls: {cert: c}" + keys:                                              `needs "key"`,
		"tls: {cert: c, key: k}\nkeys: [" + certificate("a") + "]":           "client_ca",
		mutual + "keys: [" + certificate("*.example.com") + "]":              "URI or DNS name",
		mutual + "keys: [" + certificate("a") + "," + certificate("a") + "]": "the same client_cert",
		mutual + "keys: [{name: a, client_cert: a, person: {id: dana}}]":     "a person's key cannot be a certificate",
		mutual + "keys: [{name: a, client_cert: a, " + hash + "}]":           "not both",
		"cors: {origins: ['*']}" + keys:                                      "exact origin",
		"cors: {origins: ['null']}" + keys:                                   "exact origin",
		"cors: {origins: ['https://*.example.com']}" + keys:                  "exact origin",
		"cors: {origins: ['https://example.com/']}" + keys:                   "exact origin",
		"cors: {origins: ['https://example.com:443']}" + keys:                "exact origin",
		"cors: {origins: ['http://example.com']}" + keys:                     "needs https",
	} {
		if _, err := loadConfig(t, "policy: p\n"+text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\nwant a mistake that says %q, got %v", text, want, err)
		}
	}
}
