// Package pdpmcp guards the tools of a server that is built on the official MCP SDK: see [Protect].
package pdpmcp

import (
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/types/known/structpb"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	"github.com/agentpdp/agentpdp/internal/guards/httpwire"
)

// describeCall returns what approvers see of a tool's call, beside its arguments.
func describeCall(tool string) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{"tool": structpb.NewStringValue(tool)}}
}

// peekTool returns the parameters of an RPC that calls a tool. It is nil for any other, and for one that cannot be read.
func peekTool(rpc httpwire.RPC) *mcp.CallToolParamsRaw {
	var params *mcp.CallToolParamsRaw
	if rpc.Method != "tools/call" || json.Unmarshal(rpc.Params, &params) != nil {
		return nil
	}
	return params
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

// privateList returns a copy of list with only the tools that are shown, which no cache may give to another caller.
func privateList(list *mcp.ListToolsResult, shown func(tool string) bool) *mcp.ListToolsResult {
	private := *list
	private.CacheScope = "private"
	private.Tools = slices.DeleteFunc(slices.Clone(list.Tools), func(tool *mcp.Tool) bool { return !shown(tool.Name) })
	return &private
}
