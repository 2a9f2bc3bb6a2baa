// Package console is the web pages at /console: the approval inbox, the decision trail, the kill switch, the policy and
// the gateway. It signs people in and renders pages. The services below it check what a person may see or do.
package console

import (
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/agentpdp/agentpdp/internal/admin"
	"github.com/agentpdp/agentpdp/internal/approvalrpc"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/quota"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Path is where the console is served.
const Path = "/console"

// Config is what a Console needs. Every field but Gateway is required.
type Config struct {
	Service   *authorize.Service
	Admin     *admin.Service
	Approvals *approvalrpc.Service
	Store     store.Store
	Secrets   *secret.Ring
	// PublicURL is where people reach the server, with no trailing slash.
	PublicURL string
	// Gateway is nil when that is off.
	Gateway *Gateway
	Limits  quota.Limits
	Now     func() time.Time
	Log     *slog.Logger
}

// Gateway is what the console shows of one.
type Gateway struct {
	*gateway.Gateway
	Name string
}

// Console is the handler for Path and all under it.
type Console struct {
	config  Config
	service *authorize.Service
	// root is Path as browsers see it, after any path in the public URL.
	root   string
	secure bool
	box    secret.Box
	// pages are parsed at the first visit. Until then the collector need not scan them.
	pages   func() (map[string]*template.Template, error)
	handler http.Handler
	// visits bounds the pages and streams that one person has in flight.
	visits *quota.Quota
}

// New returns a Console with every route in place.
func New(config Config) (*Console, error) {
	public, err := url.Parse(config.PublicURL)
	if err != nil {
		return nil, fmt.Errorf("public_url: %w", err)
	}
	c := &Console{
		config: config, service: config.Service, root: public.EscapedPath() + Path, secure: public.Scheme == "https",
		box: config.Secrets.Box("cookies"), visits: quota.New(config.Limits.Streams),
	}
	c.pages = sync.OnceValues(c.parsePages)
	sameOrigin := http.NewCrossOriginProtection()
	sameOrigin.SetDenyHandler(c.open(func(*visit) error { return forged() }))
	c.handler = sameOrigin.Handler(http.StripPrefix(Path, c.routes()))
	return c, sameOrigin.AddTrustedOrigin(public.Scheme + "://" + public.Host)
}

func (c *Console) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /static/{file}", serveStatic)
	for pattern, serve := range map[string]func(*visit) error{
		"GET /sign-in":           c.signInPage,
		"POST /sign-in":          c.signInWithKey,
		"GET /sign-in/provider":  c.leaveForProvider,
		"GET /callback":          c.returnFromProvider,
		"GET /callback/{prefix}": c.returnFromProvider,
	} {
		mux.Handle(pattern, c.open(serve))
	}
	for pattern, serve := range map[string]func(*visit) error{
		"/":                        func(*visit) error { return noSuchPage() },
		"POST /sign-out":           c.signOut,
		"GET /{$}":                 c.inbox,
		"GET /approvals/{token}":   c.approval,
		"POST /approvals/{token}":  c.resolve,
		"GET /live/approvals":      c.followApprovals,
		"GET /live/trail":          c.followTrail,
		"GET /decisions":           c.decisions,
		"GET /decisions/{id}":      c.story,
		"GET /export":              c.export,
		"GET /verify":              c.verifyPage,
		"POST /verify":             c.verify,
		"GET /agents":              c.agents,
		"GET /agents/revoke":       c.revokePage,
		"POST /agents/revoke":      c.revoke,
		"POST /agents/lift":        c.lift,
		"GET /policy":              c.policy,
		"GET /policy/playground":   c.playgroundPage,
		"POST /policy/playground":  c.rehearse,
		"GET /gateway":             c.gateway,
		"GET /gateway/tasks/{id}":  c.task,
		"POST /gateway/tasks/{id}": c.cancelTask,
	} {
		mux.Handle(pattern, c.signedIn(serve))
	}
	return mux
}

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// maxFormBytes bounds a form. The playground's is the largest.
const maxFormBytes = 256 << 10

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	if r.URL.Path == Path {
		http.Redirect(w, r, c.root+"/", http.StatusSeeOther)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	c.handler.ServeHTTP(w, r)
}
