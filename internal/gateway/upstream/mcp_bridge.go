package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpclient"
	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

// Send calls a tool for an A2A caller, in the session that the caller has when its client keeps none.
func (a *mcpAgent) Send(ctx context.Context, skill string, req *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		// The decision was made on this same reading of the message.
		arguments, err := ToolArguments(req.Message)
		if err != nil {
			yield(nil, &Error{Message: err.Error(), Cause: err})
			return
		}
		request := mcpclient.Request{Method: mcpwire.CallTool, InputSchema: a.inputSchema(skill), Params: mcpwire.Object{
			{Name: "name", Value: mcpwire.JSON(skill)}, {Name: "arguments", Value: jsontext.Value(arguments)},
			// A tool reports progress only if it is given a token, and progress is what puts off the timeout.
			{Name: "_meta", Value: mcpwire.JSON(map[string]string{mcpwire.MetaProgressToken: req.Message.ID})},
		}}
		task, err := a.call(ctx, request)
		switch {
		case err == nil:
			yield(task, nil)
		case ctx.Err() != nil:
			yield(nil, ctx.Err())
		default:
			yield(nil, ExplainMCP(err))
		}
	}
}

func (a *mcpAgent) call(ctx context.Context, request mcpclient.Request) (task *a2a.Task, err error) {
	client := &mcpclient.Client{Caller: callerOf(ctx).Name, Version: mcpwire.Stateless}
	session, err := a.server.Session(ctx, client)
	if err != nil {
		return nil, err
	}
	answer, err := session.Call(ctx, client, request)
	if err != nil {
		return nil, err
	}
	err = recoverPanic(func() (err error) {
		var result mcp.CallToolResult
		if err = json.Unmarshal(answer.JSON(), &result); err == nil {
			task, err = taskOf(&result)
		}
		return err
	})
	return task, err
}

func (*mcpAgent) Follow(context.Context, a2a.TaskID) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		yield(nil, &Error{Message: "a tool call cannot be taken up again", Cause: a2a.ErrTaskNotFound})
	}
}

// Cancel does nothing, as a tool call has no task id. A tool call is cancelled by ending the context of its Send.
func (*mcpAgent) Cancel(context.Context, a2a.TaskID) error { return nil }

// taskOf puts a result in an artifact or, for a failure, in the status's message.
func taskOf(result *mcp.CallToolResult) (*a2a.Task, error) {
	if result.NeedsInput() {
		return nil, &Error{Message: "the tool asked its client for input, which the gateway cannot give", Cause: a2a.ErrUnsupportedOperation}
	}
	var parts a2a.ContentParts
	for _, content := range result.Content {
		part, err := partOf(content)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	if result.StructuredContent != nil {
		parts = append(parts, a2a.NewDataPart(result.StructuredContent))
	}
	task := &a2a.Task{Status: a2a.TaskStatus{State: a2a.TaskStateCompleted}}
	switch {
	case result.IsError && parts == nil:
		parts = append(parts, a2a.NewTextPart("The tool failed."))
		fallthrough
	case result.IsError:
		task.Status = a2a.TaskStatus{State: a2a.TaskStateFailed, Message: a2a.NewMessage(a2a.MessageRoleAgent, parts...)}
	case parts != nil:
		task.Artifacts = []*a2a.Artifact{{ID: a2a.NewArtifactID(), Parts: parts}}
	}
	return task, nil
}

func partOf(content mcp.Content) (part *a2a.Part, err error) {
	switch c := content.(type) {
	case *mcp.TextContent:
		part = a2a.NewTextPart(c.Text)
	case *mcp.ImageContent:
		part = &a2a.Part{Content: a2a.Raw(c.Data), MediaType: c.MIMEType}
	case *mcp.AudioContent:
		part = &a2a.Part{Content: a2a.Raw(c.Data), MediaType: c.MIMEType}
	case *mcp.ResourceLink:
		part = &a2a.Part{Content: a2a.URL(c.URI), MediaType: c.MIMEType, Filename: c.Name}
	case *mcp.EmbeddedResource:
		if c.Resource == nil {
			return nil, errors.New("an embedded resource has no contents")
		}
		part = &a2a.Part{Content: a2a.Text(c.Resource.Text), MediaType: c.Resource.MIMEType, Metadata: map[string]any{"uri": c.Resource.URI}}
		if c.Resource.Blob != nil {
			part.Content = a2a.Raw(c.Resource.Blob)
		}
	default:
		return nil, fmt.Errorf("a tool's result cannot hold a %T", content)
	}
	return part, nil
}
