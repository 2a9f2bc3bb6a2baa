package mcpfront

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway"
)

// resultOf returns a task as a tool's result, which is an error unless the task is completed. Its structured
// content is the task's id and state, and its data parts.
func resultOf(task *a2a.Task) *mcp.CallToolResult {
	var parts []*a2a.Part
	for _, artifact := range task.Artifacts {
		parts = append(parts, artifact.Parts...)
	}
	if task.Status.Message != nil {
		parts = append(parts, task.Status.Message.Parts...)
	}
	state := task.Status.State
	result := &mcp.CallToolResult{IsError: state != a2a.TaskStateCompleted, Content: []mcp.Content{}}
	if result.IsError {
		result.Content = append(result.Content, &mcp.TextContent{Text: explainUnfinished(task)})
	}
	var data []any
	for _, part := range parts {
		if _, isData := part.Content.(a2a.Data); isData {
			data = append(data, part.Data())
		}
		result.Content = append(result.Content, contentOf(task.ID, part))
	}
	summary := map[string]any{"taskId": task.ID, "state": gateway.StateName(state)}
	if data != nil {
		summary["data"] = data
	}
	result.StructuredContent = summary
	return result
}

func explainUnfinished(task *a2a.Task) string {
	switch state := task.Status.State; {
	case state == a2a.TaskStateInputRequired || state == a2a.TaskStateAuthRequired:
		return fmt.Sprintf("The task is not done: the agent needs more. Call this tool again with your answer as message, and with taskId %q.", task.ID)
	case state.Terminal():
		return fmt.Sprintf("The task was not done: it ended as %s.", gateway.StateName(state))
	default:
		return fmt.Sprintf("The task %q has not finished, and may still be running. Calling again would start another.", task.ID)
	}
}

func contentOf(task a2a.TaskID, part *a2a.Part) mcp.Content {
	switch content := part.Content.(type) {
	case a2a.Text:
		return &mcp.TextContent{Text: string(content)}
	case a2a.URL:
		return &mcp.ResourceLink{URI: string(content), Name: cmp.Or(part.Filename, string(content)), MIMEType: part.MediaType}
	case a2a.Raw:
		switch {
		case strings.HasPrefix(part.MediaType, "image/"):
			return &mcp.ImageContent{Data: content, MIMEType: part.MediaType}
		case strings.HasPrefix(part.MediaType, "audio/"):
			return &mcp.AudioContent{Data: content, MIMEType: part.MediaType}
		}
		uri := "a2a://task/" + string(task) + "/" + url.PathEscape(part.Filename)
		return &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: uri, MIMEType: part.MediaType, Blob: content}}
	default:
		text, _ := json.Marshal(part.Data()) // It was read from JSON.
		return &mcp.TextContent{Text: string(text)}
	}
}
