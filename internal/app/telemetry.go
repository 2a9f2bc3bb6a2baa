package app

import (
	"context"
	"time"

	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// openTelemetry names the replica by its audit run, which ties its spans and metrics to its records.
func (a *App) openTelemetry(ctx context.Context) (err error) {
	a.telemetry, err = telemetry.New(ctx, telemetry.Config{Instance: a.audit.Status().Run, Now: time.Now, Log: a.log})
	if err == nil {
		a.closers = append(a.closers, func() error {
			a.telemetry.Close(ctx)
			return nil
		})
	}
	return err
}

func (a *App) state() telemetry.State {
	return telemetry.State{Ready: a.service.Ready(), PolicyRevision: a.service.Policy().Revision, Audit: a.audit.Status()}
}
