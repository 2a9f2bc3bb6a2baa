package screen

import (
	"context"
	"fmt"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/inspect"
)

// inspection is one pipeline's work on an A2A message or answer. It changes nothing that it is given. Once its report is
// blocked, what its methods return must not be used.
type inspection struct {
	ctx context.Context
	// pipeline is nil if the configuration no longer has it. The report is then blocked from the start.
	pipeline *inspect.Pipeline
	report   inspect.Report
	// arguments, unless nil, says how to treat a data part, which then has to pass whole or not at all.
	arguments *inspect.Handling
}

func (s *Screener) inspection(ctx context.Context, scope Scope) *inspection {
	pipeline, report := s.pipeline(scope)
	return &inspection{ctx: ctx, pipeline: pipeline, report: report}
}

// fields are pointers, by name, to what is inspected in place: each is a *string, *[]string, *map[string]any or *any,
// or a []fields. They are inspected as one value, so a remote detector is called once for them all.
type fields map[string]any

func (in *inspection) fields(place string, f fields) {
	whole := f.value()
	if len(whole) == 0 || in.report.Blocked {
		return
	}
	passed, report := in.pipeline.Value(in.ctx, whole, inspect.Handling{KeepTypes: true})
	in.report.Merge(place, report)
	if report.Redacted() && !report.Blocked {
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
				whole[name] = *field
			}
		case *map[string]any:
			if len(*field) > 0 {
				whole[name] = *field
			}
		case *any:
			whole[name] = *field
		case []fields:
			items := make([]any, len(field))
			for i, item := range field {
				value := item.value()
				items[i] = value
				if len(value) > 0 {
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

// partsExceptText returns copies of parts in which all but their text has been inspected, along with the fields of what holds
// them. The text, which may go on in the next part, is a [joinedText]'s to inspect.
func (in *inspection) partsExceptText(place string, holder fields, parts a2a.ContentParts) a2a.ContentParts {
	copies, each, contents := make(a2a.ContentParts, len(parts)), make([]fields, len(parts)), make([]any, len(parts))
	for i, part := range parts {
		p := new(*part)
		copies[i], each[i] = p, fields{"filename": &p.Filename, "mediaType": &p.MediaType, "metadata": &p.Metadata}
		switch content := p.Content.(type) {
		case a2a.Data:
			contents[i] = content.Value
			if in.arguments == nil {
				each[i]["data"] = &contents[i]
			} else if !in.report.Blocked {
				passed, report := in.pipeline.Value(in.ctx, content.Value, *in.arguments)
				contents[i] = passed
				in.report.Merge(fmt.Sprintf("%s.parts[%d].data", place, i), report)
			}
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

// messageExceptText is partsExceptText for a whole message.
func (in *inspection) messageExceptText(place string, message *a2a.Message) *a2a.Message {
	m := *message
	m.Parts = in.partsExceptText(place, fields{"metadata": &m.Metadata, "extensions": &m.Extensions}, m.Parts)
	return &m
}

// holdsSecret reports whether any id contains a secret. An id cannot be redacted, as it would then name something else.
func holdsSecret[ID ~string](ids ...ID) bool {
	return slices.ContainsFunc(ids, func(id ID) bool { return inspect.Redact(string(id)) != string(id) })
}
