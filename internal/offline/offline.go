// Package offline decides with no server, for the command line and for policy tests.
package offline

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Decide decides as a server with an empty store would, as a dry run.
func Decide(p *policy.Policy, req *pdpv1.DecideRequest, now time.Time) (*pdpv1.Decision, error) {
	s, err := authorize.New(context.Background(), authorize.Config{
		Store: emptyStore{}, Secrets: secret.NewRing(secret.Secret{}), Now: func() time.Time { return now }, Log: slog.New(slog.DiscardHandler),
	}, p)
	if err != nil {
		return nil, err
	}
	req = proto.CloneOf(req)
	req.DryRun = new(true)
	res, err := s.Decide(context.Background(), &identity.Caller{Can: []identity.Capability{identity.Decide, identity.Assert}}, req)
	return res.GetDecision(), err
}

// emptyStore answers the reads that a dry run makes.
type emptyStore struct{ store.Store }

func (emptyStore) Get(_ context.Context, _ store.Space, keys ...string) ([]store.Record, error) {
	return make([]store.Record, len(keys)), nil
}

func (emptyStore) Counters(_ context.Context, _ store.Space, keys ...string) ([]int64, error) {
	return make([]int64, len(keys)), nil
}

func (emptyStore) Entries(context.Context, store.Space, string, uint64, int) ([]store.Entry, error) {
	return nil, nil
}
