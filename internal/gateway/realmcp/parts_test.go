package realmcp

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/testwait"
)

// The callers have the permission agent.ask, and lack agent.manage.
const (
	allParts    = "resources: agent.ask, prompts: agent.ask, sampling: agent.ask"
	deniedParts = "resources: agent.manage, prompts: agent.manage, sampling: agent.manage"
)

const (
	document = "demo://resource/static/document/architecture.md"
	template = "demo://resource/dynamic/text/{resourceId}"
)

// A scenario tries one part of MCP on server-everything.
type scenario struct {
	name string
	run  func(*testing.T, server, *connection)
}

// alwaysPass are the parts that need no permission of their own.
var alwaysPass = []scenario{
	{"instructions", instructionsPass}, {"progress", progressPasses}, {"elicitation", elicitationPasses}, {"cancellation", cancellationPasses},
}

func playScenarios(t *testing.T, keys string, scenarios []scenario) {
	eachTransport(t, func(t *testing.T, transport string) {
		s := everything(t, transport).behindGateway(t, keys)
		eachClient(t, func(t *testing.T, c client) {
			conn := s.connect(t, c)
			for _, scenario := range scenarios {
				t.Run(scenario.name, func(t *testing.T) { scenario.run(t, s.server, conn.in(t)) })
			}
		})
	})
}

func TestEachPartPassesWithItsPermission(t *testing.T) {
	playScenarios(t, allParts, append([]scenario{
		{"resources", resourcesPass}, {"resource_changes", resourceChangesPass}, {"prompts", promptsPass}, {"sampling", samplingPasses},
	}, alwaysPass...))
}

var withheld = []scenario{{"resources_and_prompts", resourcesAndPromptsAreWithheld}, {"sampling", samplingIsWithheld}}

func TestAPartWithNoPermissionNamedIsWithheld(t *testing.T) {
	playScenarios(t, "", slices.Concat(withheld, alwaysPass))
}

func TestAPartIsWithheldFromACallerWhoLacksItsPermission(t *testing.T) {
	playScenarios(t, deniedParts, withheld)
}

func instructionsPass(t *testing.T, _ server, conn *connection) {
	wantContains(t, "the instructions", fmt.Sprint(conn.greeting["instructions"]), "# Everything Server", "## Cross-Feature Relationships")
}

func longOperation(conn *connection, seconds, steps float64) int64 {
	return conn.send("tools/call", object{
		"name": conn.prefix + "trigger-long-running-operation", "arguments": object{"duration": seconds, "steps": steps},
	}, true)
}

func progressPasses(t *testing.T, _ server, conn *connection) {
	outcome := conn.outcome(longOperation(conn, 0.3, 3))
	wantContains(t, "the outcome", outcome.Error+text(outcome.Result), "operation completed")
	// A client drops an update that it reads together with the result, so only the first is certain to be reported.
	conn.await("notifications/progress")
	for i, update := range conn.received("notifications/progress") {
		wantEqual(t, "the progress and total", []any{update["progress"], update["total"]}, []int{i + 1, 3})
	}
}

func cancellationPasses(t *testing.T, s server, conn *connection) {
	updates, cancellations := len(conn.received("notifications/progress")), len(s.received(t, "notifications/cancelled"))
	id := longOperation(conn, 10, 100)
	testwait.For(t, "the call to be under way", func() bool { return len(conn.received("notifications/progress")) > updates })
	conn.ask("cancel", object{"id": id})
	if outcome := conn.outcome(id); outcome.Error == "" {
		t.Fatalf("the cancelled call was answered: %s", show(outcome.Result))
	}
	calls := s.received(t, "tools/call")
	testwait.For(t, "the server to be told which call is cancelled", func() bool {
		return slices.ContainsFunc(s.received(t, "notifications/cancelled")[cancellations:], func(m message) bool {
			return m.Params["requestId"] == calls[len(calls)-1].ID
		})
	})
	wantContains(t, "the next result", conn.use("echo", object{"message": "still here"}), "still here")
}

func elicitationPasses(t *testing.T, s server, conn *connection) {
	before := len(s.received(t, "tools/call"))
	wantContains(t, "the result", conn.use("trigger-elicitation-request", object{}), "Name: Ana")
	wantContains(t, "the question", show(conn.received("elicitation/create")), "Please provide inputs", `"requestedSchema"`)
	wantEqual(t, "the number of questions", len(conn.received("elicitation/create")), 1)
	wantEqual(t, "the number of times that the tool ran", len(s.received(t, "tools/call"))-before, 1)
}

func samplingPasses(t *testing.T, _ server, conn *connection) {
	wantContains(t, "the result", conn.use("trigger-sampling-request", object{"prompt": "Six times seven?"}), "Forty-two.")
	wantContains(t, "the request", show(conn.received("sampling/createMessage")), "Six times seven?", "You are a helpful test server.")
}

func samplingIsWithheld(t *testing.T, _ server, conn *connection) {
	outcome := conn.try("tools/call", object{"name": conn.prefix + "trigger-sampling-request", "arguments": object{"prompt": "Six times seven?"}})
	if outcome.Error == "" && outcome.Result["isError"] != true {
		t.Errorf("the tool succeeded: %s", show(outcome.Result))
	}
	wantEqual(t, "the requests to the client's model", conn.received("sampling/createMessage"), nil)
}

func completion(ref object, name, value string) object {
	return object{"ref": ref, "argument": object{"name": name, "value": value}}
}

func resourcesPass(t *testing.T, _ server, conn *connection) {
	wantEqual(t, "the document's type", conn.list("resources/list", "resources", "uri")[document]["mimeType"], "text/markdown")
	wantContains(t, "the document", show(conn.ask("resources/read", object{"uri": document})), document, "# Everything Server")
	wantEqual(t, "the template's name", conn.list("resources/templates/list", "resourceTemplates", "uriTemplate")[template]["name"], "Dynamic Text Resource")
	wantContains(t, "a resource of the template", show(conn.ask("resources/read", object{"uri": "demo://resource/dynamic/text/7"})), "Resource 7")
	completed := conn.ask("completion/complete", completion(object{"type": "ref/resource", "uri": template}, "resourceId", "7"))
	wantContains(t, "the completion", show(completed), `"values":["7"]`)
}

func resourceChangesPass(t *testing.T, _ server, conn *connection) {
	conn.ask("listen", object{"resourcesListChanged": true, "resourceSubscriptions": []string{document}})
	conn.use("toggle-subscriber-updates", object{})
	wantEqual(t, "the updated resource", conn.await("notifications/resources/updated")["uri"], document)
	conn.use("toggle-subscriber-updates", object{})

	// The tool adds a resource to the caller's own session. The server wants a name that no other session has used.
	name := fmt.Sprintf("%p-%d.gz", conn.driver, conn.number)
	conn.use("gzip-file-as-resource", object{"name": name, "data": "data:text/plain,hello"})
	conn.await("notifications/resources/list_changed")
	uri := "demo://resource/session/" + name
	wantEqual(t, "the new resource's name", conn.list("resources/list", "resources", "uri")[uri]["name"], name)
	wantContains(t, "the new resource", show(conn.ask("resources/read", object{"uri": uri})), `"blob":"H4sI`)
}

func promptsPass(t *testing.T, _ server, conn *connection) {
	wantContains(t, "the prompt's arguments", show(conn.list("prompts/list", "prompts", "name")[conn.prefix+"args-prompt"]), `"city"`, `"state"`)
	prompt := conn.ask("prompts/get", object{"name": conn.prefix + "args-prompt", "arguments": object{"city": "Oslo"}})
	wantContains(t, "the prompt", show(prompt["messages"]), "weather in Oslo?")
	completed := conn.ask("completion/complete", completion(object{"type": "ref/prompt", "name": conn.prefix + "completable-prompt"}, "department", "E"))
	wantContains(t, "the completion", show(completed), `"values":["Engineering"]`)
}

func resourcesAndPromptsAreWithheld(t *testing.T, s server, conn *connection) {
	// A list may be empty or an error.
	for _, method := range []string{"resources/list", "resources/templates/list", "prompts/list"} {
		if listed := show(conn.try(method, nil).Result); strings.Contains(listed, "demo://") || strings.Contains(listed, "-prompt") {
			t.Errorf("%s gave %.300s", method, listed)
		}
	}
	for method, params := range map[string]object{"resources/read": {"uri": document}, "prompts/get": {"name": conn.prefix + "simple-prompt"}} {
		if outcome := conn.try(method, params); outcome.Error == "" {
			t.Errorf("%s gave %.300s", method, show(outcome.Result))
		}
	}
	// These may succeed with nothing, so what counts is that the server never hears of them.
	conn.try("listen", object{"resourceSubscriptions": []string{document}})
	conn.try("completion/complete", completion(object{"type": "ref/resource", "uri": template}, "resourceId", "7"))
	conn.try("completion/complete", completion(object{"type": "ref/prompt", "name": conn.prefix + "completable-prompt"}, "department", "E"))
	for _, method := range []string{"resources/read", "resources/subscribe", "prompts/get", "completion/complete"} {
		wantEqual(t, "what the server received as "+method, s.received(t, method), nil)
	}
}

// None of the npm servers changes its tools on request, so this server is made with the official Go SDK.
func TestAClientHearsOfANewTool(t *testing.T) {
	t.Parallel()
	growing := mcp.NewServer(&mcp.Implementation{Name: "growing", Version: "1"}, nil)
	type arguments struct {
		Name string `json:"name"`
	}
	var add mcp.ToolHandlerFor[arguments, any]
	add = func(_ context.Context, _ *mcp.CallToolRequest, in arguments) (*mcp.CallToolResult, any, error) {
		mcp.AddTool(growing, &mcp.Tool{Name: in.Name}, add)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Added " + in.Name}}}, nil, nil
	}
	mcp.AddTool(growing, &mcp.Tool{Name: "add"}, add)
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return growing }, nil))
	t.Cleanup(func() {
		web.CloseClientConnections()
		web.Close()
	})
	s := server{address: address{url: web.URL}}.behindGateway(t, "")
	eachClient(t, func(t *testing.T, c client) {
		conn := s.connect(t, c)
		conn.ask("listen", object{"toolsListChanged": true})
		if _, listed := conn.tools()[conn.prefix+c.name]; listed {
			t.Fatal("the tool is listed before it is added")
		}
		conn.use("add", object{"name": c.name})
		conn.await("notifications/tools/list_changed")
		if _, listed := conn.tools()[conn.prefix+c.name]; !listed {
			t.Fatal("the client was told of a change, but the new tool is not listed")
		}
		wantContains(t, "the new tool's result", conn.use(c.name, object{"name": "add"}), "Added add")
	})
}
