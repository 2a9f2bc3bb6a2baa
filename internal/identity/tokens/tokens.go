// Package tokens owns OAuth access tokens: whose keys may sign one, what makes one valid, and the subject, agents and
// delegation that it names. Revocations are left to the caller, to be checked on every use.
package tokens

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/agentpdp/agentpdp/internal/identity"
)

const (
	// cacheBytes bounds the memory that verified tokens hold.
	cacheBytes = 32 << 20
	// clockSkew is how far an issuer's clock may run ahead. There is no such allowance after exp.
	clockSkew = 10 * time.Second
)

// Options are a Verifier's surroundings.
type Options struct {
	// Now defaults to the real time.
	Now func() time.Time
	// Log hears of keys that change or cannot be fetched. It may be nil.
	Log *slog.Logger
	// Minter, unless nil, is the one whose tokens are accepted.
	Minter *Minter
}

// Token is what a valid access token says.
type Token = identity.Token

// Invalid is the error for a bad token, returned as a pointer.
type Invalid struct {
	// Reason is a sentence fit for a remote caller. It quotes nothing of the token.
	Reason string
}

func (e *Invalid) Error() string { return e.Reason }

// invalid completes the sentence "The access token ...".
func invalid(format string, args ...any) error {
	return &Invalid{Reason: "The access token " + fmt.Sprintf(format, args...) + "."}
}

// Verifier checks tokens against one configuration. It is safe for concurrent use, and a nil one knows no issuer.
type Verifier struct {
	issuers map[string]*trusted
	minter  *Minter
	now     func() time.Time
	cache   *otter.Cache[string, *verified]
}

// verified is a well-signed, well-formed token. Its times, its audience and its key are judged at each use.
type verified struct {
	token Token
	// person is nil unless the token speaks for a person in person.
	person    *identity.Caller
	delegated bool
	audiences []string
	notBefore time.Time
	// signedBy is the state of source in which the signature held. The server's own tokens have neither.
	source   *keySource
	signedBy *keySet
	// bytes is an upper estimate of the memory held.
	bytes int
}

// New returns a Verifier for the issuers. It takes over the keys that previous, which may be nil, has fetched from the
// same places, and does not wait for the network. There is nothing to close.
func New(issuers []Issuer, previous *Verifier, options Options) (*Verifier, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	v := &Verifier{issuers: make(map[string]*trusted, len(issuers)), minter: options.Minter, now: options.Now}
	for _, issuer := range issuers {
		t, err := trust(issuer, issuers, previous.issuer(issuer.Issuer), options)
		if err != nil {
			return nil, fmt.Errorf("issuer %s: %w", issuer.Issuer, err)
		}
		for _, name := range issuer.Names() {
			if v.minter.issues(name) || name == identity.KeyIssuer {
				return nil, fmt.Errorf("issuer %s is the name under which this server delegates; remove it", name)
			}
			if v.issuers[name] != nil {
				return nil, fmt.Errorf("issuer %s is listed twice", name)
			}
			v.issuers[name] = t
		}
	}
	v.cache = otter.Must(&otter.Options[string, *verified]{
		MaximumWeight: cacheBytes,
		Weigher:       func(raw string, e *verified) uint32 { return uint32(min(len(raw)+e.bytes, cacheBytes)) },
	})
	for _, t := range v.issuers {
		t.keys.prefetch(v.now())
	}
	return v, nil
}

func (v *Verifier) issuer(name string) *trusted {
	if v == nil {
		return nil
	}
	return v.issuers[name]
}

// ScopePrefix returns what a client must put before a scope when it asks an issuer for a token with this audience.
func (v *Verifier) ScopePrefix(issuer, audience string) identity.ScopePrefix {
	if t := v.issuer(issuer); t != nil {
		return t.scopePrefix(audience)
	}
	return ""
}

// Verify returns what raw says, if it is valid now for one of the audiences. The error is an *Invalid, an Unavailable
// fault when the issuer's keys have never been fetched, or that of ctx.
func (v *Verifier) Verify(ctx context.Context, raw string, audiences []string) (*Token, error) {
	e, err := v.current(ctx, raw)
	if err != nil {
		return nil, err
	}
	return e.forOneOf(audiences)
}

// VerifyAtGateway is Verify, but takes a delegated token whichever upstream it was made for.
func (v *Verifier) VerifyAtGateway(ctx context.Context, raw string, audiences []string) (*Token, error) {
	e, err := v.current(ctx, raw)
	if err != nil {
		return nil, err
	}
	if e.delegated {
		return &e.token, nil
	}
	return e.forOneOf(audiences)
}

func (e *verified) forOneOf(audiences []string) (*Token, error) {
	for _, audience := range e.audiences {
		if slices.Contains(audiences, audience) {
			return &e.token, nil
		}
	}
	return nil, invalid("is for another audience")
}

// Person returns the person for whom raw speaks in person. Errors are as for Verify.
func (v *Verifier) Person(ctx context.Context, raw string) (*identity.Caller, error) {
	e, err := v.current(ctx, raw)
	if err != nil {
		return nil, err
	}
	if e.person == nil {
		return nil, invalid("does not speak for a person in person: that takes a user's own sign-in, " +
			"through a client listed for people, for the people audience, with no act claim")
	}
	return e.person, nil
}

// current returns raw's meaning if it is valid now for some audience.
func (v *Verifier) current(ctx context.Context, raw string) (*verified, error) {
	if v == nil {
		return nil, unknownIssuer()
	}
	now := v.now()
	e, cached := v.cache.GetIfPresent(raw)
	if !cached || e.source != nil && e.source.current(ctx, now) != e.signedBy {
		var err error
		if e, err = v.verify(ctx, raw, now); err != nil {
			return nil, err
		}
		raw = strings.Clone(raw) // It may be a slice of a whole request.
		e.token.Bearer = identity.NewBearer(raw)
		// A fetch may have taken seconds.
		if now = v.now(); now.Before(e.token.Expires) {
			v.cache.Set(raw, e)
		}
	}
	switch {
	case !now.Before(e.token.Expires):
		v.cache.Invalidate(raw)
		return nil, invalid("has expired")
	case now.Before(e.notBefore):
		return nil, invalid("is not valid yet")
	}
	return e, nil
}

func unknownIssuer() error { return invalid("is from an unknown issuer") }
