// Package pdpmcp guards the tools of a server that is built on the official MCP SDK: see [Protect].
package pdpmcp

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/types/known/structpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
)

// describeCall returns what approvers see of a tool's call, beside its arguments.
func describeCall(tool string) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{"tool": structpb.NewStringValue(tool)}}
}

// ProblemKey is where the _meta of a refused call's result has the refusal, as Problem Details.
const ProblemKey = "io.github.agentpdp/problem"

// RefusalResult returns a refusal as a tool's error: text for the model, and the problem under [ProblemKey] for programs.
// It has no structured content, because clients check that against the tool's output schema even in an error.
func RefusalResult(refusal *pdp.Refusal) *mcp.CallToolResult {
	return &mcp.CallToolResult{
		IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: refusal.GetDetail()}}, Meta: mcp.Meta{ProblemKey: pdp.Problem(refusal)},
	}
}
