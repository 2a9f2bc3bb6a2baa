// Package replay evaluates recorded decisions under a candidate policy, at their recorded time, and finds those that would
// change. A record keeps only part of its request. If the answer depends on a part that is missing, the decision is
// reported as undetermined.
package replay

import (
	"iter"
	"sync"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// Options narrow a replay.
type Options struct {
	// Decisions count from Since on and before Until. A zero time is no bound.
	Since, Until time.Time
	// Examples is the most that a group has.
	Examples int

	// thorough evaluates even the decisions that no change affects. Only tests set it.
	thorough bool
}

// Run replays the decisions in blocks. Its memory grows with the policies among them, and not with the decisions. It
// notices a damaged block, but checks no signature: that is for chain.Verify.
func Run(blocks iter.Seq2[*chain.Block, error], candidate *policy.Policy, options Options) (*Findings, error) {
	r := &replayer{
		Options: options,
		policies: policies{
			candidate: candidate, arriving: map[string][]*pdpv1.PolicyPart{}, texts: map[string][]policy.File{}, loaded: map[string]*decider{},
		},
		tally: tally{Findings: Findings{Revision: candidate.Revision}, examples: options.Examples, changes: map[Cause]*Change{}, doubts: map[Lack]*Doubt{}},
	}
	// Decoding costs as much as judging, so each has a goroutine.
	batches := make(chan []*pdpv1.AuditRecord, 4)
	var judging sync.WaitGroup
	judging.Go(func() {
		for batch := range batches {
			for _, record := range batch {
				r.take(record)
			}
		}
	})
	err := (&reader{Options: options, out: batches}).readAll(blocks)
	close(batches)
	if judging.Wait(); err != nil {
		return nil, err
	}
	return r.tally.findings(), nil
}

type replayer struct {
	Options
	policies policies
	tally    tally
	// asked is the decision that the last approval record names. A decision is recorded right after the approval that it opens.
	asked string
}

func (r *replayer) take(record *pdpv1.AuditRecord) {
	switch record.GetKind() {
	case pdpv1.AuditKind_AUDIT_KIND_APPROVAL:
		r.asked = record.GetDecisionId()
	case pdpv1.AuditKind_AUDIT_KIND_POLICY:
		r.policies.add(record)
	default:
		r.judge(record)
	}
}

func (r *replayer) judge(stored *pdpv1.AuditRecord) {
	if stageOf(stored, nil) == notThePolicy {
		r.tally.Skipped++
		return
	}
	v := verdict{lack: Lack{Why: NoPolicy}}
	if old := r.policies.get(stored.GetPolicyRevision()); old != nil {
		own, candidate := old.plansFor(r.policies.candidate, stored.GetPermission())
		record := newRecord(stored, old.Policy, stored.GetDecisionId() == r.asked)
		v = verdict{}
		if r.thorough || !candidate.unaffected(record) {
			v = compare(record, own, candidate)
		}
	}
	r.tally.add(stored, &v)
}
