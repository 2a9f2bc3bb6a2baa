package decide_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
)

const mail = `
version: 1
context: {schema: {properties: {taint: {type: string}}}}
resources:
  mail:
    tenant_field: org
    schema: {properties: {id: {type: string}, org: {type: string}}}
    actions:
      send: {arguments: {properties: {to: {type: string}, size: {type: [number, string], maximum: 100}}}}
rules:
  - {id: to-ana, effect: allow, permissions: [mail.send], when: 'arguments.to == "ana" && !has(context.taint)'}
`

func sendMail(t *testing.T, change string) decide.Result {
	const send = `subject: {id: ana, tenant: acme}, permission: mail.send, data: {id: m1, org: acme, other: 1}, arguments: {to: ana}`
	return decide.Evaluate(decidetest.ParsePolicy(t, mail), decidetest.ForEngine(decidetest.ParseRequest(t, send, change)), noon)
}

func TestWhatARuleWouldOverlookIsInvalid(t *testing.T) {
	for change, want := range map[string]string{
		`context: {taints: null}`:             "",
		`arguments: {to: ana, size: "99"}`:    "",
		`arguments: {to: ana, bcc: eve}`:      "arguments.bcc is not declared",
		`arguments: {to: ana, bcc: null}`:     "arguments.bcc is not declared",
		`context: {taints: web}`:              "context.taints is not declared",
		`arguments: {to: ana, size: "99999"}`: "arguments.size must be at most 100.",
	} {
		r := sendMail(t, change)
		if (r.Rule != nil) != (want == "") || want != "" && (outcome(r) != "invalid_data" || !strings.HasPrefix(r.Reasons[0].GetMessage(), want)) {
			t.Errorf("%s: got %v", change, r.Reasons)
		}
	}
}

func TestAMissingTenantFieldIsNamedButNotToARemoteCaller(t *testing.T) {
	refusal := func(r decide.Result) *pdpv1.Refusal {
		return decide.Refuse(&pdpv1.Decision{Reasons: r.Reasons}, decide.RefusalFacts{})
	}
	foreign := sendMail(t, `data: {id: m1, org: globex}`)
	for _, data := range []string{`{id: m1}`, `{id: m1, org: null}`, `{id: m1, org: ""}`, `{id: m1, org: 7}`} {
		r := sendMail(t, "data: "+data)
		if outcome(r) != "tenant_mismatch" || !strings.Contains(r.Reasons[0].GetMessage(), "data.org") || !proto.Equal(refusal(r), refusal(foreign)) {
			t.Errorf("%s: got %v and %v", data, r.Reasons, refusal(r))
		}
	}
}
