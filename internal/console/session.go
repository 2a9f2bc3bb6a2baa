package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"time"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	sessionSpace  = store.Space("sessions")
	sessionCookie = "pdp_session"
	// sessionLife is the longest that a sign-in lasts.
	sessionLife = 12 * time.Hour
)

// session is a sign-in. It is kept, encrypted, in the store, so that every replica knows it and signing out ends it for
// all. The cookie holds only a sealed random id, of which the record's name is a hash.
type session struct {
	// Key and Fingerprint name the API key that signed in, and Token is the access token that did.
	Key         string    `json:"key,omitempty"`
	Fingerprint string    `json:"fingerprint,omitempty"`
	Token       string    `json:"token,omitempty"`
	CSRF        string    `json:"csrf"`
	Expires     time.Time `json:"expires"`

	name string
}

func sessionName(id []byte) string {
	sum := sha256.Sum256(id)
	return hex.EncodeToString(sum[:])
}

// begin signs in the holder of a key or an access token.
func (c *Console) begin(v *visit, bearer string) error {
	caller, err := c.service.Authenticate(v.ctx, bearer, nil)
	if err != nil {
		return err
	}
	if caller.Person == nil {
		return fault.PermissionDenied.Errorf("this key belongs to a service or an operator, and only people sign in here. " +
			"Ask for a key of your own, made with: pdp keygen NAME --person ID --tenant TENANT")
	}
	id, now := []byte(rand.Text()), c.config.Now()
	s := session{Key: caller.Key, Fingerprint: caller.Fingerprint, CSRF: rand.Text(), Expires: now.Add(sessionLife), name: sessionName(id)}
	if caller.Key == "" {
		s.Token = bearer
		if caller.Expires.Before(s.Expires) {
			s.Expires = caller.Expires
		}
	}
	value, err := store.Encode(s)
	if err != nil {
		return err
	}
	life := max(s.Expires.Sub(now), time.Second)
	tx := store.Tx{Puts: []store.Put{{Key: s.name, Value: c.box.Seal(s.name, value), TTL: life}}}
	if earlier := c.cookie(v, sessionCookie); earlier != nil {
		tx.Deletes = []string{sessionName(earlier)}
	}
	if _, err := c.config.Store.Commit(v.ctx, sessionSpace, tx); err != nil {
		return fmt.Errorf("keep a sign-in: %w", err)
	}
	c.setCookie(v, sessionCookie, id, life)
	return nil
}

// resume returns a visit's session, and its person as the configuration and the revocations now have them.
func (c *Console) resume(v *visit) (*session, *identity.Caller, error) {
	ended := fault.Unauthenticated.Errorf("your sign-in has ended")
	id := c.cookie(v, sessionCookie)
	if id == nil {
		return nil, nil, ended
	}
	s := &session{name: sessionName(id)}
	records, err := c.config.Store.Get(v.ctx, sessionSpace, s.name)
	if err != nil {
		return nil, nil, fmt.Errorf("read a sign-in: %w", err)
	}
	value, err := c.box.Open(s.name, records[0].Value)
	if err != nil || store.Decode(value, s) != nil || !c.config.Now().Before(s.Expires) {
		return nil, nil, ended
	}
	var caller *identity.Caller
	if s.Key != "" {
		caller, err = c.service.Renew(&identity.Caller{Key: s.Key, Fingerprint: s.Fingerprint})
	} else {
		// Renew would not notice that the issuer is no longer trusted, or gives a role less.
		caller, err = c.service.Authenticate(v.ctx, s.Token, nil)
	}
	if fault.KindOf(err) == fault.Unauthenticated || err == nil && caller.Person == nil {
		_ = c.end(v.ctx, s) // It is refused anyway; this keeps it from coming back when a revocation is lifted.
		return nil, nil, ended
	} else if err != nil {
		return nil, nil, err
	}
	return s, caller, nil
}

func (c *Console) end(ctx context.Context, s *session) error {
	_, err := c.config.Store.Commit(ctx, sessionSpace, store.Tx{Deletes: []string{s.name}})
	return err
}

// cookieName keeps a neighbouring host from setting the cookie, where browsers can enforce that.
func (c *Console) cookieName(name string) string {
	if c.secure {
		return "__Host-" + name
	}
	return name
}

// cookie returns a sealed cookie's value, or nil.
func (c *Console) cookie(v *visit, name string) []byte {
	cookie, err := v.r.Cookie(c.cookieName(name))
	if err != nil {
		return nil
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // A value that is not base64 fails in Open.
	value, err := c.box.Open(name, sealed)
	if err != nil {
		return nil
	}
	return value
}

// setCookie seals a value, or removes the cookie if that is nil. It is Lax, so that a link in a chat message works.
func (c *Console) setCookie(v *visit, name string, value []byte, life time.Duration) {
	cookie := &http.Cookie{Name: c.cookieName(name), Path: c.root, MaxAge: -1, Secure: c.secure, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if c.secure {
		cookie.Path = "/"
	}
	if value != nil {
		cookie.Value, cookie.MaxAge = base64.RawURLEncoding.EncodeToString(c.box.Seal(name, value)), int(life.Seconds())
	}
	http.SetCookie(v.w, cookie)
}
