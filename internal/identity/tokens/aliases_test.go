package tokens

import (
	"log/slog"
	"testing"
	"time"
)

const (
	entraV1 = "https://sts.windows.net/11111111-2222-3333-4444-555555555555/"
	entraV2 = "https://login.microsoftonline.com/11111111-2222-3333-4444-555555555555/v2.0"
)

func TestAnAliasSharesItsEntrysIDs(t *testing.T) {
	r := newRig(t, byDiscovery, func(r *rig) { r.config.Aliases, r.config.SubjectPrefix = []string{"https://old.example"}, "p:" })
	if token := r.accept(r.Mint(claims{"iss": "https://old.example"})); token.Subject.GetId() != "p:ana" || token.Issuer != r.URL {
		t.Errorf("got %v from %s", token.Subject, token.Issuer)
	}
	r.refuse(r.Mint(claims{"iss": "https://other.example"}), "unknown issuer")
	if providers := r.verifier.Providers(); len(providers) != 1 {
		t.Errorf("people are offered %d providers", len(providers))
	}
}

func TestEntrasTwoVersionsNameTheSamePersonAndAPI(t *testing.T) {
	const api = "aaaaaaaa-2222-3333-4444-555555555555"
	for _, configured := range []string{entraV1, entraV2} {
		r := newRig(t, preset(Entra), func(r *rig) { r.config.Issuer = configured })
		for _, version := range []claims{{"iss": entraV1, "appid": "app", "aud": "api://" + api}, {"iss": entraV2, "azp": "app", "aud": api}} {
			raw := r.MintAs("JWT", with(version, claims{"oid": "o1", "tid": "t1", "scp": "a"}))
			for _, audience := range []string{api, "api://" + api} {
				token, err := r.verifier.Verify(t.Context(), raw, []string{audience})
				check(t, err)
				wantToken(t, token, `o1@t1 [] via app: ["a"]`)
			}
			r.refuse(raw, "another audience")
		}
		r.refuse(r.Mint(claims{"iss": "https://sts.windows.net/" + api + "/"}), "unknown issuer")
	}
}

// Nothing is fetched until a token or a Verifier asks, so this reaches no server.
func TestEachVersionOfEntraHasItsOwnDiscoveredKeys(t *testing.T) {
	issuer, options := Issuer{Issuer: entraV2, Preset: Entra}, Options{Now: time.Now, Log: slog.New(slog.DiscardHandler)}
	first, err := trust(issuer, nil, nil, options)
	check(t, err)
	reloaded, err := trust(issuer, nil, first, options)
	check(t, err)
	if first.keysOf(entraV1) == first.keysOf(entraV2) || reloaded.keysOf(entraV1) != first.keysOf(entraV1) {
		t.Error("each version must have its own keys, and keep them over a reload")
	}
}

func TestAnAudienceMappingAdmitsCognitosAccessTokensAndNotItsIDTokens(t *testing.T) {
	access := claims{"aud": nil, "client_id": posts[0], "token_use": "access", "scope": "a"}
	id := claims{"aud": posts[0], "client_id": nil, "token_use": "id"}
	unmapped := newRig(t)
	unmapped.refuse(unmapped.MintAs("", access), "no valid audience")
	r := newRig(t, mappings(map[string]string{"audience": "claims.?aud.or(claims.?client_id)"}))
	r.accept(r.MintAs("", access))
	r.refuse(r.MintAs("", with(access, claims{"client_id": "other"})), "another audience")
	r.refuse(r.MintAs("", id), "ID token")
	r.refuse(r.Mint(with(id, claims{"client_id": "app"})), "ID token")
}
