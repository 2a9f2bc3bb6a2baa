package mcpfront

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/clients/go/pdpa2a"
	"github.com/agentpdp/agentpdp/clients/go/pdpmcp"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
)

const skillSchema = `{"type": "object", "required": ["message"], "additionalProperties": false, "properties": {
	"message": {"type": "string", "description": "What to ask of the agent."},
	"data": {"type": "object", "description": "Structured arguments, if the skill takes any."},
	"taskId": {"type": "string", "description": "Only to answer a task that asked for input: the taskId that it gave."}}}`

// cancelGrace bounds cancelling the task of a call whose caller no longer waits.
const cancelGrace = 8 * time.Second

func describe(skill *upstream.Skill) *mcp.Tool {
	if skill.Tool != nil {
		var tool mcp.Tool
		_ = json.Unmarshal(skill.Tool.Definition, &tool)
		tool.Name = skill.ID
		return &tool
	}
	return &mcp.Tool{
		Name: skill.ID, Title: skill.Card.Name, Description: cmp.Or(skill.Card.Description, skill.Card.Name), InputSchema: json.RawMessage(skillSchema),
	}
}

// call answers with an error only for a tool that there is not. A model can act on a result.
func (f *Front) call(in request, params *mcp.CallToolParamsRaw) (mcp.Result, error) {
	ctx := in.wanted
	skill, err := f.edge.Gateway.Skill(params.Name)
	if err != nil {
		return pdpmcp.RefusalResult(f.edge.Refusal(ctx, err)), nil
	}
	if skill == nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %.200q", params.Name)}
	}
	message, err := messageFor(skill, params.Arguments)
	if err != nil {
		return pdpmcp.RefusalResult(pdp.NewRefusal(http.StatusBadRequest, err.Error())), nil //nolint:nilerr // See above.
	}
	task, refusal, err := f.edge.Gateway.Call(ctx, in.token, &a2a.SendMessageRequest{Message: message})
	if err != nil {
		refusal = f.edge.Refusal(ctx, err)
	}
	if task == nil {
		return pdpmcp.RefusalResult(refusal), nil
	}
	if ctx.Err() != nil && !task.Status.State.Terminal() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelGrace)
		defer cancel()
		// One that cannot be cancelled is reported as it stands.
		if cancelled, err := f.edge.Gateway.Cancel(grace, in.token, task.ID); err == nil {
			task = cancelled
		}
	}
	return resultOf(skill, task), nil
}

// messageFor returns a call as a message. Its error is fit for the caller.
func messageFor(skill *upstream.Skill, raw json.RawMessage) (*a2a.Message, error) {
	object, err := pdp.Arguments(raw)
	if err != nil {
		return nil, err
	}
	arguments, message := object.AsMap(), a2a.NewMessage(a2a.MessageRoleUser)
	message.Metadata = map[string]any{pdpa2a.SkillKeys()[0]: skill.ID}
	if skill.Tool != nil {
		message.Parts = a2a.ContentParts{a2a.NewDataPart(arguments)}
		return message, nil
	}
	text, isText := arguments["message"].(string)
	data, isData := arguments["data"].(map[string]any)
	id, isID := arguments["taskId"].(string)
	mistaken := !isText || !isData && arguments["data"] != nil || !isID && arguments["taskId"] != nil
	for name := range arguments {
		mistaken = mistaken || name != "message" && name != "data" && name != "taskId"
	}
	if mistaken {
		return nil, errors.New("the tool takes message, a string, and optionally data, an object, and taskId, a string")
	}
	message.TaskID, message.Parts = a2a.TaskID(id), a2a.ContentParts{a2a.NewTextPart(text)}
	if isData {
		message.Parts = append(message.Parts, a2a.NewDataPart(data))
	}
	return message, nil
}
