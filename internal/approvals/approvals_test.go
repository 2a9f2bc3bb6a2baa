package approvals

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/decide/decidetest"
	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

const twoApprovers = `
version: 1
resources:
  bill: {actions: {pay: {collection: true, arguments: {properties: {iban: {type: string, x-sensitive: true}}}}}}
rules:
  - {id: all, effect: allow, permissions: ["*"]}
  - {id: ask, effect: require_approval, permissions: [bill.pay], ttl: 1h, approvers: {subjects: [ana, ben, cy], quorum: 2}}
`

// fixture is a Service on a real store, with one pending approval that ana asked for.
type fixture struct {
	*testing.T
	service        *Service
	policy         *policy.Policy
	now            time.Time
	token, revoked string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, policy: decidetest.ParsePolicy(t, twoApprovers), now: time.Now()}
	f.service = New(Config{
		Store: storetest.Embedded(t), Secrets: secret.NewRing(secret.Secret{}), Now: func() time.Time { return f.now },
		Revoked: func(_, person string) bool { return person == f.revoked },
		Changed: func(context.Context, *Record, Change, *identity.Caller) error { return nil },
	})
	r, tx, err := f.service.Open(f.ask("XX1"), Lookup{}, f.now)
	f.must(errors.Join(err, f.commit(tx)))
	f.token = r.Token
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) commit(tx store.Tx) error {
	_, err := f.service.Store.Commit(f.Context(), store.State, tx)
	return err
}

func (f *fixture) ask(iban string) *EvaluatedRequest {
	req := decidetest.ForEngine(decidetest.ParseRequest(f, "subject: {id: ana}, permission: bill.pay, arguments: {iban: "+iban+"}"))
	return &EvaluatedRequest{Request: req, Result: new(decide.Evaluate(f.policy, req, f.now)), Key: "guard"}
}

func (f *fixture) viewer(person string) *Viewer {
	return NewViewer(f.policy, &identity.Caller{Person: &identity.Person{ID: person}})
}

func (f *fixture) resolve(person string, approves bool) error {
	_, err := f.service.Resolve(f.Context(), f.viewer(person), f.token, approves, "")
	return err
}

// want checks what a request gets for the token: the approval's state, or the reason for a denial.
func (f *fixture) want(iban, want string) *Record {
	f.Helper()
	found, err := f.service.Redeemable(f.Context(), f.ask(iban), f.token, f.now)
	f.must(err)
	got := stateName(found.State)
	if found.Denial != nil {
		got = decidetest.Findings(found.Denial)
	}
	if got != want {
		f.Fatalf("got %s, want %s", got, want)
	}
	return found.Record
}

func TestAnApprovalNeedsItsQuorumAndIsUsedOnce(t *testing.T) {
	f := newFixture(t)
	f.must(f.resolve("ben", true))
	for person, want := range map[string]fault.Kind{"ana": fault.PermissionDenied, "ben": fault.FailedPrecondition, "dee": fault.NotFound} {
		if err := f.resolve(person, true); fault.KindOf(err) != want {
			t.Errorf("%s: got %v, want %v", person, err, want)
		}
	}
	f.want("XX1", "pending")
	f.must(f.resolve("cy", true))
	f.want("XX2", "approval_mismatch")
	_, tx, err := f.service.Spend(f.want("XX1", "approved"), f.now)
	f.must(errors.Join(err, f.commit(tx)))
	if err := f.commit(tx); !errors.Is(err, store.ErrConflict) {
		t.Errorf("a second use got %v, want a conflict", err)
	}
	f.want("XX1", "approval_used")
}

func TestAnApprovedRequestStopsBeingRedeemable(t *testing.T) {
	for want, event := range map[string]func(*fixture){
		"pending":          func(f *fixture) { f.revoked = "ben" },
		"approval_expired": func(f *fixture) { f.now = f.now.Add(time.Hour) },
		"approval_mismatch": func(f *fixture) {
			f.policy = decidetest.ParsePolicy(f, strings.Replace(twoApprovers, "quorum: 2", "quorum: 3", 1))
		},
		"approval_cancelled": func(f *fixture) {
			_, err := f.service.Cancel(f.Context(), f.viewer("ana"), f.token)
			f.must(err)
		},
		"approval_unknown": func(f *fixture) {
			f.now = f.now.Add(time.Hour + retention)
			for range 2 { // The first sweep expires it, and the second deletes it.
				_, err := f.service.sweep(f.Context())
				f.must(err)
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			f.must(errors.Join(f.resolve("ben", true), f.resolve("cy", true)))
			event(f)
			f.want("XX1", want)
		})
	}
}

func TestARejectionAlsoDeniesTheRequestWithoutItsToken(t *testing.T) {
	f := newFixture(t)
	f.must(f.resolve("ben", false))
	f.want("XX1", "approval_rejected")
	found, err := f.service.Existing(t.Context(), f.ask("XX1"), f.now)
	if got := decidetest.Findings(found.Denial); err != nil || got != "approval_rejected" {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestOnlyApproversSeeSensitiveValues(t *testing.T) {
	f := newFixture(t)
	for person, want := range map[string]string{"ben": "XX1", "ana": "masked", "dee": ""} {
		page, err := f.service.List(t.Context(), f.viewer(person), &pdpv1.ListApprovalsRequest{})
		f.must(err)
		got := ""
		for _, a := range page.GetApprovals() {
			got, _, _ = strings.Cut(a.GetArguments().GetFields()["iban"].GetStringValue(), ":")
		}
		if got != want {
			t.Errorf("%s sees %q, want %q", person, got, want)
		}
	}
}
