package policy

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/testseed"
)

func TestRolesAreInheritedAndUndeclaredOnesIgnored(t *testing.T) {
	p := mustParse(t, "version: 1\nroles: {a: , b: {inherits: [a]}, c: {inherits: [a]}, d: {inherits: [b, c]}, e: }")
	for names, want := range map[string]string{"": "", "x A": "", "a": "a", "b x": "a b", "d": "a b c d", "e c c": "a c e"} {
		held := p.Roles(nil, strings.Fields(names))
		if got := strings.Join(held.Names(), " "); got != want || held.Has("a") != (want != "") || held.Has("x") {
			t.Errorf("%q: got %q, want %q", names, got, want)
		}
	}
}

func TestAChainOfRolesTakesLinearMemory(t *testing.T) {
	allocated := func(length int) uint64 {
		var text strings.Builder
		text.WriteString("roles:\n  r0: {}\n")
		for i := 1; i < length; i++ {
			fmt.Fprintf(&text, "  r%d: {inherits: [r%d]}\n", i, i-1)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		p := mustParse(t, base, text.String()+denial("roles: [r0]"))
		held := p.Roles([]string{fmt.Sprint("r", length-1)}, nil)
		runtime.ReadMemStats(&after)
		if len(held.Names()) != length || !p.Rule("NAME").Selects(held) {
			t.Fatalf("the last of %d roles comes to %d", length, len(held.Names()))
		}
		return after.TotalAlloc - before.TotalAlloc
	}
	if short, long := allocated(2500), allocated(10_000); long > 6*short {
		t.Errorf("four times the roles took %d bytes against %d", long, short)
	}
}

func TestTheIndexByRoleFindsWhatAScanFinds(t *testing.T) {
	r := rand.New(rand.NewPCG(testseed.Get(t), 2))
	role := func() string { return fmt.Sprint("r", r.IntN(30)) }
	text := "roles:\n  r0: {}\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("  r%d: {inherits: [r%d]}\n", i, r.IntN(i))
	}
	text += "rules:\n"
	for i := range 60 {
		roles := []string{"", "roles: [" + role() + "]", "roles: [" + role() + ", " + role() + "]"}[r.IntN(3)]
		text += fmt.Sprintf("  - {id: d%d, effect: deny, permissions: [tag.read, tag.*], %s}\n", i, roles)
	}
	p := mustParse(t, base, text)
	rules := &p.Permission("tag.read").Deny
	for range 200 {
		held := p.Roles([]string{role(), role()}[:r.IntN(3)], nil)
		want := slices.DeleteFunc(slices.Clone(p.Rules[1:]), func(rule *Rule) bool { return !rule.Selects(held) })
		if got := rules.For(held, nil); !slices.Equal(got, want) {
			t.Fatalf("%v: got %d rules, want %d", held.Names(), len(got), len(want))
		}
	}
}
