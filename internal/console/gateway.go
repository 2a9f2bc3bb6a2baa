package console

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// taskStates are those that the feed can be narrowed to.
var taskStates = []a2a.TaskState{
	a2a.TaskStateSubmitted, a2a.TaskStateWorking, a2a.TaskStateAuthRequired, a2a.TaskStateInputRequired,
	a2a.TaskStateCompleted, a2a.TaskStateFailed, a2a.TaskStateRejected, a2a.TaskStateCanceled,
}

// taskView is all of a task that a page may have: nothing of its messages or webhooks, and of its token only the names.
type taskView struct {
	ID, Skill, Upstream, Permission, Decision, Approval string
	Path                                                delegation
	State                                               a2a.TaskState
	Created, Updated                                    time.Time
}

func viewOf(t *tasks.Task) taskView {
	who := t.Claims.Token
	return taskView{
		ID: string(t.ID), Skill: t.Skill, Upstream: t.Upstream, Permission: t.Permission, Decision: t.Decision, Approval: t.Awaited,
		Path:  recordPath(&pdpv1.AuditRecord{Subject: who.Subject, Actor: who.Actor, Delegation: who.Delegation}),
		State: t.State, Created: t.Created, Updated: t.Updated,
	}
}

func (c *Console) gateway(v *visit) error {
	p, g := page{Template: "gateway", Title: "Gateway", Section: "gateway"}, c.config.Gateway
	if g == nil {
		if _, err := c.config.Admin.GetPolicy(v.ctx, v.caller, &pdpv1.GetPolicyRequest{}); err != nil {
			return err
		}
		return c.show(v, p)
	}
	state, err := gateway.StateNamed(v.query.Get("state"))
	if err != nil {
		return err
	}
	status, err := g.Status(v.caller, &pdpv1.ListUpstreamsRequest{})
	if err != nil {
		return err
	}
	heads, next, err := g.ListForOperator(v.ctx, v.caller, state, inboxSize, v.query.Get("page"))
	if err != nil {
		return err
	}
	views := make([]taskView, len(heads))
	for i, head := range heads {
		views[i] = viewOf(head)
	}
	p.Live, p.Data = taskStream(v), map[string]any{
		"Name": g.Name, "Card": strings.TrimSuffix(c.root, Path) + "/.well-known/agent-card.json", "Skills": g.Published(),
		"Upstreams": status.GetUpstreams(), "Empty": status.GetEmptyListings(), "Tasks": views, "Next": next, "States": taskStates,
	}
	return c.show(v, p)
}

// taskStream is empty for someone who may not read the trail, which is the source of task changes.
func taskStream(v *visit) string {
	if !v.caller.Has(identity.Audit) {
		return ""
	}
	return "/live/trail?kind=task"
}

func (c *Console) task(v *visit) error {
	if c.config.Gateway == nil {
		return noSuchPage()
	}
	head, err := c.config.Gateway.Head(v.ctx, v.caller, a2a.TaskID(v.r.PathValue("id")))
	if err != nil {
		return err
	}
	var history *pdpv1.QueryAuditResponse
	if v.caller.Has(identity.Audit) {
		if history, err = c.config.Admin.QueryAudit(v.ctx, v.caller, &pdpv1.QueryAuditRequest{TaskId: string(head.ID), PageSize: 200}); err != nil {
			return err
		}
		slices.Reverse(history.GetRecords())
	}
	return c.show(v, page{Template: "task", Title: "Task", Section: "gateway", Live: taskStream(v), Data: map[string]any{
		"Task": viewOf(head), "Records": history.GetRecords(), "More": history.GetNextPageToken() != "",
	}})
}

func (c *Console) cancelTask(v *visit) error {
	if c.config.Gateway == nil {
		return noSuchPage()
	}
	id := v.r.PathValue("id")
	_, v.problem = c.config.Gateway.Abort(v.ctx, v.caller, a2a.TaskID(id))
	if v.problem != nil {
		return c.task(v)
	}
	return c.redirect(v, "/gateway/tasks/"+url.PathEscape(id))
}
