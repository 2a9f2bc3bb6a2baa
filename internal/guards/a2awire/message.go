// Package a2awire reads and writes A2A messages and cards, for both the Go SDK's guard and the gateway.
package a2awire

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"google.golang.org/protobuf/types/known/structpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
)

// SkillKeys returns the keys of metadata under which a message or a request names its skill.
func SkillKeys() []string { return []string{"skillId", "kravn/skillId"} }

// SkillID returns the skill that req is for, or "" if nothing says. taskSkill is the skill of the task that req follows
// up, or empty. Ids that disagree are [a2a.ErrInvalidParams].
func SkillID(req *a2a.SendMessageRequest, taskSkill string) (string, error) {
	if req.Message == nil {
		return "", InvalidParams("the message is missing")
	}
	skill := taskSkill
	for _, metadata := range []map[string]any{req.Message.Metadata, req.Metadata} {
		for _, key := range SkillKeys() {
			value, given := metadata[key]
			switch id, _ := value.(string); {
			case !given:
			case id == "":
				return "", InvalidParams("metadata." + key + " must be the id of a skill")
			case skill != "" && id != skill:
				return "", InvalidParams("the skill ids disagree; a message and its task have one skill")
			default:
				skill = id
			}
		}
	}
	return skill, nil
}

// Arguments returns a message's one data part, or {} if it has none. Any error is [a2a.ErrInvalidParams].
func Arguments(message *a2a.Message) (*structpb.Struct, error) {
	if slices.Contains(message.Parts, nil) {
		return nil, InvalidParams("a part is null")
	}
	var found *a2a.Part
	for _, part := range message.Parts {
		if _, isData := part.Content.(a2a.Data); !isData {
			continue
		}
		if found != nil {
			return nil, InvalidParams("a message may have one data part, which holds its arguments")
		}
		found = part
	}
	if found == nil {
		return &structpb.Struct{}, nil
	}
	arguments, err := pdp.Arguments(found.Data())
	if err != nil {
		return nil, InvalidParams(err.Error())
	}
	return arguments, nil
}

// Call returns what approvers see of a request, and what an approval is bound to: the skill, the parts in the JSON form
// of A2A 1.0, and any metadata beyond the skill's id, since a skill may act on it. Any error is [a2a.ErrInvalidParams].
func Call(skill string, req *a2a.SendMessageRequest) (*structpb.Struct, error) {
	fields := map[string]any{"skill": skill, "parts": req.Message.Parts}
	for name, metadata := range map[string]map[string]any{"metadata": req.Message.Metadata, "requestMetadata": req.Metadata} {
		metadata = maps.Clone(metadata)
		for _, key := range SkillKeys() {
			delete(metadata, key)
		}
		if len(metadata) > 0 {
			fields[name] = metadata
		}
	}
	call, err := pdp.Object(fields)
	if err != nil {
		return nil, InvalidParams("the parts or the metadata have no JSON form")
	}
	return call, nil
}

// RefusalParts returns a refusal as a text part, for people and models, and a data part, for programs.
func RefusalParts(refusal *pdp.Refusal) []*a2a.Part {
	return []*a2a.Part{a2a.NewTextPart(refusal.GetDetail()), a2a.NewDataPart(pdp.Problem(refusal))}
}

// RefusalEvent moves a task to the state, with the refusal as its message.
func RefusalEvent(task a2a.TaskInfoProvider, state a2a.TaskState, refusal *pdp.Refusal) *a2a.TaskStatusUpdateEvent {
	return a2a.NewStatusUpdateEvent(task, state, a2a.NewMessageForTask(a2a.MessageRoleAgent, task, RefusalParts(refusal)...))
}

// RefusalError returns a refusal as an A2A error, for a call that has no task to carry it.
func RefusalError(refusal *pdp.Refusal) error {
	kind := a2a.ErrUnauthorized
	switch status := refusal.GetStatus(); {
	case status == http.StatusUnauthorized:
		kind = a2a.ErrUnauthenticated
	case status >= http.StatusInternalServerError:
		kind = a2a.ErrInternalError
	}
	return fmt.Errorf("%w: %s", kind, refusal.GetDetail())
}

// TaskOf returns the task that an interceptor's payload names, or "". The SDK lets anyone subscribe to a running task,
// and tells anyone that it is running, so check its owner ([pdp.Identity.Owner]) first.
func TaskOf(payload any) a2a.TaskID {
	switch req := payload.(type) {
	case *a2a.SendMessageRequest:
		if req.Message != nil {
			return req.Message.TaskID
		}
	case *a2a.GetTaskRequest:
		return req.ID
	case *a2a.CancelTaskRequest:
		return req.ID
	case *a2a.SubscribeToTaskRequest:
		return req.ID
	case *a2a.PushConfig:
		return req.TaskID
	case *a2a.GetTaskPushConfigRequest:
		return req.TaskID
	case *a2a.ListTaskPushConfigRequest:
		return req.TaskID
	case *a2a.DeleteTaskPushConfigRequest:
		return req.TaskID
	}
	return ""
}

// InvalidParams returns [a2a.ErrInvalidParams] with a reason for the caller.
func InvalidParams(why string) error { return fmt.Errorf("%w: %s", a2a.ErrInvalidParams, why) }
