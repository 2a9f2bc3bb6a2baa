package screen_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

func laden(skill string) *a2a.SendMessageRequest {
	req := gatewaytest.Message(skill, "")
	req.Message.Parts, req.Metadata = everywhere(), map[string]any{"note": prose()}
	req.Message.Metadata["note"] = prose()
	return req
}

func (s *stage) stream(req *a2a.SendMessageRequest, each func(a2a.Event)) (events []a2a.Event, task *a2a.Task) {
	for event, err := range s.Caller(nil).SendStreamingMessage(s.t.Context(), req) {
		events = append(events, must(event, err))
		if each != nil {
			each(event)
		}
	}
	return events, must(s.Caller(nil).GetTask(s.t.Context(), &a2a.GetTaskRequest{ID: events[0].TaskInfo().TaskID}))
}

func TestACallersSecretsGoNowhere(t *testing.T) {
	s := start(t, "default: [{secrets: redact, rewrite_arguments: true}]", completes)
	sent, held := s.Caller(nil).Send(laden("agent_ask")), s.Caller(nil).Send(laden("costly_ask"))
	if sent.Status.State != a2a.TaskStateCompleted || held.Status.State != a2a.TaskStateAuthRequired || !strings.Contains(s.seen.String(), "Item 22 is") {
		t.Fatalf("got %v and %v", sent.Status, held.Status)
	}
	halves := gatewaytest.Message("agent_ask", "")
	halves.Message.Parts = nil
	for _, secret := range secrets() {
		cut := len(secret.text) - 9
		halves.Message.Parts = append(halves.Message.Parts, a2a.NewTextPart("Here is "+secret.text[:cut]), a2a.NewTextPart(secret.text[cut:]+" again.\n"))
	}
	// Joined to what follows it, this one is no longer of its form.
	halves.Message.Parts = append(halves.Message.Parts, a2a.NewTextPart(secrets()[7].text), a2a.NewTextPart("Thanks"))
	data := everywhere()[1].Data()
	s.checkClean(sent, held, s.Caller(nil).Send(halves),
		s.call("agent_ask", map[string]any{"message": prose(), "data": data}), s.call("costly_ask", map[string]any{"message": prose()}),
		s.call("tools_leak", map[string]any{"note": data}))
	s.trail("at message.parts[1].data.item0[1].deep")
}

func TestAnUpstreamsSecretsGoNowhere(t *testing.T) {
	s := start(t, "", func(_ context.Context, _ string, say func(any)) {
		first := working(&a2a.Artifact{ID: "whole", Name: secrets()[0].text, Parts: everywhere(), Metadata: map[string]any{"note": prose()}})
		first.History, first.Metadata = []*a2a.Message{a2a.NewMessage(a2a.MessageRoleAgent, everywhere()...)}, map[string]any{"note": prose()}
		say(first)
		say(saying(a2a.TaskStateWorking, everywhere()...))
		say(chunk("last", false, a2a.NewTextPart("unfinished-")))
		say(errors.New(prose()))
	})
	req := gatewaytest.Message("agent_ask", "go")
	req.Config = &a2a.SendMessageConfig{PushConfig: &a2a.PushConfig{URL: s.serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))}}
	events, task := s.stream(req, nil)
	if task.Status.State != a2a.TaskStateFailed || !strings.Contains(textOf(task.Status.Message.Parts), "Item 1 is") || len(task.Artifacts) != 2 {
		t.Fatalf("got %s with %d artifacts", asJSON(task.Status), len(task.Artifacts))
	}
	testwait.For(t, "the last push", func() bool { return strings.Contains(s.seen.String(), "TASK_STATE_FAILED") })
	leaked := s.call("tools_leak", nil)
	_, failed := s.MCP(s.Token(nil)).CallTool(t.Context(), &mcp.CallToolParams{Name: "tools_fail"})
	listed := must(s.MCP(s.Token(nil)).ListTools(t.Context(), nil))
	if leaked.IsError || !strings.Contains(asJSON(leaked), "Item 22 is") || failed == nil || len(listed.Tools) != 7 {
		t.Fatalf("got %s, %v and %d tools", asJSON(leaked), failed, len(listed.Tools))
	}
	s.checkClean(events, leaked, failed.Error(), listed, s.call("agent_ask", map[string]any{"message": "go"}),
		s.Client("", apptest.JSON).Get("/.well-known/agent-card.json").Body)
	s.trail("at $.tool.description")
}

func TestASecretIsFoundHoweverAStreamDividesIt(t *testing.T) {
	sizes := []int{3, 17, 61}
	s := start(t, "", func(_ context.Context, _ string, say func(any)) {
		say(working())
		for _, size := range sizes {
			var parts a2a.ContentParts
			for piece := range slices.Chunk([]byte(prose()), size) {
				say(chunk(a2a.ArtifactID(fmt.Sprint("text", size)), parts != nil, a2a.NewTextPart(string(piece))))
				say(chunk(a2a.ArtifactID(fmt.Sprint("file", size)), parts != nil, a2a.NewRawPart(piece)))
				say(saying(a2a.TaskStateWorking, a2a.NewTextPart(string(piece))))
				parts = append(parts, a2a.NewTextPart(string(piece)))
			}
			say(chunk(a2a.ArtifactID(fmt.Sprint("parts", size)), false, parts...))
		}
		say(saying(a2a.TaskStateCompleted))
	})
	events, task := s.stream(gatewaytest.Message("agent_ask", "go"), nil)
	want := must(s.Client(apptest.Agent, apptest.Proto).Decisions.Inspect(t.Context(), &pdpv1.InspectRequest{Value: structpb.NewStringValue(prose())})).
		GetValue().GetStringValue()
	for _, artifact := range task.Artifacts {
		if got := textOf(artifact.Parts); got != want {
			t.Errorf("%s is %q, want %q", artifact.ID, got, want)
		}
	}
	said := ""
	for _, m := range task.History[1:] {
		said += textOf(m.Parts)
	}
	if said != strings.Repeat(want, len(sizes)) || len(task.Artifacts) != 3*len(sizes) {
		t.Errorf("%d artifacts, and the messages are %q", len(task.Artifacts), said)
	}
	s.checkClean(events, want)
}

func TestATaskThatIsTakenUpAgainLosesAndRepeatsNothing(t *testing.T) {
	key := secrets()[0].text
	for name, c := range map[string]struct {
		restart bool
		cut     int
	}{"after a broken stream": {false, 20}, "by another run": {true, 20}, "by another run, after what looked like a word": {true, 3}} {
		t.Run(name, func(t *testing.T) {
			half, broken := a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart("Using "+key[:c.cut])), make(chan struct{})
			before := a2a.ContentParts{a2a.NewTextPart("First " + key + " done.\n"), a2a.NewTextPart("Then " + key[:20])}
			s := start(t, "", func(ctx context.Context, method string, say func(any)) {
				if method == "SendStreamingMessage" {
					say(working())
					say(chunk("a", false, before[0]))
					say(a2a.NewStatusUpdateEvent(remote, a2a.TaskStateWorking, half))
					say(chunk("a", true, before[1]))
					select {
					case <-broken:
					case <-ctx.Done():
					}
					return
				}
				whole := working(&a2a.Artifact{ID: "a", Parts: append(slices.Clone(before), a2a.NewTextPart(key[20:30]))})
				whole.Status.Message = half
				if say(whole); method == "GetTask" {
					return
				}
				say(chunk("a", true, a2a.NewTextPart(key[30:]+" too.")))
				say(saying(a2a.TaskStateCompleted, a2a.NewTextPart(key[c.cut:]+" worked.")))
			})
			req := gatewaytest.Message("agent_ask", "go")
			req.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
			id := s.Caller(nil).Send(req).ID
			testwait.For(t, "the start of the second chunk", func() bool {
				return strings.Contains(asJSON(must(s.Caller(nil).GetTask(t.Context(), &a2a.GetTaskRequest{ID: id}))), "Then ")
			})
			if c.restart {
				s.Restart()
				s.AwaitReady()
			}
			close(broken)
			task := s.Caller(nil).AwaitState(id, a2a.TaskStateCompleted)
			got := textOf(task.Artifacts[0].Parts) + "|" + textOf(task.History[len(task.History)-1].Parts) + textOf(task.Status.Message.Parts[:1])
			if !regexp.MustCompile(`^First \S+ done.\nThen \S+ too.\|Using \S+ worked.$`).MatchString(got) || len(task.History) != 2 {
				t.Errorf("got %q and %d messages", got, len(task.History))
			}
			s.checkClean(task)
		})
	}
}

func TestOrdinaryTextPassesByteForByteAndAsItIsProduced(t *testing.T) {
	var parts a2a.ContentParts
	for _, text := range []string{
		"first", " commit 9fceb02d0ae598e95dc970b74767f19372d61af8", "3f2b8c1e-7a4d-4e9b-b6f0-2c5d8e1a9b37, order 2024-0001 on 2026-03-01",
		"func key(token string) error { return nil }\r\n", "👩‍👩‍👧 می\u200cخواهم ", "東京で会いましょう。",
	} {
		parts = append(parts, a2a.NewTextPart(text))
	}
	parts = append(parts, a2a.NewDataPart(map[string]any{"n": 1.5, "list": []any{nil, true, "x"}}), a2a.NewRawPart([]byte("a,b\n1,2\n")))
	seen := make(chan struct{}, 100)
	s := start(t, "", func(ctx context.Context, _ string, say func(any)) {
		say(working())
		for _, event := range []a2a.Event{saying(a2a.TaskStateWorking, a2a.NewTextPart("Looking up the orders...")), chunk("a", false, parts[0])} {
			say(event)
			select {
			case <-seen:
			case <-ctx.Done():
			}
		}
		for _, part := range parts[1:] {
			say(chunk("a", true, part))
		}
		say(saying(a2a.TaskStateCompleted, parts...))
	})
	req := gatewaytest.Message("agent_ask", "")
	req.Message.Parts = parts
	_, task := s.stream(req, func(event a2a.Event) {
		if text := asJSON(event); strings.Contains(text, "the orders...") || strings.Contains(text, "artifactId") {
			seen <- struct{}{}
		}
	})
	if !strings.Contains(s.seen.String(), asJSON(parts)) || !reflect.DeepEqual(task.Status.Message.Parts, parts) || textOf(task.Artifacts[0].Parts) != textOf(parts) {
		t.Errorf("the upstream got %s, and the caller %s", s.seen.String(), asJSON(task))
	}
}
