// Package authorize is the one path to a live decision. Every front calls it, so none can skip a check. It authenticates
// the caller, checks the request's bounds and identifies whom the request is for. Then a decision has four stages, which
// [Service.decide] runs: it reads state, evaluates the policy, commits what is spent, and records the decision.
package authorize

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentpdp/agentpdp/internal/approvals"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/budgets"
	"github.com/agentpdp/agentpdp/internal/decisionid"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/sleep"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// Config is what a Service needs.
type Config struct {
	Store   store.Store
	Secrets *secret.Ring
	// Audit is nil only in package offline, which tries out a policy without granting anything for real.
	Audit *audit.Trail
	// Telemetry may be nil.
	Telemetry *telemetry.Telemetry
	// PublicURL is where people reach the console.
	PublicURL string
	// MaxStaleness is how long decisions go on while the store cannot be reached. It defaults to a minute.
	MaxStaleness time.Duration
	Now          func() time.Time
	Log          *slog.Logger
}

// Service decides for one replica. It is safe for concurrent use. Errors meant for the caller are faults; a store that
// cannot be reached gives store.ErrUnavailable.
type Service struct {
	config      Config
	policy      atomic.Pointer[policy.Policy]
	credentials atomic.Pointer[Credentials]
	revocations *revocations.List
	approvals   *approvals.Service
	ids         *decisionid.Maker
	// minter and gatewayAudience are set only with the gateway on.
	minter          *tokens.Minter
	gatewayAudience string
}

// New returns a Service that decides with p, once it has read the revocations. It knows no credentials yet.
func New(ctx context.Context, config Config, p *policy.Policy) (*Service, error) {
	s := &Service{
		config: config, ids: decisionid.NewMaker(config.Secrets),
		revocations: revocations.New(config.Store, cmp.Or(config.MaxStaleness, revocations.DefaultMaxStaleness), config.Log),
	}
	s.approvals = approvals.New(approvals.Config{
		Store: config.Store, Secrets: config.Secrets, PublicURL: config.PublicURL, Now: config.Now, Log: config.Log,
		Revoked: func(tenant, person string) bool { return s.revocations.Has(revocations.Subject, person, tenant) },
		Changed: s.recordChange,
	})
	if err := s.SetPolicy(p); err != nil {
		return nil, err
	}
	s.SetCredentials(Credentials{Keys: identity.NewKeys(nil)})
	if err := s.revocations.Refresh(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Run does the service's background work until ctx ends. Then every wait for an approval returns.
func (s *Service) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.approvals.Run(ctx) })
	running.Go(func() { s.revocations.Run(ctx) })
	// If a sweep fails, the next one removes the expired counters.
	sleep.Every(ctx, time.Minute, func() { _ = budgets.Sweep(ctx, s.config.Store, s.config.Now()) })
}

// Now returns the time that decisions see.
func (s *Service) Now() time.Time { return s.config.Now() }

// Trail returns the audit trail.
func (s *Service) Trail() *audit.Trail { return s.config.Audit }

// Ready reports whether the service can decide.
func (s *Service) Ready() bool { return s.revocations.Fresh() && s.recordable() == nil }

// Revocations returns the list that every decision is checked against.
func (s *Service) Revocations() *revocations.List { return s.revocations }

// Approvals returns the approvals that decisions open and spend. Fronts reach them through package approvalrpc.
func (s *Service) Approvals() *approvals.Service { return s.approvals }

// Policy returns the policy in force.
func (s *Service) Policy() *policy.Policy { return s.policy.Load() }

// SetPolicy records p and puts it in force. Calls that have begun finish under the policy that they began with.
func (s *Service) SetPolicy(p *policy.Policy) error {
	if old := s.Policy(); s.config.Audit != nil && (old == nil || old.Revision != p.Revision) {
		if err := s.config.Audit.RecordPolicy(p); err != nil {
			return err
		}
	}
	s.policy.Store(p)
	return nil
}
