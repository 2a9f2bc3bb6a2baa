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
