package screen_test

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/gateway/gatewaytest"
	"github.com/agentpdp/agentpdp/internal/gateway/screen"
)

func TestArgumentsAndDataPartsArriveWholeOrNotAtAll(t *testing.T) {
	s := start(t, "", completes)
	for _, c := range []struct{ name, value, refusal string }{
		{"content", `[{"key": "ctrl+shift+down"}]`, ""},
		{"content", "DB_PASSWORD=swordfish", ""},
		{"login", secrets()[4].text, ""},
		{"content", "Refused " + secrets()[21].text, "secrets (url-credentials) at "},
	} {
		arguments := map[string]any{c.name: c.value}
		message := gatewaytest.Message("agent_plain", "go")
		message.Message.Parts = append(message.Message.Parts, a2a.NewDataPart(arguments))
		for place, send := range map[string]func() any{
			`\S+\.content`:                       func() any { return s.call("tools_env", arguments) },
			`message\.parts\[1\]\.data\.content`: func() any { return s.Caller(nil).Send(message).Status },
		} {
			before := len(s.seen.String())
			answer := asJSON(send())
			sent := s.seen.String()[before:]
			if c.refusal == "" && !strings.Contains(sent, asJSON(arguments)) {
				t.Errorf("%s was sent as %s, and answered with %s", c.value, sent, answer)
			}
			if c.refusal != "" && (strings.Contains(sent, "Refused") || !regexp.MustCompile(regexp.QuoteMeta(c.refusal)+place).MatchString(answer)) {
				t.Errorf("%s at %s was sent as %s, and answered with %s", c.value, place, sent, answer)
			}
		}
	}
	if trail := s.trail("flag secrets/password"); strings.Contains(trail, secrets()[4].core) || strings.Contains(trail, "swordfish") {
		t.Errorf("the trail has a secret: %s", trail)
	}
}

func TestARedactedFileCannotBeWrittenBack(t *testing.T) {
	s := start(t, "", completes)
	read := s.call("tools_env", nil)
	if got := asJSON(read); strings.Contains(got, "swordfish") || !strings.Contains(got, "Inspection redacted part of this answer") {
		t.Fatalf("got %s", got)
	}
	changed := strings.Replace(read.Content[0].(*mcp.TextContent).Text, "PORT=80", "PORT=81", 1)
	written := s.call("tools_env", map[string]any{"content": changed})
	if !written.IsError || !strings.Contains(asJSON(written), "a redaction marker at ") || strings.Contains(s.seen.String(), "PORT=81") {
		t.Errorf("got %s", asJSON(written))
	}
}

func TestAnA2ACallerIsToldWhatWasRedactedInEitherDirection(t *testing.T) {
	for _, c := range []struct{ sent, answered, notice string }{
		{"hello", "hello", ""},
		{secrets()[0].text, "hello", "your message before it was sent: secrets (github-pat) at message.text."},
		{"hello", secrets()[0].text, "this answer: secrets (github-pat) at artifact.text."},
	} {
		s := start(t, "", func(_ context.Context, _ string, say func(any)) {
			say(working())
			say(chunk("a", false, a2a.NewTextPart(c.answered)))
			say(saying(a2a.TaskStateCompleted))
		})
		switch m := s.Caller(nil).Send(gatewaytest.Message("agent_plain", c.sent)).Status.Message; {
		case c.notice == "" && m == nil:
		case c.notice == "" || m == nil || !strings.Contains(textOf(m.Parts), c.notice) || m.Parts[0].Metadata[screen.NoticeKey] != true:
			t.Errorf("got %s, want the notice %q", asJSON(m), c.notice)
		}
	}
}
