package tokens

import (
	"maps"
	"slices"
)

// The names of the claim mappings.
const (
	mapSubject     = "subject"
	mapTenant      = "tenant"
	mapRoles       = "roles"
	mapAttributes  = "attributes"
	mapClient      = "client"
	mapScopes      = "scopes"
	mapAudience    = "audience"
	mapTokenID     = "token_id"
	mapAccessToken = "is_access_token"
	mapUser        = "is_user"
)

// standard has RFC 9068's claim names. Every preset starts from it.
var standard = map[string]string{
	mapSubject:    `claims.?sub`,
	mapTenant:     `claims.?tenant`,
	mapRoles:      `claims.?roles`,
	mapAttributes: `optional.none()`,
	mapClient:     `claims.?client_id`,
	mapScopes:     `claims.?scope`,
	mapAudience:   `claims.?aud`,
	mapTokenID:    `claims.?jti`,
	mapAccessToken: `!has(claims.nonce) && claims.?token_use.orValue("access") == "access" &&
		(has(claims.client_id) || has(claims.scope) || has(claims.authorization_details) || has(claims.act))`,
	mapUser: `true`,
}

var presets = map[string]map[string]string{
	"keycloak": {
		// Selecting from what is no map would give no roles, and so escape the rules that restrict one.
		mapRoles:  `type(claims.?realm_access.orValue({})) == map ? claims.?realm_access.?roles : optional.of(dyn(null))`,
		mapClient: `claims.?azp.or(claims.?client_id)`,
		// An ID token has azp too, and an access token may have a nonce.
		mapAccessToken: `claims.?typ.orValue("") == "Bearer"`,
		mapUser:        `!claims.?preferred_username.orValue("").startsWith("service-account-")`,
	},
	"okta": {
		mapRoles:       `claims.?groups`,
		mapClient:      `claims.?cid`,
		mapScopes:      `claims.?scp`,
		mapAccessToken: `has(claims.cid) && !has(claims.nonce) && !claims.?jti.orValue("").startsWith("ID.")`,
		mapUser:        `has(claims.uid)`,
	},
	Entra: {
		// sub differs for each application, so by it a subject could approve their own request as someone else.
		mapSubject: `claims.?oid`,
		mapTenant:  `claims.?tid`,
		// Entra leaves the claim out only for someone who has no role in the application.
		mapRoles: `claims.?roles.orValue([])`,
		// A v2.0 token names the API by its client id, and a v1.0 token by that or by its URI, which is api://ID by default.
		mapAudience: `claims.?aud.optMap(aud, type(aud) == string && aud.matches("^(api://)?` + guid + `$") ?
			dyn([aud, aud.startsWith("api://") ? aud.substring(6) : "api://" + aud]) : aud)`,
		mapClient:      `claims.?azp.or(claims.?appid)`,
		mapScopes:      `claims.?scp`,
		mapTokenID:     `claims.?uti`,
		mapAccessToken: `(has(claims.azp) || has(claims.appid)) && !has(claims.nonce)`,
		mapUser:        `has(claims.scp)`,
	},
	"auth0": {
		mapTenant: `claims.?org_id`,
		mapRoles:  `claims.?permissions`,
		mapClient: `claims.?azp.or(claims.?client_id)`,
		// Where an ID token has azp, that client is among its audiences.
		mapAccessToken: `!has(claims.nonce) && (has(claims.azp) ?
			!(claims.azp in (type(claims.aud) == list ? claims.aud : [claims.aud])) : has(claims.client_id))`,
		mapUser: `!claims.?sub.orValue("").endsWith("@clients")`,
	},
}

// Presets lists the values of Issuer.Preset.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// Mappings lists the keys of Issuer.Claims.
func Mappings() []string { return slices.Sorted(maps.Keys(standard)) }
