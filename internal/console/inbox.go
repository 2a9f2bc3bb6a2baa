package console

import (
	"net/url"
	"slices"
	"strings"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/fault"
)

const inboxSize = 30

// request is an approval as one person sees it.
type request struct {
	*pdpv1.Approval
	// Open says that the person can still give a verdict, and Signed that they have approved.
	Open, Signed bool
}

func requestFor(v *visit, a *pdpv1.Approval) request {
	return request{
		Approval: a, Open: a.GetEligible() && a.GetState() == pdpv1.ApprovalState_APPROVAL_STATE_PENDING,
		Signed: slices.ContainsFunc(a.GetVerdicts(), func(given *pdpv1.GivenVerdict) bool {
			return given.GetApprover() == v.caller.Person.ID && given.GetVerdict() == pdpv1.Verdict_VERDICT_APPROVE
		}),
	}
}

func (c *Console) inbox(v *visit) error {
	tab := v.query.Get("state")
	req := &pdpv1.ListApprovalsRequest{State: pdpv1.ApprovalState_APPROVAL_STATE_PENDING, PageSize: inboxSize, PageToken: v.query.Get("page")}
	if tab == "all" {
		req.State = pdpv1.ApprovalState_APPROVAL_STATE_UNSPECIFIED
	} else if tab != "" {
		var err error
		if req.State, err = enum[pdpv1.ApprovalState](pdpv1.ApprovalState_value, "APPROVAL_STATE_", "state", tab); err != nil {
			return err
		}
	}
	res, err := c.config.Approvals.ListApprovals(v.ctx, v.caller, req)
	if err != nil {
		return err
	}
	var mine, others []request
	for _, a := range res.GetApprovals() {
		if r := requestFor(v, a); tab == "" && r.Open && !r.Signed {
			mine = append(mine, r)
		} else {
			others = append(others, r)
		}
	}
	return c.show(v, page{Template: "inbox", Title: "Inbox", Section: "inbox", Live: "/live/approvals", Data: map[string]any{
		"Tab": tab, "Mine": mine, "Others": others, "Next": res.GetNextPageToken(),
	}})
}

// enum reads a query's value, which is an enum's name in lower case, without its prefix. An empty one is zero.
func enum[E ~int32](values map[string]int32, prefix, name, text string) (E, error) {
	value, known := values[prefix+strings.ToUpper(text)]
	if !known && text != "" {
		return 0, fault.InvalidArgument.Errorf("the address has an unknown %s; choose one on the page", name)
	}
	return E(value), nil
}

func (c *Console) approval(v *visit) error {
	res, err := c.config.Approvals.GetApproval(v.ctx, v.caller, &pdpv1.GetApprovalRequest{Token: v.r.PathValue("token")})
	if fault.KindOf(err) == fault.NotFound {
		return fault.NotFound.Errorf("this link leads to no request that you may see. It may be for another approver, " +
			"or the request may have ended more than a week ago")
	} else if err != nil {
		return err
	}
	a := res.GetApproval()
	p := page{
		Template: "approval", Title: "Approval request", Section: "inbox",
		Data: map[string]any{"Request": requestFor(v, a), "Comment": v.field("comment")},
	}
	if a.GetEndedAt() == nil {
		p.Live = "/live/approvals?token=" + url.QueryEscape(a.GetToken())
	}
	return c.show(v, p)
}

func (c *Console) resolve(v *visit) error {
	verdict, err := enum[pdpv1.Verdict](pdpv1.Verdict_value, "VERDICT_", "verdict", v.field("verdict"))
	if err == nil {
		_, err = c.config.Approvals.ResolveApproval(v.ctx, v.caller, &pdpv1.ResolveApprovalRequest{
			Token: v.r.PathValue("token"), Verdict: verdict, Comment: strings.TrimSpace(v.field("comment")),
		})
	}
	v.problem = err
	if err != nil {
		return c.approval(v)
	}
	return c.redirect(v, v.r.URL.EscapedPath())
}
