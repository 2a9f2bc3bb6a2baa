package tokentest

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"
)

// ExchangeGrant is RFC 8693's. The provider trades one of its own access tokens for another with the same subject.
const ExchangeGrant = "urn:ietf:params:oauth:grant-type:token-exchange"

// ProviderOptions describes a Provider.
type ProviderOptions struct {
	// Users maps each user's name to the claims that their access tokens gain.
	Users   map[string]Claims `json:"users"`
	Clients []ProviderClient  `json:"clients"`
	// Scope has every scope that an access token can get, with spaces between.
	Scope string `json:"scope"`
}

// ProviderClient is a client of the code flow, which must use PKCE.
type ProviderClient struct {
	ID string `json:"id"`
	// Secret is empty for a public client.
	Secret string `json:"secret,omitempty"`
	// RedirectURL is on http://127.0.0.1, where it matches with any port.
	RedirectURL string `json:"redirectURL"`
	// Audience is that of its access tokens when it asks for no other resource.
	Audience string `json:"audience"`
	// Grants replaces the code flow with others: client_credentials, and ExchangeGrant.
	Grants []string `json:"grants,omitempty"`
}

// Provider is npm's oidc-provider in a process of its own; `make oidc-provider` installs it. Its sign-in page has one
// field, named login and labelled User, and one button.
type Provider struct {
	// URL is the issuer's name, and where it serves discovery.
	URL string
	// Stop ends the process. It may be called again.
	Stop func()

	tb       testing.TB
	endpoint oauth2.Endpoint
}

// StartProvider runs a provider until the test ends.
func StartProvider(tb testing.TB, options ProviderOptions) *Provider {
	tb.Helper()
	_, here, _, _ := runtime.Caller(0)
	script := filepath.Join(filepath.Dir(here), "provider", "provider.js")
	cmd := exec.CommandContext(context.Background(), "node", script, string(marshal(tb, options)))
	cmd.Stderr = tb.Output()
	stdin, err := cmd.StdinPipe()
	check(tb, err)
	stdout, err := cmd.StdoutPipe()
	check(tb, err)
	check(tb, cmd.Start())
	p := &Provider{tb: tb, Stop: sync.OnceFunc(func() {
		_ = stdin.Close() // That is the signal to end, and it also comes if the test's process dies.
		_ = cmd.Wait()
	})}
	tb.Cleanup(p.Stop)

	for lines, listening := bufio.NewScanner(stdout), false; !listening; {
		if !lines.Scan() {
			tb.Fatal("the OpenID provider did not start; `make oidc-provider` installs it")
		}
		p.URL, listening = strings.CutPrefix(lines.Text(), "listening ")
	}
	var found struct {
		Authorization string `json:"authorization_endpoint"`
		Token         string `json:"token_endpoint"`
	}
	_, document := p.visit(http.DefaultClient, p.URL+"/.well-known/openid-configuration", nil)
	check(tb, json.Unmarshal(document, &found))
	p.endpoint = oauth2.Endpoint{AuthURL: found.Authorization, TokenURL: found.Token}
	return p
}

// Config is as for Issuer.
func (p *Provider) Config(settings ...string) string { return "issuers:\n" + entry(p.URL, settings) }

// SignIn goes through the code flow as the user's browser and the client would, and returns the two tokens.
func (p *Provider) SignIn(client ProviderClient, user string, scopes ...string) (access, id string) {
	p.tb.Helper()
	flow := oauth2.Config{
		ClientID: client.ID, ClientSecret: client.Secret, RedirectURL: client.RedirectURL,
		Endpoint: p.endpoint, Scopes: append([]string{"openid"}, scopes...),
	}
	jar, err := cookiejar.New(nil)
	check(p.tb, err)
	var code string
	browser := &http.Client{Jar: jar, CheckRedirect: func(req *http.Request, _ []*http.Request) error {
		if !strings.HasPrefix(req.URL.String(), p.URL+"/") {
			code = req.URL.Query().Get("code")
			return http.ErrUseLastResponse
		}
		return nil
	}}
	verifier := oauth2.GenerateVerifier()
	page, _ := p.visit(browser, flow.AuthCodeURL(rand.Text(), oauth2.S256ChallengeOption(verifier)), nil)
	if _, body := p.visit(browser, page, url.Values{"login": {user}}); code == "" {
		p.tb.Fatalf("the provider gave no code: %s", body)
	}
	token, err := flow.Exchange(p.tb.Context(), code, oauth2.VerifierOption(verifier))
	check(p.tb, err)
	id, _ = token.Extra("id_token").(string)
	return token.AccessToken, id
}

// visit gets a page, or posts a form to it, and returns where that ended.
func (p *Provider) visit(browser *http.Client, address string, form url.Values) (page string, body []byte) {
	p.tb.Helper()
	var res *http.Response
	var err error
	if form == nil {
		res, err = browser.Get(address)
	} else {
		res, err = browser.PostForm(address, form)
	}
	check(p.tb, err)
	defer res.Body.Close()
	body, err = io.ReadAll(res.Body)
	check(p.tb, err)
	return res.Request.URL.String(), body
}
