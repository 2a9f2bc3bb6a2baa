package upstream

import (
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

// stateOf returns the state that an event gives its task, if it gives one.
func stateOf(event a2a.Event) a2a.TaskState {
	switch e := event.(type) {
	case *a2a.Task:
		return e.Status.State
	case *a2a.TaskStatusUpdateEvent:
		return e.Status.State
	}
	return a2a.TaskStateUnspecified
}

// isEndedOrWaiting reports whether an event leaves its task ended, or waiting for its caller.
func isEndedOrWaiting(event a2a.Event) bool {
	state := stateOf(event)
	return state.Terminal() || state == a2a.TaskStateInputRequired || state == a2a.TaskStateAuthRequired
}

// wellFormed reports whether an event has no nil where a value is needed. A status may have no message.
func wellFormed(event a2a.Event) bool {
	badParts := func(parts a2a.ContentParts) bool {
		return slices.ContainsFunc(parts, func(p *a2a.Part) bool { return p == nil || p.Content == nil })
	}
	badMessage := func(m *a2a.Message) bool { return m == nil || badParts(m.Parts) }
	badArtifact := func(a *a2a.Artifact) bool { return a == nil || badParts(a.Parts) }
	badStatus := func(s a2a.TaskStatus) bool { return s.Message != nil && badMessage(s.Message) }
	switch e := event.(type) {
	case *a2a.Message:
		return !badMessage(e)
	case *a2a.Task:
		return e != nil && e.ID != "" && !badStatus(e.Status) && !slices.ContainsFunc(e.History, badMessage) && !slices.ContainsFunc(e.Artifacts, badArtifact)
	case *a2a.TaskStatusUpdateEvent:
		return e != nil && !badStatus(e.Status)
	case *a2a.TaskArtifactUpdateEvent:
		return e != nil && !badArtifact(e.Artifact)
	}
	return false
}
