package replay

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/testseed"
)

const trials, requestsEach = 50, 40

type asked struct {
	req *pdpv1.DecideRequest
	at  time.Time
}

// history puts random requests to a policy, and returns them by the ids of their decisions.
func (w *world) history(t *testing.T, p *policy.Policy, seed int) map[string]asked {
	must(t, w.service.SetPolicy(p))
	must(t, w.trail.RecordPolicy(p))
	requests := map[string]asked{}
	for i := range requestsEach {
		a := asked{decidetest.Requests().Example(seed*requestsEach + i), decidetest.Times().Example(seed*requestsEach + i)}
		a.req.DryRun = new(i%4 == 0)
		w.now.Store(a.at.Unix())
		if d := w.decide(t, a.req); a.req.GetSubject() != nil {
			requests[d.GetId()] = a
		}
	}
	return requests
}

func TestTheSamePolicyChangesNothing(t *testing.T) {
	t.Parallel()
	w, told, all := newWorld(t, decidetest.Policies(1, 1).Example(0).Load(t)), uint64(0), uint64(0)
	first := int(testseed.Get(t)-1) * trials
	for seed := first; seed < first+trials; seed++ {
		drawn := decidetest.Policies(4, 12).Example(seed)
		requests := w.history(t, drawn.Load(t), seed)
		blocks := w.blocks(t)
		// A role that nobody holds makes it another revision, so the policy that decided has to be rebuilt.
		drawn.Roles["unheld"] = map[string]any{}
		found, err := Run(blocks, drawn.Load(t), Options{})
		must(t, err)
		if n := uint64(len(requests)); found.Decisions != n || found.Unchanged != n {
			t.Fatalf("seed %d: of %d decisions: %+v", seed, n, found)
		}
		found, err = Run(blocks, drawn.Load(t), Options{thorough: true, Examples: 1})
		if must(t, err); found.Changed > 0 {
			t.Fatalf("seed %d, with no short cut: %+v", seed, found.Changes[0])
		}
		told, all = told+found.Unchanged, all+found.Decisions
	}
	if t.Logf("the engine alone told %d of %d", told, all); told < all*9/10 {
		t.Error("too few were told for this to show anything")
	}
}

// candidates generates another policy, or the same with some of another's parts, and at times with other schemas.
func candidates(old decidetest.Policy) *rapid.Generator[[]policy.File] {
	edits := [][2]string{
		{"amount: {type: number}", "amount: {type: number, maximum: 200}"},
		{"amount: {type: number}", "amount: {}"},
		{"views: {type: integer,", "views: {type: integer, maximum: 50,"},
		{"secret: {type: string,", "secret: {type: string, const: hidden-1,"},
		{"required: [id, owner, amount]", "required: [id, owner, amount, locked, secret]"},
		{"network: {type: string}", "network: {}"},
		{"    tenant_field: org\n", ""},
		{"  page:\n", "  page:\n    tenant_field: org\n    id_field: owner\n"},
		{"      pay: *takes\n", "      pay: *takes\n      shred: {}\n"},
	}
	return rapid.Custom(func(t *rapid.T) []policy.File {
		p := decidetest.Policies(4, 12).Draw(t, "other")
		if rapid.Bool().Draw(t, "near") {
			i := rapid.IntRange(0, 3).Draw(t, "rule")
			rules := slices.Clone(old.Rules)
			rules[i] = p.Rules[i]
			if p.Rules = rules; rapid.Bool().Draw(t, "same people") {
				p.Roles, p.Subjects, p.Actors = old.Roles, old.Subjects, old.Actors
			}
		}
		files := p.Files()
		if rapid.Bool().Draw(t, "schemas") {
			edit := rapid.SampledFrom(edits).Draw(t, "edit")
			files[0].Text = bytes.Replace(files[0].Text, []byte(edit[0]), []byte(edit[1]), 1)
		}
		return files
	})
}

func gist(a Answer) string { return fmt.Sprint(a.Outcome, a.Approvals, a.Limits) }

func TestADeterminedAnswerIsWhatTheEngineSaysOfTheWholeRequest(t *testing.T) {
	t.Parallel()
	w, sum, assumed := newWorld(t, decidetest.Policies(1, 1).Example(0).Load(t)), Findings{}, 0
	first := int(testseed.Get(t)-1) * trials
	for seed := first; seed < first+trials; seed++ {
		drawn := decidetest.Policies(4, 12).Example(seed)
		old := drawn.Load(t)
		requests := w.history(t, old, seed)
		blocks := w.blocks(t)
		for round := range 4 {
			candidate, err := policy.Parse(candidates(drawn).Example(trials + 4*seed + round)...)
			must(t, err)
			found, err := Run(blocks, candidate, Options{Examples: requestsEach})
			must(t, err)
			changed, undetermined := map[string]Example{}, map[string]bool{}
			for _, c := range found.Changes {
				for _, e := range c.Examples {
					changed[e.DecisionID] = e
				}
			}
			for _, d := range found.Doubts {
				for _, e := range d.Examples {
					undetermined[e.DecisionID] = true
				}
			}
			for id, a := range requests {
				was, is := decide.Evaluate(old, decidetest.ForEngine(a.req), a.at), decide.Evaluate(candidate, decidetest.ForEngine(a.req), a.at)
				before, after := answerOf(&was), answerOf(&is)
				e, claimed := changed[id]
				switch {
				case undetermined[id], claimed == (gist(before) != gist(after)) && (!claimed || gist(e.After) == gist(after)):
				case after.Reason == "invalid_data" && takenToFit(&was, a.req):
					assumed++
				default:
					t.Fatalf("seed %d, round %d: %v\nwas %+v, is %+v\nreplay says %+v", seed, round, a.req, before, after, e)
				}
			}
			sum.Decisions, sum.Changed, sum.Undetermined = sum.Decisions+found.Decisions, sum.Changed+found.Changed, sum.Undetermined+found.Undetermined
		}
	}
	t.Logf("%d decisions: %d changed, %d undetermined, %d wrongly taken to fit", sum.Decisions, sum.Changed, sum.Undetermined, assumed)
	if sum.Changed < sum.Decisions/20 || sum.Undetermined == 0 || sum.Undetermined > sum.Decisions/4 {
		t.Error("the mix of findings shows too little")
	}
}

// takenToFit is the one assumption that replay makes: the request broke a schema in a field that was not recorded, and was
// denied before any schema was tried.
func takenToFit(was *decide.Result, req *pdpv1.DecideRequest) bool {
	if was.Rule != nil || stageOf(&pdpv1.AuditRecord{Reasons: was.Reasons}, nil) >= atSchemas {
		return false
	}
	kept := &policy.Kept{}
	if was.Permission != nil {
		kept = was.Permission.Kept()
	}
	return kept.Data.Field("amount") == nil && req.GetData().GetFields()["amount"].GetStringValue() != "" ||
		kept.Context.Field("network") == nil && req.GetContext().GetFields()["network"].GetNumberValue() != 0
}
