// Package app wires one replica together from its configuration file, and owns its life: start, reload and stop.
package app

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentpdp/agentpdp/internal/admin"
	"github.com/agentpdp/agentpdp/internal/approvalrpc"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/console"
	"github.com/agentpdp/agentpdp/internal/inspector"
	"github.com/agentpdp/agentpdp/internal/longcall"
	"github.com/agentpdp/agentpdp/internal/server"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/telemetry"
	"github.com/agentpdp/agentpdp/internal/webhooks"
)

const (
	// answerGrace is how long the gateway has to answer the calls that it gives up on when stop_timeout has passed.
	answerGrace = 2 * time.Second
	// journalGrace is how long a replica that is stopping has to ship its audit journal.
	journalGrace = 10 * time.Second
)

// Options is what Start needs besides the configuration.
type Options struct {
	ConfigPath string
	// Log defaults to slog.Default.
	Log *slog.Logger
	// Now is the clock that decisions see. It defaults to time.Now.
	Now func() time.Time
	// Wall stands in for the real time in the embedded store and in webhooks, so it must keep advancing. It defaults to time.Now.
	Wall func() time.Time
}

// App is a running replica.
type App struct {
	configPath string
	log        *slog.Logger
	// started is the configuration at start, which stays in force for the settings that need a restart.
	started        *config.Config
	port, grpcPort port
	store          store.Store
	audit          *audit.Trail
	service        *authorize.Service
	admin          *admin.Service
	approvals      *approvalrpc.Service
	inspection     *inspector.Service
	longCalls      *longcall.Tracker
	now, wall      func() time.Time

	// latest is the last configuration that was free of mistakes.
	latest       atomic.Pointer[config.Config]
	certificates server.Certificates
	webhooks     *webhooks.Notifier
	telemetry    *telemetry.Telemetry
	gateway      gatewayParts
	console      *console.Console

	// reloading serialises reloads, and guards tried.
	reloading sync.Mutex
	// tried is the state of the files at the latest load, whether or not that succeeded.
	tried snapshot

	closers []func() error
	stopped chan struct{}
	err     error // Set before stopped is closed.
}

// Start returns once the replica is listening. It serves until ctx ends.
func Start(ctx context.Context, options Options) (*App, error) {
	a := &App{configPath: options.ConfigPath, log: cmp.Or(options.Log, slog.Default()), stopped: make(chan struct{})}
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Wall == nil {
		options.Wall = time.Now
	}
	a.now, a.wall = options.Now, options.Wall
	first, err := a.load(nil)
	if err != nil {
		return nil, err
	}
	a.started = first.config
	a.latest.Store(first.config)
	first.applyCertificates()

	if a.store, err = openStore(ctx, a.started, a.log, a.wall); err != nil {
		return nil, err
	}
	a.closers = append(a.closers, a.store.Close)
	if err := a.open(ctx, first); err != nil {
		return nil, errors.Join(err, a.close())
	}
	a.logWarnings(first.policy)
	a.serve(ctx)
	where := []any{"url", a.port.url}
	if a.grpcPort.url != "" {
		where = append(where, "grpc_url", a.grpcPort.url)
	}
	a.log.InfoContext(ctx, "listening", append(where, "policy_revision", first.policy.Revision)...)
	return a, nil
}

// open makes everything that depends on the store, and notes in a.closers what must be released.
func (a *App) open(ctx context.Context, first loaded) error {
	secrets, err := openSecrets(ctx, a.started, a.store)
	if err != nil {
		return err
	}
	if a.port, err = a.listen(ctx, "listen", a.started.Listen); err != nil {
		return err
	}
	if a.grpcPort, err = a.listen(ctx, "grpc_listen", a.started.GRPCListen); err != nil {
		return err
	}
	if a.audit, err = a.openAudit(ctx, secrets); err != nil {
		return err
	}
	a.closers = append(a.closers, func() error {
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), journalGrace)
		defer cancel()
		return a.audit.Close(drain)
	})
	if err := a.openTelemetry(ctx); err != nil {
		return err
	}
	a.service, err = authorize.New(ctx, authorize.Config{
		Store: a.store, Secrets: secrets, Audit: a.audit, PublicURL: a.publicURL(), Now: a.now, Log: a.log,
		MaxStaleness: a.started.MaxStaleness, Telemetry: a.telemetry,
	}, first.policy)
	if err != nil {
		return err
	}
	a.longCalls = longcall.New(a.service.Renew)
	a.approvals = approvalrpc.New(approvalrpc.Config{Decisions: a.service, LongCalls: a.longCalls, Audit: a.audit, Secrets: secrets})
	if a.inspection, err = inspector.New(first.config.Pipelines, secrets, a.audit, a.log); err != nil {
		return err
	}
	if err := a.openGateway(ctx, secrets, &first); err != nil {
		return err
	}
	a.service.SetCredentials(first.credentials)
	adminConfig := admin.Config{Decisions: a.service, LongCalls: a.longCalls, Store: a.store, Secrets: secrets, Audit: a.audit, Now: a.now, Log: a.log}
	if c := a.started.Gateway; c != nil {
		adminConfig.Minter, adminConfig.GatewayAudience = a.gateway.minter, c.Audience
	}
	a.admin = admin.New(adminConfig)
	if err := a.openConsole(secrets); err != nil {
		return err
	}
	a.webhooks = webhooks.New(ctx, webhooks.Config{
		Store: a.store, Secrets: secrets, Approvals: a.service.Approvals(), Now: a.wall, Log: a.log,
	}, a.started.Webhooks)
	return a.telemetry.Observe(a.state)
}

// close releases what was opened, last first.
func (a *App) close() (err error) {
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// URL is where the replica can be reached from this machine.
func (a *App) URL() string { return a.port.url }

func (a *App) publicURL() string { return cmp.Or(a.started.PublicURL, a.port.url) }

// GRPCURL is the URL of the gRPC port, or empty if there is none.
func (a *App) GRPCURL() string { return a.grpcPort.url }

// Wait returns once the replica has stopped: calls in flight have been answered and the store is closed.
func (a *App) Wait() error {
	<-a.stopped
	return a.err
}

// serve starts the replica's goroutines. Changes made after it returns are noticed.
func (a *App) serve(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	front := server.New(server.Config{
		Service: a.service, Telemetry: a.telemetry, Reload: a.reloadEverywhere, Stopping: ctx.Done(), Log: a.log, Limits: a.started.Limits,
		PublicURL: a.publicURL(), Certificates: &a.certificates, Origins: func() []string { return a.latest.Load().Origins },
		Admin: a.admin, Approvals: a.approvals, Inspection: a.inspection, Gateway: a.gateway.core, Ready: a.gateway.ready,
	})
	told := a.store.Watch(ctx, reloadTopic)

	var running sync.WaitGroup
	running.Go(func() { a.service.Run(ctx) })
	running.Go(func() { a.longCalls.Run(ctx) })
	running.Go(func() { a.webhooks.Run(ctx) })
	running.Go(func() { a.telemetry.SendAudit(ctx, a.audit, a.store) })
	running.Go(func() { a.watch(ctx, told) })
	a.serveGateway(ctx, front, &running)
	a.serveConsole(ctx, front, &running)
	stopServing := a.servePorts(front, stop)
	context.AfterFunc(ctx, func() {
		a.audit.EndStreams()
		err := stopServing()
		running.Wait()
		a.err = errors.Join(err, a.close())
		a.log.Info("stopped")
		close(a.stopped)
	})
}
