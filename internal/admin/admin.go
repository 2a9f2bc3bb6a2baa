// Package admin is what operators and auditors can do: revoke, read the audit trail, take backups, create agent tokens
// and look at the policy and the replicas. Each method checks its caller's capabilities and tenants.
package admin

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/budgets"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/identity/revocations"
	"github.com/agentpdp/agentpdp/internal/identity/tokens"
	"github.com/agentpdp/agentpdp/internal/longcall"
	"github.com/agentpdp/agentpdp/internal/pagetoken"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Config is what a Service needs.
type Config struct {
	Decisions *authorize.Service
	LongCalls *longcall.Tracker
	Store     store.Store
	Secrets   *secret.Ring
	Audit     *audit.Trail
	// Minter and GatewayAudience are set only when the gateway is on.
	Minter          *tokens.Minter
	GatewayAudience string
	Now             func() time.Time
	Log             *slog.Logger
}

// Service administers through one replica. It is safe for concurrent use.
type Service struct {
	config      Config
	revocations *revocations.List
	pages       pagetoken.Codec
	verifying   sync.Mutex
}

// New returns a Service that changes the revocation list of config.Decisions.
func New(config Config) *Service {
	return &Service{config: config, revocations: config.Decisions.Revocations(), pages: pagetoken.New(config.Secrets)}
}

// GetPolicy describes the policy in force.
func (s *Service) GetPolicy(_ context.Context, caller *identity.Caller, req *pdpv1.GetPolicyRequest) (*pdpv1.GetPolicyResponse, error) {
	if err := authorize.CheckRequest(caller, req, identity.Admin, identity.Audit); err != nil {
		return nil, err
	}
	p := s.config.Decisions.Policy()
	res := &pdpv1.GetPolicyResponse{PolicyRevision: p.Revision}
	if caller.Tenants == nil {
		res.Files = audit.FilesOf(p)
	}
	return res, nil
}

// ListBudgets returns a page of the counters in the caller's tenants.
func (s *Service) ListBudgets(ctx context.Context, caller *identity.Caller, req *pdpv1.ListBudgetsRequest) (*pdpv1.ListBudgetsResponse, error) {
	if err := authorize.CheckRequest(caller, req, identity.Admin, identity.Audit); err != nil {
		return nil, err
	}
	cursor, err := s.pages.Decode("ListBudgets", req.GetPageToken())
	if err != nil {
		return nil, err
	}
	req = proto.CloneOf(req)
	req.PageToken = cursor
	res, err := budgets.List(ctx, s.config.Store, s.config.Decisions.Policy(), caller.Tenants, req, s.config.Now())
	if err != nil {
		return nil, err
	}
	res.NextPageToken = s.pages.Encode("ListBudgets", res.GetNextPageToken())
	return res, nil
}
