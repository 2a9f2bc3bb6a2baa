// Package inspector holds the pipelines that are in force, and answers the Inspect RPC.
package inspector

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/telemetry"
)

// Service is safe for concurrent use.
type Service struct {
	secrets   *secret.Ring
	trail     *audit.Trail
	log       *slog.Logger
	pipelines atomic.Pointer[map[string]*inspect.Pipeline]
}

// New returns a Service with the pipelines in force. It records findings on trail.
func New(pipelines map[string]inspect.Settings, secrets *secret.Ring, trail *audit.Trail, log *slog.Logger) (*Service, error) {
	s := &Service{secrets: secrets, trail: trail, log: log}
	return s, s.SetPipelines(pipelines)
}

// SetPipelines puts the pipelines in force. If it returns an error, it has changed nothing.
func (s *Service) SetPipelines(all map[string]inspect.Settings) (err error) {
	compiled := make(map[string]*inspect.Pipeline, len(all))
	for name, settings := range all {
		if compiled[name], err = inspect.Compile(settings, inspect.Options{Secrets: s.secrets, Others: all}); err != nil {
			return fmt.Errorf("pipeline %s: %w", name, err)
		}
	}
	s.pipelines.Store(&compiled)
	return nil
}

// Pipeline returns the pipeline that has the name, or nil.
func (s *Service) Pipeline(name string) *inspect.Pipeline { return (*s.pipelines.Load())[name] }

// Inspect runs a pipeline on a value, and records any findings.
func (s *Service) Inspect(ctx context.Context, caller *identity.Caller, req *pdpv1.InspectRequest) (*pdpv1.InspectResponse, error) {
	if err := authorize.CheckRequest(caller, req, identity.Decide); err != nil {
		return nil, err
	}
	if req.GetValue() == nil {
		return nil, fault.InvalidArgument.Errorf("value is missing; send the text or JSON to inspect")
	}
	if problem := bounds.ValueProblem(req.GetValue(), bounds.MaxNesting); problem != "" {
		return nil, fault.InvalidArgument.Errorf("value %s", problem)
	}
	name := cmp.Or(req.GetPipeline(), inspect.DefaultName)
	pipeline := s.Pipeline(name)
	if pipeline == nil {
		return nil, fault.InvalidArgument.Errorf("pipeline: the configuration has none of that name")
	}
	value, report := pipeline.Value(ctx, req.GetValue().AsInterface(), inspect.Handling{})
	if report.Err != nil {
		s.log.WarnContext(ctx, "a detector failed", "pipeline", name, "error", report.Err)
	}
	if len(report.Findings) > 0 {
		record := audit.Inspection("requested", name, report)
		record.Caller, record.TraceId = caller.Name(), telemetry.TraceID(ctx)
		if err := s.trail.Record(record); err != nil {
			return nil, err
		}
	}
	return Response(value, report)
}

// Response returns a pipeline's result in the API's terms.
func Response(value any, report inspect.Report) (res *pdpv1.InspectResponse, err error) {
	res = &pdpv1.InspectResponse{Blocked: report.Blocked}
	for _, f := range report.Findings {
		res.Findings = append(res.Findings, &pdpv1.Finding{
			Detector: string(f.Detector), Kind: f.Kind, Action: string(f.Action), Place: f.Place, Count: uint32(f.Count),
		})
	}
	if !report.Blocked {
		res.Value, err = structpb.NewValue(value)
	}
	return res, err
}
