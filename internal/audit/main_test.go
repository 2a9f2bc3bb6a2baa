package audit

import (
	"context"
	"log/slog"
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

func check(tb interface {
	Helper()
	Fatal(args ...any)
}, err error,
) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// openTrail returns a trail that is closed when the test ends. The first secret is the current one.
func openTrail(tb testing.TB, s store.Store, archive string, secrets ...secret.Secret) *Trail {
	if secrets == nil {
		secrets = []secret.Secret{{1}}
	}
	trail, err := Open(Config{
		JournalDir: tb.TempDir(), ArchiveDir: archive, Store: s, Secrets: secret.NewRing(secrets[0], secrets[1:]...),
		Now: time.Now, Log: slog.New(slog.DiscardHandler),
	})
	check(tb, err)
	tb.Cleanup(func() { check(tb, trail.Close(context.Background())) })
	return trail
}

func exportOf(tb testing.TB, trail *Trail) (export []byte) {
	check(tb, trail.Export(tb.Context(), 0, func(piece *pdpv1.ExportAuditResponse) error {
		export = append(export, piece.GetData()...)
		return nil
	}))
	return export
}
