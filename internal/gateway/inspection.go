package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

// inspection is one pipeline's work on what crosses the gateway in one direction. It changes nothing that it is given.
// Once its report is blocked, what its methods return must not be used.
type inspection struct {
	ctx  context.Context
	name string
	// pipeline is nil if the configuration no longer has it. The report is then blocked from the start.
	pipeline *inspect.Pipeline
	report   inspect.Report
}

func (g *Gateway) inspection(ctx context.Context, upstream string) *inspection {
	in := &inspection{ctx: ctx, name: inspect.DefaultName}
	if u := g.config.Catalogue().Upstreams[upstream]; u != nil {
		in.name = u.Pipeline
	}
	if in.pipeline = g.config.Service.Pipeline(in.name); in.pipeline == nil {
		in.report = inspect.Report{
			Blocked: true, Err: fmt.Errorf("the pipeline %s is no longer configured", in.name),
			Findings: []inspect.Finding{{Detector: "pipeline", Kind: inspect.KindFailed, Action: inspect.ActionBlock, Count: 1}},
		}
	}
	return in
}

// recordFindings puts a report on the trail, if it has any. event is the direction.
func (g *Gateway) recordFindings(ctx context.Context, t *tasks.Task, event, pipeline string, report inspect.Report) error {
	if report.Err != nil {
		g.config.Log.WarnContext(ctx, "a detector failed", "task", t.ID, "pipeline", pipeline, "error", report.Err)
	}
	if len(report.Findings) == 0 {
		return nil
	}
	record := audit.Inspection(event, pipeline, report)
	record.TaskId, record.Permission, record.Caller = string(t.ID), t.Permission, identity.GatewayKey
	return g.config.Service.RecordFor(ctx, t.Claims.Token, record)
}

// obstacles words what a report was blocked for, by kind.
func obstacles(report inspect.Report) string {
	var kinds []string
	for _, f := range report.Findings {
		switch {
		case f.Action != inspect.ActionBlock:
		case f.Kind == inspect.KindFailed:
			kinds = append(kinds, "a detector failed")
		case f.Kind == inspect.KindNotInspected:
			kinds = append(kinds, "a file that is not text")
		default:
			kinds = append(kinds, fmt.Sprintf("%s (%s)", f.Detector, f.Kind))
		}
	}
	slices.Sort(kinds)
	return strings.Join(slices.Compact(kinds), ", ")
}

func redacts(report inspect.Report) bool {
	return slices.ContainsFunc(report.Findings, func(f inspect.Finding) bool { return f.Action == inspect.ActionRedact })
}

// fields are pointers, by name, to what is inspected in place: each is a *string, *[]string, *map[string]any or *any,
// or a []fields. They are inspected as one value, so a remote detector is called once for them all.
type fields map[string]any

func (in *inspection) fields(place string, f fields) {
	whole := f.value()
	if len(whole) == 0 || in.report.Blocked {
		return
	}
	passed, report := in.pipeline.Value(in.ctx, whole, inspect.Handling{})
	if in.report.Merge(place, report); redacts(report) && !report.Blocked {
		f.set(passed)
	}
}

// value leaves out what is empty.
func (f fields) value() map[string]any {
	whole := map[string]any{}
	for name, field := range f {
		switch field := field.(type) {
		case *string:
			if *field != "" {
				whole[name] = *field
			}
		case *[]string:
			if len(*field) > 0 {
				whole[name] = plain(*field)
			}
		case *map[string]any:
			if len(*field) > 0 {
				whole[name] = plain(*field)
			}
		case *any:
			whole[name] = plain(*field)
		case []fields:
			items := make([]any, len(field))
			for i, item := range field {
				value := item.value()
				if items[i] = value; len(value) > 0 {
					whole[name] = items
				}
			}
		}
	}
	return whole
}

func (f fields) set(passed any) {
	whole, _ := passed.(map[string]any)
	for name, field := range f {
		items, _ := whole[name].([]any)
		switch field := field.(type) {
		case *string:
			*field, _ = whole[name].(string)
		case *[]string:
			*field = nil
			for _, item := range items {
				*field = append(*field, fmt.Sprint(item))
			}
		case *map[string]any:
			*field, _ = whole[name].(map[string]any)
		case *any:
			*field = whole[name]
		case []fields:
			items = append(items, make([]any, len(field)-len(items))...)
			for i, item := range field {
				item.set(items[i])
			}
		}
	}
}

// plain returns a value in the types that encoding/json decodes to. One with no JSON form is left for a pipeline to block.
func plain(value any) any {
	if isPlain(value) {
		return value
	}
	var decoded any
	if text, err := json.Marshal(value); err != nil || json.Unmarshal(text, &decoded) != nil {
		return value
	}
	return decoded
}

func isPlain(value any) bool {
	switch value := value.(type) {
	case nil, bool, float64, string:
		return true
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !isPlain(item) })
	case map[string]any:
		for _, item := range value {
			if !isPlain(item) {
				return false
			}
		}
		return true
	}
	return false
}

// around returns copies of parts in which all but their text has been inspected, along with the fields of what holds
// them. The text, which may go on in the next part, is a [flow]'s to inspect.
func (in *inspection) around(place string, holder fields, parts a2a.ContentParts) a2a.ContentParts {
	copies, each, contents := make(a2a.ContentParts, len(parts)), make([]fields, len(parts)), make([]any, len(parts))
	for i, part := range parts {
		p := new(*part)
		copies[i], each[i] = p, fields{"filename": &p.Filename, "mediaType": &p.MediaType, "metadata": &p.Metadata}
		switch content := p.Content.(type) {
		case a2a.Data:
			contents[i], each[i]["data"] = content.Value, &contents[i]
		case a2a.URL:
			contents[i], each[i]["url"] = string(content), &contents[i]
		case a2a.Raw:
			if _, isText := textOf(p); !isText && !in.report.Blocked {
				passed, report := in.pipeline.File(in.ctx, content)
				p.Content = a2a.Raw(passed)
				in.report.Merge(fmt.Sprintf("%s.parts[%d].raw", place, i), report)
			}
		}
	}
	holder["parts"] = each
	in.fields(place, holder)
	for i, p := range copies {
		switch p.Content.(type) {
		case a2a.Data:
			p.Content = a2a.Data{Value: contents[i]}
		case a2a.URL:
			url, _ := contents[i].(string)
			p.Content = a2a.URL(url)
		}
	}
	return copies
}

// aroundMessage is around for a whole message.
func (in *inspection) aroundMessage(place string, message *a2a.Message) *a2a.Message {
	m := *message
	m.Parts = in.around(place, fields{"metadata": &m.Metadata, "extensions": &m.Extensions}, m.Parts)
	return &m
}

// holdsSecret is for ids, which would name something else if they were redacted.
func holdsSecret[ID ~string](ids ...ID) bool {
	return slices.ContainsFunc(ids, func(id ID) bool { return inspect.Redact(string(id)) != string(id) })
}
