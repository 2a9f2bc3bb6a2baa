package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
)

func TestLargeToolCallsAtOnceAreAnsweredOrTurnedAway(t *testing.T) {
	var ran atomic.Int64
	tools := mcp.NewServer(&mcp.Implementation{Name: "scale", Version: "1"}, nil)
	tools.AddTool(&mcp.Tool{Name: "weigh", InputSchema: map[string]any{"type": "object", "properties": map[string]any{"load": map[string]any{}}}},
		func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			ran.Add(1)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(len(req.Params.Arguments), " bytes")}}}, nil
		})
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(upstream.Close)

	const size, callers = 3_500_000, 4
	for name, load := range map[string]string{
		"one_string":    `"` + strings.Repeat("word ", size/5) + `"`,
		"small_objects": "[" + strings.Repeat(`{"a":1},`, size/8) + "{}]",
	} {
		t.Run(name, func(t *testing.T) {
			g := gatewaytest.New(t, gatewaytest.Options{Upstreams: "scale: {mcp: " + upstream.URL + ", permission: agent.ask}"}).Launch()
			client, arguments := g.HTTP(g.Token(nil)), `{"load":`+load+"}"
			var answered atomic.Int64
			var calls sync.WaitGroup
			ran.Store(0)
			for id := range callers {
				req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.URL+"/mcp", strings.NewReader(fmt.Sprintf(
					`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"scale_weigh","arguments":%s,"_meta":{`+
						`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`, id, arguments)))
				check(t, err)
				req.Header = http.Header{
					"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
					"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"scale_weigh"},
				}
				calls.Go(func() {
					res, err := client.Do(req)
					if err != nil {
						t.Error(err)
						return
					}
					defer res.Body.Close()
					if text, _ := io.ReadAll(res.Body); strings.Contains(string(text), fmt.Sprint(`"`, len(arguments), ` bytes"`)) {
						answered.Add(1)
					} else if res.StatusCode != http.StatusTooManyRequests {
						t.Errorf("%s: %.500s", res.Status, text)
					}
				})
			}
			calls.Wait()
			if answered.Load() == 0 || ran.Load() != answered.Load() {
				t.Errorf("%d calls were answered, and the tool ran %d times", answered.Load(), ran.Load())
			}
			if peak := peakMiB(t, g.Replica); peak > 500 {
				t.Errorf("the peak was %.0f MiB", peak)
			}
		})
	}
}
