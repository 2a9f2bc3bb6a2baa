package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

func (r *reader) upstreamTLS(n *yamldoc.Node) upstream.TLS {
	section := r.Keys(n, "an upstream's tls", "ca", "cert", "key")
	if section.Get("cert") != nil || section.Get("key") != nil {
		r.Require(n, "a client certificate", "cert", "key")
	}
	return upstream.TLS{CA: r.path(section.Get("ca")), Cert: r.path(section.Get("cert")), Key: r.path(section.Get("key"))}
}

func (r *reader) upstreamAuth(n *yamldoc.Node, plaintext bool) upstream.Auth {
	section := r.Keys(n, "auth", "bearer_file", "basic", "oauth", "delegated")
	auth := upstream.Auth{BearerFile: r.path(section.Get("bearer_file")), Delegated: r.Bool(section.Get("delegated"))}
	if own := slices.DeleteFunc(slices.Clone(section.Fields), func(f yamldoc.Field) bool { return f.Name == "delegated" }); len(own) > 1 {
		r.Errorf(own[1].Pos, `an upstream has one of "bearer_file", "basic" and "oauth"; remove the others`)
	}
	if n := section.Get("basic"); n != nil {
		basic := r.Keys(n, "basic", "username", "password_file")
		r.Require(n, "basic", "username", "password_file")
		auth.Basic = &upstream.Basic{Username: r.String(basic.Get("username")), PasswordFile: r.path(basic.Get("password_file"))}
		if strings.Contains(auth.Basic.Username, ":") {
			r.Errorf(basic.Get("username").Pos, "a username for basic authentication has no colon")
		}
	}
	if n := section.Get("oauth"); n != nil {
		auth.OAuth = r.upstreamOAuth(n, plaintext)
		if auth.OAuth.Exchange && auth.Delegated {
			r.Errorf(section.Get("delegated").Pos, `a call carries either a delegated token or an exchanged one; remove "delegated" or "exchange"`)
		}
	}
	return auth
}

func (r *reader) upstreamOAuth(n *yamldoc.Node, plaintext bool) *upstream.OAuth {
	section := r.Keys(n, "oauth", "token_url", "client_id", "client_secret_file", "refresh_token_file", "scopes", "params", "exchange")
	r.Require(n, "oauth", "token_url", "client_id")
	oauth := &upstream.OAuth{
		TokenURL:         r.upstreamURL(section.Get("token_url"), plaintext),
		ClientID:         r.String(section.Get("client_id")),
		ClientSecretFile: r.path(section.Get("client_secret_file")),
		RefreshTokenFile: r.path(section.Get("refresh_token_file")),
		Scopes:           r.Strings(section.Get("scopes")),
		Exchange:         r.Bool(section.Get("exchange")),
	}
	if oauth.Exchange && oauth.RefreshTokenFile != "" {
		r.Errorf(section.Get("refresh_token_file").Pos, `an exchange uses each caller's token and the client's secret; remove "refresh_token_file"`)
	}
	if oauth.RefreshTokenFile == "" {
		r.Require(n, "oauth with no refresh token", "client_secret_file")
	} else if extra := cmp.Or(section.Get("scopes"), section.Get("params")); extra != nil {
		r.Errorf(extra.Pos, `a refresh token has what it was issued for; remove "scopes" and "params"`)
	}
	for _, f := range r.Entries(section.Get("params")) {
		if oauth.Exchange && (f.Name == "grant_type" || f.Name == "subject_token" || f.Name == "scope") {
			r.Errorf(f.Pos, `the gateway sets this parameter of an exchange itself; remove it, and list any scopes under "scopes"`)
		}
		if oauth.Params == nil {
			oauth.Params = map[string]string{}
		}
		oauth.Params[f.Name] = r.String(f.Value)
	}
	return oauth
}
