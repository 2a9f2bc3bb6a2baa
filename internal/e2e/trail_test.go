package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/audit/chain"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
)

// verifiedTrail exports the chain, verifies it, and returns its records and the verifier's warnings.
func verifiedTrail(t *testing.T, replica *apptest.Replica) (records []*pdpv1.AuditRecord, warnings string) {
	t.Helper()
	auditor := replica.Client(apptest.Admin, apptest.Proto).Audit
	pem, err := auditor.GetAuditKeys(t.Context(), &pdpv1.GetAuditKeysRequest{})
	check(t, err)
	keys, err := chain.ParseKeys([]byte(pem.GetPem()))
	check(t, err)
	end, err := auditor.GetAuditCheckpoint(t.Context(), &pdpv1.GetAuditCheckpointRequest{})
	check(t, err)
	stream, err := auditor.ExportAudit(t.Context(), &pdpv1.ExportAuditRequest{})
	check(t, err)
	var export []byte
	for piece, err := stream.Receive(); !errors.Is(err, io.EOF); piece, err = stream.Receive() {
		check(t, err)
		export = append(export, piece.GetData()...)
	}
	report, err := chain.Verify(chain.ReadExport(bytes.NewReader(export)), chain.Trust{Keys: keys, Checkpoints: []*pdpv1.AuditCheckpoint{end.GetCheckpoint()}})
	check(t, err)
	for b, err := range chain.ReadExport(bytes.NewReader(export)) {
		check(t, err)
		all, err := b.Records(nil)
		check(t, err)
		for _, encoded := range chain.Split(all) {
			record, err := b.Decode(encoded)
			check(t, err)
			records = append(records, record)
		}
	}
	return records, strings.Join(report.Warnings, "\n")
}

// trailEvents writes each record as its kind and its event or outcome.
func trailEvents(records []*pdpv1.AuditRecord) (events []string) {
	for _, r := range records {
		event := strings.TrimPrefix(r.GetKind().String(), "AUDIT_KIND_") + " " + r.GetEvent()
		if r.GetOutcome() != 0 {
			event += strings.TrimPrefix(r.GetOutcome().String(), "OUTCOME_")
		}
		events = append(events, strings.ToLower(strings.TrimSpace(event)))
	}
	return events
}

func searchTrail(t *testing.T, client *apptest.Client, q *pdpv1.QueryAuditRequest) []*pdpv1.AuditRecord {
	t.Helper()
	res, err := client.Audit.QueryAudit(t.Context(), q)
	check(t, err)
	return res.GetRecords()
}

func TestEachThingThatHappensIsRecordedInOrder(t *testing.T) {
	o := newOffice(t, "")
	replica := o.Start()
	agent := replica.Client(apptest.Agent, apptest.JSON)
	token := agent.Decide(publish).GetApproval().GetToken()
	replica.Client("dana", apptest.JSON).Approve(token)
	d := agent.Ask(redeem(t, token))
	_, err := agent.Decisions.ReportOutcome(t.Context(), &pdpv1.ReportOutcomeRequest{DecisionId: d.GetId(), Succeeded: new(true)})
	check(t, err)
	revokeAt(t, replica, &pdpv1.RevokeRequest{Subject: "ana"})
	agent.Decide(list)
	_, err = replica.Client(apptest.Admin, apptest.JSON).Admin.LiftRevocation(t.Context(), &pdpv1.LiftRevocationRequest{Subject: "ana"})
	check(t, err)
	replica.Client("", apptest.JSON).Post(decidePath, list)
	replica.Restart()

	records, warnings := verifiedTrail(t, replica)
	want := []string{
		"replica started", "policy", "approval requested", "decision approval_required", "approval approved", "approval used", "decision granted", "outcome",
		"revocation revoked", "decision denied", "revocation lifted", "authentication", "replica stopped", "replica started", "policy",
	}
	if got := trailEvents(records); !slices.Equal(got, want) || strings.Count(warnings, "has not stopped") != 1 {
		t.Fatalf("the trail is %q, with warnings %q", got, warnings)
	}
	story := searchTrail(t, replica.Client(apptest.Admin, apptest.JSON), &pdpv1.QueryAuditRequest{DecisionId: d.GetId(), Outcome: granted})
	r := story[0]
	got := fmt.Sprint(len(story), r.GetCaller(), r.GetSubject().GetId(), r.GetActor().GetId(), r.GetInstance(), r.GetRule(), r.GetApprovers())
	if got != "1agenteliwriter-botp1editors-manage[dana]" || r.GetPolicyRevision() != records[1].GetPolicyRevision() {
		t.Errorf("the decision's record is %v", r)
	}
}

func TestARecordReachesAnotherReplicasFollowerWithinASecond(t *testing.T) {
	a, b := twoReplicas(t)
	stream, err := b.Client(apptest.Admin, apptest.GRPC).Audit.StreamAudit(t.Context(),
		&pdpv1.StreamAuditRequest{Follow: true, Query: &pdpv1.QueryAuditRequest{Subject: "ana"}})
	check(t, err)
	_, err = stream.Receive()
	check(t, err)
	var waits []time.Duration
	for range 3 {
		id, answered := a.Client(apptest.Agent, apptest.JSON).Decide(list).GetId(), time.Now()
		if res, err := stream.Receive(); err != nil || len(res.GetRecords()) != 1 || res.GetRecords()[0].GetDecisionId() != id {
			t.Fatalf("got %v, %v", res, err)
		}
		waits = append(waits, time.Since(answered))
	}
	// Each follows a shipment, and so waits the longest. The quickest shows the schedule, whatever else the machine does.
	if slices.Min(waits[1:]) > time.Second {
		t.Errorf("records took %v", waits)
	}
}

func TestATenantsAuditorSeesThatTenantAlone(t *testing.T) {
	o := newOffice(t, "")
	replica := o.Start()
	agent, auditor := replica.Client(apptest.Agent, apptest.JSON), replica.Client("globex-admin", apptest.JSON)
	theirs, own := agent.Decide(list), agent.Decide(strings.NewReplacer("acme", "globex", "ana", "gus").Replace(list))
	for _, d := range []*pdpv1.Decision{theirs, own} {
		_, err := agent.Decisions.ReportOutcome(t.Context(), &pdpv1.ReportOutcomeRequest{DecisionId: d.GetId(), Succeeded: new(true)})
		check(t, err)
	}
	agent.Decide(publish)
	revokeAt(t, replica, &pdpv1.RevokeRequest{Subject: "sam", Reason: "for acme's sake"})
	for _, roles := range []string{`["member"]`, `[]`} {
		agent.Decide(`{"subject": {"id": "gus", "tenant": "globex", "roles": ` + roles + `}, "permission": "post.read",
			"data": {"id": "p1", "orgId": "acme", "authorId": "ana"}}`)
	}

	queried := searchTrail(t, auditor, &pdpv1.QueryAuditRequest{})
	stream, err := auditor.Audit.StreamAudit(t.Context(), &pdpv1.StreamAuditRequest{})
	check(t, err)
	var streamed []*pdpv1.AuditRecord
	for res, err := stream.Receive(); !errors.Is(err, io.EOF); res, err = stream.Receive() {
		check(t, err)
		streamed = append(streamed, res.GetRecords()...)
	}
	for _, seen := range [][]*pdpv1.AuditRecord{queried, streamed} {
		if text := fmt.Sprint(seen); len(seen) != 3 || strings.Contains(text, "acme") || strings.Contains(text, `"ana"`) {
			t.Errorf("the auditor sees %s", text)
		}
	}
	for id, want := range map[string][]string{own.GetId(): {"outcome", "decision granted"}, theirs.GetId(): nil} {
		if got := trailEvents(searchTrail(t, auditor, &pdpv1.QueryAuditRequest{DecisionId: id})); !slices.Equal(got, want) {
			t.Errorf("want %q, got %q", want, got)
		}
	}
	_, err = auditor.Audit.QueryAudit(t.Context(), &pdpv1.QueryAuditRequest{Tenant: "acme"})
	wantError(t, err, connect.CodePermissionDenied, "tenant")
	_, err = agent.Audit.QueryAudit(t.Context(), &pdpv1.QueryAuditRequest{})
	wantError(t, err, connect.CodePermissionDenied, "audit")
	export, err := auditor.Audit.ExportAudit(t.Context(), &pdpv1.ExportAuditRequest{})
	check(t, err)
	_, err = export.Receive()
	wantError(t, err, connect.CodePermissionDenied, "every tenant")
}

func TestAPersonsTokenThatAnAgentCouldHoldIsRefused(t *testing.T) {
	o := newOffice(t, "")
	nobody := o.Start().Client("", apptest.JSON)
	query := func(audiences ...string) apptest.Response {
		return nobody.Post("/pdp.v1.AuditService/QueryAudit", "{}", "Authorization", "Bearer "+o.issuer.Mint(tokentest.Claims{
			"sub": "ivy", "tenant": "acme", "roles": []string{"security"}, "aud": audiences, "client_id": tokentest.PeopleClient,
		}))
	}
	wantResponse(t, query(tokentest.PeopleAudience), 200, "")
	wantResponse(t, query(tokentest.PeopleAudience, tokentest.Audience), 401, "an agent's audience")
}

const discreet = `version: 1
subject: {schema: {type: object, properties: {badge: {type: string, x-sensitive: true}}}}
context: {schema: {type: object, additionalProperties: true, properties: {device: {type: string, x-sensitive: true, x-audit: true}}}}
resources:
  account:
    schema: {type: object, properties: {id: {type: string, x-sensitive: true}, branch: {type: string, x-audit: true}}}
    actions:
      pay:
        arguments:
          type: object
          properties: {amount: {type: number, x-sensitive: true, maximum: 900000}, iban: {type: string, x-sensitive: true, pattern: "^c"}, zone: {type: string, x-sensitive: true}}
rules:
  - {id: pay, effect: allow, permissions: [account.pay], when: 'subject.attributes.?badge.orValue("") != "x"'}
  - {id: late, effect: deny, permissions: [account.pay], when: 'has(arguments.zone) && now.getHours(arguments.zone) > 24'}
  - {id: ask, effect: require_approval, permissions: [account.pay], when: has(arguments.iban), approvers: {roles: [finance]}}
  - {id: daily, effect: limit, permissions: [account.pay], max: 1000000, cost: arguments.amount, per: [instance], window: 365d, adjustable: true}
roles: {finance: {}}`

func TestNoCanaryAppearsInARecord(t *testing.T) {
	issuer := tokentest.New(t)
	options := trusting(t, issuer.Config())
	options.Policy, options.Keys["fay"] = discreet, "person: {id: fay, tenant: acme, roles: [finance]}"
	replica := apptest.Start(t, options)
	guard := replica.Client("guard", apptest.JSON)
	token := issuer.Mint(tokentest.Claims{"tenant": "acme", "email": "canary", "scope": "account:pay", "authorization_details": []any{
		map[string]any{"type": "payment", "creditor": "canary"},
		map[string]any{"type": "account", "actions": []string{"pay"}, "creditor": "canary"},
		map[string]any{"type": "account", "actions": []string{"pay"}, "identifier": "canary-id"},
	}})
	pay := func(token, arguments, want string) *pdpv1.Decision {
		t.Helper()
		d := guard.Decide(`{"accessToken": "` + token + `", "permission": "account.pay", "arguments": {` + arguments + `},
			"data": {"id": "canary-id", "branch": "kept", "memo": "canary"}, "context": {"device": "canary", "ip": "canary"}, "call": {"body": "canary"}}`)
		if !strings.HasPrefix(summary(d), want) {
			t.Errorf("%s: want %s, got %v", arguments, want, d)
		}
		return d
	}
	_, err := guard.Decisions.ReportOutcome(t.Context(), &pdpv1.ReportOutcomeRequest{
		DecisionId: pay(token, `"amount": 731.25`, "granted").GetId(), Succeeded: new(true), Costs: map[string]float64{"daily": 731.25},
	})
	check(t, err)
	replica.Client("fay", apptest.JSON).Approve(pay(token, `"amount": 731.25, "iban": "canary"`, "approval_required").GetApproval().GetToken())
	pay(token, `"amount": 1, "iban": "not-a-canary"`, "invalid_data")
	pay(token, `"amount": 990731.25`, "invalid_data")
	pay(token, `"amount": -731.25`, "")
	pay(token, `"amount": 1, "zone": "canary"`, "")
	pay(token+"canary", `"amount": 1`, "invalid_token")
	replica.Client(apptest.Agent, apptest.JSON).Decide(`{"subject": {"id": "ana", "attributes": {"badge": "canary", "email": "canary"}},
		"permission": "account.pay", "data": {"id": "canary"}, "arguments": {"amount": 731.25}}`)

	records, _ := verifiedTrail(t, replica)
	for _, r := range records {
		wantNone(t, "a record", r.String(), "canary", "731.25", token[len(token)-24:], replica.Key("guard"))
	}
	if all := fmt.Sprint(records); !strings.Contains(all, `"kept"`) || !strings.Contains(all, "masked:") {
		t.Errorf("the trail is %s", all)
	}
}
