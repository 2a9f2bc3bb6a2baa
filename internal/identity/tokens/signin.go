package tokens

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"
)

// SignIn is how the console gets a person's token. Its zero value is a public client, the first of People.Clients.
type SignIn struct {
	Client string
	// SecretFile is read at each sign-in.
	SecretFile string
	// Scopes are asked for besides openid.
	Scopes []string
}

// Provider is an issuer at which people can sign in, by the authorization code flow.
type Provider struct {
	// Issuer is its name, and Prefix its subject_prefix, which no other has.
	Issuer, Prefix string

	trusted  *trusted
	verifier *Verifier
}

// Providers returns the issuers that have people and can have a discovery document, by prefix.
func (v *Verifier) Providers() []Provider {
	if v == nil {
		return nil
	}
	var providers []Provider
	for name, t := range v.issuers {
		if name == t.Issuer.Issuer && t.People != nil && len(t.People.Clients) > 0 && CheckURL(name) == nil {
			providers = append(providers, Provider{name, t.SubjectPrefix, t, v})
		}
	}
	slices.SortFunc(providers, func(a, b Provider) int { return strings.Compare(a.Prefix, b.Prefix) })
	return providers
}

func (p Provider) client() string {
	return cmp.Or(p.trusted.People.SignIn.Client, p.trusted.People.Clients[0])
}

// Flow finds the provider's endpoints. The options ask for the people audience, in the way that its preset knows.
func (p Provider) Flow(ctx context.Context, redirectURL string) (*oauth2.Config, []oauth2.AuthCodeOption, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	found, err := discover(ctx, p.Issuer)
	if err != nil {
		return nil, nil, fmt.Errorf("discovery: %w", err)
	}
	for _, endpoint := range []string{found.Authorization, found.Token} {
		if CheckURL(endpoint) != nil || onLoopback(endpoint) && !onLoopback(p.Issuer) {
			return nil, nil, errors.New("discovery: the authorization and token endpoints must be https URLs, and not on loopback")
		}
	}
	people := p.trusted.People
	flow := &oauth2.Config{
		ClientID: p.client(), RedirectURL: redirectURL, Scopes: append([]string{"openid"}, people.SignIn.Scopes...),
		Endpoint: oauth2.Endpoint{AuthURL: found.Authorization, TokenURL: found.Token, AuthStyle: oauth2.AuthStyleInParams},
	}
	if file := people.SignIn.SecretFile; file != "" {
		secret, err := readFile(file)
		if err != nil {
			return nil, nil, fmt.Errorf("sign_in.secret_file: %w", err)
		}
		flow.ClientSecret, flow.Endpoint.AuthStyle = strings.TrimSpace(string(secret)), oauth2.AuthStyleAutoDetect
	}
	var options []oauth2.AuthCodeOption
	if audience, err := url.Parse(people.Audience); p.trusted.Preset == "" && err == nil && audience.IsAbs() {
		options = append(options, oauth2.SetAuthURLParam("resource", people.Audience)) // RFC 8707
	} else if p.trusted.Preset == "auth0" {
		options = append(options, oauth2.SetAuthURLParam("audience", people.Audience))
	}
	return flow, options, nil
}

// CheckIDToken says why an ID token is not the provider's answer to the sign-in that sent this nonce.
func (p Provider) CheckIDToken(ctx context.Context, raw, nonce string) error {
	jws, err := jose.ParseSignedCompact(raw, algorithms)
	if err != nil {
		return errors.New("there is no ID token signed with RSA, ECDSA or Ed25519")
	}
	now, source := p.verifier.now(), p.trusted.keys
	if keys := source.current(ctx, now); !keys.signed(jws) && !source.newer(ctx, now, keys).signed(jws) {
		return errors.New("the ID token is not signed by a current key of its issuer")
	}
	var claims struct {
		jwt.Claims
		Nonce string `json:"nonce"`
	}
	if json.Unmarshal(jws.UnsafePayloadWithoutVerification(), &claims) != nil || claims.Expiry == nil {
		return errors.New("the ID token has malformed claims")
	}
	if nonce == "" || subtle.ConstantTimeCompare([]byte(claims.Nonce), []byte(nonce)) != 1 {
		return errors.New("the ID token has the nonce of another sign-in")
	}
	return claims.ValidateWithLeeway(jwt.Expected{Issuer: p.Issuer, AnyAudience: jwt.Audience{p.client()}, Time: now}, clockSkew)
}
