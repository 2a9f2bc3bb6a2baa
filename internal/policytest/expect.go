package policytest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit/report"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// check returns how a decision differs from one key of `expect`, or "".
type check func(*pdpv1.Decision) string

// Check returns a sentence for each way in which the decision is not the expected one.
func (c Case) Check(d *pdpv1.Decision) []string {
	if len(c.checks) == 0 {
		return []string{"the test expects nothing"}
	}
	var differences []string
	for _, check := range c.checks {
		if difference := check(d); difference != "" {
			differences = append(differences, difference)
		}
	}
	return differences
}

func readExpect(r *yamldoc.Report, n *yamldoc.Node) []check {
	if n != nil && n.Kind == yamldoc.Map && len(n.Fields) == 0 {
		r.Errorf(n.Pos, "this test expects nothing, so it could never fail; add at least `outcome`")
	}
	var checks []check
	for _, f := range r.Keys(n, "expect", "outcome", "reason", "rule", "alternatives", "approval_rules", "required_scope").Fields {
		switch f.Name {
		case "outcome":
			want := readEnum(r, f, pdpv1.Outcome_name, "OUTCOME_")
			checks = append(checks, equal(f.Name, want, func(d *pdpv1.Decision) string { return report.OutcomeName(d.GetOutcome()) }))
		case "reason":
			checks = append(checks, hasReason(readEnum(r, f, pdpv1.ReasonCode_name, "REASON_CODE_")))
		case "rule":
			checks = append(checks, hasRule(r.String(f.Value)))
		case "required_scope":
			checks = append(checks, equal(f.Name, r.String(f.Value), (*pdpv1.Decision).GetRequiredScope))
		case "alternatives":
			checks = append(checks, sameSet(f.Name, r.Strings(f.Value), (*pdpv1.Decision).GetAlternatives))
		case "approval_rules":
			rules := func(d *pdpv1.Decision) []string { return d.GetApproval().GetRules() }
			checks = append(checks, sameSet(f.Name, r.Strings(f.Value), rules))
		}
	}
	return checks
}

// readEnum reads a value of a protobuf enum other than zero, by its short name or its name on the wire.
func readEnum(r *yamldoc.Report, f yamldoc.Field, names map[int32]string, prefix string) string {
	short := func(name string) string { return strings.ToLower(strings.TrimPrefix(name, prefix)) }
	var choices []string
	for _, number := range slices.Sorted(maps.Keys(names))[1:] {
		choices = append(choices, short(names[number]))
	}
	text := r.String(f.Value)
	name := short(text)
	if text != "" && !slices.Contains(choices, name) {
		r.Errorf(f.Value.Pos, "unknown %s %q%s", f.Name, text, yamldoc.Suggest(name, choices))
	}
	return name
}

func differ(same bool, key, want, got string) string {
	if same {
		return ""
	}
	return fmt.Sprintf("%s: expected %s, got %s", key, want, cmp.Or(got, "none"))
}

func equal(key, want string, get func(*pdpv1.Decision) string) check {
	return func(d *pdpv1.Decision) string { return differ(get(d) == want, key, want, get(d)) }
}

func sameSet(key string, want []string, get func(*pdpv1.Decision) []string) check {
	want = slices.Sorted(slices.Values(want))
	return func(d *pdpv1.Decision) string {
		got := slices.Sorted(slices.Values(get(d)))
		return differ(slices.Equal(want, got), key, "["+strings.Join(want, ", ")+"]", "["+strings.Join(got, ", ")+"]")
	}
}

func hasReason(want string) check {
	return func(d *pdpv1.Decision) string {
		var got []string
		for _, reason := range d.GetReasons() {
			got = append(got, report.ReasonName(reason.GetCode()))
		}
		return differ(slices.Contains(got, want), "reason", want, strings.Join(got, ", "))
	}
}

// hasRule looks at the allow rule that held or, in a denial, at the rules that the reasons name.
func hasRule(want string) check {
	return func(d *pdpv1.Decision) string {
		got := []string{d.GetRule()}
		for _, reason := range d.GetReasons() {
			got = append(got, reason.GetRule())
		}
		got = slices.DeleteFunc(got, func(rule string) bool { return rule == "" })
		return differ(slices.Contains(got, want), "rule", want, strings.Join(got, ", "))
	}
}
