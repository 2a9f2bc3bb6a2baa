package tasks

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

// entry is a stored event, with its parts beside it. The SDK's own decoding of a part rounds large integers, and refuses
// some that it encodes, such as null data: one of those would make its task unreadable.
type entry struct {
	Message  *a2a.Message                 `json:"message,omitempty"`
	Status   *a2a.TaskStatusUpdateEvent   `json:"status,omitempty"`
	Artifact *a2a.TaskArtifactUpdateEvent `json:"artifact,omitempty"`
	Parts    []part                       `json:"parts,omitempty"`
}

// part is text, unless it has Raw, Data or URL.
type part struct {
	Text      a2a.Text        `json:"text,omitempty"`
	Raw       *a2a.Raw        `json:"raw,omitempty"`
	Data      json.RawMessage `json:"data,omitempty"`
	URL       *a2a.URL        `json:"url,omitempty"`
	Filename  string          `json:"filename,omitempty"`
	MediaType string          `json:"mediaType,omitempty"`
	Metadata  map[string]any  `json:"metadata,omitempty"`
}

func shallowCopy[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// EstimateSize estimates an event's size in bytes without encoding it.
func EstimateSize(event a2a.Event) (size int) {
	const dataPart = 128 << 10
	if parts := PartsOf(event); parts != nil {
		for _, p := range *parts {
			if p != nil && p.Data() != nil {
				size += dataPart
			} else if p != nil {
				size += len(p.Text()) + len(p.Raw())
			}
		}
	}
	return size
}

// PartsOf returns a pointer to the parts of a message or an update, or nil if it has none.
func PartsOf(event a2a.Event) *a2a.ContentParts {
	switch e := event.(type) {
	case *a2a.Message:
		if e != nil {
			return &e.Parts
		}
	case *a2a.TaskStatusUpdateEvent:
		return PartsOf(e.Status.Message)
	case *a2a.TaskArtifactUpdateEvent:
		if e.Artifact != nil {
			return &e.Artifact.Parts
		}
	}
	return nil
}

func (e *entry) event() a2a.Event {
	switch {
	case e.Status != nil:
		return e.Status
	case e.Artifact != nil:
		return e.Artifact
	}
	return e.Message
}

func entryOf(event a2a.Event) (e entry, err error) {
	switch event := event.(type) {
	case *a2a.Message:
		e.Message = shallowCopy(event)
	case *a2a.TaskStatusUpdateEvent:
		e.Status = shallowCopy(event)
		e.Status.Status.Message = shallowCopy(event.Status.Message)
	case *a2a.TaskArtifactUpdateEvent:
		e.Artifact = shallowCopy(event)
		e.Artifact.Artifact = shallowCopy(event.Artifact)
	}
	parts := PartsOf(e.event())
	if parts == nil {
		return e, nil
	}
	for _, p := range *parts {
		stored := part{Filename: p.Filename, MediaType: p.MediaType, Metadata: p.Metadata}
		switch content := p.Content.(type) {
		case a2a.Text:
			stored.Text = content
		case a2a.Raw:
			stored.Raw = new(append(a2a.Raw{}, content...))
		case a2a.URL:
			stored.URL = &content
		case a2a.Data:
			stored.Data, err = json.Marshal(content.Value)
			if err != nil {
				return e, fmt.Errorf("encode a data part: %w", err)
			}
		}
		e.Parts = append(e.Parts, stored)
	}
	*parts = nil
	return e, nil
}

// restore returns the event with its parts.
func (e *entry) restore() (a2a.Event, error) {
	event := e.event()
	parts := PartsOf(event)
	for _, stored := range e.Parts {
		p := &a2a.Part{Content: stored.Text, Filename: stored.Filename, MediaType: stored.MediaType, Metadata: stored.Metadata}
		switch {
		case stored.Raw != nil:
			p.Content = *stored.Raw
		case stored.URL != nil:
			p.Content = *stored.URL
		case stored.Data != nil:
			var value any
			decoder := json.NewDecoder(bytes.NewReader(stored.Data))
			decoder.UseNumber()
			if err := decoder.Decode(&value); err != nil {
				return nil, err
			}
			p.Content = a2a.Data{Value: numbersToFloats(value)}
		}
		*parts = append(*parts, p)
	}
	return event, nil
}

// numbersToFloats turns each number into a float64, as the SDK has them, unless that would change how it is written.
func numbersToFloats(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			v[key] = numbersToFloats(item)
		}
	case []any:
		for i, item := range v {
			v[i] = numbersToFloats(item)
		}
	case json.Number:
		f, _ := v.Float64()
		if text, _ := json.Marshal(f); string(text) == string(v) {
			return f
		}
	}
	return value
}
