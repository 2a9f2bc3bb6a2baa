package condition

import (
	"testing"

	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

func TestAnOmittedArgumentEqualsNullOnlyIfThatIsItsDefault(t *testing.T) {
	shape := &schema.Shape{Fields: map[string]*schema.Shape{"note": {NullDefault: true}, "owner": {}}}
	vars := &Vars{Data: Object{Shape: shape}, Arguments: Object{Shape: shape, Arguments: true}}
	for source, want := range map[string]bool{
		`arguments.note == null && !has(arguments.note) && size(arguments) == 0`: true,
		`!(arguments.note != null && arguments.note.size() > 5)`:                 true,

		`arguments.owner == null`: false, `data.note == null`: false,
	} {
		e, _ := Compile(source)
		if holds, err := e.Holds(vars); holds != want || (err == nil) != want {
			t.Errorf("%s: got %v, %v", source, holds, err)
		}
	}
}

func TestTwoNullItemsNeverMatch(t *testing.T) {
	vars := varsWith(t, map[string]any{"ours": []any{nil, "a"}, "theirs": []any{nil, "b"}, "plain": []any{"a"}})
	for source, holds := range map[string]bool{
		`sets.intersects(data.ours, data.theirs)`: false, `data.ours.exists(x, x in data.theirs)`: false, `data.ours[0] == data.theirs[0]`: false,
		`data.ours.exists(x, data.theirs.exists(y, x == y))`: false, `!data.ours.all(x, data.theirs.all(y, x != y))`: false,
		`data.ours.exists(x, x == null) && null in data.ours && data.ours[0] == null`:    true,
		`sets.intersects(data.ours, data.plain) && data.ours.exists(x, x in data.plain)`: true,
	} {
		e, _ := Compile(source)
		if got, err := e.Holds(vars); got != holds || (err == nil) != holds {
			t.Errorf("%s: got %v, %v", source, got, err)
		}
	}
}
