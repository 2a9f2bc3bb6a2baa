package edge_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
)

func TestAToolIsDecidedOnWhatItWillActOn(t *testing.T) {
	t.Parallel()
	type object = map[string]any
	var ran atomic.Int32
	server := upstreamtest.Start(t, upstreamtest.Options{Protocol: upstreamtest.MCP, Stateless: true, Skills: []string{}})
	schema := object{"type": "object", "properties": object{"recursive": object{"type": "boolean", "default": true}}}
	mcp.AddTool(server.Tools, &mcp.Tool{Name: "remove", InputSchema: schema}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		ran.Add(1)
		return nil, nil, nil
	})
	policy := strings.Replace(gatewaytest.Policy, "ask: {", "ask: {arguments: {type: object, properties: {recursive: {type: boolean}, dryRun: {type: boolean}}}, ", 1) +
		"  - {id: shallow, effect: deny, permissions: [agent.ask], when: 'arguments.?recursive.orValue(false) && !arguments.?dryRun.orValue(false)'}\n"
	g := gatewaytest.Start(t, gatewaytest.Options{Options: apptest.Options{Policy: policy}, Upstreams: "files: {mcp: " + server.URL + ", permission: agent.ask}"})

	session := g.MCP(g.Token(nil))
	for _, arguments := range []object{{}, {"recursive": true, "dryRun": true}, {"recursive": false}} {
		res, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "files_remove", Arguments: arguments})
		if check(t, err); res.IsError == (arguments["recursive"] == false) {
			t.Errorf("%v: %+v", arguments, res)
		}
	}
	if task := g.Caller(nil).Send(gatewaytest.Message("files_remove", "with no data part")); task.Status.State != a2a.TaskStateRejected {
		t.Errorf("the task is %s", task.Status.State)
	}
	if ran.Load() != 1 {
		t.Errorf("the tool ran %d times", ran.Load())
	}
}
