package admin

import (
	"context"
	"errors"
	"slices"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Verification is what checking the whole chain found. The chain holds every tenant's records, so this reveals no
// more than a checkpoint does. The details go to the log.
type Verification struct {
	// End is how far the chain reached.
	End *pdpv1.AuditCheckpoint
	// Intact says that every block is signed and in its place, and Gaps that some records may never have reached one.
	Intact, Gaps bool
}

// VerifyAudit checks the chain against this server's own keys. That can take seconds, so a replica runs one check at a time.
func (s *Service) VerifyAudit(ctx context.Context, caller *identity.Caller) (*Verification, error) {
	if err := caller.Require(identity.Audit); err != nil {
		return nil, err
	}
	if !s.verifying.TryLock() {
		return nil, fault.Overloaded.Errorf("the chain is being verified already; try again in a moment")
	}
	defer s.verifying.Unlock()
	keys, err := chain.ParseKeys([]byte(s.config.Audit.PublicKeys()))
	if err != nil {
		return nil, err
	}
	end, err := s.config.Audit.Checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	blocks, _, err := s.config.Audit.Blocks(ctx, 0)
	if err != nil {
		return nil, err
	}
	found, err := chain.Verify(blocks, chain.Trust{Keys: keys, Checkpoints: []*pdpv1.AuditCheckpoint{end}})
	switch {
	case err != nil && (ctx.Err() != nil || errors.Is(err, store.ErrUnavailable)):
		return nil, err
	case err != nil:
		s.config.Log.ErrorContext(ctx, "the audit chain does not verify", "error", err)
		return &Verification{End: end}, nil
	}
	replicas, err := s.Replicas(ctx, caller)
	if err != nil {
		return nil, err
	}
	gaps := len(found.Warnings)
	for _, run := range found.Unstopped {
		if run == s.AuditStatus().Run || slices.ContainsFunc(replicas, func(r Replica) bool { return r.Run == run }) {
			gaps-- // A replica that is still running has no stop record yet.
		}
	}
	if gaps > 0 {
		s.config.Log.WarnContext(ctx, "the audit chain verifies, with warnings", "warnings", found.Warnings)
	}
	return &Verification{End: end, Intact: true, Gaps: gaps > 0}, nil
}
