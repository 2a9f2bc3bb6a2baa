// Package pdphttp guards net/http handlers: see [Protect].
package pdphttp

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
)

// Route is what guards one handler.
type Route struct {
	pdp.Action
	// Arguments, if set, returns what the loader and the policy know of a request, in a form that [pdp.Object] takes. It
	// runs before the caller is known, and its error is shown to them with status 400.
	Arguments func(*http.Request) (any, error)
}

// PathValues gives a route's named wildcards as its arguments.
func PathValues(names ...string) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		arguments := map[string]any{}
		for _, name := range names {
			arguments[name] = r.PathValue(name)
		}
		return arguments, nil
	}
}

// Protect runs next, with its [pdp.Grant] in the context, only for a request that is granted. Any other is answered
// with the refusal. One that needs approval succeeds once when it is repeated after that, with the same method, URL,
// body, arguments and instance.
func Protect(guard *pdp.Guard, route Route, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		attempt := pdp.Attempt{Action: route.Action, AccessToken: httpwire.BearerToken(r.Header.Values("Authorization"))}
		var err error
		if attempt.AccessToken != "" {
			attempt.Call, err = describe(r)
		}
		if err == nil {
			attempt.Arguments, err = route.arguments(r)
		}
		if err != nil {
			httpwire.WriteRefusal(w, pdp.NewRefusal(http.StatusBadRequest, err.Error()), "")
			return
		}
		grant, refusal := guard.Authorize(r.Context(), attempt)
		if refusal != nil {
			httpwire.WriteRefusal(w, refusal, "")
			return
		}
		succeeded := false
		defer func() { guard.Report(r.Context(), grant, succeeded) }()
		answer := &statusWriter{ResponseWriter: w}
		next.ServeHTTP(answer, r.WithContext(pdp.WithGrant(r.Context(), grant)))
		succeeded = answer.status < http.StatusBadRequest
	})
}

// describe returns what an approval is bound to, and leaves the body to be read again. A body over 4 MiB is not
// held, so it gets a mark that no other request has: it can be granted, and never approved.
func describe(r *http.Request) (*structpb.Struct, error) {
	call := map[string]any{"method": r.Method, "url": strings.ToValidUTF8(r.URL.RequestURI(), "?")}
	if len(r.PostForm) > 0 { // An earlier handler has read the body.
		call["formSha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(r.PostForm.Encode())))
	}
	if r.Body == nil || r.Body == http.NoBody {
		return structpb.NewStruct(call)
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, httpwire.MaxBodyBytes+1))
	switch {
	case err != nil:
		return nil, errors.New("the request's body could not be read")
	case len(start) > httpwire.MaxBodyBytes:
		call["bodyTooLargeToApprove"] = rand.Text()
	case len(start) > 0:
		call["bodySha256"] = fmt.Sprintf("%x", sha256.Sum256(start))
	}
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return structpb.NewStruct(call)
}

func (route Route) arguments(r *http.Request) (*structpb.Struct, error) {
	if route.Arguments == nil {
		return pdp.Arguments(nil)
	}
	value, err := route.Arguments(r)
	if err != nil {
		return nil, err
	}
	return pdp.Arguments(value)
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
