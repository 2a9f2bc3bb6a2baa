package replay

import (
	"cmp"
	"maps"
	"slices"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
)

// Findings is the result of a replay.
type Findings struct {
	// Revision identifies the candidate policy.
	Revision string `json:"revision"`
	// Decisions is the sum of the next three.
	Decisions uint64 `json:"decisions"`
	Unchanged uint64 `json:"unchanged"`
	Changed   uint64 `json:"changed"`
	// Undetermined counts the decisions whose records lack something that the answer depends on.
	Undetermined uint64 `json:"untold"`
	// Skipped counts the decisions that were not the policy's doing.
	Skipped uint64 `json:"skipped"`
	// Changes and Doubts have the largest group first.
	Changes []*Change `json:"changes"`
	Doubts  []*Doubt  `json:"doubts"`
}

// How is what a rule, or another check, does under the candidate that it did not before.
type How string

// The differences.
const (
	Allows         How = "allows"
	NoLongerAllows How = "no_longer_allows"
	Denies         How = "denies"
	NoLongerDenies How = "no_longer_denies"
	Asks           How = "asks_for_approval"
	NoLongerAsks   How = "no_longer_asks_for_approval"
	Counts         How = "counts"
	NoLongerCounts How = "no_longer_counts"
)

// Cause is what the decisions in a Change share. It has a Reason where no rule is the cause.
type Cause struct {
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
	How    How    `json:"how"`
	From   string `json:"from"`
	To     string `json:"to"`
}

// Change is the decisions that would change for one cause.
type Change struct {
	Cause
	Group
}

// Lack is something that a record is missing. Rule is empty if a schema or another check needs the field.
type Lack struct {
	Rule  string `json:"rule,omitempty"`
	Field string `json:"field,omitempty"`
	Why   Why    `json:"why"`
}

// Doubt is the decisions that are undetermined because their records lack the same thing.
type Doubt struct {
	Lack
	Group
}

// Group counts decisions, and has the earliest few.
type Group struct {
	Count    uint64    `json:"count"`
	Examples []Example `json:"examples,omitempty"`

	order int
}

// Example is one decision. Before and After are set in a Change.
type Example struct {
	DecisionID string    `json:"decisionId"`
	Time       time.Time `json:"time"`
	Tenant     string    `json:"tenant,omitempty"`
	Subject    string    `json:"subject"`
	Actor      string    `json:"actor,omitempty"`
	Permission string    `json:"permission"`
	Instance   string    `json:"instance,omitempty"`
	Before     Answer    `json:"before,omitzero"`
	After      Answer    `json:"after,omitzero"`
}

// tally gathers findings.
type tally struct {
	Findings
	examples int
	changes  map[Cause]*Change
	doubts   map[Lack]*Doubt
}

func (t *tally) add(r *pdpv1.AuditRecord, v *verdict) {
	var g *Group
	t.Decisions++
	switch {
	case v.lack.found():
		t.Undetermined++
		if t.doubts[v.lack] == nil {
			t.doubts[v.lack] = &Doubt{v.lack, Group{order: len(t.doubts)}}
		}
		g = &t.doubts[v.lack].Group
	case v.changed:
		t.Changed++
		cause := v.cause()
		if t.changes[cause] == nil {
			t.changes[cause] = &Change{cause, Group{order: len(t.changes)}}
		}
		g = &t.changes[cause].Group
	default:
		t.Unchanged++
		return
	}
	g.Count++
	if len(g.Examples) < t.examples {
		g.Examples = append(g.Examples, Example{
			r.GetDecisionId(), r.GetTime().AsTime(), r.GetSubject().GetTenant(), r.GetSubject().GetId(), r.GetActor().GetId(),
			r.GetPermission(), r.GetInstance(), v.before, v.after,
		})
	}
}

func (g *Group) compare(other *Group) int {
	return cmp.Or(cmp.Compare(other.Count, g.Count), cmp.Compare(g.order, other.order))
}

func (t *tally) findings() *Findings {
	t.Changes, t.Doubts = slices.AppendSeq([]*Change{}, maps.Values(t.changes)), slices.AppendSeq([]*Doubt{}, maps.Values(t.doubts))
	slices.SortFunc(t.Changes, func(a, b *Change) int { return a.compare(&b.Group) })
	slices.SortFunc(t.Doubts, func(a, b *Doubt) int { return a.compare(&b.Group) })
	return new(t.Findings)
}
