// Package inspect finds secrets, personal data and prompt injection in what agents send and receive, and redacts,
// blocks or flags them. A detector that fails blocks, so no method returns an error: check Report.Blocked.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/agentpdp/agentpdp/internal/secret"
)

// Options are what a pipeline needs from the deployment.
type Options struct {
	// Secrets key the tokens that replace personal data. A pipeline that redacts personal data needs them.
	Secrets *secret.Ring
	// Transport carries the calls of HTTP detectors. Nil means http.DefaultTransport.
	Transport http.RoundTripper
	// Others are the deployment's pipelines. A marker that one of them wrote may come back through this one.
	Others map[string]Settings
}

// Pipeline is compiled Settings. It does not change, and is safe for concurrent use.
type Pipeline struct {
	steps       []step
	blockBinary bool
	// redacting are the steps, here and in other pipelines, whose markers are refused in arguments.
	redacting []Step
}

// Compile checks the settings and returns their pipeline. It is cheap: built-in rules are loaded on first need.
func Compile(settings Settings, opts Options) (*Pipeline, error) {
	p := &Pipeline{blockBinary: settings.BlockBinary}
	for i, s := range settings.Steps {
		compiled, err := compileStep(s, opts)
		if err == nil && s.Detector == PersonalData && s.Action == ActionRedact && opts.Secrets == nil {
			err = errors.New("redacting personal data needs the deployment's secret")
		}
		if err != nil {
			return nil, fmt.Errorf("step %d: %w", i+1, err)
		}
		p.steps = append(p.steps, compiled)
	}
	p.redacting = slices.Clone(settings.Steps)
	for _, other := range opts.Others {
		p.redacting = append(p.redacting, other.Steps...)
	}
	p.redacting = slices.DeleteFunc(p.redacting, func(s Step) bool { return s.Action != ActionRedact })
	return p, nil
}

// Text inspects a text. What holds nothing to redact comes back byte for byte.
func (p *Pipeline) Text(ctx context.Context, text string) (string, Report) {
	return p.text(ctx, text, false)
}

func (p *Pipeline) text(ctx context.Context, text string, inArguments bool) (string, Report) {
	var report Report
	for i := range p.steps {
		if text = p.steps[i].run(ctx, text, inArguments, &report); report.Blocked {
			return "", report
		}
	}
	return text, report
}
