package tasks_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
	"github.com/agentpdp/agentpdp/internal/store/storetest"
)

func newLedger(s store.Store) *tasks.Ledger {
	return tasks.New(tasks.Config{Store: s, Secrets: secret.NewRing(secret.Secret{}), Now: time.Now})
}

// newTask returns the change that creates a working task for a subject's message.
func newTask(subject, message string) *tasks.Change {
	token := &identity.Token{Subject: &pdpv1.Subject{Id: subject}}
	t := &tasks.Task{ID: a2a.NewTaskID(), Owner: tasks.OwnerOf(token), Claims: tasks.Claims{Token: token}}
	return &tasks.Change{After: t, Message: message, Events: []a2a.Event{a2a.NewStatusUpdateEvent(t, a2a.TaskStateWorking, nil)}}
}

func moveTo(t *tasks.Task, state a2a.TaskState) *tasks.Change {
	return &tasks.Change{Before: t, After: new(*t), Events: []a2a.Event{a2a.NewStatusUpdateEvent(t, state, nil)}}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// must returns a result whose error has to be nil.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOnlyOneOfTwoChangesToAHeadIsApplied(t *testing.T) {
	storetest.Each(t, func(t *testing.T, a, b store.Store) {
		ctx, here, there, c := t.Context(), newLedger(a), newLedger(b), newTask("ann", "m1")
		is(t, here.Commit(ctx, c), nil)
		read := must(there.GetOne(ctx, c.After.ID))
		is(t, here.Commit(ctx, moveTo(c.After, a2a.TaskStateCompleted)), nil)
		is(t, there.Commit(ctx, moveTo(read, a2a.TaskStateCanceled)), store.ErrConflict)
		same(t, must(there.Confirmed(ctx, read.ID)).State, a2a.TaskStateCompleted)
		for events, err := range there.Follow(ctx, read) {
			is(t, err, nil)
			same(t, len(events), 1) // Only what came after the head is yielded.
			break
		}
	})
}

func TestEachOwnersMessageIsAcceptedOnceUntilItIsReleased(t *testing.T) {
	ctx, l, c := t.Context(), newLedger(storetest.Embedded(t)), newTask("ann", "m1")
	is(t, l.Commit(ctx, c), nil)
	is(t, l.Commit(ctx, newTask("ann", "m1")), store.ErrConflict)
	is(t, l.Commit(ctx, newTask("bob", "m1")), nil)
	same(t, must(l.TaskOfMessage(ctx, c.After.Owner, "m1")), c.After.ID)
	same(t, must(l.List(ctx, tasks.Query{Owner: &c.After.Owner, Size: 10})).Total, 1)

	undo := moveTo(c.After, a2a.TaskStateFailed)
	undo.Released = "m1"
	is(t, l.Commit(ctx, undo), nil)
	is(t, l.Commit(ctx, newTask("ann", "m1")), nil)
}

// unconfirming reports every commit as unavailable, and applies it only if applies is set.
type unconfirming struct {
	store.Store
	applies bool
}

func (s unconfirming) Commit(ctx context.Context, space store.Space, tx store.Tx) (_ store.Result, err error) {
	if s.applies {
		_, err = s.Store.Commit(ctx, space, tx)
	}
	return store.Result{}, errors.Join(err, store.ErrUnavailable)
}

func TestAnUnconfirmedChangeIsResolvedForGood(t *testing.T) {
	for applied, retried := range map[bool]error{true: nil, false: store.ErrConflict} {
		ctx, s, c := t.Context(), storetest.Embedded(t), newTask("ann", "m1")
		is(t, newLedger(unconfirming{s, applied}).Commit(ctx, c), store.ErrUnavailable)
		same(t, must(newLedger(s).ResolveUnconfirmed(ctx, c)) != nil, applied)
		is(t, newLedger(s).Commit(ctx, c), retried)
	}
}

func TestATaskIsOrphanedWhenItsRunnerResigns(t *testing.T) {
	ctx, l, c := t.Context(), newLedger(storetest.Embedded(t)), newTask("ann", "m1")
	c.After.Phase, c.After.Runner = tasks.Following, "replica"
	is(t, l.Renew(ctx, "replica"), nil)
	is(t, l.Commit(ctx, c), nil)
	same(t, len(must(l.Orphans(ctx))), 0)
	is(t, l.Resign(ctx, "replica"), nil)
	same(t, len(must(l.Orphans(ctx))), 1)
}

func TestAnOldTaskIsDueAndCanBeDeleted(t *testing.T) {
	ctx, l, c := t.Context(), newLedger(storetest.Embedded(t)), newTask("ann", "m1")
	is(t, l.Commit(ctx, c), nil)
	same(t, len(must(l.Due(ctx))), 0)
	l.Now = func() time.Time { return time.Now().Add(tasks.KeptFor + 2*time.Hour) }
	same(t, len(must(l.Due(ctx))), 1)
	is(t, l.Delete(ctx, c.After), nil)
	same(t, must(l.GetOne(ctx, c.After.ID)), nil)
	_, err := l.Load(ctx, c.After)
	is(t, err, a2a.ErrTaskNotFound)
}
