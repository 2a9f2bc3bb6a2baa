package authzen

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/bounds"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// SearchAction answers an Action Search request with the actions for which an evaluation with no properties would be
// true. Each is a dry run, so nothing is spent. The whole result is one page.
func SearchAction(ctx context.Context, service *authorize.Service, caller *identity.Caller, body *structpb.Struct) ([]byte, error) {
	var r reader
	delete(body.GetFields(), "action")
	q := r.question(object{members: body.GetFields()})
	if r.err != nil {
		return nil, r.err
	}
	current, people := service.Policy(), service.Credentials().SubjectTypes
	q.action = new(action)
	if _, err := q.request(current, people); errors.Is(err, errNotAPerson) {
		return []byte(`{"results":[]}`), nil
	} else if err != nil {
		return nil, err
	}

	var requests []*pdpv1.DecideRequest
	largest := 1
	if resource := current.Resource(q.resource.kind); resource != nil {
		for _, permission := range resource.Permissions {
			if caller.MayAsk(permission.Name) {
				q.action.name = permission.Action
				req, _ := q.request(current, people) // Nothing is lacking.
				req.DryRun = new(true)
				requests, largest = append(requests, req), max(largest, req.SizeVT())
			}
		}
	}

	type result struct {
		Name string `json:"name"`
	}
	results := []result{}
	for batch := range slices.Chunk(requests, min(max(bounds.MaxRequestBytes/largest, 1), maxEvaluations)) {
		res, err := service.DecideBatch(ctx, caller, &pdpv1.DecideBatchRequest{Requests: batch})
		if err != nil {
			return nil, err
		}
		for i, d := range res.GetDecisions() {
			if granted(d) {
				results = append(results, result{current.Permission(batch[i].GetPermission()).Action})
			}
		}
	}
	return json.Marshal(map[string][]result{"results": results})
}
