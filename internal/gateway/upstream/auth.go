package upstream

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
	// Params are added to a client credentials request, such as audience or resource.
	Params map[string]string
}
