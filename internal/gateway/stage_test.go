package gateway_test

import (
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/upstream/upstreamtest"
)

// startAgent runs an agent with the skills ask and spend. A nil script is upstreamtest.Obey.
func startAgent(tb testing.TB, script func(*upstreamtest.Turn)) *upstreamtest.Server {
	return upstreamtest.Start(tb, upstreamtest.Options{Skills: []string{"ask", "spend"}, Script: script})
}

// entry is an agent of startAgent as an upstream, with any more keys.
func entry(name string, agent *upstreamtest.Server, more string) string {
	return name + ": {a2a: " + agent.URL + ", dispatches_on_skill: true, skills: {ask: {permission: agent.ask}, spend: {permission: agent.spend}}" + more + "}\n"
}

// atOnce returns a request that is answered without waiting for its task.
func atOnce(skill, text string) *a2a.SendMessageRequest {
	req := gatewaytest.Message(skill, text)
	req.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
	return req
}
