package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
)

const (
	// idleConnections lets a burst of this many streams find its connections again.
	idleConnections = 1024
	// responseHeaderTimeout bounds the wait for an answer to begin. A tool may do all its work first.
	responseHeaderTimeout = 10 * time.Minute
)

// link is the only way to an upstream. It adds the credentials and takes them out of answers, keeps to the configured
// origin, and bounds answers.
type link struct {
	url       *url.URL
	client    *http.Client
	transport *http.Transport
	timeout   time.Duration
	maxBytes  int

	// fixed is an Authorization header that never changes, and password the one in it, if any.
	fixed, password string
	oauth           *oauthTokens
	// exchange is set beside oauth, which then serves only the gateway's own requests.
	exchange  *exchanger
	delegated bool
}

func newLink(c *Config, read files, options Options) (*link, error) {
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, errors.New("expected an http or https URL with no credentials in it")
	}
	secure, err := read.tlsConfig(c.TLS, x509.NewCertPool())
	if err != nil {
		return nil, err
	}
	l := &link{url: u, transport: newTransport(secure, options), timeout: options.Timeout, maxBytes: options.MaxBytes, delegated: c.Auth.Delegated}
	l.client = &http.Client{Transport: l, CheckRedirect: noRedirects}
	switch auth := c.Auth; {
	case auth.BearerFile != "":
		l.fixed = "Bearer " + read[auth.BearerFile]
	case auth.Basic != nil:
		l.password = read[auth.Basic.PasswordFile]
		l.fixed = "Basic " + base64.StdEncoding.EncodeToString([]byte(auth.Basic.Username+":"+l.password))
	case auth.OAuth != nil:
		l.oauth, err = newOAuthTokens(c, read, options)
		if err == nil && auth.exchanges() {
			l.exchange = newExchanger(l.oauth, auth.OAuth.Params)
		}
	}
	return l, err
}

// newTransport uses no proxy, which would be another origin.
func newTransport(secure *tls.Config, options Options) *http.Transport {
	return &http.Transport{
		DialContext:     (&net.Dialer{Timeout: options.Timeout}).DialContext,
		TLSClientConfig: secure, TLSHandshakeTimeout: options.Timeout,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: 90 * time.Second,
		ResponseHeaderTimeout: responseHeaderTimeout, MaxResponseHeaderBytes: 64 << 10,
	}
}

func noRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// inherit takes over the OAuth tokens of an earlier link with the same client, since a refresh token may be good once.
func (l *link) inherit(old *link) {
	if l.oauth != nil && old.oauth != nil && l.oauth.sameClient(old.oauth) {
		l.oauth.held = old.oauth.held
	}
}

// perCaller reports whether each caller's calls carry a credential of their own.
func (l *link) perCaller() bool { return l.delegated || l.exchange != nil }

func (l *link) close() {
	if l != nil {
		l.transport.CloseIdleConnections()
	}
}

func sameOrigin(a, b *url.URL) bool {
	usual := "80"
	if a.Scheme == "https" {
		usual = "443"
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && cmp.Or(a.Port(), usual) == cmp.Or(b.Port(), usual)
}

type ownKey struct{}

// asGateway marks requests that are the gateway's own, and made for no caller.
func asGateway(ctx context.Context) context.Context {
	return context.WithValue(ctx, ownKey{}, true)
}

// RoundTrip implements http.RoundTripper.
func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	res, err := l.send(req)
	if err != nil {
		recordHTTPFailure(ctx, unreachable(err))
		return nil, err
	}
	recordHTTPFailure(ctx, statusError(res.StatusCode))
	kind, _, _ := mime.ParseMediaType(res.Header.Get("Content-Type"))
	events := res.StatusCode == http.StatusOK && kind == "text/event-stream" && strings.Contains(req.Header.Get("Accept"), kind)
	res.Body = &boundedBody{ReadCloser: res.Body, limit: l.maxBytes, events: events, failed: func(err *Error) { recordHTTPFailure(ctx, err) }}
	return res, nil
}

// send sends once, or again with a new OAuth token after a 401, which says that nothing was done.
func (l *link) send(req *http.Request) (*http.Response, error) {
	ctx, body, refused := req.Context(), req.Body, ""
	for renewed := 0; ; renewed++ {
		header, renewals, err := l.authorization(ctx, req.URL, refused)
		if err != nil {
			if body != nil {
				_ = body.Close()
			}
			return nil, err
		}
		out := req.Clone(ctx)
		out.Body = body
		if header != "" {
			out.Header.Set("Authorization", header)
		}
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(out.Header))
		res, err := l.transport.RoundTrip(out)
		if err != nil {
			return nil, err
		}
		if res.StatusCode != http.StatusUnauthorized || renewed >= renewals || body != nil && req.GetBody == nil {
			res.Body = masked(res.Body, header, l.password)
			return res, nil
		}
		_ = res.Body.Close()
		refused = header
		if body != nil {
			body, err = req.GetBody()
			if err != nil {
				return nil, err
			}
		}
	}
}

// authorization returns the header for a request to u, if there is one. It is not the one that was just refused.
// renewals is how many others are worth trying.
func (l *link) authorization(ctx context.Context, u *url.URL, refused string) (header string, renewals int, err error) {
	switch {
	case !sameOrigin(u, l.url):
		return "", 0, &Error{Message: "the upstream is not at its configured address", Cause: errors.New("a request for another origin was not sent")}
	case l.delegated && ctx.Value(ownKey{}) == nil:
		// The gateway's own credential never stands in: it could do more than the caller can.
		token, err := "", errors.New("the call has no source of delegated tokens")
		if mint := callerOf(ctx).Mint; mint != nil {
			token, err = mint()
		}
		if err != nil {
			return "", 0, delegationError(err)
		}
		return "Bearer " + token, 0, nil
	case l.exchange != nil && ctx.Value(ownKey{}) == nil:
		header, err = l.exchange.header(ctx, callerOf(ctx).Bearer, refused)
		return header, 1, err
	case l.oauth != nil:
		header, err = l.oauth.header(ctx, refused)
		if failure, ok := errors.AsType[*Error](err); ok && l.exchange != nil {
			return "", 0, &Error{Message: noOwnToken, Cause: failure.Cause, Retryable: true}
		}
		if l.oauth.shared != nil {
			return header, 2, err // The first renewal may return a token that another replica fetched before the refusal.
		}
		return header, 1, err
	}
	return l.fixed, 0, nil
}

// boundedBody fails once an answer or, with events, one server-sent event is past the limit.
type boundedBody struct {
	io.ReadCloser
	limit  int
	events bool
	failed func(*Error)
	// size counts the bytes since the last event ended, and line those since the last line feed.
	size, line int
	last       byte
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if !b.events {
		b.size += n
	}
	for i := 0; b.events && i < n && b.size <= b.limit; i++ {
		b.size++
		b.line++
		if p[i] == '\n' {
			if b.line == 1 || b.line == 2 && b.last == '\r' {
				b.size = 0
			}
			b.line = 0
		}
		b.last = p[i]
	}
	if b.size > b.limit {
		tooLong := &Error{Message: fmt.Sprintf("the upstream's answer is longer than the limit of %d bytes", b.limit), Cause: errTooLong}
		b.failed(tooLong)
		return 0, tooLong
	}
	if err != nil && !errors.Is(err, io.EOF) {
		b.failed(unreachable(err))
	}
	return n, err
}
