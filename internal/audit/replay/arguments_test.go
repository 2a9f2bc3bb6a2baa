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

func TestANewSchemaOfArgumentsIsPutToWhatWasRecorded(t *testing.T) {
	const mail = `
version: 1
resources:
  mail: {actions: {send: {collection: true, arguments: {properties: {to: {default: null}, cc: {x-audit: true}, body: {}}}}}}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
  - {id: nobody, effect: deny, permissions: [mail.send], when: has(arguments.to)}
`
	for name, c := range map[string]struct{ arguments, from, to, want string }{
		"a_recorded_name_is_no_longer_declared":    {"{cc: 1}", " cc: {x-audit: true},", "", "changed"},
		"a_name_that_was_not_sent_does_not_matter": {"{}", " cc: {x-audit: true},", "", "unchanged"},
		"an_unrecorded_name_may_have_been_sent":    {"{}", ", body: {}", "", "doubted"},
		"a_further_name_changes_nothing":           {"{body: 1}", "body: {}", "body: {}, bcc: {}", "unchanged"},
		"a_null_default_is_taken_away":             {"{to: null}", "default: null", "", "changed"},
	} {
		w := newWorld(t, decidetest.ParsePolicy(t, mail))
		w.decide(t, decidetest.ParseRequest(t, "subject: {id: ana}, permission: mail.send, arguments: "+c.arguments))
		found, err := Run(w.blocks(t), decidetest.ParsePolicy(t, strings.Replace(mail, c.from, c.to, 1)), Options{})
		must(t, err)
		if !map[string]bool{"changed": found.Changed == 1, "unchanged": found.Unchanged == 1, "doubted": len(found.Doubts) == 1}[c.want] {
			t.Errorf("%s: %+v", name, found)
		}
	}
}

func TestAChangedConstantChangesTheRulesThatReadIt(t *testing.T) {
	const text = bank + "  - {id: large, effect: deny, permissions: [bill.pay], when: data.total > constants.most}\nconstants: {most: 20}"
	w := newWorld(t, decidetest.ParsePolicy(t, text))
	w.decide(t, decidetest.ParseRequest(t, "subject: {id: ana, tenant: acme}, permission: bill.pay, data: {id: b, org: acme, total: 10}"))
	found, err := Run(w.blocks(t), decidetest.ParsePolicy(t, strings.Replace(text, "most: 20", "most: 5", 1)), Options{})
	must(t, err)
	if found.Changed != 1 {
		t.Errorf("got %+v, want one decision that changes", found)
	}
}
