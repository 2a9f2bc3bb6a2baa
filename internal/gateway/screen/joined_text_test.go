package screen

import (
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentpdp/agentpdp/internal/gateway/tasks"
	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/secret"
)

// withPauses returns what a caller gets of an artifact whose upstream falls silent after each chunk: by the last
// silence, and by the end.
func withPauses(t *testing.T, steps []inspect.Step, chunks ...string) (early, all string) {
	pipeline, err := inspect.Compile(inspect.Settings{Steps: steps}, inspect.Options{Secrets: secret.NewRing(secret.Secret{1})})
	if err != nil {
		t.Fatal(err)
	}
	event := func(part *a2a.Part) a2a.Event { return a2a.NewArtifactUpdateEvent(a2a.TaskInfo{}, "a", part) }
	q := &queue{joinedText: joinedText{inspection: &inspection{ctx: t.Context(), pipeline: pipeline}}, blank: event}
	receive := func(events []a2a.Event) {
		for _, e := range events {
			for _, part := range *tasks.PartsOf(e) {
				if !q.report.Blocked {
					all += part.Text()
				}
			}
		}
	}
	for _, chunk := range chunks {
		receive(q.put(event(a2a.NewTextPart(chunk)), false))
		receive(q.flush())
	}
	early = all
	receive(q.put(nil, true))
	return early, all
}

func TestAPauseAnywhereInASecretGivesAwayNoMoreThanItsPublicStart(t *testing.T) {
	const random = "qzvjxy77UkycM8qDHkiXi5TCxtWzphTnTRte"
	patterns := []inspect.Pattern{{Name: "codename", Regexp: `Bluebird`}, {Name: "pin", Regexp: `\b\d{4}\b`}}
	for _, action := range []inspect.Action{inspect.ActionRedact, inspect.ActionBlock} {
		own := []inspect.Step{inspect.Default().Steps[0], {Detector: inspect.Secrets, Action: action, Patterns: patterns}}
		personal := []inspect.Step{inspect.Default().Steps[0], {Detector: inspect.PersonalData, Action: action}}
		builtIn := []inspect.Step{{Detector: inspect.Secrets, Action: action}}
		for _, c := range []struct {
			steps         []inspect.Step
			public, value string
		}{
			{builtIn, "ghp_", random},
			{builtIn, "sk-proj-", random},
			{builtIn, "password: ", random[:10]},
			{builtIn, "the API key is ", random},
			{builtIn, "Bearer ", random},
			{builtIn, "mysql -u root -p", random[:10]},
			{own, "", "Bluebird"},
			{own, "", "4921"},
			{personal, "", "jane.doe@example.org"},
			{personal, "", "202-555-0143"},
			{personal, "", "4111 1111 1111 1111"},
		} {
			text := "Use " + c.public + c.value + " now"
			divisions := [][]string{strings.Split(text, "")}
			for at := range text {
				divisions = append(divisions, []string{text[:at], text[at:]})
			}
			for _, chunks := range divisions {
				_, got := withPauses(t, c.steps, chunks...)
				before, after, redacted := strings.Cut(got, "[REDACTED:")
				if !strings.HasPrefix("Use "+c.public, before) || redacted != (action == inspect.ActionRedact) ||
					redacted && after[strings.Index(after, "]"):] != "] now" {
					t.Errorf("%s: %q became %q", action, chunks, got)
				}
			}
		}
	}
}

func TestAWordThatCanGiveNothingAwayDoesNotWaitOutAPause(t *testing.T) {
	steps := append(inspect.Default().Steps, inspect.Step{Detector: inspect.PersonalData, Action: inspect.ActionRedact})
	for text, steps := range map[string][]inspect.Step{"Reading the orders": steps[:2], "Reading the orders...": steps} {
		if early, all := withPauses(t, steps, text); early != text || all != text {
			t.Errorf("%q came as %q, and then %q", text, early, all)
		}
	}
}
