package authorize

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

// SetPipelines puts the pipelines in force, or with an error changes nothing.
func (s *Service) SetPipelines(all map[string]inspect.Settings) (err error) {
	compiled := make(map[string]*inspect.Pipeline, len(all))
	for name, settings := range all {
		if compiled[name], err = inspect.Compile(settings, inspect.Options{Secrets: s.config.Secrets, Others: all}); err != nil {
			return fmt.Errorf("pipeline %s: %w", name, err)
		}
	}
	s.pipelines.Store(&compiled)
	return nil
}

// Pipeline returns the one in force under a name, or nil.
func (s *Service) Pipeline(name string) *inspect.Pipeline { return (*s.pipelines.Load())[name] }

// Inspect runs a pipeline on a value, and records any findings.
func (s *Service) Inspect(ctx context.Context, caller *identity.Caller, req *pdpv1.InspectRequest) (*pdpv1.InspectResponse, error) {
	if err := admit(caller, req, identity.Decide); err != nil {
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
		s.config.Log.WarnContext(ctx, "a detector failed", "pipeline", name, "error", report.Err)
	}
	if len(report.Findings) > 0 && s.config.Audit != nil {
		record := audit.Inspection("requested", name, report)
		record.Caller, record.TraceId = caller.Name(), traceID(ctx)
		if err := s.config.Audit.Record(record); err != nil {
			return nil, err
		}
	}
	return InspectResponse(value, report)
}

// InspectResponse returns a pipeline's result in the API's terms.
func InspectResponse(value any, report inspect.Report) (res *pdpv1.InspectResponse, err error) {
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
