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

// DryRun explains how a request about a subject in the caller's tenants would be decided, for `audit` or `admin`. It
// is a dry run whatever the request says, and is audited as one.
func (s *Service) DryRun(ctx context.Context, caller *identity.Caller, req *pdpv1.DecideRequest) (*pdpv1.Decision, error) {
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
		hideOtherTenants(d.GetTrace(), permission.Resource, protojson.Format(req))
	}
	return d, nil
}

// celString matches a string in CEL's printed form, and one that was cut short.
var celString = regexp.MustCompile(`(?s)"(?:\\.|[^"\\])*(?:"|\\?$)`)

// hideOtherTenants removes from a trace whatever may mention other tenants, since one policy serves them all. It drops
// the rules that do not select the request and the rules about tenants that do not hold. It hides the conditions of the
// rules about tenants that do hold, and masks each string that is not in asked, the text of the caller's request.
func hideOtherTenants(trace *pdpv1.Trace, resource *policy.Resource, asked string) {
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
			part.Expression, part.Value = mask(part.GetExpression()), mask(part.GetValue())
			if part.GetError() != "" {
				part.Error = failed
			}
		}
		return !rule.GetSelected() || aboutTenants && !rule.GetHolds() && rule.GetError() == ""
	})
}
