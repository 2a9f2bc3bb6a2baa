package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/store"
)

func (c *Console) signInPage(v *visit) error {
	type choice struct{ Host, Issuer string }
	var choices []choice
	for _, p := range c.service.Credentials().Tokens.Providers() {
		_, host, _ := strings.Cut(p.Issuer, "://")
		choices = append(choices, choice{strings.TrimSuffix(host, "/"), p.Issuer})
	}
	return c.show(v, page{Template: "signin", Title: "Sign in", Data: map[string]any{"Providers": choices, "Next": localAddress(v.query.Get("next"))}})
}

func (c *Console) signInWithKey(v *visit) error {
	if key := strings.TrimSpace(v.field("key")); key == "" {
		v.problem = fault.InvalidArgument.Errorf("paste your key")
	} else {
		v.problem = c.begin(v, key)
	}
	if v.problem == nil {
		return c.redirect(v, v.query.Get("next"))
	}
	return c.signInPage(v)
}

func (c *Console) signOut(v *visit) error {
	if err := c.end(v.ctx, v.session); err != nil {
		return err
	}
	c.setCookie(v, sessionCookie, nil, 0)
	return c.redirect(v, "/sign-in?done=signed-out")
}

const (
	attemptCookie = "pdp_sign_in"
	attemptLife   = 10 * time.Minute
	// maxNextBytes keeps an attempt within what a cookie can hold.
	maxNextBytes = 2000
)

// attempt is a sign-in at a provider, kept in a sealed cookie until the browser comes back.
type attempt struct {
	Issuer, State, Nonce, Verifier, Next string
	Expires                              time.Time
}

// flow returns an issuer's code flow. Each has its own redirect URL, so that one cannot be given another's code.
func (c *Console) flow(ctx context.Context, issuer string) (tokens.Provider, *oauth2.Config, []oauth2.AuthCodeOption, error) {
	providers := c.service.Credentials().Tokens.Providers()
	i := slices.IndexFunc(providers, func(p tokens.Provider) bool { return p.Issuer == issuer })
	if i < 0 {
		return tokens.Provider{}, nil, nil, fault.InvalidArgument.Errorf("people do not sign in here with that provider")
	}
	callback := c.config.PublicURL + Path + strings.TrimSuffix("/callback/"+url.PathEscape(providers[i].Prefix), "/")
	flow, options, err := providers[i].Flow(ctx, callback)
	if err != nil {
		err = c.providerFailed(ctx, issuer, err)
	}
	return providers[i], flow, options, err
}

func (c *Console) providerFailed(ctx context.Context, issuer string, err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The body may repeat the code or the secret.
		err = fmt.Errorf("the token endpoint answered with status %d and the error %.60q", refusal.Response.StatusCode, refusal.ErrorCode)
	}
	c.config.Log.WarnContext(ctx, "a sign-in failed", "issuer", issuer, "error", err)
	return fault.Unavailable.Errorf("the sign-in with your provider could not be completed, and the server's log says why")
}

func (c *Console) leaveForProvider(v *visit) error {
	a := attempt{
		Issuer: v.query.Get("issuer"), State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(),
		Expires: c.config.Now().Add(attemptLife),
	}
	if next := localAddress(v.query.Get("next")); len(next) <= maxNextBytes {
		a.Next = next
	}
	_, flow, options, err := c.flow(v.ctx, a.Issuer)
	v.problem = err
	if err != nil {
		return c.signInPage(v)
	}
	value, err := store.Encode(a)
	if err != nil {
		return err
	}
	c.setCookie(v, attemptCookie, value, attemptLife)
	options = append(options, oauth2.S256ChallengeOption(a.Verifier), oauth2.SetAuthURLParam("nonce", a.Nonce))
	http.Redirect(v.w, v.r, flow.AuthCodeURL(a.State, options...), http.StatusSeeOther)
	return nil
}

func (c *Console) returnFromProvider(v *visit) error {
	var a attempt
	if store.Decode(c.cookie(v, attemptCookie), &a) != nil || !c.config.Now().Before(a.Expires) ||
		subtle.ConstantTimeCompare([]byte(a.State), []byte(v.query.Get("state"))) != 1 {
		v.problem = fault.Unauthenticated.Errorf("this sign-in took too long, or did not start in this browser; start again")
		return c.signInPage(v)
	}
	c.setCookie(v, attemptCookie, nil, 0)
	v.problem = c.redeem(v, a)
	if v.problem != nil {
		v.query = url.Values{"next": {a.Next}}
		return c.signInPage(v)
	}
	return c.redirect(v, a.Next)
}

// redeem trades the provider's code for tokens, and signs their person in.
func (c *Console) redeem(v *visit, a attempt) error {
	ctx, cancel := context.WithTimeout(v.ctx, 15*time.Second)
	defer cancel()
	provider, flow, _, err := c.flow(ctx, a.Issuer)
	switch named := v.query.Get("iss"); {
	case err != nil:
		return err
	case v.r.PathValue("prefix") != provider.Prefix || named != "" && named != a.Issuer:
		return fault.Unauthenticated.Errorf("the answer came from another provider than the one that was asked")
	case v.query.Get("code") == "":
		c.config.Log.InfoContext(ctx, "a provider refused a sign-in", "issuer", a.Issuer, "error", fmt.Sprintf("%.60s", v.query.Get("error")))
		return fault.Unauthenticated.Errorf("your provider did not sign you in")
	}
	// A redirect would take the code and the secret elsewhere.
	direct := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	token, err := flow.Exchange(context.WithValue(ctx, oauth2.HTTPClient, direct), v.query.Get("code"), oauth2.VerifierOption(a.Verifier))
	if err == nil {
		id, _ := token.Extra("id_token").(string)
		err = provider.CheckIDToken(ctx, id, a.Nonce)
	}
	if err == nil && strings.Count(token.AccessToken, ".") != 2 {
		err = errors.New("the access token is not a JWT; have the provider issue one for the people audience")
	}
	if err != nil {
		return c.providerFailed(ctx, a.Issuer, err)
	}
	return c.begin(v, token.AccessToken)
}
