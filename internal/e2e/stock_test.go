package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/identity/tokens/tokentest"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// depot is a deployment that can be stocked with one of everything that is stored. Fixtures were written under its
// secret, its keys' names and its policy, so those must not change.
type depot struct {
	*apptest.Deployment
	t      *testing.T
	clock  *apptest.Clock
	issuer *tokentest.Issuer
	// outside is the URL of the upstream agent and of each receiver, which refuse everything until open is set.
	outside string
	open    atomic.Bool
	heard   apptest.Log
}

const depotPolicy = `version: 1
resources:
  order:
    actions:
      place: {collection: true, arguments: {type: object, properties: {item: {type: string}}}}
      quote: {collection: true}
      hand_over: {collection: true}
roles: {member: {}, manager: {}}
rules:
  - {id: members, effect: allow, permissions: [order.*], roles: [member]}
  - {id: managers-sign, effect: require_approval, permissions: [order.place, order.hand_over], approvers: {roles: [manager]}, ttl: 1h}
  - {id: quotes, effect: limit, permissions: [order.quote], max: 10, per: [subject], window: 365d, adjustable: true}
`

// newDepot sets the clock of decisions to now. The outside world is at address.
func newDepot(t *testing.T, redis *storetest.Redis, address string, now time.Time, wall func() time.Time) *depot {
	d := &depot{t: t, clock: apptest.NewClock(now), issuer: tokentest.New(t)}
	var listener net.Listener
	testwait.For(t, address+" to be free", func() bool {
		listener, _ = net.Listen("tcp", address) // Another run of these tests may have it.
		return listener != nil
	})
	d.outside = "http://" + listener.Addr().String()
	outside := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(d.serve)}}
	outside.Start()
	t.Cleanup(outside.Close)
	d.issuer.URL, d.issuer.Now = d.outside, d.clock.Now
	d.Deployment = apptest.New(t, apptest.Options{
		Policy: depotPolicy, Redis: redis, Clock: d.clock, Wall: wall,
		Keys: map[string]string{
			"dana": "person: {id: dana, tenant: acme, roles: [manager]}", "no-audit": "can: [admin]", "no-admin": "can: [audit]",
			"confined": "can: [admin, audit], tenants: [acme]",
		},
		Config: d.issuer.Config(fmt.Sprintf("jwks_file: %q", d.issuer.JWKSFile)) + fmt.Sprintf(`
audit: {archive_dir: archive}
webhooks: [{url: "%[1]s/webhook", secret_file: webhook-secret}]
gateway:
  audience: https://gateway.example.com
  push: {allow_hosts: [127.0.0.1]}
  upstreams: {shop: {a2a: "%[1]s", permission: order.hand_over}}`, d.outside),
	})
	apptest.Write(t, filepath.Join(d.Dir, "secret"), strings.Repeat("0123456789abcdef", 4))
	apptest.Write(t, filepath.Join(d.Dir, "webhook-secret"), hookSecret)
	return d
}

func (d *depot) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // What is cut short is not found in heard.
	var call struct{ ID json.RawMessage }
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.Method == http.MethodGet:
		fmt.Fprintf(w, `{"name": "Shop", "description": "Sells", "version": "1", "capabilities": {},
			"supportedInterfaces": [{"url": "%s/agent", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
			"skills": [{"id": "buy", "name": "Buy", "description": "Buys", "tags": ["shop"]}]}`, d.outside)
		return
	case !d.open.Load():
		w.WriteHeader(http.StatusInternalServerError)
		return
	case r.URL.Path == "/agent" && json.Unmarshal(body, &call) == nil:
		fmt.Fprintf(w, `{"jsonrpc": "2.0", "id": %s, "result": {"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "sold"}]}}}`, call.ID)
	}
	fmt.Fprintf(&d.heard, "%s %s\n", r.URL.Path, strings.ReplaceAll(string(body), "\n", ""))
}

// awaitHeard waits until the outside has accepted a request to a path that holds each text.
func (d *depot) awaitHeard(path string, texts ...string) {
	d.t.Helper()
	testwait.For(d.t, fmt.Sprint(path, " to be sent ", texts), func() bool {
		for line := range strings.Lines(d.heard.String()) {
			found := strings.HasPrefix(line, path+" ")
			for _, text := range texts {
				found = found && strings.Contains(line, text)
			}
			if found {
				return true
			}
		}
		return false
	})
}

// stock is the ids of what a depot holds.
type stock struct {
	// Approvals has a token under each state.
	Approvals map[string]string
	// Quote is a decision that charged a limit, and Task waits for the approval Awaited.
	Quote, Task, Awaited string
	// Journalled is a decision that only the journal has.
	Journalled string `json:",omitempty"`
}

func depotRequest(t *testing.T, permission, more string) *pdpv1.DecideRequest {
	return apptest.Request(t, `{"subject": {"id": "ana", "tenant": "acme", "roles": ["member"]}, "permission": "`+permission+`"`+more+`}`)
}

func orderOf(t *testing.T, item, token string) *pdpv1.DecideRequest {
	return depotRequest(t, "order.place", fmt.Sprintf(`, "arguments": {"item": %q}, "approvalToken": %q`, item, token))
}

func quoteOf(t *testing.T, requestID string) *pdpv1.DecideRequest {
	return depotRequest(t, "order.quote", `, "requestId": "`+requestID+`"`)
}

// fill moves the clock on by two hours.
func (d *depot) fill(r *apptest.Replica) stock {
	t, s := d.t, stock{Approvals: map[string]string{}}
	agent, dana, admin := r.Client(apptest.Agent, apptest.JSON), r.Client("dana", apptest.JSON), r.Client(apptest.Admin, apptest.JSON)
	s.Approvals["expired"] = agent.Ask(orderOf(t, "expired", "")).GetApproval().GetToken()
	d.clock.Advance(2 * time.Hour)
	testwait.For(t, "the expiry to be recorded", func() bool {
		return len(searchTrail(t, admin, &pdpv1.QueryAuditRequest{Kind: pdpv1.AuditKind_AUDIT_KIND_APPROVAL})) == 2
	})
	// The first archive leaves an indexed span in the store, and the second moves one to a file.
	for _, before := range []time.Duration{-24 * time.Hour, time.Second} {
		_, err := admin.Audit.ArchiveAudit(t.Context(), &pdpv1.ArchiveAuditRequest{Before: timestamppb.New(d.clock.Now().Add(before))})
		check(t, err)
	}

	for _, state := range []string{"pending", "approved", "used", "rejected", "cancelled"} {
		s.Approvals[state] = agent.Ask(orderOf(t, state, "")).GetApproval().GetToken()
	}
	dana.Approve(s.Approvals["approved"])
	dana.Approve(s.Approvals["used"])
	wantDecision(t, agent.Ask(orderOf(t, "used", s.Approvals["used"])), "granted")
	_, err := dana.Approvals.ResolveApproval(t.Context(), &pdpv1.ResolveApprovalRequest{Token: s.Approvals["rejected"], Verdict: pdpv1.Verdict_VERDICT_REJECT})
	check(t, err)
	_, err = agent.Approvals.CancelApproval(t.Context(), &pdpv1.CancelApprovalRequest{Token: s.Approvals["cancelled"]})
	check(t, err)
	s.Quote = agent.Ask(quoteOf(t, "first")).GetId()
	revokeAt(t, r, &pdpv1.RevokeRequest{Subject: "mallory", Reason: "left"})
	_, err = admin.Audit.ArchiveAudit(t.Context(), &pdpv1.ArchiveAuditRequest{Before: timestamppb.New(d.clock.Now().Add(-24 * time.Hour))})
	check(t, err)

	testwait.For(t, "the upstream's card", func() bool { return agent.Get("/readyz").Status == http.StatusOK })
	var sent struct {
		Result struct{ Task struct{ ID string } }
	}
	answer := d.a2a(r, "SendMessage", `{"message": {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "two crates"}],
		"metadata": {"skillId": "shop_buy"}}, "configuration": {"taskPushNotificationConfig": {"url": "`+d.outside+`/push"}}}`)
	if json.Unmarshal([]byte(answer), &sent) != nil || sent.Result.Task.ID == "" {
		t.Fatal(answer)
	}
	s.Task = sent.Result.Task.ID
	for _, record := range searchTrail(t, admin, &pdpv1.QueryAuditRequest{Permission: "order.hand_over", Kind: pdpv1.AuditKind_AUDIT_KIND_APPROVAL}) {
		s.Awaited = record.GetApprovalToken()
	}
	return s
}

func (d *depot) a2a(r *apptest.Replica, method, params string) string {
	token := d.issuer.Mint(tokentest.Claims{
		"aud": "https://gateway.example.com", "sub": "ana", "client_id": "buyer", "tenant": "acme", "roles": []string{"member"}, "scope": "order:hand_over",
	})
	return r.Client("", apptest.JSON).Post("/a2a", `{"jsonrpc": "2.0", "id": 1, "method": "`+method+`", "params": `+params+`}`,
		"Authorization", "Bearer "+token, "A2A-Version", "1.0").Body
}

func (d *depot) awaitTask(r *apptest.Replica, id, state string) (task string) {
	d.t.Helper()
	testwait.For(d.t, "the task to be "+state, func() bool {
		task = d.a2a(r, "GetTask", `{"id": "`+id+`"}`)
		return strings.Contains(task, `"state":"TASK_STATE_`+state)
	})
	return task
}

// wantStock checks all that no restore changes, and that each approval's state is its name unless changed says otherwise.
func (d *depot) wantStock(r *apptest.Replica, s stock, changed map[string]string) (records []*pdpv1.AuditRecord, warnings string) {
	t := d.t
	t.Helper()
	agent, admin := r.Client(apptest.Agent, apptest.JSON), r.Client(apptest.Admin, apptest.JSON)
	if retry := agent.Ask(quoteOf(t, "first")); retry.GetId() != s.Quote {
		t.Errorf("a retry did not find its receipt: %v", retry)
	}
	wantRemaining(t, agent.Ask(quoteOf(t, "second")), 8)
	_, err := agent.Decisions.ReportOutcome(t.Context(), &pdpv1.ReportOutcomeRequest{DecisionId: s.Quote, Costs: map[string]float64{"quotes": 3}})
	check(t, err)
	budgets, err := admin.Admin.ListBudgets(t.Context(), &pdpv1.ListBudgetsRequest{})
	if got := budgets.GetBudgets(); err != nil || len(got) != 1 || got[0].GetUsed() != 4 {
		t.Errorf("want one counter at 4, got %v, %v", got, err)
	}
	revoked := quoteOf(t, "")
	revoked.Subject.Id = "mallory"
	wantDecision(t, agent.Ask(revoked), "revoked")

	listed, err := admin.Approvals.ListApprovals(t.Context(), &pdpv1.ListApprovalsRequest{})
	if err != nil || len(listed.GetApprovals()) != 7 || len(s.Approvals) != 6 {
		t.Errorf("want an approval in each of 6 states and the task's, got %v, %v", listed, err)
	}
	for item, token := range s.Approvals {
		want := cmp.Or(changed[item], item)
		res, err := r.Client("dana", apptest.JSON).Approvals.GetApproval(t.Context(), &pdpv1.GetApprovalRequest{Token: token})
		if a := res.GetApproval(); err != nil || a.GetState().String() != "APPROVAL_STATE_"+strings.ToUpper(want) || a.GetArguments().AsMap()["item"] != item {
			t.Errorf("want the approval of %q to be %s, got %v, %v", item, want, a, err)
		}
	}
	// The first is in the archive, and the second in a span of the store.
	for _, item := range []string{"expired", "used"} {
		if found := searchTrail(t, admin, &pdpv1.QueryAuditRequest{ApprovalToken: s.Approvals[item]}); len(found) < 3 {
			t.Errorf("the trail has only this of the %s approval: %v", item, found)
		}
	}
	return verifiedTrail(t, r)
}

// pdpCommand runs the binary, with the replica's address and a key if there is a replica.
func pdpCommand(t *testing.T, r *apptest.Replica, key string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), apptest.Binary(t), args...)
	if r != nil {
		cmd.Env = append(os.Environ(), "PDP_URL="+r.URL, "PDP_KEY="+r.Key(key))
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func wantCommand(t *testing.T, r *apptest.Replica, args ...string) string {
	t.Helper()
	out, err := pdpCommand(t, r, apptest.Admin, args...)
	if err != nil {
		t.Fatalf("pdp %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return out
}

func wantRefusal(t *testing.T, text string, r *apptest.Replica, key string, args ...string) {
	t.Helper()
	if out, err := pdpCommand(t, r, key, args...); err == nil || !strings.Contains(out, text) {
		t.Errorf("pdp %s: want a refusal that says %q, got %v: %s", strings.Join(args, " "), text, err, out)
	}
}
