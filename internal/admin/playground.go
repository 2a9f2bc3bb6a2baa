package admin

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// Rehearse explains how a request about a subject in the caller's tenants would be decided, for `audit` or `admin`. It
// is a dry run whatever the request says, and is audited as one.
func (s *Service) Rehearse(ctx context.Context, caller *identity.Caller, req *pdpv1.DecideRequest) (*pdpv1.Decision, error) {
	if err := authorize.CheckRequest(caller, req, identity.Audit, identity.Admin); err != nil {
		return nil, err
	}
	switch {
	case req.GetAccessToken() != "" || req.GetApprovalToken() != "" || req.GetRequestId() != "":
		return nil, fault.InvalidArgument.Errorf("a rehearsal takes no access token, approval token or request id")
	case req.GetSubject().GetId() == "":
		return nil, fault.InvalidArgument.Errorf("name the person for whom the request is made")
	}
	asker := *caller
	asker.Can = []identity.Capability{identity.Decide, identity.Assert}
	req = proto.CloneOf(req)
	req.DryRun, req.Explain = new(true), new(true)
	res, err := s.config.Decisions.Decide(ctx, &asker, req)
	if err != nil {
		return nil, err
	}
	d, p := res.GetDecision(), s.config.Decisions.Policy()
	if caller.Tenants == nil {
		return d, nil
	}
	if p.Revision != d.GetPolicyRevision() {
		return nil, fault.Unavailable.Errorf("the policy has just changed; try again")
	}
	d.Limits = slices.DeleteFunc(d.GetLimits(), func(l *pdpv1.Limit) bool {
		return !slices.ContainsFunc(p.Rule(l.GetRule()).Budget.Per, func(per policy.Dimension) bool {
			return per == policy.PerTenant || per == policy.PerSubject || per == policy.PerInstance
		})
	})
	if permission := p.Permission(req.GetPermission()); permission != nil && d.GetTrace() != nil {
		confine(d.GetTrace(), permission.Resource, protojson.Format(req))
	}
	return d, nil
}

// celString matches a string in CEL's printed form, and one that was cut short.
var celString = regexp.MustCompile(`(?s)"(?:\\.|[^"\\])*(?:"|\\?$)`)

// confine takes from a trace what may speak of other tenants, since one policy serves them all: rules that do not
// select the request, rules about tenants that do not hold, the conditions of those that do, and each string that the
// caller has not itself written in asked.
func confine(trace *pdpv1.Trace, resource *policy.Resource, asked string) {
	known := map[string]bool{`""`: true}
	for _, text := range celString.FindAllString(asked, -1) {
		known[text] = true
	}
	mask := func(text string) string {
		return celString.ReplaceAllStringFunc(text, func(literal string) string {
			if known[literal] {
				return literal
			}
			return `"…"`
		})
	}
	const failed = "it could not be evaluated"
	trace.Rules = slices.DeleteFunc(trace.GetRules(), func(rule *pdpv1.RuleTrace) bool {
		aboutTenants := slices.ContainsFunc(rule.GetParts(), func(part *pdpv1.Part) bool {
			text := part.GetExpression()
			return strings.Contains(text, "tenant") || resource.TenantField != "" && strings.Contains(text, resource.TenantField)
		})
		if aboutTenants {
			rule.Parts = nil
		}
		// An error can quote a key or a pattern with no quotation marks.
		if rule.GetError() != "" {
			rule.Error = failed
		}
		for _, part := range rule.GetParts() {
			if part.Expression, part.Value = mask(part.GetExpression()), mask(part.GetValue()); part.GetError() != "" {
				part.Error = failed
			}
		}
		return !rule.GetSelected() || aboutTenants && !rule.GetHolds() && rule.GetError() == ""
	})
}
