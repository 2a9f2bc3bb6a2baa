package tasks

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

// readBatches returns the events of up to limit batches that follow batch number after, and how many batches it found.
func (l *Ledger) readBatches(ctx context.Context, id a2a.TaskID, after, limit int) (events []a2a.Event, count int, err error) {
	keys := make([]string, limit)
	for i := range keys {
		keys[i] = batchKey(id, after+1+i)
	}
	stored, err := l.Store.Get(ctx, Space, keys...)
	for ; err == nil && count < limit && stored[count].Version != 0; count++ {
		var batch []entry
		err = l.open(keys[count], stored[count].Value, &batch)
		for i := 0; err == nil && i < len(batch); i++ {
			var event a2a.Event
			event, err = batch[i].restore()
			events = append(events, event)
		}
	}
	if err != nil {
		return nil, 0, fmt.Errorf("read a task's events: %w", err)
	}
	return events, count, nil
}

const maxRead = 256

// Load returns the full task as it was at the head t.
func (l *Ledger) Load(ctx context.Context, t *Task) (*View, error) {
	v := NewView(t)
	for read := 0; read < t.Batches; {
		events, count, err := l.readBatches(ctx, t.ID, read, min(t.Batches-read, maxRead))
		if err != nil {
			return nil, err
		}
		if count == 0 {
			return nil, a2a.ErrTaskNotFound // It is being deleted.
		}
		v.Apply(events...)
		read += count
	}
	return v, nil
}

// Follow yields the events that come after the head t, in groups, until ctx ends. It does not poll the store.
func (l *Ledger) Follow(ctx context.Context, t *Task) iter.Seq2[[]a2a.Event, error] {
	return func(yield func([]a2a.Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		changed := l.Store.Watch(ctx, headKey(t.ID))
		for read, limit := t.Batches, 4; ; {
			events, count, err := l.readBatches(ctx, t.ID, read, limit)
			if (len(events) > 0 || err != nil) && (!yield(events, err) || err != nil) {
				return
			}
			read += count
			if count == limit {
				limit = min(2*limit, maxRead)
				continue
			}
			select {
			case <-changed:
				limit = 4
			case <-ctx.Done():
				yield(nil, context.Cause(ctx))
				return
			}
		}
	}
}

// View is a full task, built from its events. The SDK copies the task for each event, which is quadratic over a long stream.
type View struct {
	Task      a2a.Task
	artifacts map[a2a.ArtifactID]int
	messages  map[string]bool
}

// NewView returns a task before its first event.
func NewView(t *Task) *View {
	return &View{Task: a2a.Task{ID: t.ID, ContextID: t.Context}, artifacts: map[a2a.ArtifactID]int{}, messages: map[string]bool{}}
}

// Apply changes the view by events, which it does not change.
func (v *View) Apply(events ...a2a.Event) {
	for _, event := range events {
		switch e := event.(type) {
		case *a2a.Message:
			v.addToHistory(v.Task.Status.Message)
			v.addToHistory(e)
		case *a2a.TaskStatusUpdateEvent:
			v.addToHistory(v.Task.Status.Message)
			v.Task.Status = e.Status
			if len(e.Metadata) > 0 && v.Task.Metadata == nil {
				v.Task.Metadata = map[string]any{}
			}
			maps.Copy(v.Task.Metadata, e.Metadata)
		case *a2a.TaskArtifactUpdateEvent:
			v.applyArtifact(e)
		}
	}
}

// HasAgentMessage reports whether the task has an agent's message with this id.
func (v *View) HasAgentMessage(id string) bool {
	return v.messages[string(a2a.MessageRoleAgent)+id] || v.Task.Status.Message != nil && v.Task.Status.Message.ID == id
}

func (v *View) addToHistory(m *a2a.Message) {
	if m != nil && !v.messages[string(m.Role)+m.ID] {
		v.messages[string(m.Role)+m.ID], v.Task.History = true, append(v.Task.History, m)
	}
}

func (v *View) applyArtifact(e *a2a.TaskArtifactUpdateEvent) {
	i, known := v.artifacts[e.Artifact.ID]
	if known && e.Append {
		a := v.Task.Artifacts[i]
		a.Parts = append(a.Parts, e.Artifact.Parts...)
		if len(e.Artifact.Metadata) > 0 && a.Metadata == nil {
			a.Metadata = map[string]any{}
		}
		maps.Copy(a.Metadata, e.Artifact.Metadata)
		return
	}
	own := *e.Artifact
	own.Parts, own.Metadata = slices.Clip(own.Parts), maps.Clone(own.Metadata)
	if known {
		v.Task.Artifacts[i] = &own
	} else {
		v.artifacts[own.ID], v.Task.Artifacts = len(v.Task.Artifacts), append(v.Task.Artifacts, &own)
	}
}

// Snapshot returns the task with its latest history messages, or all if history is nil. It is valid until the next Apply.
func (v *View) Snapshot(history *int) *a2a.Task {
	task := v.Task
	if history != nil {
		task.History = task.History[len(task.History)-min(max(*history, 0), len(task.History)):]
	}
	return &task
}
