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
	"github.com/agentpdp/agentpdp/internal/principal"
	"github.com/agentpdp/agentpdp/internal/store"
)

// DecideBatch decides several requests, in order, on one policy revision. If the batch is not valid, nothing is spent.
func (s *Service) DecideBatch(ctx context.Context, caller *identity.Caller, batch *pdpv1.DecideBatchRequest) (*pdpv1.DecideBatchResponse, error) {
	return s.DecideUntil(ctx, caller, batch, func(*pdpv1.Decision) bool { return false })
}

// DecideUntil is like DecideBatch, but ends with the first decision for which stop is true.
func (s *Service) DecideUntil(
	ctx context.Context, caller *identity.Caller, batch *pdpv1.DecideBatchRequest, stop func(*pdpv1.Decision) bool,
) (*pdpv1.DecideBatchResponse, error) {
	requests, err := s.batchRequests(ctx, caller, batch)
	if err != nil {
		return nil, err
	}
	if err := s.recordable(); err != nil {
		return nil, err
	}
	p, records := s.Policy(), s.newRecorder(ctx)
	records.decisions = make([]*pdpv1.Decision, 0, len(requests))
	// Once the store has failed, the remaining requests do not each wait for it.
	var outage error
	// One draft is reused for the whole batch, which saves a heap allocation for each request.
	d := new(draft)
	drafts := []*draft{d}
	for i := range requests {
		*d = evaluate(s.readState(p, requests[i].principal), &requests[i])
		needsStore := d.allowed() && d.needsStore()
		if outage == nil {
			_, outage = s.commit(ctx, drafts)
			if outage != nil && !errors.Is(outage, store.ErrUnavailable) && ctx.Err() == nil {
				s.config.Log.ErrorContext(ctx, "a decision in a batch failed", "error", outage)
			}
		} else if d.allowed() && !needsStore {
			d.grant()
		}
		if outage != nil && needsStore {
			d.deny(decide.Because(pdpv1.ReasonCode_REASON_CODE_UNAVAILABLE, "The store cannot be reached."))
		}
		records.add(ctx, d)
		if stop(d.decision) {
			break
		}
	}
	if err := records.write(ctx); err != nil {
		return nil, err
	}
	return &pdpv1.DecideBatchResponse{Decisions: records.decisions}, nil
}

// batchRequests checks the whole batch before any of it is decided.
func (s *Service) batchRequests(ctx context.Context, caller *identity.Caller, batch *pdpv1.DecideBatchRequest) ([]request, error) {
	if err := caller.Require(identity.Decide); err != nil {
		return nil, err
	}
	// The size is checked first. Requests may share large defaults, which the other checks would walk once for each.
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
		return nil, faultIn("defaults", err)
	}
	defaultPrincipal, err := s.Identify(ctx, caller, defaults)
	if err != nil {
		return nil, faultIn("defaults", err)
	}

	requests := make([]request, len(batch.GetRequests()))
	ids := map[string]bool{}
	for i, message := range batch.GetRequests() {
		who := defaultPrincipal
		err := bounds.CheckDecideRequest(message)
		if err == nil && dropsDefaultAgent(message, defaults) {
			err = fault.InvalidArgument.Errorf("a subject replaces the default actor and delegation too, and so would act in person; " +
				"give subject, actor and delegation together, here or in defaults")
		}
		if err == nil && principal.IsStated(message) {
			who, err = s.Identify(ctx, caller, message)
		}
		if err == nil {
			requests[i], err = newRequest(caller, who, message, defaults)
		}
		if id := message.GetRequestId(); err == nil && ids[id] {
			err = fault.InvalidArgument.Errorf("request_id is repeated; give each request its own")
		} else if id != "" {
			ids[id] = true
		}
		if err != nil {
			return nil, faultIn(fmt.Sprintf("requests[%d]", i), err)
		}
	}
	return requests, nil
}

// dropsDefaultAgent reports whether req gives only a subject while the defaults give only an agent. Whoever wrote
// that expects the two to be merged, but the subject would replace the agent.
func dropsDefaultAgent(req, defaults *pdpv1.DecideRequest) bool {
	return defaults.GetActor() != nil && defaults.GetSubject() == nil && req.GetSubject() != nil && req.GetActor() == nil
}

// faultIn says which part of a batch a fault is in.
func faultIn(part string, err error) error {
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
			principal.IsStated(req), req.GetPermission() != "", req.GetData() != nil, req.GetArguments() != nil, req.GetContext() != nil, req.GetCall() != nil,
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
