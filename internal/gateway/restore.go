package gateway

import (
	"context"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
)

// FailOpenTasks fails every open task in a store that has been restored from a backup, and returns their number. Each may have
// gone further than the backup shows. No replica may be serving from the store. The first replica to start cancels the
// upstreams' tasks and sends the push notifications. Only Service, Store, Secrets, Push, Now and Log are needed in config.
func FailOpenTasks(ctx context.Context, config Config, by string) (failed int, err error) {
	const why = "The server was restored from a backup, so what became of this task is not known."
	g := &Gateway{config: config}
	g.ledger = tasks.New(tasks.Config{Store: config.Store, Secrets: config.Secrets, Announce: config.Push.Announce, Now: config.Now})
	for query := (tasks.Query{Size: 100}); ; {
		page, err := g.ledger.List(ctx, query)
		if err != nil {
			return failed, err
		}
		for _, t := range page.Tasks {
			if t.State.Terminal() {
				continue
			}
			after := *t
			prepareToEnd(&after)
			after.Runner = by // This runner has no lease, so the first replica to start takes the task over.
			if err := g.commit(ctx, &tasks.Change{Before: t, After: &after, Events: []a2a.Event{status(t, a2a.TaskStateFailed, why)}}, by); err != nil {
				return failed, err
			}
			failed++
		}
		query.Before = page.Next
		if page.Next == "" {
			return failed, nil
		}
	}
}
