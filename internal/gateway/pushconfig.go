package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

const maxPushConfigs = 10

// addPush checks a configuration and puts it in t, in place of any with its id.
func (g *Gateway) addPush(ctx context.Context, token *identity.Token, t *tasks.Task, given *a2a.PushConfig) (*a2a.PushConfig, error) {
	if err := g.config.Push.Check(ctx, given); err != nil {
		return nil, err
	}
	config := *given
	config.Tenant, config.TaskID, config.ID = "", t.ID, cmp.Or(config.ID, a2a.NewMessageID())
	call, _ := a2asrv.CallContextFrom(ctx)
	receiver := tasks.Receiver{PushConfig: config, SetBy: tasks.Claims{Token: token}, Legacy: call != nil && call.ProtocolVersion == a2av0.Version}
	t.Push = append(withoutReceiver(t.Push, config.ID), receiver)
	if len(t.Push) > maxPushConfigs || len(config.ID) > maxIDBytes {
		return nil, invalid("a task can have %d push configurations, with ids of up to %d bytes", maxPushConfigs, maxIDBytes)
	}
	return &config, nil
}

func withoutReceiver(receivers []tasks.Receiver, id string) []tasks.Receiver {
	return slices.DeleteFunc(slices.Clone(receivers), func(r tasks.Receiver) bool { return r.ID == id })
}

// editTask changes the head of a task that belongs to the caller, and tries again after a conflict.
func (g *Gateway) editTask(ctx context.Context, token *identity.Token, id a2a.TaskID, change func(*tasks.Task) error) error {
	for {
		t, err := g.loadOwnTask(ctx, token, id)
		if err != nil {
			return err
		}
		after := *t
		if err = change(&after); err == nil {
			err = g.commit(ctx, &tasks.Change{Before: t, After: &after}, "")
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// SetPush adds or replaces a push configuration of a task of the caller's.
func (g *Gateway) SetPush(ctx context.Context, token *identity.Token, given *a2a.PushConfig) (config *a2a.PushConfig, err error) {
	err = g.editTask(ctx, token, given.TaskID, func(t *tasks.Task) (err error) {
		config, err = g.addPush(ctx, token, t, given)
		return err
	})
	return config, err
}

// Pushes returns the push configurations of a task of the caller's.
func (g *Gateway) Pushes(ctx context.Context, token *identity.Token, id a2a.TaskID) ([]*a2a.PushConfig, error) {
	t, err := g.loadOwnTask(ctx, token, id)
	if err != nil {
		return nil, err
	}
	configs := make([]*a2a.PushConfig, len(t.Push))
	for i := range configs {
		configs[i] = &t.Push[i].PushConfig
	}
	return configs, nil
}

// Push returns one push configuration of a task. If id is empty it returns the first, as A2A 0.3 requires.
func (g *Gateway) Push(ctx context.Context, token *identity.Token, task a2a.TaskID, id string) (*a2a.PushConfig, error) {
	configs, err := g.Pushes(ctx, token, task)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(configs, func(c *a2a.PushConfig) bool { return id == "" || c.ID == id })
	if i < 0 {
		return nil, fmt.Errorf("%w: it has no such push configuration", a2a.ErrTaskNotFound)
	}
	return configs[i], nil
}

// DeletePush removes a push configuration from a task, if the task has it.
func (g *Gateway) DeletePush(ctx context.Context, token *identity.Token, task a2a.TaskID, id string) error {
	return g.editTask(ctx, token, task, func(t *tasks.Task) error {
		t.Push = withoutReceiver(t.Push, id)
		return nil
	})
}
