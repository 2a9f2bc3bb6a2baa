package tokens

import (
	"regexp"
	"strings"

	"github.com/agentpdp/agentpdp/internal/identity"
)

// Entra is the preset for Microsoft Entra ID.
const Entra = "entra"

const guid = `[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`

var entraIssuer = regexp.MustCompile(`^https://([^/]+)/(` + guid + `)(?:/|/v2\.0/?)?$`)

// entraTwins has the iss of a tenant's other version of token, by the host in the iss of one version. The cloud for the
// US government shares its v1.0 host with the public cloud, so it can be told only from its v2.0 host.
var entraTwins = map[string]string{
	"login.microsoftonline.com":        "https://sts.windows.net/TENANT/",
	"login.microsoftonline.us":         "https://sts.windows.net/TENANT/",
	"sts.windows.net":                  "https://login.microsoftonline.com/TENANT/v2.0",
	"login.partner.microsoftonline.cn": "https://sts.chinacloudapi.cn/TENANT/",
	"sts.chinacloudapi.cn":             "https://login.partner.microsoftonline.cn/TENANT/v2.0",
}

// parseEntra returns the tenant in an iss of Entra's, and that tenant's other iss. Both are empty for any other issuer.
func parseEntra(issuer string) (tenant, twin string) {
	parts := entraIssuer.FindStringSubmatch(issuer)
	if parts == nil || entraTwins[parts[1]] == "" {
		return "", ""
	}
	tenant = strings.ToLower(parts[2])
	return tenant, strings.Replace(entraTwins[parts[1]], "TENANT", tenant, 1)
}

// EntraTenant returns the id of the Entra tenant that has this iss, or nothing if it is not one of Entra's.
func EntraTenant(issuer string) string {
	tenant, _ := parseEntra(issuer)
	return tenant
}

// twin returns the alias that the entra preset adds, if any.
func (i Issuer) twin() string {
	if i.Preset != Entra {
		return ""
	}
	_, twin := parseEntra(i.Issuer)
	return twin
}

// scopePrefix is empty but for Entra, which takes a scope with no API before it for one of Microsoft Graph's.
func (i Issuer) scopePrefix(audience string) identity.ScopePrefix {
	if i.Preset != Entra {
		return ""
	}
	return identity.ScopePrefixOf(audience)
}
