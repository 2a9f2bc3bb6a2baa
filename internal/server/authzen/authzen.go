// Package authzen passes the requests of the OpenID AuthZEN Authorization API 1.0 to package authorize, and returns its
// decisions as that standard's answers. Unknown members are ignored, as the standard requires, except where dropping
// one could widen a decision.
package authzen

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
)

const maxEvaluations = 1000

// Evaluation answers an Access Evaluation request, which it takes apart as it reads.
func Evaluation(ctx context.Context, service *authorize.Service, caller *identity.Caller, body *structpb.Struct) ([]byte, error) {
	var r reader
	q := r.question(object{members: body.GetFields()})
	if r.err != nil {
		return nil, r.err
	}
	req, err := q.request(service.Policy(), service.Credentials().SubjectTypes)
	if errors.Is(err, errNotAPerson) {
		return appendUndecided(nil, err)
	} else if err != nil {
		return nil, err
	}
	res, err := service.Decide(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	return appendDecision(make([]byte, 0, 512), res.GetDecision())
}

// Evaluations answers an Access Evaluations request, which it takes apart as it reads. An item that lacks a required
// member, or whose subject is no person, is denied in its place; any other mistake fails the whole request before anything is spent.
func Evaluations(ctx context.Context, service *authorize.Service, caller *identity.Caller, body *structpb.Struct) ([]byte, error) {
	var r reader
	top := object{members: body.GetFields()}
	items, stopsAt := r.array(top, "evaluations"), r.semantic(top)
	switch {
	case r.err != nil:
		return nil, r.err
	case len(items) == 0:
		return Evaluation(ctx, service, caller, body)
	case len(items) > maxEvaluations:
		return nil, fault.InvalidArgument.Errorf("evaluations has more items than the limit of %d", maxEvaluations)
	}
	defaults := r.question(top)
	if defaults.context != nil && defaults.context.approvalToken != "" {
		return nil, fault.InvalidArgument.Errorf("context.approval_token cannot be a default; put it in the one evaluation that it is for")
	}

	var (
		batch      pdpv1.DecideBatchRequest
		incomplete []error // For each item to be answered: nil when it is in the batch.
		stopped    bool
		current    = service.Policy()
		people     = service.Credentials().SubjectTypes
	)
	for i, item := range items {
		q := r.question(r.asObject(item, fmt.Sprintf("evaluations.%d.", i)))
		if stopped {
			continue
		}
		req, err := q.withDefaults(defaults).request(current, people)
		incomplete = append(incomplete, err)
		if err == nil {
			batch.Requests = append(batch.Requests, req)
		} else {
			stopped = stopsAt(false)
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	res, err := service.DecideUntil(ctx, caller, &batch, func(d *pdpv1.Decision) bool { return stopsAt(granted(d)) })
	if err != nil {
		return nil, err
	}
	return answers(incomplete, res.GetDecisions(), stopsAt)
}

// semantic returns whether the evaluations end at an answer.
func (r *reader) semantic(top object) (stopsAt func(permitted bool) bool) {
	switch name, given := r.text(r.object(top, "options"), "evaluations_semantic"); {
	case name == "deny_on_first_deny":
		return func(permitted bool) bool { return !permitted }
	case name == "permit_on_first_permit":
		return func(permitted bool) bool { return permitted }
	case given && name != "execute_all":
		r.fail("options.evaluations_semantic must be execute_all, deny_on_first_deny or permit_on_first_permit")
	}
	return func(bool) bool { return false }
}

// answers puts decisions and incomplete items back in the order asked, up to the one that ends the evaluations.
func answers(incomplete []error, decisions []*pdpv1.Decision, stopsAt func(bool) bool) ([]byte, error) {
	out := []byte(`{"evaluations":[`)
	for i, missing := range incomplete {
		if i > 0 {
			out = append(out, ',')
		}
		var err error
		permitted := false
		switch {
		case missing != nil:
			out, err = appendUndecided(out, missing)
		case len(decisions) == 0:
			err = errors.New("the batch ended before a decision that stops it")
		default:
			permitted = granted(decisions[0])
			out, err = appendDecision(out, decisions[0])
			decisions = decisions[1:]
		}
		if err != nil {
			return nil, err
		}
		if stopsAt(permitted) {
			break
		}
	}
	return append(out, "]}"...), nil
}

// appendUndecided denies an evaluation that could not be put to the policy.
func appendUndecided(out []byte, why error) ([]byte, error) {
	out, err := jsontext.AppendQuote(append(out, `{"decision":false,"context":{"error":{"status":400,"message":`...), why.Error())
	return append(out, "}}}"...), err
}

func granted(d *pdpv1.Decision) bool { return d.GetOutcome() == pdpv1.Outcome_OUTCOME_GRANTED }

func appendDecision(out []byte, d *pdpv1.Decision) ([]byte, error) {
	out, err := protojson.MarshalOptions{}.MarshalAppend(fmt.Appendf(out, `{"decision":%t,"context":`, granted(d)), d)
	if err != nil {
		return nil, fmt.Errorf("encode a decision: %w", err)
	}
	return append(out, '}'), nil
}
