package inspect

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// Handling says what a JSON value is for. The zero value has it redacted like free text.
type Handling struct {
	// Arguments says that the value must arrive whole or not at all. A step that would redact something blocks instead,
	// or only flags it if it is a guess from a name, unless the step has RewriteArguments. A marker blocks too.
	Arguments bool
	// Shape may mark places as sensitive. They are expected to be secret, so only injection and markers are sought there.
	Shape *schema.Shape
	// Files has the base64 members of MCP content (the data of an image or a sound, and a resource's blob) read as files.
	Files bool
	// KeepTypes makes a redacted number 0, where it would otherwise become a string.
	KeepTypes bool
}

// JSON inspects the strings, keys and long whole numbers of a JSON text, and does not change it. If nothing is redacted,
// it returns raw itself. Otherwise it returns a copy in which only the affected tokens differ. Keys that redact alike are
// told apart by a suffix such as "#2". A repeated key is inspected each time. Anything but one JSON value blocks.
func (p *Pipeline) JSON(ctx context.Context, raw []byte, how Handling) ([]byte, Report) {
	return p.json(ctx, raw, how, nil)
}

// Value is JSON for a value that encoding/json can encode. If nothing is redacted, it returns value itself.
func (p *Pipeline) Value(ctx context.Context, value any, how Handling) (any, Report) {
	return p.value(ctx, value, how, nil)
}

// Trace is Value, and also returns what each step did, up to the one that blocked. A text is a string value.
func (p *Pipeline) Trace(ctx context.Context, value any) (any, Report, []StepTrace) {
	var trace []StepTrace
	out, report := p.value(ctx, value, Handling{}, &trace)
	return out, report, trace
}

func (p *Pipeline) value(ctx context.Context, value any, how Handling, trace *[]StepTrace) (any, Report) {
	if len(p.steps) == 0 {
		return value, Report{}
	}
	raw, err := json.Marshal(value)
	if err != nil {
		var report Report
		report.fail(Files, fmt.Errorf("a %T could not be written as JSON", value))
		return nil, report
	}
	out, report := p.json(ctx, raw, how, trace)
	switch {
	case report.Blocked:
		return nil, report
	case !report.Redacted():
		return value, report
	}
	return decode(out), report
}

// json reads raw once for each run of built-in steps. An HTTP step needs all the texts at once, so it starts a new pass.
func (p *Pipeline) json(ctx context.Context, raw []byte, how Handling, trace *[]StepTrace) ([]byte, Report) {
	var report Report
	if len(p.steps) == 0 && !p.blockBinary {
		return raw, report
	}
	w := walk{ctx: ctx, pipeline: p, how: how, first: true}
	for rest := p.steps; w.first || len(rest) > 0; w.first = false {
		count := min(1, len(rest))
		for trace == nil && count < len(rest) && rest[0].service == nil && rest[count].service == nil {
			count++
		}
		var done Report
		raw, done = w.pass(raw, rest[:count])
		if report.Merge("", done); trace != nil {
			entry := StepTrace{Detector: rest[0].detector, Action: rest[0].action, Report: done}
			if !done.Blocked {
				entry.Value = decode(raw)
			}
			*trace = append(*trace, entry)
		}
		if rest = rest[count:]; report.Blocked {
			return nil, report
		}
	}
	return raw, report
}

// decode reads valid JSON as encoding/json does, except that a number that a float64 would change stays a json.Number.
func decode(raw []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return withFloats(value)
}

func withFloats(value any) any {
	switch v := value.(type) {
	case json.Number:
		f, err := v.Float64()
		if err == nil && (slices.Contains([]byte(v), 'e') || strconv.FormatFloat(f, 'f', -1, 64) == string(v)) {
			return f
		}
	case []any:
		for i, item := range v {
			v[i] = withFloats(item)
		}
	case map[string]any:
		for key, item := range v {
			v[key] = withFloats(item)
		}
	}
	return value
}
