// Package redis keeps the store in Redis 7 or Valkey, shared by any number of replicas: one server, Sentinel or
// Cluster. Every call goes to the master of its space.
package redis

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	poolSize = 128
	// maxCommits leaves connections for reads while commits wait for a replica.
	maxCommits  = 96
	resendPause = 50 * time.Millisecond
	openTimeout = 10 * time.Second
)

// Store is a store.Store in Redis.
type Store struct {
	client      goredis.UniversalClient
	prefix      string
	minReplicas int
	// census is nil when min_replicas is set.
	census    *census
	failsOver bool
	passwords []string
	log       *slog.Logger
	// A commit that only removes may run when Redis is full, or nothing could make room.
	growing, shrinking *goredis.Script
	committing         chan struct{}

	topics   store.Topics
	stop     context.CancelFunc
	listener sync.WaitGroup
}

var _ store.Store = (*Store)(nil)

// Open connects to Redis, and refuses one that could forget a commit. ctx bounds only the start-up. The client
// library has one logger for the whole process; Open points it at log, at debug level.
func Open(ctx context.Context, config Config, log *slog.Logger) (*Store, error) {
	options, err := clientOptions(config)
	if err != nil {
		return nil, err
	}
	s := &Store{
		prefix:      config.keyPrefix(),
		minReplicas: config.minReplicas(),
		failsOver:   config.failsOver(),
		passwords:   []string{options.Password, options.SentinelPassword},
		log:         log,
		growing:     goredis.NewScript("#!lua\n" + commitSource),
		shrinking:   goredis.NewScript("#!lua flags=allow-oom\n" + commitSource),
		committing:  make(chan struct{}, maxCommits),
	}
	if config.MinReplicas == nil {
		s.census = &census{most: map[store.Space]int{}}
	}
	goredis.SetLogger(clientLog{s})
	s.client = goredis.NewUniversalClient(options)

	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	for err = s.inspect(ctx, config); errors.Is(err, errDemoted) && sleep.For(ctx, 5*resendPause) == nil; {
		err = s.inspect(ctx, config)
	}
	if err == nil {
		err = s.claimFormat(ctx)
	}
	if err == nil {
		err = s.startListening(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open Redis at %s: %w", options.Addrs[0], err), s.client.Close())
	}
	return s, nil
}

func clientOptions(config Config) (*goredis.UniversalOptions, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	server, err := config.parseURL()
	if err != nil {
		return nil, err
	}
	if server.TLSConfig != nil && config.failsOver() {
		// Each node is verified against the name that it is dialled by, not that of the first.
		server.TLSConfig.ServerName = ""
	}
	if config.CAFile != "" {
		pem, err := os.ReadFile(config.CAFile)
		if err != nil {
			return nil, fmt.Errorf("redis.ca_file: %w", err)
		}
		server.TLSConfig.RootCAs = x509.NewCertPool()
		if !server.TLSConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("redis.ca_file: %s holds no PEM certificate", config.CAFile)
		}
	}
	return &goredis.UniversalOptions{
		Addrs:            append([]string{server.Addr}, config.Addrs...),
		Username:         server.Username,
		Password:         server.Password,
		DB:               server.DB,
		TLSConfig:        server.TLSConfig,
		MasterName:       config.SentinelMaster,
		SentinelPassword: config.SentinelPassword,
		IsClusterMode:    config.Cluster,

		// The client would resend a commit whose answer was lost. Store.call resends only what is safe.
		MaxRetries:    -1,
		DialerRetries: 1,

		ContextTimeoutEnabled: true,
		DialTimeout:           store.CallBudget,
		ReadTimeout:           store.CallBudget,
		WriteTimeout:          store.CallBudget,

		PoolSize:                 poolSize,
		PipelinePoolSize:         -1,
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}, nil
}

// keys names the Redis keys of one space. They share a hash tag, and so a cluster slot.
type keys string

func (s *Store) keys(space store.Space) keys {
	return keys(s.prefix + "{" + url.PathEscape(string(space)) + "}:")
}

func (k keys) record(name string) string  { return string(k) + "r:" + name }
func (k keys) counter(name string) string { return string(k) + "c:" + name }
func (k keys) index(name string) string   { return string(k) + "i:" + name }
func (k keys) log(name string) string     { return string(k) + "l:" + name }
func (k keys) extent(name string) string  { return string(k) + "e:" + name }
func (k keys) barrier() string            { return string(k) + "barrier" }

// master returns a client of the one server that holds space. Going round the cluster client's own routing keeps
// WAIT on the connection that wrote, and keeps its retries away from commits.
func (s *Store) master(ctx context.Context, space store.Space) (*goredis.Client, error) {
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, s.keys(space).barrier())
	}
	return s.client.(*goredis.Client), nil //nolint:forcetypeassert // Open makes no third kind.
}

// call runs send against the master of space, within the time limit. It runs it again only when a cluster node has
// turned the request away unexecuted.
func (s *Store) call(ctx context.Context, space store.Space, send func(context.Context, *goredis.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, store.CallBudget)
	defer cancel()
	for {
		master, err := s.master(ctx, space)
		if err == nil {
			err = send(ctx, master)
		}
		if err == nil {
			return nil
		}
		cluster, ok := s.client.(*goredis.ClusterClient)
		if !ok {
			return s.unavailable(err)
		}
		cluster.ReloadState(ctx)
		if !redirected(err) || sleep.For(ctx, resendPause) != nil {
			return s.unavailable(err)
		}
	}
}

func redirected(err error) bool {
	_, moved := goredis.IsMovedError(err)
	_, migrating := goredis.IsAskError(err)
	return moved || migrating || goredis.IsTryAgainError(err)
}

func (s *Store) unavailable(err error) error {
	if text := s.redact(err.Error()); text != err.Error() {
		err = errors.New(text)
	}
	return fmt.Errorf("%w: %w", store.ErrUnavailable, err)
}

// redact removes passwords, which Redis echoes when it does not know the command that carried them.
func (s *Store) redact(text string) string {
	text, _, _ = strings.Cut(text, ", with args beginning with")
	for _, password := range s.passwords {
		if password != "" {
			text = strings.ReplaceAll(text, password, "[password]")
		}
	}
	return text
}

// clientLog takes the client library's messages, which repeat what failed calls already report.
type clientLog struct{ store *Store }

func (l clientLog) Printf(ctx context.Context, format string, args ...any) {
	l.store.log.DebugContext(ctx, "Redis client", "detail", l.store.redact(fmt.Sprintf(format, args...)))
}

// Ping implements store.Store.
func (s *Store) Ping(ctx context.Context) error {
	// Unlike PING, a read fails on a cluster that is down, and follows the slot when it moves.
	return s.read(ctx, store.State, func(ctx context.Context, master goredis.Cmdable) error {
		return master.Exists(ctx, s.keys(store.State).barrier()).Err()
	})
}

// Close implements store.Store. Closing again does nothing.
func (s *Store) Close() error {
	s.stop()
	s.listener.Wait()
	if err := s.client.Close(); err != nil && !errors.Is(err, goredis.ErrClosed) {
		return s.unavailable(err)
	}
	return nil
}
