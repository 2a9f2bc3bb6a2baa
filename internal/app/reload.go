package app

import (
	"context"
	"errors"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/store"
)

// reloadTopic is signalled when a replica is asked to reload.
const reloadTopic = "reload"

// Reload rereads the configuration, the policy and the certificates, puts in force each that is free of mistakes, and
// returns the policy's revision. A failure is logged, and is a FailedPrecondition fault that lists every mistake.
func (a *App) Reload() (revision string, err error) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	revision = a.service.Policy().Revision
	next, err := a.load(a.service.Credentials().Tokens)
	if next.config != nil {
		a.configure(next)
	}
	next.applyCertificates()
	if next.policy != nil {
		if unrecorded := a.service.SetPolicy(next.policy); unrecorded != nil {
			a.tried.unsettled = true // This makes the watcher try again.
			err = errors.Join(err, unrecorded)
		} else if next.policy.Revision != revision {
			a.logWarnings(next.policy)
			revision = next.policy.Revision
		}
	}
	a.telemetry.Reloaded(context.Background(), err)
	keys := len(a.latest.Load().Keys)
	if err != nil {
		a.log.Error("reloaded only what has no mistake", "policy_revision", revision, "keys", keys,
			"keys_reloaded", next.config != nil, "error", err)
		outcome := "only what has no mistake was reloaded"
		if next.config != nil {
			outcome = "the configuration's keys and issuers were reloaded, but not all else"
		}
		return "", fault.FailedPrecondition.Errorf("%s, and policy %s is in force; %v", outcome, revision, err)
	}
	a.log.Info("reloaded", "policy_revision", revision, "keys", keys)
	return revision, nil
}

// configure puts a configuration that is free of mistakes in force.
func (a *App) configure(next loaded) {
	a.latest.Store(next.config)
	a.service.SetCredentials(next.credentials)
	a.webhooks.Set(context.Background(), next.config.Webhooks)
	if settings := a.started.NeedsRestart(next.config); len(settings) > 0 {
		a.log.Warn("changed settings need a restart", "settings", settings)
	}
}

// reloadEverywhere reloads this replica, and then tells the others to, even after a mistake, since a removed key
// must stop working on them too.
func (a *App) reloadEverywhere(ctx context.Context) (string, error) {
	revision, mistakes := a.Reload()
	if a.started.Redis == nil {
		return revision, mistakes
	}
	if _, err := a.store.Commit(ctx, store.State, store.Tx{Notify: []string{reloadTopic}}); err != nil {
		a.log.WarnContext(ctx, "the other replicas could not be told to reload", "error", err)
		if mistakes == nil {
			return "", fault.Unavailable.Errorf("this replica now decides with policy %s, but the store cannot be reached, "+
				"so the others may not have been told; try again", revision)
		}
	}
	return revision, mistakes
}

func (a *App) logWarnings(p *policy.Policy) {
	for _, warning := range p.Warnings {
		a.log.Warn("the policy has a likely mistake", "warning", warning.String())
	}
}
