package console

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// visit is one request.
type visit struct {
	ctx   context.Context
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
	// caller and session are nil unless a person is signed in.
	caller  *identity.Caller
	session *session
	// problem, unless nil, is shown at the top of the page, and gives its status.
	problem error
}

// open serves anyone. An error becomes a page, so serve must have written nothing.
func (c *Console) open(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{ctx: r.Context(), w: w, r: r, query: r.URL.Query()}
		v.problem = readForm(r)
		if v.problem == nil {
			if err := serve(v); err != nil {
				v.problem = err
			} else {
				return
			}
		}
		if err := c.show(v, page{Template: "problem"}); err != nil {
			c.config.Log.ErrorContext(v.ctx, "a page could not be made", "error", err)
			http.Error(w, "The server failed, and its log says why.", http.StatusInternalServerError)
		}
	})
}

func readForm(r *http.Request) error {
	if r.ParseForm() != nil {
		return fault.InvalidArgument.Errorf("the address or the form is malformed, or the form is over the limit of %d KiB", maxFormBytes>>10)
	}
	for _, values := range r.Form {
		if !utf8.ValidString(strings.Join(values, " ")) {
			return fault.InvalidArgument.Errorf("the address or the form is not valid UTF-8")
		}
	}
	return nil
}

// signedIn serves a person, and sends anyone else to sign in and come back.
func (c *Console) signedIn(serve func(*visit) error) http.Handler {
	return c.open(func(v *visit) (err error) {
		v.session, v.caller, err = c.resume(v)
		if fault.KindOf(err) == fault.Unauthenticated {
			return c.askToSignIn(v)
		} else if err != nil {
			return err
		}
		if v.r.Method == http.MethodPost && subtle.ConstantTimeCompare([]byte(v.field("csrf")), []byte(v.session.CSRF)) != 1 {
			return forged()
		}
		share, admitted := c.visits.Take(1, v.caller.Person.Tenant, v.caller.Person.ID)
		if !admitted {
			return fault.Overloaded.Errorf("too many pages are open: one person may have %d (limits.streams)", c.visits.Each())
		}
		defer share.Release()
		return serve(v)
	})
}

func (c *Console) askToSignIn(v *visit) error {
	query := url.Values{"next": {v.r.URL.RequestURI()}}
	if v.r.Method == http.MethodPost {
		query.Set("done", "unsent")
		query.Set("next", "/")
		if form, err := url.Parse(v.r.Referer()); err == nil {
			query.Set("next", strings.TrimPrefix(form.RequestURI(), c.root))
		}
	} else if _, err := v.r.Cookie(c.cookieName(sessionCookie)); err == nil {
		query.Set("done", "ended")
	}
	c.setCookie(v, sessionCookie, nil, 0)
	return c.redirect(v, "/sign-in?"+query.Encode())
}

// redirect goes to a place in the console, whatever target says.
func (c *Console) redirect(v *visit, target string) error {
	http.Redirect(v.w, v.r, c.root+localAddress(target), http.StatusSeeOther)
	return nil
}

// localAddress returns an address's path and query in a form that, put after the console's root, stays under it.
func localAddress(target string) string {
	u, err := url.Parse(target)
	if err != nil || u.Scheme != "" || u.Host != "" {
		return "/"
	}
	return (&url.URL{Path: path.Clean("/" + u.Path), RawQuery: u.Query().Encode()}).String()
}

// field returns a posted value, with the line breaks that were typed and not those that a browser sends.
func (v *visit) field(name string) string {
	return strings.ReplaceAll(v.r.PostFormValue(name), "\r\n", "\n")
}

func forged() error {
	return fault.PermissionDenied.Errorf("this form did not come from your console page, so nothing was changed; open the page again")
}

func noSuchPage() error { return fault.NotFound.Errorf("there is no page at this address") }

// pageError is an error as a page shows it.
type pageError struct {
	Status      int
	Title, Text string
}

// explain turns err into text for a person. Only a fault's text leaves the server.
func (c *Console) explain(ctx context.Context, err error) *pageError {
	const later = "Try again in a moment"
	if f, ok := errors.AsType[*fault.Error](err); ok {
		t := map[fault.Kind]pageError{
			fault.InvalidArgument:    {Status: http.StatusBadRequest, Title: "That cannot be used"},
			fault.Unauthenticated:    {Status: http.StatusForbidden, Title: "You are not signed in"},
			fault.PermissionDenied:   {Status: http.StatusForbidden, Title: "You may not do this"},
			fault.NotFound:           {Status: http.StatusNotFound, Title: "Not found"},
			fault.FailedPrecondition: {Status: http.StatusConflict, Title: "Nothing was changed"},
			fault.ResourceExhausted:  {Status: http.StatusRequestEntityTooLarge, Title: "That is too large"},
			fault.Overloaded:         {Status: http.StatusTooManyRequests, Title: later},
			fault.Unavailable:        {Status: http.StatusServiceUnavailable, Title: later},
		}[f.Kind]
		t.Status = cmp.Or(t.Status, http.StatusBadRequest)
		t.Text = capital(strings.TrimSuffix(f.Message, ".")) + "."
		return &t
	}
	switch {
	case errors.Is(err, audit.ErrUnwritable):
		return &pageError{http.StatusServiceUnavailable, later, "The audit journal is full or cannot be written, so nothing was changed."}
	case errors.Is(err, store.ErrUnavailable), ctx.Err() != nil:
		return &pageError{http.StatusServiceUnavailable, later, "The store cannot be reached. If you were changing something, look again to see whether it stands."}
	}
	c.config.Log.ErrorContext(ctx, "a console page failed", "error", err)
	return &pageError{http.StatusInternalServerError, "Something went wrong", "The server failed, and its log says why."}
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}
