package condition

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func analyse(scope Scope, source string) *Analysis {
	e, issues := Compile(source)
	if e == nil {
		return &Analysis{Mistakes: issues}
	}
	return NewChecker().Check(e, scope)
}

func TestMistakesAreFoundBeforeAnyRequest(t *testing.T) {
	scope, _ := fixture(t)
	for source, want := range map[string]string{
		`true && data.ownr.id == ""`:            `{8 data.ownr is not declared; did you mean "owner"?`,
		`has(data.absnt)`:                       "data.absnt is not declared",
		`has(.data.absnt)`:                      "data.absnt is not declared",
		`data.?absnt.orValue(false)`:            "data.absnt is not declared",
		`data.?owner.nik.hasValue()`:            "data.owner.nik is not declared",
		`"absnt" in data`:                       "data.absnt is not declared",
		`data["absnt"]`:                         "data.absnt is not declared",
		`has(data.either.idd)`:                  "data.either.idd is not declared",
		`data.lines.exists(l, has(l.qy))`:       "data.lines[].qy is not declared",
		`data.lines.filter(l, true)[0].qy == 1`: "data.lines[].qy is not declared",
		`has(subject.attributes.level)`:         "subject.attributes.level is not declared",
		`has(context.ip) || has(arguments.n)`:   "arguments.n is not declared",
		`approver.id == ""`:                     "only approvers.when",
		`dta.yes`:                               `unknown name "dta"; did you mean "data"?`,
		`data.s.startswith("a")`:                `did you mean "startsWith"?`,
		`data.n = 1`:                            "compare with ==",
		`data.yes and true`:                     "write &&",
		`data.n`:                                "must be true or false",
		`data.?absent`:                          "use orValue",
		`data.n == "3"`:                         "a number can never equal a string",
		`data.?n.orValue(0) == "3"`:             "can never equal",
		`data.?n.orValue(0) in data.tags`:       "can never equal",
		`(data.yes ? data.n : 0) == subject.id`: "can never equal",
		`data.n in ["3", null]`:                 "can never equal",
		`data.yes == "true"`:                    "can never equal",
		`data.n in ["3"]`:                       "can never equal",
		`data.tags == "a"`:                      "can never equal",
		`data.?absent == true`:                  "can never equal",
		`data.?absent == null`:                  "can never equal null",
		`data.?s == data.any`:                   "can never equal",
		`data.?s in ["a", 1]`:                   "can never equal",
		`"a" in data.s`:                         "use contains()",
		`data.s < now`:                          "cannot be applied",
		`data.s.matches("(")`:                   "matches",
		`duration("7d") > duration("1h")`:       `a week is "168h"`,
		`data.views > 1`:                        "x-volatile",
		`has(data.views)`:                       "x-volatile",
		`data["views"] > 1`:                     "x-volatile",
		`dyn(data).views > 1`:                   "x-volatile",
		`[data, 1][0].views > 1`:                "x-volatile",
		`data.s in data`:                        "x-volatile",
		`data.lines.exists(l, l.seen == 1)`:     "x-volatile",
		`data.lines[0] == data.lines[1]`:        "x-volatile",
		`data.lines.distinct().size() == 1`:     "x-volatile",
		`data.lines.map(l, dyn(l))[0].seen`:     "x-volatile",
		`"%s".format([data.lines]) == ""`:       "x-volatile",
		`data.logs[data.s][0].n == 1`:           "x-volatile",
	} {
		if got := fmt.Sprint(analyse(scope, source).Mistakes); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestAScopeWithholdsDataAndActor(t *testing.T) {
	scope, _ := fixture(t)
	scope.Data, scope.Actor = nil, false
	for source, want := range map[string]string{
		"has(data.n)": "collection action", "dyn(data) == {}": "collection action", `.actor.id == ""`: "only a rule with actors",
		`[1].exists(actor, .actor.id == "")`: "only a rule with actors",
	} {
		if got := fmt.Sprint(analyse(scope, source).Mistakes); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	scope, _ := fixture(t)
	for source, want := range map[string]string{
		`data.absent`: "data.absent is optional", `data.owner.nick == ""`: "data.owner.nick is optional",
		`has(data.absent) && data.absent`: "", `data.?absent.orValue(false)`: "", `"absent" in data && data.absent`: "",
		`data.yes && data.totals.eur > 1 && data.any.x`: "",
		`data.n / data.n > 0.9`:                         "drops the remainder", `int(data.n / 2) == 1 && data.n / data.x > 0.9`: "",
		`data.status == "lockd"`: `did you mean "locked"?`, `data.status in ["open", "Locked"]`: `did you mean "locked"?`,
		`"open" != data.status && data.s == "lockd"`: "",
	} {
		a := analyse(scope, source)
		if got := fmt.Sprint(slices.Concat(a.Warnings, a.Unsafe)); len(a.Mistakes) > 0 || !strings.Contains(got, want) || (want == "") != (got == "[]") {
			t.Errorf("%s: got %s and %v, want %q", source, got, a.Mistakes, want)
		}
	}
}

// paths lists the places in f, with ? after those that are not read whole.
func paths(prefix string, f *Fields) []string {
	var found []string
	if f.Whole {
		found = append(found, prefix)
	} else if len(f.Below) == 0 {
		found = append(found, prefix+"?")
	}
	for name, below := range f.Below {
		found = append(found, paths(strings.TrimPrefix(prefix+"."+name, "."), below)...)
	}
	slices.Sort(found)
	return found
}

func TestReadsAreTheNarrowestPlacesThatDecide(t *testing.T) {
	scope, _ := fixture(t)
	for source, want := range map[string]string{
		`data.owner.id == subject.id`:         "data.owner.id subject.id",
		`has(data.absent)`:                    "data.absent?",
		`data.lines.exists(l, l.qty > 1)`:     "data.lines.qty",
		`size(data.lines) > 1`:                "data.lines?",
		`data.totals[data.s] > 1`:             "data.s data.totals",
		`data.owner == data.any.who`:          "data.any.who data.owner",
		`data.?owner.?nick.orValue("") == ""`: "data.owner.nick",
	} {
		if got := strings.Join(paths("", analyse(scope, source).Reads), " "); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
	if got := analyse(scope, `true && "admin" in subject.roles`).Roles; !slices.Equal(got, []Issue{{8, "admin"}}) {
		t.Errorf("roles: got %v", got)
	}
}
