package upstream

import "context"

// Auth is how the gateway proves itself to an upstream. At most one of BearerFile, Basic and OAuth is set.
type Auth struct {
	BearerFile string
	Basic      *Basic
	OAuth      *OAuth
	// Delegated sends each call with a token for its caller. Any other credential then serves only to read the card, to
	// list the tools, and to cancel for an operator.
	Delegated bool
}

// Basic is HTTP basic authentication.
type Basic struct {
	Username, PasswordFile string
}

// OAuth gets tokens with the client credentials grant or, given RefreshTokenFile, the refresh token grant.
type OAuth struct {
	TokenURL, ClientID                 string
	ClientSecretFile, RefreshTokenFile string
	Scopes                             []string
	// Params are added to a client credentials request or an exchange, such as audience or resource.
	Params map[string]string
	// Exchange sends each call with a token for which the caller's own was traded, by RFC 8693. The client credentials
	// grant then serves only to read the card, to list the tools, and to cancel for an operator.
	Exchange bool
}

// exchanges reports whether calls need the caller's own token.
func (a Auth) exchanges() bool { return a.OAuth != nil && a.OAuth.Exchange }

// Caller is what an upstream's credential can be made from, for calls that are made on someone's behalf.
type Caller struct {
	// Name tells callers apart, by tenant, subject and agent. An MCP session belongs to one name.
	Name string
	// Mint makes a delegated token. It is called only for an upstream with Auth.Delegated.
	Mint func() (string, error)
	// Bearer is the access token that the caller presented, without the word "Bearer". It goes only to the token endpoint
	// of an upstream that exchanges tokens, and must never be stored or logged.
	Bearer string
}

type callerKey struct{}

// WithCaller says on whose behalf the calls under ctx are made.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

func callerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
