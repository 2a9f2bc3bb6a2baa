// Package mcpfront serves the gateway as one MCP server. A request for an MCP upstream is inspected, decided and then
// forwarded as the caller sent it, and nothing of it is stored but audit records. A call to an A2A skill becomes a task.
package mcpfront

import (
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/maypok86/otter/v2"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/gateway/edge"
	"github.com/agentpdp/agentpdp/internal/gateway/screen"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Path is where the server is.
const Path = "/mcp"

const metadataPath = "/.well-known/oauth-protected-resource" + Path

// Config holds a Front's dependencies. Every field is required.
type Config struct {
	Edge     *edge.Edge
	Screener *screen.Screener
	Store    store.Store
	Secrets  *secret.Ring
	// Issuers returns the authorization servers that are now trusted.
	Issuers func() []string
	// Origins returns the origins, besides the server's own, whose pages are trusted.
	Origins func() []string
	// Changes returns a channel that is closed at the next change of the catalogue.
	Changes func() <-chan struct{}
	// Stopping is closed when the replica stops. Streams that only listen then end, and calls go on.
	Stopping <-chan struct{}
	Log      *slog.Logger
}

// Front is safe for concurrent use.
type Front struct {
	config Config
	edge   *edge.Edge
	// box encrypts the state that clients hold for the gateway, so that any replica can read it without a stored record.
	box   secret.Box
	calls calls
	// paused has each *pausedCall of this replica by the name of its round.
	paused sync.Map
	// sessionStates has what this replica has been told about clients' sessions since they began.
	sessionStates *otter.Cache[string, sessionState]
}

// New returns a front.
func New(config Config) *Front {
	return &Front{
		config: config, edge: config.Edge, box: config.Secrets.Box("mcp clients"),
		sessionStates: otter.Must(&otter.Options[string, sessionState]{MaximumSize: 50_000}),
	}
}

// Routes returns the handler for each pattern of an http.ServeMux.
func (f *Front) Routes() map[string]http.Handler {
	return map[string]http.Handler{metadataPath: http.HandlerFunc(f.serveMetadata), Path: http.HandlerFunc(f.serve)}
}

func (f *Front) serve(w http.ResponseWriter, req *http.Request) {
	if !f.trustsOrigin(req.Header.Values("Origin")) {
		f.refuse(w, pdp.NewRefusal(http.StatusForbidden, "The request comes from a page of another origin, which is not listed in cors.origins."))
		return
	}
	authorization := req.Header.Values("Authorization")
	token, refusal := f.edge.Enter(req.Context(), authorization)
	if refusal != nil {
		f.refuse(w, refusal)
		return
	}
	w.Header()["Cache-Control"] = []string{"no-store"}
	r := &request{
		front: f, ctx: req.Context(), header: req.Header, token: token, bearer: httpwire.BearerToken(authorization),
		reply: reply{w: w, mayStream: acceptsEvents(req.Header)},
	}
	switch req.Method {
	case http.MethodPost:
		r.post(req)
	case http.MethodGet:
		r.listenInSession()
	case http.MethodDelete:
		r.endSession()
	default:
		notAllowed(w)
	}
}

func notAllowed(w http.ResponseWriter) {
	w.Header().Set("Allow", http.MethodPost)
	http.Error(w, "Send MCP messages with POST. GET and DELETE need the Mcp-Session-Id that initialize gave.", http.StatusMethodNotAllowed)
}

// trustsOrigin guards a local gateway against DNS rebinding. It ignores Host, because an attacking page controls that header.
func (f *Front) trustsOrigin(origins []string) bool {
	if len(origins) == 0 {
		return true
	}
	own, err := url.Parse(f.edge.PublicURL)
	isOwn := err == nil && strings.EqualFold(origins[0], own.Scheme+"://"+own.Host)
	return len(origins) == 1 && (isOwn || slices.Contains(f.config.Origins(), origins[0]))
}

// refuse answers in HTTP's own terms, where clients look for challenges and limits.
func (f *Front) refuse(w http.ResponseWriter, refusal *pdp.Refusal) {
	httpwire.WriteRefusal(w, refusal, f.edge.PublicURL+metadataPath)
}

// serveMetadata names the scopes that the public card does, and those of resources, prompts and sampling.
func (f *Front) serveMetadata(w http.ResponseWriter, r *http.Request) {
	catalogue, names := f.edge.Catalogue(), []string{f.edge.Permission}
	for _, skill := range catalogue.Skills {
		if !skill.Restricted {
			names = append(names, skill.Permission)
		}
	}
	for _, u := range catalogue.Upstreams {
		names = append(names, u.Resources, u.Prompts, u.Sampling)
	}
	// The metadata has one list of scopes for all issuers, and clients go to the first issuer.
	issuers, first := f.config.Issuers(), ""
	if len(issuers) > 0 {
		first = issuers[0]
	}
	prefix := f.edge.Service.Credentials().Tokens.ScopePrefix(first, f.edge.Audience)
	var scopes []string
	for _, name := range names {
		if permission := f.edge.Service.Policy().Permission(name); permission != nil {
			scopes = append(scopes, prefix.Qualify(permission.Scope))
		}
	}
	slices.Sort(scopes)
	auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
		Resource: f.edge.PublicURL + Path, ResourceName: f.edge.Name, AuthorizationServers: issuers,
		ScopesSupported: slices.Compact(scopes), BearerMethodsSupported: []string{"header"},
	}).ServeHTTP(w, r)
}
