package tasks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/store"
)

const (
	// allIndex, and those of each tenant and owner, hold tasks by the time of their latest status.
	allIndex    = "tasks"
	tenantIndex = "tasks-of-tenant"
	ownerIndex  = "tasks-of"
	openIndex   = "open-tasks-of"
	// dueIndex holds them by when they may be too old.
	dueIndex = "tasks-due"
)

// ListPosition returns the task's entry in the list indexes. It holds every field that a Query filters by.
func (t *Task) ListPosition() string {
	return store.Name(store.Stamp(t.Updated), string(t.ID), string(t.State), t.Context)
}

// indexEntries returns the task's entries in all indexes.
func (t *Task) indexEntries() []store.Member {
	if t == nil {
		return nil
	}
	entry := t.ListPosition()
	members := []store.Member{
		{Index: allIndex, Value: entry}, {Index: store.Name(tenantIndex, t.Owner.Tenant), Value: entry}, {Index: t.Owner.name(ownerIndex), Value: entry},
		{Index: dueIndex, Value: store.Stamp(t.dueAt()) + string(t.ID)},
	}
	if !t.State.Terminal() {
		members = append(members, store.Member{Index: t.Owner.name(openIndex), Value: string(t.ID)})
	}
	if t.Runner != "" {
		members = append(members, store.Member{Index: runningIndex(t.Runner), Value: string(t.ID)})
	}
	return members
}

// dueAt returns when the task expires, rounded up to the hour so that each event does not rewrite dueIndex.
func (t *Task) dueAt() time.Time { return t.Active.Truncate(time.Hour).Add(time.Hour + KeptFor) }

// Query selects tasks. Each field that is set must match.
type Query struct {
	// Owner, if set, selects one caller's tasks. Otherwise Tenants selects those of some tenants, or of all if it is nil.
	Owner   *Owner
	Tenants []string
	Context string
	State   a2a.TaskState
	// Since is the earliest time of the latest status.
	Since time.Time
	// Size must be positive. Before is the previous page's Next.
	Size   int
	Before string
}

// Page is some tasks, the latest to change status first.
type Page struct {
	Tasks []*Task
	// Next is empty on the last page.
	Next string
	// Total counts the tasks on all pages, but only for an Owner, and among the latest maxScanned.
	Total int
}

const (
	scanBatch = 1000
	// maxScanned bounds a search. A page that reaches it ends early.
	maxScanned = 100 * scanBatch
)

// List returns a page of tasks.
func (l *Ledger) List(ctx context.Context, q Query) (page Page, err error) {
	var ids []a2a.TaskID
	page.Next, err = l.search(ctx, q, q.Before, func(id a2a.TaskID) bool {
		if len(ids) >= q.Size {
			return false
		}
		ids = append(ids, id)
		return true
	})
	if err == nil && q.Owner != nil {
		_, err = l.search(ctx, q, "", func(a2a.TaskID) bool { page.Total++; return true })
	}
	if err != nil {
		return Page{}, err
	}
	heads, err := l.Get(ctx, ids...)
	page.Tasks = slices.DeleteFunc(heads, func(t *Task) bool { return t == nil })
	return page, err
}

// search calls take for each match older than before, until take returns false. It returns the position from which to resume,
// or "" if no entry is left.
func (l *Ledger) search(ctx context.Context, q Query, before string, take func(a2a.TaskID) bool) (string, error) {
	for range maxScanned / scanBatch {
		places, err := l.scan(ctx, q, before)
		for _, place := range places {
			if id, matches := q.read(place); matches && !take(id) {
				return before, nil
			}
			before = place
		}
		if len(places) < scanBatch {
			return "", err
		}
	}
	return before, nil
}

func (l *Ledger) scan(ctx context.Context, q Query, before string) ([]string, error) {
	var ranges []store.Range
	add := func(index string) {
		ranges = append(ranges, store.Range{Index: index, After: store.Stamp(q.Since), Before: before, Reverse: true, Limit: scanBatch})
	}
	switch {
	case q.Owner != nil:
		add(q.Owner.name(ownerIndex))
	case q.Tenants == nil:
		add(allIndex)
	default:
		for _, tenant := range q.Tenants {
			add(store.Name(tenantIndex, tenant))
		}
	}
	lists, err := l.Store.Members(ctx, Space, ranges...)
	if err != nil {
		return nil, fmt.Errorf("list tasks: %w", err)
	}
	entries := slices.Concat(lists...)
	slices.SortFunc(entries, func(a, b string) int { return strings.Compare(b, a) })
	return entries[:min(len(entries), scanBatch)], nil
}

func (q *Query) read(entry string) (id a2a.TaskID, matches bool) {
	_, parts := store.Parts(entry)
	if len(parts) != 3 {
		return "", false
	}
	return a2a.TaskID(parts[0]), (q.State == "" || string(q.State) == parts[1]) && (q.Context == "" || store.Clip(q.Context) == parts[2])
}

// Due returns some of the tasks to which nothing has happened for KeptFor.
func (l *Ledger) Due(ctx context.Context) ([]*Task, error) {
	now := l.Now()
	after, _ := l.swept.Load().(string)
	idOf := func(member string) string { _, id := store.Unstamp(member); return id }
	due, after, err := l.find(ctx, store.Range{Index: dueIndex, After: after, Before: store.Stamp(now)}, idOf, func(t *Task) bool { return !t.dueAt().After(now) })
	l.swept.Store(after)
	return due, err
}

// Delete removes a task that has ended. The head is removed last, so that a deletion cut short by a crash is tried again.
func (l *Ledger) Delete(ctx context.Context, t *Task) error {
	for done := 0; done < t.Batches; done += scanBatch {
		var tx store.Tx
		for n := done + 1; n <= min(done+scanBatch, t.Batches); n++ {
			tx.Deletes = append(tx.Deletes, batchKey(t.ID, n))
		}
		if done+scanBatch >= t.Batches {
			tx.Checks = []store.Check{{Key: batchKey(t.ID, t.Batches+1)}}
			tx.Deletes, tx.Removes = append(tx.Deletes, headKey(t.ID)), t.indexEntries()
		}
		if _, err := l.Store.Commit(ctx, Space, tx); err != nil {
			return fmt.Errorf("delete a task: %w", err)
		}
	}
	return nil
}
