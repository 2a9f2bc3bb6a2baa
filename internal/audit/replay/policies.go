package replay

import (
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
)

// mostLoaded bounds the compiled policies that are held. Replicas decide with one or two at a time.
const mostLoaded = 4

// policies rebuilds those that made the decisions from their records.
type policies struct {
	candidate *policy.Policy
	// arriving has the pieces so far of each run's policy, and texts the files of each revision.
	arriving map[string][]*pdpv1.PolicyPart
	texts    map[string][]policy.File
	loaded   map[string]*decider
}

// decider is a policy that made decisions.
type decider struct {
	*policy.Policy
	checker *condition.Checker
	// plans has, for each permission, the policy's plan for itself and for the candidate.
	plans map[string][2]*plan
}

func (ps *policies) add(r *pdpv1.AuditRecord) {
	part, parts := r.GetPolicy(), ps.arriving[r.GetRun()]
	if part.GetIndex() == 0 {
		parts = nil
	}
	delete(ps.arriving, r.GetRun())
	if int(part.GetIndex()) != len(parts) {
		return
	}
	parts = append(parts, part)
	if len(parts) < int(part.GetTotal()) {
		ps.arriving[r.GetRun()] = parts
		return
	}
	var files []policy.File
	for i, part := range parts {
		if i == 0 || part.GetFile() != parts[i-1].GetFile() {
			files = append(files, policy.File{Name: part.GetName()})
		}
		last := &files[len(files)-1]
		last.Text = append(last.Text, part.GetText()...)
	}
	ps.texts[r.GetPolicyRevision()] = files
}

// get returns nil for a revision that is not known, or does not load.
func (ps *policies) get(revision string) *decider {
	if d := ps.loaded[revision]; d != nil {
		return d
	}
	p := ps.candidate
	if revision != p.Revision {
		if ps.texts[revision] == nil {
			return nil
		}
		var err error
		if p, err = policy.ParseStored(ps.texts[revision]...); err != nil {
			delete(ps.texts, revision)
			return nil
		}
	}
	if len(ps.loaded) == mostLoaded {
		clear(ps.loaded)
	}
	ps.loaded[revision] = &decider{p, condition.NewChecker(), map[string][2]*plan{}}
	return ps.loaded[revision]
}

func (d *decider) plansFor(candidate *policy.Policy, permission string) (own, other *plan) {
	plans, known := d.plans[permission]
	if !known {
		plans = [2]*plan{newPlan(d.Policy, d.Policy, permission, d.checker), newPlan(d.Policy, candidate, permission, d.checker)}
		if plans[0].permission != nil || plans[1].permission != nil { // Callers can make up any number of other names.
			d.plans[permission] = plans
		}
	}
	return plans[0], plans[1]
}
