package app

import (
	"context"
	"os"
	"sync"

	"github.com/agentpdp/agentpdp/internal/console"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/server"
)

func (a *App) openConsole(secrets *secret.Ring) (err error) {
	c := console.Config{
		Service: a.service, Admin: a.admin, Approvals: a.approvals, Store: a.store, Secrets: secrets,
		PublicURL: a.publicURL(), Limits: a.started.Limits, Now: a.now, Log: a.log,
	}
	if a.gateway.core != nil {
		c.Gateway = &console.Gateway{Gateway: a.gateway.core, Name: a.started.Gateway.Name}
	}
	a.console, err = console.New(c)
	return err
}

// serveConsole mounts the pages, and keeps this replica on their list of replicas until ctx ends.
func (a *App) serveConsole(ctx context.Context, front *server.Server, running *sync.WaitGroup) {
	front.Handle(console.Path, a.console)
	front.Handle(console.Path+"/", a.console)
	host, _ := os.Hostname() // It only describes the replica.
	running.Go(func() { a.admin.Heartbeat(ctx, host) })
}
