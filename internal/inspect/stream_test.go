package inspect_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/testseed"
)

// streamed sends text in chunks of the sizes that size gives.
func streamed(tb testing.TB, p *inspect.Pipeline, text string, size func() int) (string, inspect.Report) {
	var out strings.Builder
	var total inspect.Report
	stream := p.Stream()
	for text != "" {
		n := min(size(), len(text))
		part, report := stream.Write(tb.Context(), text[:n])
		out.WriteString(part)
		total.Merge("", report)
		text = text[n:]
	}
	part, report := stream.Close(tb.Context())
	total.Merge("", report)
	return out.String() + part, total
}

func counts(report inspect.Report) map[string]int {
	byKind := map[string]int{}
	for _, f := range report.Findings {
		byKind[f.Kind] += f.Count
	}
	return byKind
}

func TestASecretSplitAtEveryByteIsCaught(t *testing.T) {
	for _, m := range madeSecrets(6) {
		text := "Here: " + m.text + " and more."
		if out, _ := streamed(t, byDefault(t), text, func() int { return 1 }); m.leaks(out) || out != inspect.Redact(text) {
			t.Errorf("%s: got %.200q", m.kind, out)
		}
	}
}

func TestAnyChunkingGivesWhatTheWholeTextGives(t *testing.T) {
	pieces := slices.Concat(ordinary(), slices.Sorted(maps.Keys(injections())), []string{"badge AB 1234", "key", strings.Repeat("token=", 50)})
	for _, m := range madeSecrets(7) {
		pieces = append(pieces, m.text)
	}
	for _, value := range personalData() {
		pieces = append(pieces, value[1:]...)
	}
	pipelines := []*inspect.Pipeline{byDefault(t), redactAll(t)}
	rng := rand.New(rand.NewPCG(testseed.Get(t), 2))
	for trial := range 400 {
		var text strings.Builder
		for range rng.IntN(16) {
			piece := pieces[rng.IntN(len(pieces))]
			if rng.IntN(5) == 0 {
				piece = piece[:rng.IntN(len(piece))]
			}
			text.WriteString(piece + []string{"", " ", "\n", ", ", "。"}[rng.IntN(5)])
		}
		p, longest := pipelines[trial%2], 2<<rng.IntN(9)
		want, whole := p.Text(t.Context(), text.String())
		got, parts := streamed(t, p, text.String(), func() int { return rng.IntN(longest) })
		if got != want || whole.Blocked || !maps.Equal(counts(parts), counts(whole)) {
			t.Fatalf("trial %d:\n got %q, %v\nwant %q, %v", trial, got, parts, want, whole)
		}
	}
}

func TestAStreamHoldsBackLittleOfOrdinaryTextAndNeverHalfACharacter(t *testing.T) {
	for text, limit := range map[string]int{prose: 48, strings.Repeat("明日の会議は十時からです。", 20): 2} {
		stream, held := byDefault(t).Stream(), 0
		for i := range len(text) {
			out, _ := stream.Write(t.Context(), text[i:i+1])
			if held += 1 - len(out); held > limit || !utf8.ValidString(out) {
				t.Fatalf("after %q: released %q and holds %d bytes", text[:i+1], out, held)
			}
		}
	}
	if out, _ := byDefault(t).Stream().Write(t.Context(), "Working on it "); out != "Working on it " {
		t.Errorf("released %q", out)
	}
}

func TestABlockedStreamReleasesNothingOfTheFindingOrAfterIt(t *testing.T) {
	p := compile(t, inspect.Step{Detector: inspect.Secrets, Action: inspect.ActionBlock})
	out, report := streamed(t, p, "Here: "+madeSecrets(1)[0].text+" and more words", func() int { return 3 })
	if out != "Here: " || !report.Blocked {
		t.Errorf("got %q, %v", out, report)
	}
}

func TestAStreamThatWouldHoldTooMuchIsBlocked(t *testing.T) {
	p := compile(t, service(t, `{"findings": []}`))
	if _, report := p.Stream().Write(t.Context(), strings.Repeat("a", inspect.MaxHeld+1)); !report.Blocked {
		t.Errorf("got %v", report)
	}
}

func FuzzStream(f *testing.F) {
	for _, text := range ordinary() {
		f.Add(text, uint8(1))
	}
	p := redactAll(f)
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		want, report := p.Text(t.Context(), text)
		if got, _ := streamed(t, p, text, func() int { return int(size) + 1 }); got != want || report.Blocked {
			t.Errorf("got %q, want %q, %v", got, want, report)
		}
	})
}
