package admin

import (
	"context"
	"io"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// Backup writes the whole of an embedded store. That holds the audit chain, so `admin` alone is not enough.
func (s *Service) Backup(ctx context.Context, caller *identity.Caller, to io.Writer) error {
	if !caller.Has(identity.Admin) || !caller.Has(identity.Audit) || caller.Tenants != nil {
		return fault.PermissionDenied.Errorf("a backup holds everything of every tenant, so it needs a key with `admin` and `audit`, and no `tenants` or `person`")
	}
	embedded, ok := s.config.Store.(interface{ Backup(io.Writer) error })
	if !ok {
		return fault.FailedPrecondition.Errorf("this server's store is Redis; take a snapshot with `redis-cli --rdb FILE`")
	}
	// The backup goes ahead even if the journal cannot be written. The record is kept until it can be.
	_ = s.config.Audit.Force(&pdpv1.AuditRecord{Kind: pdpv1.AuditKind_AUDIT_KIND_REPLICA, Event: chain.BackedUp, Caller: caller.Name()})
	if err := s.config.Audit.Flush(ctx); err != nil {
		s.config.Log.WarnContext(ctx, "the backup lacks audit records that wait in the journal", "error", err)
	}
	return embedded.Backup(to)
}
