package condition

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

func TestReadsAreSeenThroughBindings(t *testing.T) {
	scope, _ := fixture(t)
	for source, want := range map[string]string{
		`cel.bind(d, data, d.owner.id == "a")`:                            "data.owner.id",
		`cel.bind(o, data.owner, cel.bind(data, o, data.id == "a"))`:      "data.owner.id",
		`cel.bind(o, data.owner, dyn(o).id == "a")`:                       "data.owner",
		`cel.bind(o, data.owner, o).id == "a"`:                            "data.owner.id",
		`cel.bind(o, data.?owner, o.?nick.orValue("") == "a")`:            "data.owner.nick",
		`cel.bind(l, data.lines, l.exists(x, x.qty > 1))`:                 "data.lines.qty",
		`cel.bind(a, data.any, a.who == 1)`:                               "data.any",
		`cel.bind(u, url(data.s), u.host.inDomain("a.b") && u.port == 1)`: "data.s",
	} {
		if got := strings.Join(paths("", analyse(scope, source).Reads), " "); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
	if len(analyse(scope, `cel.bind(d, data, d.views > 1)`).Mistakes) == 0 {
		t.Error("a binding hides that a volatile field is read")
	}
}

func TestTypedValuesErrWithoutQuotingTheRequest(t *testing.T) {
	scope, vars := fixture(t)
	for source, want := range map[string]string{
		`path(data.s).within("/a")`:                       "not absolute",
		`cel.bind(u, url(data.s), u.host != "a")`:         "a URL does not start",
		`[data.s].all(s, email(s).domain != "a")`:         "bare address",
		`shell("$" + data.s).commands.all(c, c[0] != "")`: "only known when it runs",
		`ip(data.s).isLoopback()`:                         "an operation failed",
	} {
		e := checkedExpr(t, scope, source)
		vars.Unknown = false
		if _, err := e.Holds(vars); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
		vars.Unknown = true
		if _, err := e.Holds(vars); !errors.Is(err, ErrUnknown) {
			t.Errorf("%s in a listing: got %v", source, err)
		}
	}
}

func TestParsingCountsTowardsTheCostBudget(t *testing.T) {
	scope, vars := fixture(t)
	long := strings.Repeat("a", 4000)
	for _, source := range []string{
		`lists.range(2000).all(i, shell(data.s + string(i) + "` + long + `").writes == [])`,
		`cel.bind(p, path("/` + long + `"), lists.range(2000).all(i, !p.within("/" + string(i))))`,
		`regex.replace(data.s + "` + long + `", "a", "` + long + long + `") == ""`,
	} {
		if _, err := checkedExpr(t, scope, source).Holds(vars); err == nil || err.Error() != errTooCostly.Error() {
			t.Errorf("%.50s: got %v", source, err)
		}
	}
}

func TestExplainDoesNotQuoteASensitiveValueInAnError(t *testing.T) {
	vars := varsWith(t, map[string]any{"address": "SECRET"})
	vars.Data.Shape = &schema.Shape{Fields: map[string]*schema.Shape{"address": {Types: schema.String, Marks: schema.Sensitive}}}
	for _, source := range []string{`ip(data.address).isLoopback()`, `cel.bind(a, data.address, cidr("10.0.0.0/8").containsIP(a))`} {
		e, _ := Compile(source)
		parts := e.Explain(vars)
		if parts[0].GetError() == "" || strings.Contains(fmt.Sprint(parts), "SECRET") {
			t.Errorf("%s: got %v", source, parts)
		}
	}
}
