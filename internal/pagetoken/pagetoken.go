// Package pagetoken encrypts the cursors of listings, because a page can end at an item that its caller may not see.
package pagetoken

import (
	"encoding/base64"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/secret"
)

// Codec converts between cursors and page tokens.
type Codec struct{ box secret.Box }

// New returns a Codec whose tokens any replica with the same secrets can read.
func New(secrets *secret.Ring) Codec { return Codec{secrets.Box("page tokens")} }

// Encode returns a token that only the named RPC method accepts. An empty cursor gives an empty token.
func (c Codec) Encode(method, cursor string) string {
	if cursor == "" {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(c.box.Seal(method, []byte(cursor)))
}

// Decode returns the cursor that Encode was given.
func (c Codec) Decode(method, pageToken string) (string, error) {
	if pageToken == "" {
		return "", nil
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(pageToken) // A token that is not base64 fails in Open.
	cursor, err := c.box.Open(method, sealed)
	if err != nil {
		return "", fault.InvalidArgument.Errorf("page_token is not one that %s gave", method)
	}
	return string(cursor), nil
}
