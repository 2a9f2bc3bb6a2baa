package authorize_test

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/admin"
	"github.com/agentpdp/agentpdp/internal/approvalrpc"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/authorize"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/longcall"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

// bank is a policy that allows everything, and that each test adds rules to.
const bank = `
version: 1
context: {schema: {type: object, properties: {network: {type: string}}}}
resources:
  bill:
    schema:
      type: object
      properties:
        id: {type: string}
        owner: {type: string}
        total: {type: number}
        iban: {type: string, x-sensitive: true}
        views: {type: integer, x-volatile: true}
    actions:
      pay: &takes {arguments: {type: object, properties: {amount: {type: number}, pin: {type: string, x-sensitive: true}}}}
      void: *takes
  chart:
    schema: {type: object, x-sensitive: true, properties: {id: {type: string}}}
    actions: {read: {}}
roles: {manager: {}, director: {inherits: [manager]}, lawyer: {}}
subjects:
  lee: {tenant: acme, roles: [lawyer]}
actors:
  "*": {standing: ["*"]}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
  - {id: cafe, effect: deny, permissions: ["*"], when: 'context.?network.orValue("") == "cafe"'}
`

// usual is the request that each test changes parts of.
const usual = `subject: {id: ana, tenant: acme}, actor: {id: bot}, permission: bill.pay, data: {id: b1, owner: ana, total: 10}`

const (
	managers = `id: managers, effect: require_approval, permissions: ["*"], approvers: {roles: [manager]}`
	twice    = `id: twice, effect: limit, permissions: ["*"], max: 2, window: 1h`

	pending  = "approval_required pending"
	approved = "approval_required approved"
	granted  = "granted"
)

func key(name string, can ...identity.Capability) *identity.Caller {
	return &identity.Caller{Key: name, Can: can}
}

func person(id, tenant string, roles ...string) *identity.Caller {
	return &identity.Caller{Key: id + "@" + tenant, Tenants: []string{tenant}, Person: &identity.Person{ID: id, Tenant: tenant, Roles: roles}}
}

var (
	guard   = key("guard", identity.Decide, identity.Assert)
	auditor = key("auditor", identity.Audit)
	ana     = person("ana", "acme")
	moe     = person("moe", "acme", "manager")
	mia     = person("mia", "acme", "director")
)

// tap records what is written to a store, and can make it seem away.
type tap struct {
	store.Store
	// away fails commits, and deaf fails them after they have been applied.
	away, deaf atomic.Bool
	gets       atomic.Int64
	// failover is a commit whose records and charges are taken back just before the next that only confirms.
	failover atomic.Pointer[store.Tx]
	// stall, if it is set before the first call, runs before each commit that charges.
	stall func()

	mu      sync.Mutex
	written []store.Tx
}

func (s *tap) Get(ctx context.Context, space store.Space, keys ...string) ([]store.Record, error) {
	defer s.gets.Add(1)
	return s.Store.Get(ctx, space, keys...)
}

func (s *tap) Commit(ctx context.Context, space store.Space, tx store.Tx) (store.Result, error) {
	if s.away.Load() {
		return store.Result{}, store.ErrUnavailable
	}
	if last := s.failover.Load(); last != nil && len(tx.Puts) == 0 {
		s.failover.Store(nil)
		var undo store.Tx
		for _, put := range last.Puts {
			undo.Deletes = append(undo.Deletes, put.Key)
		}
		for _, add := range last.Adds {
			add.Delta = -add.Delta
			undo.Adds = append(undo.Adds, add)
		}
		if _, err := s.Store.Commit(ctx, space, undo); err != nil {
			return store.Result{}, err
		}
	}
	if s.stall != nil && len(tx.Adds) > 0 {
		s.stall()
	}
	s.mu.Lock()
	s.written = append(s.written, tx)
	s.mu.Unlock()
	result, err := s.Store.Commit(ctx, space, tx)
	if s.deaf.Load() {
		return store.Result{}, store.ErrUnavailable
	}
	return result, err
}

func (s *tap) commits() []store.Tx {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.written
}

// world is one service on one store, with a clock that moves only when told to.
type world struct {
	*testing.T
	service   *authorize.Service
	admin     *admin.Service
	approvals *approvalrpc.Service
	store     *tap
	elapsed   *atomic.Int64
	caller    *identity.Caller
}

var start = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func newWorld(t *testing.T, s store.Store, rules ...string) *world {
	w := &world{T: t, store: &tap{Store: s}, elapsed: &atomic.Int64{}, caller: guard}
	now := func() time.Time { return start.Add(time.Duration(w.elapsed.Load())) }
	secrets := secret.NewRing(secret.Secret{})
	trail, err := audit.Open(audit.Config{
		JournalDir: t.TempDir(), Store: s, Secrets: secrets, Now: now, Log: slog.New(slog.DiscardHandler),
	})
	same(w, "opening the trail", err, nil)
	t.Cleanup(func() { same(w, "closing the trail", trail.Close(context.Background()), nil) })
	w.service, err = authorize.New(t.Context(), authorize.Config{
		Store: w.store, Secrets: secrets, PublicURL: "https://pdp.example", Log: slog.New(slog.DiscardHandler),
		Now: now, Audit: trail,
	}, decidetest.ParsePolicy(t, withRules(rules)))
	same(w, "starting the service", err, nil)
	longCalls := longcall.New(w.service.Renew)
	w.approvals = approvalrpc.New(approvalrpc.Config{Decisions: w.service, LongCalls: longCalls, Audit: trail, Secrets: secrets})
	w.admin = admin.New(admin.Config{Decisions: w.service, LongCalls: longCalls, Store: w.store, Audit: trail, Secrets: secrets, Now: now})
	return w
}

func withRules(rules []string) string {
	text := bank
	for _, rule := range rules {
		text += "  - {" + rule + "}\n"
	}
	return text
}

// each runs a test on both stores.
func each(t *testing.T, test func(*world), rules ...string) {
	storetest.Each(t, func(t *testing.T, s, _ store.Store) { test(newWorld(t, s, rules...)) })
}

// run starts the service's background work, and returns what stops it.
func (w *world) run() (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() { w.service.Run(ctx) })
	w.Cleanup(running.Wait)
	return cancel
}

func (w *world) reload(rules ...string) {
	same(w, "setting the policy", w.service.SetPolicy(decidetest.ParsePolicy(w, withRules(rules))), nil)
}

func (w *world) pass(d time.Duration) { w.elapsed.Add(int64(d)) }

func (w *world) as(caller *identity.Caller) *world {
	other := *w
	other.caller = caller
	return &other
}

// configure makes a caller's key the service's only one, for a call that looks its key up again.
func (w *world) configure(c *identity.Caller) *identity.Caller {
	keys := identity.NewKeys([]identity.Key{{Name: c.Key, SHA256: sha256.Sum256([]byte(c.Key)), Can: c.Can, Tenants: c.Tenants, Person: c.Person}})
	w.service.SetCredentials(authorize.Credentials{Keys: keys})
	return keys.Lookup(c.Key)
}

func (w *world) try(changes ...string) (*pdpv1.Decision, error) {
	res, err := w.service.Decide(w.Context(), w.caller, decidetest.ParseRequest(w, append([]string{usual}, changes...)...))
	return res.GetDecision(), err
}

// expect decides the usual request with some changes, and checks the answer.
func (w *world) expect(want string, changes ...string) *pdpv1.Decision {
	w.Helper()
	d, err := w.try(changes...)
	if got := answer(d); err != nil || got != want {
		w.Fatalf("%q: got %q (%v), want %q", changes, got, err, want)
	}
	return d
}

func answer(d *pdpv1.Decision) string {
	switch d.GetOutcome() {
	case pdpv1.Outcome_OUTCOME_GRANTED:
		return granted
	case pdpv1.Outcome_OUTCOME_APPROVAL_REQUIRED:
		return "approval_required " + state(d.GetApproval())
	default:
		return decidetest.Findings(d.GetReasons())
	}
}

func state(a *pdpv1.Approval) string {
	return strings.ToLower(strings.TrimPrefix(a.GetState().String(), "APPROVAL_STATE_"))
}

// open returns the token of a pending approval.
func (w *world) open(changes ...string) string {
	w.Helper()
	return w.expect(pending, changes...).GetApproval().GetToken()
}

func with(token string) string { return "approvalToken: " + token }

// result is an approval's state, or the kind of fault that came instead.
func result(a *pdpv1.Approval, err error) string {
	switch {
	case err == nil:
		return state(a)
	case fault.KindOf(err) == fault.NotFound:
		return "not found"
	case fault.KindOf(err) == fault.PermissionDenied:
		return "forbidden"
	case fault.KindOf(err) == fault.FailedPrecondition:
		return "too late"
	}
	return err.Error()
}

func (w *world) check(want string, by *identity.Caller, a *pdpv1.Approval, err error) *pdpv1.Approval {
	w.Helper()
	if got := result(a, err); got != want {
		w.Fatalf("%s: got %q, want %q", by.Key, got, want)
	}
	return a
}

func (w *world) resolve(want string, by *identity.Caller, token string, verdict pdpv1.Verdict) *pdpv1.Approval {
	w.Helper()
	res, err := w.approvals.ResolveApproval(w.Context(), by, &pdpv1.ResolveApprovalRequest{Token: token, Verdict: verdict})
	return w.check(want, by, res.GetApproval(), err)
}

func (w *world) approve(want string, by *identity.Caller, token string) *pdpv1.Approval {
	w.Helper()
	return w.resolve(want, by, token, pdpv1.Verdict_VERDICT_APPROVE)
}

func (w *world) reject(want string, by *identity.Caller, token string) {
	w.Helper()
	w.resolve(want, by, token, pdpv1.Verdict_VERDICT_REJECT)
}

func (w *world) cancel(want string, by *identity.Caller, token string) *pdpv1.Approval {
	w.Helper()
	res, err := w.approvals.CancelApproval(w.Context(), by, &pdpv1.CancelApprovalRequest{Token: token})
	return w.check(want, by, res.GetApproval(), err)
}

func (w *world) get(want string, by *identity.Caller, token string) *pdpv1.Approval {
	w.Helper()
	res, err := w.approvals.GetApproval(w.Context(), w.configure(by), &pdpv1.GetApprovalRequest{Token: token})
	return w.check(want, by, res.GetApproval(), err)
}

// ready returns the token of an approval that a manager has given.
func (w *world) ready(changes ...string) string {
	w.Helper()
	token := w.open(changes...)
	w.approve("approved", moe, token)
	return token
}

func same[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
