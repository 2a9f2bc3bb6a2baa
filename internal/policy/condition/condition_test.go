package condition

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

const dataSchema = `
type: object
required: [n, x, s, yes, ints, tags, lines, owner, totals, any, nothing, huge, status]
properties:
  n: {type: integer}
  huge: {type: integer}
  x: {type: number}
  s: {type: string}
  status: {enum: [open, locked]}
  yes: {type: boolean}
  absent: {type: boolean}
  nothing: {anyOf: [{type: integer}, {type: "null"}]}
  ints: {type: array, items: {type: integer}}
  tags: {type: array, items: {type: string}}
  lines: {type: array, items: {type: object, required: [qty], properties: {qty: {type: integer}, seen: {x-volatile: true}}}}
  owner: {type: object, required: [id], properties: {id: {type: string}, nick: {type: string}}}
  either: {anyOf: [{type: string}, {type: object, properties: {id: {type: string}}}]}
  totals: {type: object, additionalProperties: {type: number}}
  logs: {type: object, additionalProperties: {type: array, x-volatile: true, items: {properties: {n: {type: integer}}}}}
  views: {type: integer, x-volatile: true}
  any: {}
anyOf:
  - properties: {odd: {type: string}, box: {type: object, properties: {shut: {type: boolean}}}, odds: {type: array, items: {type: string}}}
  - {}
`

const dataValue = `{n: 3, huge: 1e19, x: 2.0, s: SECRET, status: open, yes: true, nothing: null, ints: [1, 2], tags: [b, a],
  lines: [{qty: 1}, {qty: 5}], owner: {id: ana}, totals: {eur: 2}, any: {n: 3, list: [1, 2.5]}, odd: 7, box: 7, odds: [7]}`

type roles []string

func (r roles) Names() []string { return r }

func fixture(t testing.TB) (Scope, *Vars) {
	t.Helper()
	var r yamldoc.Report
	compiler := schema.NewCompiler(&r)
	data, empty := compiler.Compile(r.Parse("schema", []byte(dataSchema))), compiler.Compile(nil).Shape
	value, err := structpb.NewValue(r.Parse("data", []byte(dataValue)).Value())
	if misfits := data.Validate(Data, value.GetStructValue()); err != nil || r.Err() != nil || len(misfits) > 0 {
		t.Fatal(err, r.Err(), misfits)
	}
	return Scope{Data: data.Shape, Arguments: empty, Context: empty, Attributes: empty, Actor: true}, &Vars{
		Subject: Person{ID: "ana", Roles: roles{"editor"}}, Actor: Agent{ID: "bot"},
		Data: Object{Struct: value.GetStructValue(), Shape: data.Shape}, Now: time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC),
	}
}

// checkedExpr returns an expression that a policy could hold, or nil after failing the test.
func checkedExpr(t *testing.T, scope Scope, source string) *Expr {
	t.Helper()
	e, issues := Compile(source)
	if e != nil {
		issues = NewChecker().Check(e, scope).Mistakes
	}
	if len(issues) > 0 {
		t.Errorf("%s: %v", source, issues)
		return nil
	}
	return e
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

func TestConditionsThatHold(t *testing.T) {
	scope, vars := fixture(t)
	for _, source := range lines(`
data.n == 3.0 && data.x == 2 && data.n != 3.5 && data.any.n == 3 && data.n == data.any.n && data.n == 3u
data.n > 2.5 && data.x < 3 && data.x <= data.n && data.any.n >= 3
data.x in [1, 2] && data.n in [3.0] && 2.0 in data.ints && 1 in data.any.list && data.any.n in [3] && data.n in [1.5, 3]
data.ints == [1.0, 2.0] && data.any.list == [1, 2.5] && data.totals == {"eur": 2} && {"eur": 2} == data.totals
data.x in {2: "a"} && {3: true}[data.n] && data.ints[data.any.list[0]] == 2
data.n * 1.5 == 4.5 && data.x + 1 == 3 && data.n - data.x == 1 && data.n / 2.0 == 1.5 && data.n % 2 == 1 && -data.x < 0
(data.yes ? 1 : 2.5) == 1 && (data.yes ? data.x : 0) == 2 && data.totals.?usd.orValue(0) == 0
double("2.5") == 2.5 && double(data.n) == 3 && math.sqrt(data.x * 2) == 2 && math.sqrt(4) == 2
data.n - (data.n - 1) == 1 && !(!data.yes) && !(data.yes && false) && -(-data.n) == 3 && (data.yes ? "a" : "bc").size() == 1
(true || false) != false && 12 / (data.n * 2) == 2 && 1 / 2.0 == 0.5 && 1e21 > 1 && size([?data.?absent]) == 0 && '\\"' == r'\"'
string(data.x * 617284) == "1234568" && string(data.any.n * 1000000.5) == "3000001.5" && string(-0.0) == "0" && string(1e6) == "1000000"
string(data.n) == "3" && string(data.s) == data.s && string(data.yes) == "true" && string(now) == "2030-01-01T09:00:00Z"
data.huge > 1000 && data.huge + 1 > 0
sets.contains(data.any.list, [1]) && sets.intersects(data.tags, ["a"]) && sets.equivalent(data.ints, [2, 1])
math.greatest(data.n, data.x) == 3 && math.abs(data.x) == 2 && math.least(data.ints) == 1
data.s.lowerAscii().startsWith("sec") && data.s.matches("^S") && matches(data.s, data.s) && data.s.indexOf("C") == 2
data.s.replace("E", "") == "SCRT" && data.tags.sort().join(",") == "a,b" && data.tags.join() == "ba" && data.s.lastIndexOf("E", 2) == 1
data.tags.distinct().size() == 2 && data.tags + ["c"] == ["b", "a", "c"] && "%s".format([data.s]) == data.s
!has(data.absent) && !has(data.nothing) && !data.?absent.orValue(false) && !has(data.owner.nick) && !("usd" in data.totals)
data.nothing == null && !(data.nothing != null) && data.owner != null && data.?owner.id == optional.of("ana")
data["owner"]["id"] == subject.id && data[?"absent"].orValue(true) && data.totals["eur"] == 2 && .data.yes
data.lines.exists(l, l.qty > 4.5) && data.lines.map(l, l.qty * 2) == [2, 10] && data.totals.all(k, data.totals[k] == 2)
data.lines.filter(l, l.qty > 1).size() == 1 && data.ints.exists_one(i, i == 2.0) && data.ints.exists(data, data == 1)
"editor" in subject.roles && actor.id == "bot" && !has(actor.kind) && subject.tenant == ""
now.getHours() == 9 && now - duration("1h") < now && now > timestamp("2029-01-01T00:00:00Z") && now.getHours("Europe/Paris") == 10
data.absent || true`) {
		// An approval keeps the normal form, which must mean the same.
		for range 2 {
			if e := checkedExpr(t, scope, source); e != nil {
				if holds, err := e.Holds(vars); !holds || err != nil {
					t.Errorf("%s: got %v, %v, %v", source, holds, err, e.Explain(vars))
				}
				source = e.Text
			}
		}
	}
}

// Each of these would pass a deny rule if it came out false.
func TestWhatCannotBeJudgedIsAnErrorThatHoldsNoValue(t *testing.T) {
	scope, vars := fixture(t)
	for _, source := range lines(`
data.absent
data.absent == true
data.absent in [true]
data.absent in []
true in [data.absent]
data.absent && true
[data.absent] == [true]
data.owner.nick in ["a", "b"]
data.nothing > 5
data.nothing + 1 == 2
string(data.nothing) == "a"
string(data.absent) == "a"
data.any.n.startsWith("a")
data.any.n.matches("a")
data.any.n.matches(data.s)
data.any.n.indexOf("a") == 0
sets.intersects(data.any.n, [1])
data.any.n.exists(i, i == 1)
1 in data.any.n
data.any.n
data.any.list > 1
data.totals[data.s] > 1
data.ints[5] == 1
int(data.s) == 1
timestamp(data.s) < now
data.n / 0 == 1
data.n * 9223372036854775807 < 0
(data.x - 2) / 0 > 1
double(data.s == "" ? "1" : "NaN") > 1000
double(data.s == "" ? "1" : "-Inf") > 1000
math.sqrt(-data.x) > 1
actor.kind == "external"
data.odd == "7"
data.odd in ["7"]
data.?odd.orValue("") == "7"
data.?odd == optional.of("7")
has(data.box.shut)
data.box.?shut.orValue(false)
data.?box.?shut.orValue(false)
data.odds.exists(o, o == "7")
"7" in data.odds
data.odds == ["7"]
sets.intersects(data.odds, ["7"])`) {
		if e := checkedExpr(t, scope, source); e != nil {
			holds, err := e.Holds(vars)
			if _, ok := errors.AsType[*Error](err); holds || !ok || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("%s: got %v, %v", source, holds, err)
			}
		}
	}
}

func TestCostlyConditionsAreStopped(t *testing.T) {
	scope, vars := fixture(t)
	tags := make([]*structpb.Value, 50_000)
	for i := range tags {
		tags[i] = structpb.NewStringValue(fmt.Sprint(i))
	}
	vars.Data.Struct.Fields["tags"] = structpb.NewListValue(&structpb.ListValue{Values: tags})
	vars.Data.Struct.Fields["s"] = structpb.NewStringValue(strings.Repeat("a", 1<<20))
	for _, source := range lines(`
data.tags.all(a, data.tags.all(b, a != ""))
data.tags.all(a, data.tags.exists(b, a == b)) || true
data.tags.all(a, a in data.tags + [a])
data.tags.exists(a, data.s.contains(a))
data.tags.map(a, data.s + a).size() == 0
data.tags.map(a, data.tags).flatten().size() == 0
data.tags.all(a, lists.range(90000 + a.size()).size() > 0)
data.tags.exists(a, data.s.matches("b+c" + a))
data.tags.exists(a, data.totals[?data.s] == optional.of(a.size()))
data.tags.exists(a, data.totals[data.s] == a.size())
data.tags.distinct().size() == 0
sets.contains(data.tags.map(a, [a]), data.tags.map(a, [a]))
data.s.replace("a", data.s) == ""
data.tags.join(data.s) == ""
data.s.indexOf(data.s + "b") == 0
data.s.matches(data.s)`) {
		t.Run(source, func(t *testing.T) {
			if e := checkedExpr(t, scope, source); e != nil {
				if _, err := e.Holds(vars); err == nil || err.Error() != errTooCostly.Error() {
					t.Errorf("got %v", err)
				}
			}
		})
	}
	if holds, err := checkedExpr(t, scope, `data.tags.filter(a, a != "7").size() == 49999`).Holds(vars); !holds {
		t.Errorf("one pass over a long list: %v", err)
	}
}

func TestCostsAreFiniteAndNotNegative(t *testing.T) {
	scope, vars := fixture(t)
	scope.Cost = true
	const refused = -1
	for source, want := range map[string]float64{
		"data.n": 3, "data.n * 0.5": 1.5, "data.huge": 1e19, "0": 0,
		"-data.x": refused, "data.x / 0": refused, "data.nothing": refused, "data.any": refused,
	} {
		if got, err := checkedExpr(t, scope, source).Cost(vars); (err != nil) != (want == refused) || got != max(want, 0) {
			t.Errorf("%s: got %v, %v", source, got, err)
		}
	}
}

func TestAnUnknownInstanceLeavesOpenOnlyWhatDependsOnIt(t *testing.T) {
	scope, vars := fixture(t)
	vars.Unknown = true
	for source, want := range map[string]bool{
		`subject.id == "ana" || data.yes`: true, `data.yes || subject.id == "ana"`: true, `data.yes && subject.id == "bo"`: false,
	} {
		if got, err := checkedExpr(t, scope, source).Holds(vars); got != want || err != nil {
			t.Errorf("%s: got %v, %v", source, got, err)
		}
	}
	for _, source := range lines(`
data.yes
has(data.absent)
has(data.owner.nick)
data.?absent.orValue(false)
data.?absent.hasValue()
data.n + 1 in [1, 2]
"eur" in data.totals
data.totals[subject.id] > 1
{"a": true}[data.s]
{"a": true}[?data.s].orValue(false)
data.tags.exists(a, a == "x")
subject.roles.exists(r, r == data.s)
subject.id in [data.s]
sets.intersects(subject.roles, data.tags)
data.s.matches("a")
data.yes ? true : false
size([?data.?absent]) == 0
actor.kind == "x" || data.yes`) {
		if e := checkedExpr(t, scope, source); e != nil {
			if got, err := e.Holds(vars); !errors.Is(err, ErrUnknown) {
				t.Errorf("%s: got %v, %v", source, got, err)
			}
		}
	}
}

func TestExplainShowsEachPartEvenIfSkipped(t *testing.T) {
	scope, vars := fixture(t)
	var got []string
	for _, p := range checkedExpr(t, scope, "data.n>5 && // why\n (data.absent || data.tags.exists(a, a == 'a'))").Explain(vars) {
		got = append(got, p.GetExpression()+" → "+p.GetValue()+p.GetError())
	}
	want := `data.n > 5 && (data.absent || data.tags.exists(a, a == "a")) → false
data.n > 5 → false
data.n → 3
data.absent || data.tags.exists(a, a == "a") → true
data.absent → no such key: absent
data.tags.exists(a, a == "a") → true
data.tags → ["b", "a"]`
	if strings.Join(got, "\n") != want {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}
