package console

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
)

const listSize = 50

// activity is what one agent asked for in the last day.
type activity struct {
	outcomes
	ID      string
	Last    time.Time
	Revoked bool
}

func (c *Console) agents(v *visit) error {
	revoked, err := c.config.Admin.ListRevocations(v.ctx, v.caller, &pdpv1.ListRevocationsRequest{PageSize: listSize, PageToken: v.query.Get("revocations")})
	if err != nil {
		return err
	}
	budgets, err := c.config.Admin.ListBudgets(v.ctx, v.caller, &pdpv1.ListBudgetsRequest{PageSize: listSize, PageToken: v.query.Get("budgets")})
	if err != nil {
		return err
	}
	var active []*activity
	if v.caller.Has(identity.Audit) {
		if active, err = c.activity(v, v.query.Get("agent")); err != nil {
			return err
		}
	}
	shown := active[:min(len(active), listSize)]
	for _, a := range shown {
		a.Revoked = c.config.Admin.AgentRevoked(a.ID, v.caller.Person.Tenant)
	}
	return c.show(v, page{Template: "agents", Title: "Agents", Section: "agents", Data: map[string]any{
		"Agents": shown, "Active": len(active), "Budgets": budgets, "Revoked": revoked,
	}})
}

// activity returns the agents whose id has match in it, busiest first.
func (c *Console) activity(v *visit, match string) ([]*activity, error) {
	agents := map[string]*activity{}
	err := c.config.Admin.AuditTallies(v.ctx, v.caller, periods[0].start(c.config.Now()), func(t audit.Tally) {
		if t.Actor == "" || !strings.Contains(t.Actor, match) {
			return
		}
		a := agents[t.Actor]
		if a == nil {
			a = &activity{ID: t.Actor}
			agents[t.Actor] = a
		}
		a.add(t)
		if t.Minute.After(a.Last) {
			a.Last = t.Minute
		}
	})
	return slices.SortedFunc(maps.Values(agents), func(a, b *activity) int {
		return cmp.Or(cmp.Compare(b.Total(), a.Total()), cmp.Compare(a.ID, b.ID))
	}), err
}

// target reads what to revoke or lift from the address.
func target(query url.Values) (req *pdpv1.RevokeRequest, err error) {
	req = &pdpv1.RevokeRequest{}
	field := map[string]*string{"agent": &req.Actor, "person": &req.Subject, "token": &req.TokenId}[query.Get("kind")]
	if field == nil || query.Get("id") == "" {
		return nil, fault.InvalidArgument.Errorf("name an agent, a person or a token")
	}
	*field = query.Get("id")
	return req, nil
}

func (c *Console) revokePage(v *visit) error {
	req, err := target(v.query)
	if err != nil || !v.caller.Has(identity.Admin) {
		return cmp.Or(v.caller.Require(identity.Admin), err)
	}
	misspelt, _ := c.config.Admin.MayBeMisspelt(v.ctx, v.caller, req) // A failed search must not prevent a revocation.
	return c.show(v, page{Template: "revoke", Title: "Revoke", Section: "agents", Data: map[string]any{
		"Reason": v.field("reason"), "Unknown": misspelt,
	}})
}

func (c *Console) revoke(v *visit) error {
	req, err := target(v.query)
	if err == nil {
		req.Reason = strings.TrimSpace(v.field("reason"))
		_, err = c.config.Admin.Revoke(v.ctx, v.caller, req)
	}
	v.problem = err
	if err != nil {
		return c.revokePage(v)
	}
	return c.redirect(v, "/agents")
}

func (c *Console) lift(v *visit) error {
	req, err := target(v.query)
	if err != nil {
		return err
	}
	if _, err := c.config.Admin.LiftRevocation(v.ctx, v.caller, &pdpv1.LiftRevocationRequest{
		Actor: req.GetActor(), Subject: req.GetSubject(), TokenId: req.GetTokenId(),
	}); err != nil {
		return err
	}
	return c.redirect(v, "/agents")
}
