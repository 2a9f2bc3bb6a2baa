package authorize

import (
	"context"
	"errors"
	"fmt"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/store"
)

// DecideBatch judges several requests, in order, on one policy revision. A fault means that nothing was spent.
func (s *Service) DecideBatch(ctx context.Context, caller *identity.Caller, batch *pdpv1.DecideBatchRequest) (*pdpv1.DecideBatchResponse, error) {
	return s.DecideUntil(ctx, caller, batch, func(*pdpv1.Decision) bool { return false })
}

// DecideUntil is DecideBatch that ends with the first decision for which stop is true.
func (s *Service) DecideUntil(
	ctx context.Context, caller *identity.Caller, batch *pdpv1.DecideBatchRequest, stop func(*pdpv1.Decision) bool,
) (*pdpv1.DecideBatchResponse, error) {
	questions, err := s.questions(ctx, caller, batch)
	if err != nil {
		return nil, err
	}
	if err := s.recordable(); err != nil {
		return nil, err
	}
	p, records := s.Policy(), s.recorder(ctx)
	decisions := make([]*pdpv1.Decision, 0, len(questions))
	// Once the store has failed, the rest do not each wait for it.
	var outage error
	var j judgement // It escapes, so one serves the whole batch.
	for i := range questions {
		j = s.judge(decide.Evaluate, p, caller, &questions[i])
		if j.needsStore() {
			if outage == nil {
				if outage = j.settle(ctx); outage != nil && !errors.Is(outage, store.ErrUnavailable) && ctx.Err() == nil {
					s.config.Log.ErrorContext(ctx, "a decision in a batch failed", "error", outage)
				}
			}
			if outage != nil && j.result.Rule != nil {
				j.deny(decide.Because(pdpv1.ReasonCode_REASON_CODE_UNAVAILABLE, "The store cannot be reached."))
			}
		}
		if decisions = append(decisions, records.conclude(ctx, &j)); stop(decisions[i]) {
			break
		}
	}
	if err := records.write(); err != nil {
		return nil, err
	}
	s.config.Telemetry.Decided(ctx, decisions...)
	return &pdpv1.DecideBatchResponse{Decisions: decisions}, nil
}

// questions checks the whole batch.
func (s *Service) questions(ctx context.Context, caller *identity.Caller, batch *pdpv1.DecideBatchRequest) ([]question, error) {
	if err := caller.Require(identity.Decide); err != nil {
		return nil, err
	}
	// This comes first: requests may share their parts, which the other checks would walk once for each.
	if filledSize(batch) > bounds.MaxRequestBytes {
		return nil, fault.ResourceExhausted.Errorf("with its defaults filled in, the batch is larger than the limit of %d MiB", bounds.MaxRequestBytes>>20)
	}
	if err := bounds.Validate(batch); err != nil {
		return nil, err
	}
	defaults := batch.GetDefaults()
	if defaults.GetRequestId() != "" || defaults.GetApprovalToken() != "" {
		return nil, fault.InvalidArgument.Errorf("request_id and approval_token cannot be defaults; each belongs to one request")
	}
	if err := bounds.CheckDecideRequest(defaults); err != nil {
		return nil, within("defaults", err)
	}
	usual, err := s.identify(ctx, caller, defaults)
	if err != nil {
		return nil, within("defaults", err)
	}

	questions := make([]question, len(batch.GetRequests()))
	ids := map[string]bool{}
	for i, req := range batch.GetRequests() {
		w := usual
		err := bounds.CheckDecideRequest(req)
		if err == nil && shedsAgent(req, defaults) {
			err = fault.InvalidArgument.Errorf("a subject replaces the default actor and delegation too, and so would act in person; " +
				"give subject, actor and delegation together, here or in defaults")
		}
		if err == nil && hasIdentity(req) {
			w, err = s.identify(ctx, caller, req)
		}
		if err == nil {
			questions[i], err = ask(caller, w, req, defaults)
		}
		if id := req.GetRequestId(); err == nil && ids[id] {
			err = fault.InvalidArgument.Errorf("request_id is repeated; give each request its own")
		} else if id != "" {
			ids[id] = true
		}
		if err != nil {
			return nil, within(fmt.Sprintf("requests[%d]", i), err)
		}
	}
	return questions, nil
}

// shedsAgent reports whether req is a subject alone, over defaults that are an agent alone. Such defaults can grant
// nothing by themselves, so whoever wrote them expects the two to be merged.
func shedsAgent(req, defaults *pdpv1.DecideRequest) bool {
	return defaults.GetActor() != nil && defaults.GetSubject() == nil && req.GetSubject() != nil && req.GetActor() == nil
}

// within says which part of a batch a fault is in.
func within(part string, err error) error {
	if kind := fault.KindOf(err); kind != 0 {
		return kind.Errorf("%s: %v", part, err)
	}
	return err
}

// filledSize is the size that the requests would have if each carried the defaults that it takes. It stops counting
// once that is past the limit.
func filledSize(batch *pdpv1.DecideBatchRequest) int {
	d := batch.GetDefaults()
	size := func(part *pdpv1.DecideRequest) int { return part.SizeVT() }
	inherited := [...]int{
		size(&pdpv1.DecideRequest{Subject: d.GetSubject(), Actor: d.GetActor(), Delegation: d.GetDelegation(), AccessToken: d.GetAccessToken()}),
		size(&pdpv1.DecideRequest{Permission: d.GetPermission()}), size(&pdpv1.DecideRequest{Data: d.GetData()}),
		size(&pdpv1.DecideRequest{Arguments: d.GetArguments()}), size(&pdpv1.DecideRequest{Context: d.GetContext()}),
		size(&pdpv1.DecideRequest{Call: d.GetCall()}),
	}
	total := 0
	for _, req := range batch.GetRequests() {
		own := [len(inherited)]bool{
			hasIdentity(req), req.GetPermission() != "", req.GetData() != nil, req.GetArguments() != nil, req.GetContext() != nil, req.GetCall() != nil,
		}
		total += req.SizeVT()
		for i, set := range own {
			if !set {
				total += inherited[i]
			}
		}
		if total > bounds.MaxRequestBytes {
			break
		}
	}
	return total
}
