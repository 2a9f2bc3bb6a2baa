// Package gatewaytest runs a real replica with the gateway on, and makes its callers. Package upstreamtest has agents to
// put behind it.
//
//	g := gatewaytest.Start(t, gatewaytest.Options{Upstreams: "helper: {a2a: " + agent.URL + ", permission: agent.ask}"})
//	task := g.Caller(nil).Send(gatewaytest.Message("helper_echo", "hello"))
package gatewaytest

import (
	"cmp"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// Audience is that of the tokens that the gateway accepts.
const Audience = "https://gateway.example.com"

// Approver names the key of dana, a manager in the tenant acme.
const Approver = "dana"

// Policy lets a member use gateway.use and agent.ask, and agent.spend once a manager approves. Only a manager has
// agent.manage. Each permission's scope is its name with a colon for the dot.
const Policy = `
version: 1
resources:
  gateway:
    actions:
      use: {collection: true}
  agent:
    actions:
      ask: {collection: true}
      spend: {collection: true}
      manage: {collection: true}
roles: {member: {}, manager: {}}
rules:
  - {id: members, effect: allow, permissions: [gateway.use, agent.ask, agent.spend], roles: [member]}
  - {id: managers, effect: allow, permissions: [agent.manage], roles: [manager]}
  - {id: spending, effect: require_approval, permissions: [agent.spend], approvers: {roles: [manager]}}
`

// Options describes a deployment.
type Options struct {
	// Options.Policy defaults to Policy. Options.Config must have no issuers and no gateway.
	apptest.Options
	// Upstreams is the entries of gateway.upstreams, and Settings any more of the section's keys, both not indented.
	Upstreams, Settings string
	// NoIssuer leaves the deployment's own issuer untrusted, so that Options.Config may list others, or none.
	NoIssuer bool
}

// Deployment is what replicas share.
type Deployment struct {
	*apptest.Deployment
	Issuer *tokentest.Issuer
	tb     testing.TB
}

// Gateway is one replica.
type Gateway struct {
	*apptest.Replica
	Issuer *tokentest.Issuer
	tb     testing.TB
}

// New writes a deployment's files, and starts only its issuer.
func New(tb testing.TB, options Options) *Deployment {
	tb.Helper()
	issuer, app := tokentest.New(tb), options.Options
	if app.Clock != nil {
		issuer.Now = app.Clock.Now
	}
	app.Policy = cmp.Or(app.Policy, Policy)
	app.Keys = map[string]string{Approver: "person: {id: dana, tenant: acme, roles: [manager]}"}
	maps.Copy(app.Keys, options.Keys)
	if !options.NoIssuer {
		if !strings.Contains(app.Config, "stop_timeout:") {
			app.Config += "\nstop_timeout: 5s"
		}
		app.Config += "\n" + issuer.Config()
	}
	app.Config += "\ngateway:\n  audience: " + Audience + indent(options.Settings, "  ") + "\n"
	if options.Upstreams != "" {
		app.Config += "  upstreams:" + indent(options.Upstreams, "    ") + "\n"
	}
	return &Deployment{apptest.New(tb, app), issuer, tb}
}

func indent(text, by string) string { return strings.ReplaceAll("\n"+text, "\n", "\n"+by) }

// Start runs a deployment of one replica in this process.
func Start(tb testing.TB, options Options) *Gateway {
	tb.Helper()
	return New(tb, options).Start()
}

// Start runs one more replica in this process, and returns once it is ready.
func (d *Deployment) Start() *Gateway { return d.ready(d.Deployment.Start()) }

// StartUnready is Start that returns as soon as the replica listens.
func (d *Deployment) StartUnready() *Gateway { return &Gateway{d.Deployment.Start(), d.Issuer, d.tb} }

// Launch is Start in a process of its own.
func (d *Deployment) Launch() *Gateway { return d.ready(d.Deployment.Launch()) }

func (d *Deployment) ready(replica *apptest.Replica) *Gateway {
	g := &Gateway{replica, d.Issuer, d.tb}
	g.AwaitReady()
	return g
}

// AwaitReady waits until the replica has tried each upstream, as is needed after a restart.
func (g *Gateway) AwaitReady() {
	g.tb.Helper()
	client := g.Client("", apptest.JSON)
	testwait.For(g.tb, "the replica to be ready", func() bool { return client.Get("/readyz").Status == http.StatusOK })
}

// Token returns an access token for the gateway. Unless the claims say otherwise, it is for ana, a member in acme, and
// has each scope of Policy.
func (g *Gateway) Token(claims tokentest.Claims) string {
	all := tokentest.Claims{
		"aud": Audience, "tenant": "acme", "roles": []string{"member"}, "scope": "gateway:use agent:ask agent:spend agent:manage",
	}
	maps.Copy(all, claims)
	return g.Issuer.Mint(all)
}
