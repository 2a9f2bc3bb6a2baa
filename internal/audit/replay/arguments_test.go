package replay

import (
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
)

func TestAChangedDefaultChangesTheCallsThatOmittedTheArgument(t *testing.T) {
	const files = `
version: 1
resources:
  file: {actions: {remove: {collection: true, arguments: {properties: {recursive: {type: boolean, default: false}}}}}}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
  - {id: shallow, effect: deny, permissions: [file.remove], when: arguments.recursive}
`
	w := newWorld(t, decidetest.ParsePolicy(t, files))
	for _, arguments := range []string{"{}", "{recursive: false}"} {
		w.decide(t, decidetest.ParseRequest(t, "subject: {id: ana}, permission: file.remove, arguments: "+arguments))
	}
	found, err := Run(w.blocks(t), decidetest.ParsePolicy(t, strings.Replace(files, "false", "true", 1)), Options{})
	if must(t, err); found.Changed != 1 || found.Unchanged != 1 || found.Changes[0].Rule != "shallow" {
		t.Errorf("%+v", found)
	}
}
