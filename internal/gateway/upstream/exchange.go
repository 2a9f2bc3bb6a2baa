package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"github.com/agentpdp/agentpdp/internal/identity"
)

const (
	exchangeGrant   = "urn:ietf:params:oauth:grant-type:token-exchange"
	accessTokenType = "urn:ietf:params:oauth:token-type:access_token" //nolint:gosec // It is the name of a type.
	// exchangedBytes bounds the memory that one upstream's exchanged tokens hold, at entryBytes each beside their text.
	exchangedBytes = 8 << 20
	entryBytes     = 256

	noOwnToken = "the gateway cannot get a token of its own for the upstream; with `exchange: true` it reads the tools or the card " +
		"with the client credentials grant, so allow that grant to the same client"
)

// exchanger trades callers' tokens for the upstream's, by RFC 8693.
type exchanger struct {
	// own is the gateway's OAuth client. Its token is never used here, because it could do more than a caller can.
	own    *oauthTokens
	params map[string]string
	flight singleflight.Group
	// held is keyed by the hash of the caller's whole token, so no two callers share an entry.
	held *otter.Cache[[sha256.Size]byte, *grant]
}

func newExchanger(own *oauthTokens, params map[string]string) *exchanger {
	return &exchanger{own: own, params: params, held: otter.Must(&otter.Options[[sha256.Size]byte, *grant]{
		MaximumWeight: exchangedBytes,
		Weigher: func(_ [sha256.Size]byte, g *grant) uint32 {
			return uint32(min(entryBytes+len(g.Header), exchangedBytes))
		},
	})}
}

// header returns an Authorization header for the holder of bearer. It does not reuse the one that was refused.
func (e *exchanger) header(ctx context.Context, bearer, refused string) (string, error) {
	if bearer == "" {
		return "", &Error{Message: "the upstream needs the caller's access token, which the gateway does not store and no longer holds"}
	}
	key := sha256.Sum256([]byte(bearer))
	usable := func() *grant {
		if g, ok := e.held.GetIfPresent(key); ok && g.usable(refused, g.Renew, e.own.now()) {
			return g
		}
		return nil
	}
	if g := usable(); g != nil {
		return g.Header, nil
	}
	traded := e.flight.DoChan(string(key[:]), func() (any, error) {
		if g := usable(); g != nil {
			return g.Header, nil
		}
		e.held.Invalidate(key)
		// Several calls may share the request, so cancelling one of them must not cancel it.
		g, err := e.requestExchange(context.WithoutCancel(ctx), bearer)
		if err != nil {
			return nil, err
		}
		e.held.Set(key, g)
		return g.Header, nil
	})
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case result := <-traded:
		header, _ := result.Val.(string)
		return header, result.Err
	}
}

// requestExchange asks the issuer. The grant's Renew is never later than the expiry of either token.
func (e *exchanger) requestExchange(ctx context.Context, bearer string) (*grant, error) {
	asked := e.own.now()
	issuer, expires := peekClaims(bearer)
	switch {
	case issuer == identity.KeyIssuer:
		return nil, &Error{Message: "the upstream needs a token from your identity provider; one from `pdp token` cannot be exchanged"}
	case !asked.Before(expires):
		return nil, &Error{Message: "the access token has expired, so it cannot be exchanged for the upstream's"}
	}
	config := e.own.config
	config.EndpointParams = url.Values{"subject_token_type": {accessTokenType}, "requested_token_type": {accessTokenType}}
	for name, value := range e.params {
		config.EndpointParams.Set(name, value)
	}
	config.EndpointParams.Set("grant_type", exchangeGrant)
	config.EndpointParams.Set("subject_token", bearer)
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, e.own.client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if status := refusal.Response.StatusCode; status < http.StatusMultipleChoices || !statusError(status).Retryable {
			return nil, &Error{Message: "the identity provider refused to exchange the access token for the upstream's", Cause: refusedGrant(refusal)}
		}
		err = refusedGrant(refusal)
	}
	if err != nil {
		return nil, &Error{Message: "the gateway cannot get a token for the upstream", Cause: err, Retryable: true}
	}
	if err := checkExchanged(token, bearer); err != nil {
		return nil, &Error{Message: "the identity provider's answer to the token exchange cannot be used", Cause: err}
	}
	g := &grant{Header: "Bearer " + token.AccessToken, Renew: expires}
	life := renewAhead // An issuer need not say how long the token lasts.
	if !token.Expiry.IsZero() {
		life = time.Until(token.Expiry) // The library dates it by the real clock.
	} else if _, stated := peekClaims(token.AccessToken); !stated.IsZero() {
		life = stated.Sub(asked)
	}
	if renew := asked.Add(life - min(renewAhead, life/2)); renew.Before(expires) {
		g.Renew = renew
	}
	return g, nil
}

func checkExchanged(token *oauth2.Token, bearer string) error {
	switch issued, _ := token.Extra("issued_token_type").(string); {
	case issued == "":
		// An endpoint that overlooked the grant type would have answered with the gateway's own token.
		return errors.New("the answer has no issued_token_type, so it is not that of an RFC 8693 exchange")
	case issued != accessTokenType && issued != "urn:ietf:params:oauth:token-type:jwt", token.Type() != "Bearer":
		return errors.New("the issued token is not a bearer access token")
	case token.AccessToken == bearer:
		return errors.New("the issued token is the caller's own, with which the upstream could call the gateway")
	}
	return nil
}

// peekClaims reads a JWT's issuer and expiry without verifying it. They are zero for any other token.
func peekClaims(token string) (issuer string, expires time.Time) {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	var claims map[string]any // A struct would also match names in another case.
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return "", time.Time{}
	}
	if seconds, ok := claims["exp"].(float64); ok {
		expires = time.Unix(int64(seconds), 0)
	}
	issuer, _ = claims["iss"].(string)
	return issuer, expires
}
