// Package screen inspects what crosses the gateway, records the findings, and writes refusals and notices. Arguments go
// whole or not at all. Results and free text are redacted, and whoever would not expect that is told.
package screen

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/go-json-experiment/json/jsontext"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/inspector"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// The directions, as audit records name them.
const (
	outbound = "outbound"
	inbound  = "inbound"
)

// Screener applies the pipelines that are in force. It is safe for concurrent use.
type Screener struct {
	service   *authorize.Service
	pipelines *inspector.Service
	log       *slog.Logger
}

// New returns a screener that takes its policy from service, and records findings there.
func New(service *authorize.Service, pipelines *inspector.Service, log *slog.Logger) *Screener {
	return &Screener{service: service, pipelines: pipelines, log: log}
}

// Scope says which pipeline applies, and for whom its findings are recorded. An empty Pipeline is the default one.
type Scope struct {
	Token                                    *identity.Token
	Pipeline, Permission, TaskID, DecisionID string
}

// Arguments inspects JSON that goes to an upstream and must arrive whole or not at all. It returns raw itself, or a
// rewritten copy if a step has rewrite_arguments, or a refusal that names the place. If place is "arguments", what the
// permission's schema marks x-sensitive passes. Anywhere else, the base64 members of MCP content are read as files.
func (s *Screener) Arguments(ctx context.Context, scope Scope, place string, raw jsontext.Value) (jsontext.Value, *pdpv1.Refusal, error) {
	how := inspect.Handling{Arguments: true, Files: true}
	if place == "arguments" {
		how.Shape, how.Files = s.argumentsShape(scope), false
	}
	out, report, err := s.json(ctx, scope, outbound, place, raw, how)
	switch {
	case err != nil:
		return nil, nil, err
	case report.Blocked:
		return nil, refuseSending("call", report), nil
	}
	return out, nil, nil
}

// Result inspects JSON that comes from an MCP upstream. It returns raw itself if nothing is redacted. Otherwise only the
// affected strings differ, a redacted number is 0, and notice tells the caller so. A refusal means that it is blocked.
func (s *Screener) Result(ctx context.Context, scope Scope, place string, raw jsontext.Value) (out jsontext.Value, notice string, refusal *pdpv1.Refusal, err error) {
	out, report, err := s.json(ctx, scope, inbound, place, raw, inspect.Handling{Files: true, KeepTypes: true})
	switch {
	case err != nil:
		return nil, "", nil, err
	case report.Blocked:
		return nil, "", refuseAnswer(report), nil
	}
	return out, answerNotice(report), nil, nil
}

func (s *Screener) json(ctx context.Context, scope Scope, direction, place string, raw []byte, how inspect.Handling) ([]byte, inspect.Report, error) {
	pipeline, report := s.pipeline(scope)
	if pipeline != nil && len(raw) > 0 {
		var found inspect.Report
		raw, found = pipeline.JSON(ctx, raw, how)
		report.Merge(place, found)
	}
	if report.Err != nil && ctx.Err() != nil {
		return nil, report, ctx.Err() // Detectors fail when the caller hangs up, which is no finding.
	}
	return raw, report, s.record(ctx, scope, direction, report)
}

// pipeline returns the scope's pipeline. If the configuration no longer has it, it returns nil and a blocked report.
func (s *Screener) pipeline(scope Scope) (*inspect.Pipeline, inspect.Report) {
	if pipeline := s.pipelines.Pipeline(scope.pipelineName()); pipeline != nil {
		return pipeline, inspect.Report{}
	}
	return nil, inspect.Report{
		Blocked: true, Err: fmt.Errorf("the pipeline %s is no longer configured", scope.pipelineName()),
		Findings: []inspect.Finding{{Detector: "pipeline", Kind: inspect.KindFailed, Action: inspect.ActionBlock, Count: 1}},
	}
}

func (s Scope) pipelineName() string { return cmp.Or(s.Pipeline, inspect.DefaultName) }

func (s *Screener) argumentsShape(scope Scope) *schema.Shape {
	if permission := s.service.Policy().Permission(scope.Permission); permission != nil && permission.Arguments != nil {
		return permission.Arguments.Shape
	}
	return nil
}

// record puts a report's findings on the audit trail, if it has any.
func (s *Screener) record(ctx context.Context, scope Scope, direction string, report inspect.Report) error {
	if report.Err != nil {
		s.log.WarnContext(ctx, "a detector failed", "task", scope.TaskID, "pipeline", scope.pipelineName(), "error", report.Err)
	}
	if len(report.Findings) == 0 {
		return nil
	}
	record := audit.Inspection(direction, scope.pipelineName(), report)
	record.TaskId, record.DecisionId, record.Permission, record.Caller = scope.TaskID, scope.DecisionID, scope.Permission, identity.GatewayKey
	return s.service.RecordFor(ctx, scope.Token, record)
}
