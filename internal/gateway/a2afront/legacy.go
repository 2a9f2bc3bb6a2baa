package a2afront

import (
	"encoding/json"
	"errors"
	"net/http"

	legacy "github.com/a2aproject/a2a-go/a2a"
	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
	"github.com/agentpdp/agentpdp/internal/identity"
)

// serveLegacyList answers tasks/list, for which A2A 0.3 defines no JSON-RPC form. It uses the form of 1.0, with 0.3's states
// and tasks.
func (f *Front) serveLegacyList(w http.ResponseWriter, r *http.Request, token *identity.Token, rpc httpwire.RPC) {
	var params struct {
		a2a.ListTasksRequest
		Status legacy.TaskState `json:"status"`
	}
	if rpc.Params != nil && json.Unmarshal(rpc.Params, &params) != nil {
		writeError(w, rpc, codeInvalidParams, "invalid params: tasks/list takes those of ListTasks, with a status such as input-required")
		return
	}
	req := params.ListTasksRequest
	req.Status = a2av0.ToV1TaskState(params.Status)
	page, err := f.edge.Gateway.List(r.Context(), token, &req)
	if errors.Is(err, a2a.ErrInvalidParams) {
		writeError(w, rpc, codeInvalidParams, err.Error())
		return
	}
	var result []byte
	if err == nil {
		result, err = json.Marshal(map[string]any{
			"tasks": a2av0.FromV1ListTasksResponse(page).Tasks, "totalSize": page.TotalSize, "pageSize": page.PageSize, "nextPageToken": page.NextPageToken,
		})
	}
	if err != nil {
		httpwire.WriteRefusal(w, f.edge.Refusal(r.Context(), err), "")
		return
	}
	httpwire.WriteResult(w, rpc, result)
}
