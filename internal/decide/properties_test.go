package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// trial is one random request under one random policy.
type trial struct {
	*rapid.T
	policy *policy.Policy
	req    *pdpv1.DecideRequest
	now    time.Time
}

func (c trial) evaluate(req *pdpv1.DecideRequest) decide.Result {
	return decide.Evaluate(c.policy, decidetest.ForEngine(req), c.now)
}

func eachRequest(t *rapid.T, p *policy.Policy, check func(trial)) {
	for range 20 {
		check(trial{t, p, decidetest.Requests().Draw(t, "request"), decidetest.Times().Draw(t, "now")})
	}
}

func property(t *testing.T, check func(trial)) {
	rapid.Check(t, func(t *rapid.T) { eachRequest(t, decidetest.Policies(3, 12).Draw(t, "policy").Load(t), check) })
}

// noWider fails unless narrow is denied, or owes all that wide does.
func (c trial) noWider(narrow, wide decide.Result, sameCounters bool) {
	if narrow.Rule == nil {
		return
	}
	if wide.Rule == nil {
		c.Fatalf("let through, though the wider request gets %v", wide.Reasons)
	}
	for _, rule := range wide.Approvals {
		if !slices.Contains(narrow.Approvals, rule) {
			c.Fatalf("the approval rule %s was shed", rule.ID)
		}
	}
	for _, owed := range wide.Charges {
		if !slices.ContainsFunc(narrow.Charges, func(paid decide.Charge) bool {
			return paid.Rule == owed.Rule && paid.Cost >= owed.Cost && (!sameCounters || paid.Actor == owed.Actor)
		}) {
			c.Fatalf("the charge under %s was shed", owed.Rule.ID)
		}
	}
}

func TestAnAgentNeverGetsMoreThanItsUser(t *testing.T) {
	property(t, func(c trial) {
		inPerson := proto.CloneOf(c.req)
		inPerson.Actor, inPerson.Delegation = nil, nil
		c.noWider(c.evaluate(c.req), c.evaluate(inPerson), false)
	})
}

func TestAnotherHopNeverWidens(t *testing.T) {
	property(t, func(c trial) {
		d := c.req.GetDelegation()
		if d == nil {
			return
		}
		hop := decidetest.Hops().Draw(c.T, "next")
		passedOn := proto.CloneOf(c.req)
		passedOn.Delegation.Chain = append(passedOn.Delegation.Chain, &pdpv1.Hop{
			Actor: c.req.GetActor(), Authority: &pdpv1.Authority{Scopes: d.GetScopes(), AuthorizationDetails: d.GetAuthorizationDetails()},
		})
		if passedOn.Actor = hop.GetActor(); hop.GetAuthority() != nil {
			passedOn.Delegation.Scopes, passedOn.Delegation.AuthorizationDetails = hop.Authority.GetScopes(), hop.Authority.GetAuthorizationDetails()
		}
		c.noWider(c.evaluate(passedOn), c.evaluate(c.req), true)

		preceded := proto.CloneOf(c.req)
		preceded.Delegation.Chain = slices.Insert(preceded.Delegation.Chain, 0, hop)
		c.noWider(c.evaluate(preceded), c.evaluate(c.req), true)
	})
}

func TestRuleOrderNeverChangesTheOutcome(t *testing.T) {
	unordered := func(r decide.Result) []string {
		if r.Rule != nil {
			r.Rule = &policy.Rule{ID: "any"}
		}
		return slices.Sorted(slices.Values(append(strings.Fields(outcome(r)), r.Alternatives...)))
	}
	rapid.Check(t, func(t *rapid.T) {
		text := decidetest.Policies(3, 12).Draw(t, "policy")
		p := text.Load(t)
		text.Rules = rapid.Permutation(text.Rules).Draw(t, "order")
		shuffled := text.Load(t)
		eachRequest(t, p, func(c trial) {
			want, got := unordered(c.evaluate(c.req)), unordered(decide.Evaluate(shuffled, decidetest.ForEngine(c.req), c.now))
			if !slices.Equal(got, want) {
				t.Fatalf("got %v, and in the first order %v", got, want)
			}
		})
	})
}

func TestAlternativesAreExactlyWhatPassesStepsThreeToNine(t *testing.T) {
	property(t, func(c trial) {
		result := c.evaluate(c.req)
		if result.Permission == nil {
			return
		}
		var want []string
		for _, other := range result.Permission.Resource.Permissions {
			req := proto.CloneOf(c.req)
			if req.Permission, req.Arguments = other.Name, nil; other.Collection {
				req.Data = nil
			}
			if r := c.evaluate(req); other != result.Permission && (r.Rule != nil || failedStepTen(c.policy, r.Reasons[0])) {
				want = append(want, other.Name)
			}
		}
		slices.Sort(want)
		if got := decide.Alternatives(c.policy, decidetest.ForEngine(c.req), c.now); !slices.Equal(got, want) {
			c.Fatalf("Alternatives gives %v, want %v", got, want)
		}
		if result.Rule == nil && !slices.Equal(result.Alternatives, want) {
			c.Fatalf("the denial lists %v, want %v", result.Alternatives, want)
		}
	})
}

func failedStepTen(p *policy.Policy, reason *pdpv1.Reason) bool {
	rule := p.Rule(reason.GetRule())
	return rule != nil && (rule.Effect == policy.RequireApproval || rule.Effect == policy.Limit)
}

func TestTheIndexByRoleAgreesWithAScan(t *testing.T) {
	long := 0
	rapid.Check(t, func(t *rapid.T) {
		p := decidetest.Policies(60, 120).Draw(t, "policy").Load(t)
		eachRequest(t, p, func(c trial) {
			held := decide.RolesOf(p, c.req.GetSubject())
			on := p.Permission("doc.edit")
			for _, list := range []*policy.RuleList{&on.Allow, &on.Deny, &on.Approval, &on.Limit} {
				if len(list.All) >= 16 {
					long++
				}
				want := slices.DeleteFunc(slices.Clone(list.All), func(r *policy.Rule) bool { return !r.Selects(held) })
				if got := list.For(held, nil); !slices.Equal(got, want) {
					t.Fatalf("the index gives %d rules and a scan %d, or another order", len(got), len(want))
				}
			}
		})
	})
	if long == 0 {
		t.Fatal("no list was long enough to be indexed")
	}
}

func TestADecisionChangesNothingAndRepeatsNoSensitiveValue(t *testing.T) {
	property(t, func(c trial) {
		before := proto.CloneOf(c.req)
		r := c.evaluate(c.req)
		if !proto.Equal(before, c.req) {
			c.Fatalf("the request became %v", c.req)
		}
		if (r.Rule == nil) == (len(r.Reasons) == 0) || strings.Contains(fmt.Sprint(r.Reasons), decidetest.Hidden) {
			c.Fatalf("rule %v, reasons %v", r.Rule, r.Reasons)
		}
	})
}

func TestRandomRequestsReachEveryOutcome(t *testing.T) {
	seen, total := map[string]int{}, 0
	property(t, func(c trial) {
		r := c.evaluate(c.req)
		first, _, _ := strings.Cut(strings.Fields(outcome(r))[0], ":")
		seen[first]++
		seen["approval"] += min(len(r.Approvals), 1)
		seen["charge"] += min(len(r.Charges), 1)
		seen["alternatives"] += min(len(r.Alternatives), 1)
		total++
	})
	t.Log(total, seen)
	least := map[string]float64{"allow": 0.25, "approval": 0.05, "charge": 0.05, "alternatives": 0.1}
	for _, code := range strings.Fields(`anonymous unknown_permission no_grant actor_not_allowed delegation_expired
		insufficient_scope no_instance tenant_mismatch invalid_data deny_rule condition_error condition_false`) {
		least[code] = 0.005
	}
	for kind, share := range least {
		if float64(seen[kind]) < share*float64(total) {
			t.Errorf("%s came up %d times in %d", kind, seen[kind], total)
		}
	}
}
