package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// mcpAgent is an MCP upstream. Each call has a client and a session of its own, so callers share no state in it.
type mcpAgent struct {
	link *link
}

func newMCPAgent(l *link) *mcpAgent { return &mcpAgent{link: l} }

// connect offers the server nothing of a client's: no roots, sampling or elicitation.
func (a *mcpAgent) connect(ctx context.Context) (*mcp.ClientSession, error) {
	ctx, cancel := context.WithTimeout(ctx, a.link.timeout)
	defer cancel()
	client := mcp.NewClient(&mcp.Implementation{Name: "agentpdp-gateway", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{}, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
	})
	return client.Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint: a.link.url.String(), HTTPClient: a.link.client, DisableStandaloneSSE: true, MaxEventSize: a.link.maxBytes,
	}, nil)
}

func (a *mcpAgent) discover(ctx context.Context) (*Offer, error) {
	ctx, call := begin(ctx)
	session, err := a.connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect: %w", call.explained(err))
	}
	defer session.Close()
	offer := &Offer{Description: session.InitializeResult().Instructions}
	if server := session.InitializeResult().ServerInfo; server != nil {
		offer.Name = server.Name
	}
	size := 0
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, fmt.Errorf("list the tools: %w", call.explained(err))
		}
		text, _ := json.Marshal(tool) // It was read from JSON.
		if size += len(text); size > a.link.maxBytes || len(offer.Tools) == maxSkills {
			return nil, fmt.Errorf("its tools are past the limit of %d, or of %d bytes", maxSkills, a.link.maxBytes)
		}
		parsed, _ := ParseTool(text)
		offer.Tools = append(offer.Tools, parsed)
		offer.Skills = append(offer.Skills, a2a.AgentSkill{
			ID: tool.Name, Name: cmp.Or(tool.Title, tool.Name), Description: cmp.Or(tool.Description, tool.Name), Tags: []string{"mcp"},
			InputModes: []string{"application/json"}, OutputModes: []string{"text/plain", "application/json"},
		})
	}
	return offer, nil
}

func (a *mcpAgent) Send(ctx context.Context, skill string, req *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		// The decision was made on this same reading of the message.
		arguments, err := ToolArguments(req.Message)
		if err != nil {
			yield(nil, &Error{Message: err.Error(), Cause: err})
			return
		}
		ctx, call := begin(ctx)
		var task *a2a.Task
		var session *mcp.ClientSession
		err = call.failure(ctx, safely(func() (err error) {
			if session, err = a.connect(ctx); err != nil {
				return err
			}
			result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: skill, Arguments: arguments})
			if err == nil {
				task, err = taskOf(result)
			}
			return err
		}))
		if session != nil {
			defer closeSession(ctx, session)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		yield(task, nil)
	}
}

// closeSession leaves the session of a cancelled call open for a while: the SDK tells the server in the background, and
// closing at once would drop that notice and leave the tool running.
func closeSession(ctx context.Context, session *mcp.ClientSession) {
	var grace time.Duration
	if ctx.Err() != nil {
		grace = 5 * time.Second
	}
	time.AfterFunc(grace, func() { _ = session.Close() })
}

func (*mcpAgent) Follow(context.Context, a2a.TaskID) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		yield(nil, &Error{Message: "a tool call cannot be taken up again", Cause: a2a.ErrTaskNotFound})
	}
}

// Cancel has nothing to name. A tool call is cancelled by ending the context of its Send.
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
