package app

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/a2afront"
	"github.com/agentpdp/agentpdp/internal/gateway/edge"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpfront"
	"github.com/agentpdp/agentpdp/internal/gateway/push"
	"github.com/agentpdp/agentpdp/internal/gateway/screen"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/quota"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/server"
)

const jwksPath = "/.well-known/jwks.json"

// gatewayParts is the gateway and its dependencies. With the gateway off it has only the keys.
type gatewayParts struct {
	minter *tokens.Minter
	jwks   []byte

	secrets *secret.Ring
	pool    *upstream.Pool
	push    *push.Sender
	core    *gateway.Gateway
	edge    *edge.Edge
	a2a     *a2afront.Front
	// tried is set once every upstream has been tried. It stays set, so that adding an upstream does not take every replica out of service at once.
	tried atomic.Bool
	// stopTimer is set once the replica is stopping.
	stopTimer atomic.Pointer[time.Timer]
}

// openGateway makes the gateway. It also makes first's credentials accept delegated tokens, because the signing key
// was not known when they were loaded.
func (a *App) openGateway(ctx context.Context, secrets *secret.Ring, first *loaded) (err error) {
	g, cardKey := &a.gateway, tokens.NewSigningKey(secrets, "agent cards")
	g.minter = tokens.NewMinter(secrets, a.publicURL(), a.now)
	g.jwks = g.minter.JWKS(cardKey)
	if first.credentials.Tokens, err = a.verifier(a.started, first.credentials.Tokens); err != nil {
		return err
	}
	c := a.started.Gateway
	if c == nil {
		return nil
	}
	a.service.IssueTokens(g.minter, c.Audience)
	g.pool = upstream.New(upstream.Options{
		Log: a.log, Now: a.now, Store: a.store, Secrets: secrets, Screen: screen.Descriptions(context.WithoutCancel(ctx), a.inspection, a.audit),
		Record: gateway.RecordChange(a.audit, a.log),
	})
	g.secrets = secrets
	a.closers = append(a.closers, func() error {
		if timer := g.stopTimer.Load(); timer != nil {
			timer.Stop()
		}
		g.pool.Close()
		return nil
	})
	if err := g.pool.Set(ctx, c.Upstreams); err != nil {
		return err
	}
	a.tried = a.tried.join(snap(upstreamFiles(c)...))
	g.push = push.New(push.Config{Store: a.store, Secrets: secrets, AllowHosts: c.AllowHosts, Revoked: a.service.Revoked, Now: a.now, Log: a.log})
	g.core, err = gateway.New(ctx, gateway.Config{
		Service: a.service, Approvals: a.approvals, Inspection: a.inspection, Store: a.store, Secrets: secrets,
		Permission: c.Permission, Catalogue: g.pool.Catalogue, Checked: g.pool.Checked,
		Mint: a.service.Delegate, Push: g.push, StopTimeout: a.started.StopTimeout, Now: a.now, Log: a.log,
	})
	if err != nil {
		return err
	}
	g.edge = &edge.Edge{
		Gateway: g.core, Service: a.service, Catalogue: g.pool.Catalogue, Permission: c.Permission, Name: c.Name, Audience: c.Audience,
		PublicURL: a.publicURL(), Requests: quota.New(a.started.Limits.Streams), Started: make(chan struct{}),
	}
	g.a2a, err = a2afront.New(g.edge, cardKey, a.publicURL()+jwksPath)
	return err
}

func (a *App) verifier(c *config.Config, previous *tokens.Verifier) (*tokens.Verifier, error) {
	return tokens.New(c.Issuers, previous, tokens.Options{Now: a.now, Log: a.log, Minter: a.gateway.minter})
}

// reloadUpstreams puts c's upstreams in force, once the replica has started with the gateway on. Taking the section
// away takes every upstream away.
func (a *App) reloadUpstreams(l *loading, c *config.Config) {
	if a.gateway.pool == nil {
		return
	}
	next := c.Gateway
	if next == nil {
		next = new(config.Gateway)
	}
	l.loadPart("the last good upstreams stay in force", func() error {
		return a.gateway.pool.Set(context.Background(), next.Upstreams)
	}, upstreamFiles(next)...)
}

func upstreamFiles(c *config.Gateway) (paths []string) {
	for i := range c.Upstreams {
		paths = append(paths, c.Upstreams[i].Files()...)
	}
	return paths
}

func (g *gatewayParts) ready() bool {
	if !g.tried.Load() && (g.pool == nil || g.pool.Ready()) {
		g.tried.Store(true)
	}
	return g.tried.Load()
}

// upstreamStartWait is how long after the start callers may wait for an upstream that has not answered.
const upstreamStartWait = 5 * time.Second

// openToCallers lets callers in once each upstream has been tried, or upstreamStartWait has passed.
func (g *gatewayParts) openToCallers(ctx context.Context) {
	defer close(g.edge.Started)
	ctx, cancel := context.WithTimeout(ctx, upstreamStartWait)
	defer cancel()
	for changed := g.pool.Changes(); !g.pool.Ready(); changed = g.pool.Changes() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// serveGateway mounts the fronts, and runs the gateway until ctx ends, which ends its streams too.
func (a *App) serveGateway(ctx context.Context, front *server.Server, running *sync.WaitGroup) {
	g := &a.gateway
	front.Handle("GET "+jwksPath, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Cache-Control", "public, max-age=300")
		_, _ = w.Write(g.jwks) // It fails only if the client has gone.
	}))
	if g.core == nil {
		return
	}
	g.edge.Explain, g.edge.Room = front.Explain, front.Room()
	mcp := mcpfront.New(mcpfront.Config{
		Edge: g.edge, Screener: screen.New(a.service, a.inspection, a.log), Store: a.store, Secrets: g.secrets, Issuers: a.issuerNames,
		Origins: func() []string { return a.latest.Load().Origins }, Changes: g.pool.Changes, Stopping: ctx.Done(), Log: a.log,
	})
	for _, routes := range []map[string]http.Handler{g.a2a.Routes(), mcp.Routes()} {
		for pattern, handler := range routes {
			front.Handle(pattern, handler)
		}
	}
	front.HandleGRPC(g.a2a.GRPC())
	// A call that outlasts stop_timeout is then answered with the reason, before its connection is closed.
	context.AfterFunc(ctx, func() { g.stopTimer.Store(time.AfterFunc(a.started.StopTimeout, g.pool.Close)) })
	running.Go(func() { g.pool.Run(ctx) })
	running.Go(func() { g.openToCallers(ctx) })
	running.Go(func() { g.push.Run(ctx) })
	running.Go(func() { g.core.Run(ctx) })
}

func (a *App) issuerNames() (names []string) {
	for _, issuer := range a.latest.Load().Issuers {
		names = append(names, issuer.Issuer)
	}
	return names
}
