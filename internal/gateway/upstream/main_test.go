package upstream_test

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

type options = upstreamtest.Options

// running returns a pool that is refreshing the upstreams, and may not have tried them yet.
func running(t *testing.T, o upstream.Options, configs ...upstream.Config) *upstream.Pool {
	t.Helper()
	if o.Store == nil && slices.ContainsFunc(configs, func(c upstream.Config) bool { return c.MCP }) {
		o.Store, o.Secrets = storetest.Embedded(t), secret.NewRing(secret.Secret{})
	}
	pool := upstream.New(o)
	t.Cleanup(pool.Close)
	same(t, pool.Set(t.Context(), configs), nil)
	var run sync.WaitGroup
	run.Go(func() { pool.Run(t.Context()) })
	t.Cleanup(run.Wait)
	return pool
}

func ready(t *testing.T, o upstream.Options, configs ...upstream.Config) *upstream.Pool {
	t.Helper()
	pool := running(t, o, configs...)
	testwait.For(t, "the pool", pool.Ready)
	return pool
}

func agentWith(t *testing.T, o upstream.Options, c upstream.Config) upstream.Agent {
	t.Helper()
	u := ready(t, o, c).Catalogue().Upstreams[c.Name]
	same(t, u.Problem, "")
	return u.Agent
}

func agentOf(t *testing.T, c upstream.Config) upstream.Agent {
	t.Helper()
	return agentWith(t, upstream.Options{}, c)
}

// say suits an agent and a tool alike.
func say(text string) *a2a.SendMessageRequest {
	return &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text), a2a.NewDataPart(map[string]any{"text": text}))}
}

// outcome is what a run of events comes to.
type outcome struct {
	id              a2a.TaskID
	state           a2a.TaskState
	said, artifacts string
	err             error
}

// gather calls each of during after every event.
func gather(events iter.Seq2[a2a.Event, error], during ...func(outcome)) (o outcome) {
	status := func(s a2a.TaskStatus) {
		if o.state, o.said = s.State, ""; s.Message != nil {
			o.said = upstreamtest.Text(s.Message.Parts)
		}
	}
	for event, err := range events {
		switch e := event.(type) {
		case *a2a.Message:
			o.said = upstreamtest.Text(e.Parts)
		case *a2a.Task:
			o.id, o.artifacts = e.ID, ""
			for _, artifact := range e.Artifacts {
				o.artifacts += upstreamtest.Text(artifact.Parts)
			}
			status(e.Status)
		case *a2a.TaskStatusUpdateEvent:
			status(e.Status)
		case *a2a.TaskArtifactUpdateEvent:
			o.artifacts += upstreamtest.Text(e.Artifact.Parts)
		}
		o.err = err
		for _, f := range during {
			f(o)
		}
	}
	return o
}

// send returns the outcome without its id.
func send(ctx context.Context, agent upstream.Agent, text string) outcome {
	o := gather(agent.Send(ctx, "echo", say(text)))
	o.id = ""
	return o
}

func completed(artifacts string) outcome {
	return outcome{state: a2a.TaskStateCompleted, artifacts: artifacts}
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func fails(t *testing.T, err error, says string, passing bool) {
	t.Helper()
	failed, ok := errors.AsType[*upstream.Error](err)
	if !ok || !strings.Contains(failed.Message, says) || failed.Retryable != passing || strings.Contains(failed.Message, "127.0.0.1") {
		t.Fatalf("got %#v, want an error that says %q, passing %v", err, says, passing)
	}
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	same(t, os.WriteFile(path, []byte(content), 0o600), nil)
	return path
}

func published(pool *upstream.Pool) string {
	var ids []string
	for _, s := range pool.Catalogue().Skills {
		ids = append(ids, s.ID)
	}
	return strings.Join(ids, " ")
}
