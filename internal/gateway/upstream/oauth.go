package upstream

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"
)

// renewAhead is how long before its expiry a token is renewed, or half its life if that is less.
const renewAhead = time.Minute

// oauthTokens keeps an upstream's access token current.
type oauthTokens struct {
	config clientcredentials.Config
	// firstRefresh is the configured refresh token, and empty for the client credentials grant.
	firstRefresh string
	client       *http.Client
	now          func() time.Time
	held         *heldToken
	// shared is nil for the client credentials grant, and where there is no store.
	shared *sharedGrant
}

// heldToken is shared by the links that an upstream has had with one OAuth client.
type heldToken struct {
	flight singleflight.Group
	grant  atomic.Pointer[grant]
}

type grant struct {
	// Serial counts the grants since the configured credential, which is the zeroth.
	Serial  int    `json:"serial"`
	Header  string `json:"header"`
	Refresh string `json:"refresh"`
	// Renew and Expires are zero for a token that lasts until it is refused.
	Renew   time.Time `json:"renew,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

func newOAuthTokens(c *Config, read files, options Options) (*oauthTokens, error) {
	// The issuer may have a public certificate where the upstream has a private one.
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	secure, err := read.tlsConfig(c.TLS, roots)
	if err != nil {
		return nil, err
	}
	transport := newTransport(secure, options)
	transport.DisableKeepAlives = true
	auth := c.Auth.OAuth
	o := &oauthTokens{
		config: clientcredentials.Config{
			ClientID: auth.ClientID, ClientSecret: read[auth.ClientSecretFile], TokenURL: auth.TokenURL, Scopes: auth.Scopes, EndpointParams: url.Values{},
		},
		firstRefresh: read[auth.RefreshTokenFile], now: options.Now, held: new(heldToken),
		client: &http.Client{Transport: transport, CheckRedirect: noRedirects, Timeout: options.Timeout},
	}
	for name, value := range auth.Params {
		if !auth.Exchange || !strings.HasSuffix(name, "_token_type") { // Those belong to an exchange alone.
			o.config.EndpointParams.Set(name, value)
		}
	}
	o.held.grant.Store(&grant{Refresh: o.firstRefresh})
	if o.firstRefresh != "" && options.Store != nil {
		o.shared = newSharedGrant(auth, o.firstRefresh, options)
	}
	return o, nil
}

func (o *oauthTokens) sameClient(other *oauthTokens) bool {
	return o.firstRefresh == other.firstRefresh && reflect.DeepEqual(o.config, other.config)
}

func (g *grant) usable(refused string, until, now time.Time) bool {
	return g.Header != "" && g.Header != refused && (until.IsZero() || now.Before(until))
}

// header returns an Authorization header other than refused. A token that is due for renewal is used while the next is
// fetched, so an issuer that is slow or briefly down holds up no call.
func (o *oauthTokens) header(ctx context.Context, refused string) (string, error) {
	seen := o.held.grant.Load()
	if seen.usable(refused, seen.Renew, o.now()) {
		return seen.Header, nil
	}
	renewed := o.held.flight.DoChan("", func() (any, error) {
		if o.held.grant.Load() != seen {
			return nil, nil
		}
		// Many calls share the request, so cancelling one of them must not cancel it.
		return nil, o.renew(context.WithoutCancel(ctx), seen)
	})
	if seen.usable(refused, seen.Expires, o.now()) {
		return seen.Header, nil
	}
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case result := <-renewed:
		if result.Err != nil {
			return "", &Error{Message: "the gateway cannot get a token for the upstream", Cause: result.Err, Retryable: true}
		}
		return o.held.grant.Load().Header, nil
	}
}

func (o *oauthTokens) renew(ctx context.Context, held *grant) (err error) {
	var next *grant
	if o.shared != nil {
		next, err = o.shared.nextGrant(ctx, held, o.fetch)
	} else {
		next, err = o.fetch(ctx, held)
	}
	if next != nil {
		o.held.grant.Store(next)
	}
	return err
}

// fetch asks the issuer for the grant after last.
func (o *oauthTokens) fetch(ctx context.Context, last *grant) (_ *grant, err error) {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, o.client)
	var token *oauth2.Token
	if config := o.config; last.Refresh == "" {
		token, err = config.Token(ctx)
	} else {
		client := oauth2.Config{ClientID: config.ClientID, ClientSecret: config.ClientSecret, Endpoint: oauth2.Endpoint{TokenURL: config.TokenURL}}
		token, err = client.TokenSource(ctx, &oauth2.Token{RefreshToken: last.Refresh}).Token()
	}
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, refusedGrant(refusal)
	} else if err != nil {
		return nil, err
	}
	next := &grant{Serial: last.Serial + 1, Header: "Bearer " + token.AccessToken}
	if last.Refresh != "" {
		next.Refresh = token.RefreshToken
	}
	if !token.Expiry.IsZero() {
		life := time.Until(token.Expiry) // The library dates it by the real clock.
		next.Expires = o.now().Add(life)
		next.Renew = next.Expires.Add(-min(renewAhead, life/2))
	}
	return next, nil
}

// refusedGrant keeps only the status and the error code, since the rest of an issuer's answer may quote the credential.
func refusedGrant(refusal *oauth2.RetrieveError) error {
	return fmt.Errorf("the token endpoint answered with HTTP status %d and the error %.40q", refusal.Response.StatusCode, refusal.ErrorCode)
}
