package gateway

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/fault"
	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/secret"
	"github.com/agentpdp/agentpdp/internal/store"
)

// Get returns a task of the caller's.
func (g *Gateway) Get(ctx context.Context, token *identity.Token, req *a2a.GetTaskRequest) (*a2a.Task, error) {
	if err := checkHistory(req.HistoryLength); err != nil {
		return nil, err
	}
	t, err := g.loadOwnTask(ctx, token, req.ID)
	if err != nil {
		return nil, err
	}
	return g.loadFullTask(ctx, t, req.HistoryLength)
}

func (g *Gateway) loadFullTask(ctx context.Context, t *tasks.Task, history *int) (*a2a.Task, error) {
	view, err := g.ledger.Load(ctx, t)
	if err != nil {
		return nil, err
	}
	return view.Snapshot(history), nil
}

const (
	defaultPageSize = 50
	maxPageSize     = 100
	// maxPageBytes ends a page of large tasks early.
	maxPageBytes = 16 << 20
)

// List returns a page of the caller's tasks.
func (g *Gateway) List(ctx context.Context, token *identity.Token, req *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	before, valid := decodePageToken(req.PageToken)
	switch {
	case !valid:
		return nil, invalid("pageToken is not one that ListTasks gave")
	case req.PageSize < 0 || req.PageSize > maxPageSize:
		return nil, invalid("pageSize must be from 1 to %d", maxPageSize)
	}
	if err := checkHistory(req.HistoryLength); err != nil {
		return nil, err
	}
	q := tasks.Query{
		Owner: new(tasks.OwnerOf(token)), Context: req.ContextID, State: req.Status, Size: cmp.Or(req.PageSize, defaultPageSize), Before: before,
	}
	if req.StatusTimestampAfter != nil {
		q.Since = *req.StatusTimestampAfter
	}
	page, err := g.ledger.List(ctx, q)
	if err != nil {
		return nil, err
	}
	res := &a2a.ListTasksResponse{Tasks: []*a2a.Task{}, TotalSize: page.Total, PageSize: q.Size}
	size := 0
	for i, t := range page.Tasks {
		size += t.Bytes
		if i > 0 && size > maxPageBytes {
			page.Next = page.Tasks[i-1].ListPosition()
			break
		}
		task, err := g.loadFullTask(ctx, t, req.HistoryLength)
		if errors.Is(err, a2a.ErrTaskNotFound) || errors.Is(err, secret.ErrSealed) {
			continue // The task is being deleted, or its events are encrypted with a secret that has been dropped.
		} else if err != nil {
			return nil, err
		}
		if !req.IncludeArtifacts {
			task.Artifacts = nil
		}
		res.Tasks = append(res.Tasks, task)
	}
	res.NextPageToken = base64.RawURLEncoding.EncodeToString([]byte(page.Next))
	return res, nil
}

func decodePageToken(pageToken string) (place string, valid bool) {
	decoded, err := base64.RawURLEncoding.DecodeString(pageToken)
	_, parts := store.Parts(string(decoded))
	return string(decoded), pageToken == "" || err == nil && len(parts) == 3 && len(decoded) <= store.MaxName
}

func requireOperator(caller *identity.Caller) error {
	if caller.Has(identity.Audit) {
		return nil
	}
	return caller.Require(identity.Admin)
}

// ListForOperator returns the heads of a page of tasks in an operator's tenants, and the token of the next page. Operators must
// be shown nothing of a head's Held, Push or Claims.
func (g *Gateway) ListForOperator(ctx context.Context, caller *identity.Caller, state a2a.TaskState, size int, pageToken string) ([]*tasks.Task, string, error) {
	if err := requireOperator(caller); err != nil {
		return nil, "", err
	}
	before, valid := decodePageToken(pageToken)
	if !valid {
		return nil, "", fault.InvalidArgument.Errorf("page_token is not one that ListTasks gave")
	}
	page, err := g.ledger.List(ctx, tasks.Query{Tenants: caller.Tenants, State: state, Size: cmp.Or(size, defaultPageSize), Before: before})
	return page.Tasks, base64.RawURLEncoding.EncodeToString([]byte(page.Next)), err
}

// Head returns the head of one task for an operator, under the same rules as ListForOperator.
func (g *Gateway) Head(ctx context.Context, caller *identity.Caller, id a2a.TaskID) (*tasks.Task, error) {
	if err := requireOperator(caller); err != nil {
		return nil, err
	}
	t, err := g.ledger.GetOne(ctx, id)
	if err == nil && (t == nil || !caller.Reaches(t.Owner.Tenant)) {
		return nil, fault.NotFound.Errorf("there is no task with this id that you may see")
	}
	return t, err
}
