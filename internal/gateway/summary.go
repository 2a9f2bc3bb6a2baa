package gateway

import (
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/inspect"
)

// Summary returns what an operator may see of a task.
func Summary(t *tasks.Task) *pdpv1.GatewayTask {
	return &pdpv1.GatewayTask{
		Id: string(t.ID), State: StateName(t.State), Skill: t.Skill, Permission: t.Permission, DecisionId: t.Decision,
		Tenant: t.Owner.Tenant, Subject: t.Owner.Subject, Actor: t.Owner.Actor,
		CreatedAt: timestamppb.New(t.Created), UpdatedAt: timestamppb.New(t.Updated),
	}
}

// StateNamed is the inverse of StateName. The empty name is no state.
func StateNamed(name string) (a2a.TaskState, error) {
	if name == "" {
		return a2a.TaskStateUnspecified, nil
	}
	var names []string
	for _, state := range []a2a.TaskState{
		a2a.TaskStateSubmitted, a2a.TaskStateWorking, a2a.TaskStateInputRequired, a2a.TaskStateAuthRequired,
		a2a.TaskStateCompleted, a2a.TaskStateFailed, a2a.TaskStateCanceled, a2a.TaskStateRejected,
	} {
		if StateName(state) == name {
			return state, nil
		}
		names = append(names, StateName(state))
	}
	return a2a.TaskStateUnspecified, fault.InvalidArgument.Errorf("state must be one of %s", strings.Join(names, ", "))
}

// Status returns, for an operator, the state of each upstream and the callers who were recently shown no skill.
func (g *Gateway) Status(caller *identity.Caller, req *pdpv1.ListUpstreamsRequest) (*pdpv1.ListUpstreamsResponse, error) {
	if err := requireOperator(caller); err != nil {
		return nil, err
	}
	catalogue, p := g.config.Catalogue(), g.config.Service.Policy()
	res := &pdpv1.ListUpstreamsResponse{EmptyListings: g.empty.visibleTo(caller)}
	byName := map[string]*pdpv1.Upstream{}
	for _, name := range slices.Sorted(maps.Keys(catalogue.Upstreams)) {
		byName[name] = g.upstreamStatus(catalogue.Upstreams[name], name == req.GetDefinitionsOf())
		res.Upstreams = append(res.Upstreams, byName[name])
	}
	for _, s := range catalogue.Skills {
		shown, published := byName[s.Upstream.Name], p.Permission(s.Permission) != nil
		shown.Skills = append(shown.Skills, &pdpv1.UpstreamSkill{Id: s.ID, Permission: s.Permission, Published: published})
		if !published {
			shown.Withheld = append(shown.Withheld, &pdpv1.WithheldSkill{Id: s.Remote, Reason: "the policy has no permission " + s.Permission})
		}
	}
	for _, shown := range res.GetUpstreams() {
		slices.SortStableFunc(shown.GetWithheld(), func(a, b *pdpv1.WithheldSkill) int { return strings.Compare(a.GetId(), b.GetId()) })
	}
	return res, nil
}

func (g *Gateway) upstreamStatus(u *upstream.Upstream, definitions bool) *pdpv1.Upstream {
	shown := &pdpv1.Upstream{Name: u.Name, Protocol: "a2a", Problem: strings.ToValidUTF8(u.Problem, "?")}
	if u.MCP {
		shown.Protocol = "mcp"
	}
	checked := u.Checked
	if g.config.Checked != nil {
		checked = g.config.Checked(u.Name)
	}
	if !checked.IsZero() {
		shown.CheckedAt = timestamppb.New(checked)
	}
	for _, w := range u.Withheld {
		withheld := &pdpv1.WithheldSkill{Id: w.Remote, Reason: strings.ToValidUTF8(w.Reason, "?"), Pin: w.Pin, Changed: w.Changed}
		if definitions {
			withheld.Definition = strings.ToValidUTF8(inspect.Redact(string(w.Definition)), "?")
		}
		shown.Withheld = append(shown.Withheld, withheld)
	}
	return shown
}

// RecordChange returns an upstream.Options.Record that writes to the trail.
func RecordChange(trail *audit.Trail, log *slog.Logger) func(upstream.Change) {
	return func(c upstream.Change) {
		record := &pdpv1.AuditRecord{
			Kind: pdpv1.AuditKind_AUDIT_KIND_UPSTREAM, Caller: identity.GatewayKey, Names: []string{c.Skill},
			Event: "changed", Detail: c.Skill + " from " + c.Before + " to " + c.After,
		}
		if c.Before == "" {
			record.Event, record.Detail = "added", c.Skill+" as "+c.After
		} else if c.After == "" {
			record.Event, record.Detail = "removed", c.Skill+", which was "+c.Before
		}
		if err := trail.Force(record); err != nil {
			log.Error("a change in what an upstream offers could not be recorded", "skill", c.Skill, "error", err)
		}
	}
}
