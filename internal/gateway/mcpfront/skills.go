package mcpfront

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream"
	"github.com/agentpdp/agentpdp/internal/guards/a2awire"
	"github.com/agentpdp/agentpdp/internal/quota"
)

const skillSchema = `{"type": "object", "required": ["message"], "additionalProperties": false, "properties": {
	"message": {"type": "string", "description": "What to ask of the agent."},
	"data": {"type": "object", "description": "Structured arguments, if the skill takes any."},
	"taskId": {"type": "string", "description": "Only to answer a task that asked for input: the taskId that it gave."}}}`

// cancelGrace bounds cancelling the task of a call whose caller no longer waits.
const cancelGrace = 8 * time.Second

// describeSkill returns an A2A skill as a tool.
func describeSkill(skill *upstream.Skill) jsontext.Value {
	return mcpwire.JSON(map[string]any{
		"name": skill.ID, "title": skill.Card.Name, "description": cmp.Or(skill.Card.Description, skill.Card.Name), "inputSchema": jsontext.Value(skillSchema),
	})
}

// callSkill sends a call to an A2A agent as a message, and answers with its task.
func (r *request) callSkill(skill *upstream.Skill) {
	message, err := messageFor(skill, json.RawMessage(r.params.Get("arguments")))
	if err != nil {
		r.refuse(pdp.NewRefusal(http.StatusBadRequest, err.Error()))
		return
	}
	core := r.front.edge.Gateway
	stopKeepingAlive := r.reply.keepAliveMeanwhile()
	task, refusal, err := core.Call(quota.WithPlace(r.ctx, r.place), r.token, &a2a.SendMessageRequest{Message: message})
	stopKeepingAlive()
	if !r.continueUnlessRefused(refusal, err) {
		return
	}
	if r.ctx.Err() != nil && !task.Status.State.Terminal() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), cancelGrace)
		defer cancel()
		// A task that cannot be cancelled is reported as it stands.
		if cancelled, err := core.Cancel(grace, r.token, task.ID); err == nil {
			task = cancelled
		}
	}
	r.succeedWith(resultOf(task))
}

// succeedWith answers with a result that the gateway has made.
func (r *request) succeedWith(result *mcp.CallToolResult) {
	text, err := json.Marshal(result)
	if err != nil {
		r.fail(mcpwire.Errorf(mcpwire.CodeInternalError, "the result has no form in JSON"))
		return
	}
	object, _ := mcpwire.ParseObject(text)
	r.succeed(object)
}

// messageFor returns a call as a message. Its error is fit for the caller.
func messageFor(skill *upstream.Skill, raw json.RawMessage) (*a2a.Message, error) {
	object, err := pdp.Arguments(raw)
	if err != nil {
		return nil, err
	}
	arguments, message := object.AsMap(), a2a.NewMessage(a2a.MessageRoleUser)
	message.Metadata = map[string]any{a2awire.SkillKeys()[0]: skill.ID}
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
