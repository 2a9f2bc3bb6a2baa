package screen

import (
	"reflect"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
)

// queue holds the events whose text reads as one: an artifact's chunks, or a task's messages. Each waits, whole and in
// order, until its text has passed, so what is stored is always the start of what the upstream said.
type queue struct {
	joinedText
	events []queued
	// stored is the artifact as callers already have it, if the first event in the queue repeats the whole artifact.
	stored *a2a.Artifact
	// blank returns an event of the queue that holds one part.
	blank func(*a2a.Part) a2a.Event
	// size is the estimated size of the queued events in bytes.
	size int
}

type queued struct {
	event a2a.Event
	// piecesNeeded is how many of the joinedText's pieces must have their shares before the event is released.
	piecesNeeded, weight int
}

// put takes an event, which may be nil, and returns those that can now be passed on. With last, that is all of them.
func (q *queue) put(event a2a.Event, last bool) []a2a.Event {
	var parts a2a.ContentParts
	if own := tasks.PartsOf(event); own != nil {
		parts = *own
	}
	q.add(parts, last)
	if event != nil {
		size := tasks.EstimateSize(event)
		q.events, q.size = append(q.events, queued{event, q.pieces, size}), q.size+size
	}
	if last && len(q.passed) > 0 {
		// A boundary between parts was misjudged, and this text was given to no part.
		q.events = slices.Insert(q.events, max(len(q.events)-1, 0), queued{event: q.blank(a2a.NewTextPart(string(q.passed)))})
	}
	return q.ready()
}

// flush returns what need not wait for more to come.
func (q *queue) flush() []a2a.Event {
	q.releaseWord()
	ready := q.ready()
	if start := q.splitFirstChunk(); start != nil {
		ready = append(ready, start)
	}
	return ready
}

func (q *queue) ready() (ready []a2a.Event) {
	for ; len(q.events) > 0 && q.events[0].piecesNeeded <= q.assigned; q.events = q.events[1:] {
		next := q.events[0].event
		if update, ok := next.(*a2a.TaskArtifactUpdateEvent); ok && q.stored != nil {
			next, q.stored = artifactDelta(q.stored, update), nil
		}
		q.size -= q.events[0].weight
		if next != nil {
			ready = append(ready, next)
		}
	}
	return ready
}

// splitFirstChunk returns the inspected start of an artifact's first waiting chunk as a chunk of its own, or nil.
func (q *queue) splitFirstChunk() a2a.Event {
	if len(q.events) == 0 || q.stored != nil {
		return nil
	}
	rest, ok := q.events[0].event.(*a2a.TaskArtifactUpdateEvent)
	if !ok {
		return nil
	}
	waiting, start := q.split()
	if start == nil {
		return nil
	}
	at := slices.Index(rest.Artifact.Parts, waiting)
	first, artifact := *rest, *rest.Artifact
	first.Artifact, artifact.Parts = &artifact, append(slices.Clone(artifact.Parts[:at]), start)
	rest.Append, rest.Artifact = true, &a2a.Artifact{ID: artifact.ID, Parts: rest.Artifact.Parts[at:]}
	return &first
}

// artifactDelta returns the event that turns stored into whole: nil if they match, an append if whole extends stored, and
// otherwise whole itself.
func artifactDelta(stored *a2a.Artifact, whole *a2a.TaskArtifactUpdateEvent) a2a.Event {
	rest := slices.Clone(whole.Artifact.Parts)
	for _, part := range stored.Parts {
		if len(rest) > 0 && reflect.DeepEqual(part, rest[0]) {
			rest = rest[1:]
			continue
		}
		// The same text may be divided into other parts.
		had, isText := textOf(part)
		for isText && had != "" && len(rest) > 0 {
			var text string
			text, isText = textOf(rest[0])
			if isText && strings.HasPrefix(had, text) {
				had, rest = had[len(text):], rest[1:]
			} else if !strings.HasPrefix(text, had) {
				return whole
			} else {
				rest[0] = new(*rest[0])
				setText(rest[0], text[len(had):])
				had = ""
			}
		}
		if !isText || had != "" {
			return whole
		}
	}
	rest = slices.DeleteFunc(rest, func(part *a2a.Part) bool { return part.Content == a2a.Text("") })
	if len(rest) > 0 {
		addition := *whole
		addition.Append, addition.Artifact = true, &a2a.Artifact{ID: stored.ID, Parts: rest, Metadata: whole.Artifact.Metadata}
		return &addition
	}
	if len(whole.Artifact.Metadata) > 0 && !reflect.DeepEqual(stored.Metadata, whole.Artifact.Metadata) {
		return whole
	}
	return nil
}
