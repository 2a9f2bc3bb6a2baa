package condition

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/agentpdp/agentpdp/internal/testseed"
)

func varsWith(t *testing.T, data map[string]any) *Vars {
	object, err := structpb.NewStruct(data)
	if err != nil {
		t.Fatal(err)
	}
	return &Vars{Data: Object{Struct: object}}
}

func TestOrdinarySearchesFitTheCostBudgetAtTenTimesTheirSize(t *testing.T) {
	var words, to, contacts, people []any
	for i := range 200 {
		words = append(words, fmt.Sprint("forbidden", i))
	}
	for i := range 10_000 {
		address := fmt.Sprintf("person%d@acme.example", i)
		contacts, people = append(contacts, address), append(people, map[string]any{"email": address})
		if i%2 == 1 {
			to = append(to, address)
		}
	}
	vars := varsWith(t, map[string]any{"words": words, "to": to, "contacts": contacts, "people": people, "body": strings.Repeat("The quick brown fox jumps over a lazy dog. ", 10_000)})
	for _, source := range lines(`
!data.words.exists(w, data.body.contains(w))
!data.words.exists(w, data.body.lowerAscii().contains(w.lowerAscii()))
!data.words.exists(w, w in data.body.split(" "))
data.to.all(a, a in data.contacts)
data.to.all(a, a.lowerAscii() in data.people.map(p, p.email))
data.to.filter(a, !(a in data.?contacts.orValue([]))).size() == 0
sets.contains(data.contacts, data.to)
sets.contains(data.people.map(p, p.email), data.to)
!sets.intersects(data.contacts, data.words)`) {
		e, issues := Compile(source)
		if issues != nil {
			t.Fatal(source, issues)
		}
		if holds, err := e.Holds(vars); !holds {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestTheResultOfALoopIsAFlatList(t *testing.T) {
	items := make([]any, 2000)
	for i := range items {
		items[i] = fmt.Sprint(i)
	}
	vars := varsWith(t, map[string]any{"items": items})
	e, _ := Compile(`data.items.map(x, x).filter(x, x != "").all(x, x != "")`)
	// A list that is a chain of one-item lists takes a million allocations to go through.
	if allocations := testing.AllocsPerRun(1, func() { _, _ = e.Holds(vars) }); allocations > 100*float64(len(items)) {
		t.Errorf("%.0f allocations for %d items", allocations, len(items))
	}
}

func TestHoistingChangesNoResult(t *testing.T) {
	sources := lines(`
data.a.all(x, x in data.b)
data.a.exists(x, x in data.b.map(x, x))
data.a.exists(x, data.b.exists(y, y == x && x in data.a.filter(z, z != y)))
data.a.all(x, data.a.exists(x, x in data.b))
data.a.exists(x, [x, 1].exists(x, x in data.b))
data.a.all(x, !has(data.absent) || x in data.absent)
data.a.exists(x, x == 1 || data.absent.size() > 0)
data.a.map(x, data.b.map(y, [x, y, data.b.size()])).flatten().size() > 4
data.a.exists_one(x, {"k": x}.k in data.b + data.a.filter(y, y == 2))
sets.equivalent(data.a, data.b) || sets.intersects(data.a, data.b) && !sets.contains(data.a, data.b)`)
	random, items := rand.New(rand.NewPCG(testseed.Get(t), 2)), []any{"a", "b", "1", 1, 2, 2.5, true, []any{1}}
	list := func() (list []any) {
		kinds := 1 + random.IntN(len(items))
		for range random.IntN(5) {
			list = append(list, items[random.IntN(kinds)])
		}
		return list
	}
	for _, source := range sources {
		hoisted, issues := Compile(source)
		parsed, _ := environment().Parse(source)
		plain, err := environment().Program(parsed)
		if issues != nil || err != nil {
			t.Fatal(source, issues, err)
		}
		for range 300 {
			data := map[string]any{"a": list(), "b": list()}
			got, gotErr := hoisted.Holds(varsWith(t, data))
			want, _, wantErr := plain.Eval(varsWith(t, data))
			if (gotErr != nil) != (wantErr != nil) || wantErr == nil && want.Value() != got {
				t.Fatalf("%s on %v: got %v, %v; want %v, %v", source, data, got, gotErr, want, wantErr)
			}
		}
	}
}

func TestFindingEveryMatchIsPricedByTheTextThatItReads(t *testing.T) {
	vars := varsWith(t, map[string]any{"run": strings.Repeat("a", 50_000), "body": strings.Repeat("A lazy dog. ", 4000)})
	for source, fits := range map[string]bool{
		`regex.extractAll(data.run, "a*b|a").size() > 0`:      false,
		`regex.replace(data.run, "a*b|a", "") == ""`:          false,
		`regex.extractAll(data.body, r"\w+").size() == 12000`: true,
		`regex.replace(data.body, "x*", "") == data.body`:     true,
	} {
		e, _ := Compile(source)
		if holds, err := e.Holds(vars); holds != fits || !fits && err.Error() != errTooCostly.Error() {
			t.Errorf("%s: got %v, %v", source, holds, err)
		}
	}
}

func TestHoistingKeepsTheMeaningOfNullsAndBindings(t *testing.T) {
	vars := varsWith(t, map[string]any{"a": []any{1, 2}, "gone": nil, "rows": []any{map[string]any{"v": nil}}})
	for _, source := range lines(`
data.a.all(x, data.gone == null && !has(data.gone))
data.a.all(x, data.?gone.orValue(x) == null && data.?gone.orValue(x) == x)
data.a.all(x, dyn(data).gone in [null, x])
data.a.all(x, data.rows.all(r, r.v == null && size(r) == 0))
data.a.all(x, data.gone == null || data.gone.size() > x)
cel.bind(d, data, data.a.all(x, d.gone == null && x in d.a))
data.a.all(x, cel.bind(y, x, cel.bind(x, data.a.size(), y <= x && string(x) == "2")))
data.a.exists(x, cel.bind(data, [x], data.size() == 1 && data[0] == 2))`) {
		e, issues := Compile(source)
		if issues != nil {
			t.Fatal(source, issues)
		}
		if holds, err := e.Holds(vars); !holds {
			t.Errorf("%s: %v", source, err)
		}
	}
}
