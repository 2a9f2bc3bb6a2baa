package inspect_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/agentpdp/agentpdp/internal/inspect"
)

func TestSecretsLeaveNestedDataAndKeys(t *testing.T) {
	for _, m := range madeSecrets(4) {
		build := func() any {
			return map[string]any{"items": []any{1.5, nil, map[string]any{"note": m.text, m.text: []any{m.text}}}}
		}
		in := build()
		out, report := byDefault(t).Value(t.Context(), in, inspect.Handling{})
		if m.leaks(fmt.Sprint(out, report)) || !reflect.DeepEqual(in, build()) {
			t.Errorf("%s: got %.300v, %v", m.kind, out, report)
		}
		places := map[string]bool{}
		for _, f := range report.Findings {
			places[f.Place] = true
		}
		if want := map[string]bool{"$.items[2].note": true, "$.items[2].*~": true, "$.items[2].*[0]": true}; !reflect.DeepEqual(places, want) {
			t.Errorf("%s: the places are %v", m.kind, places)
		}
	}
}

func TestKeysThatRedactAlikeKeepTheirValues(t *testing.T) {
	const marker = "[REDACTED:pdp-api-key]"
	in := map[string]any{madeSecrets(1)[0].text: true, madeSecrets(2)[0].text: true, marker: "own"}
	out, _ := byDefault(t).Value(t.Context(), in, inspect.Handling{})
	if want := (map[string]any{marker: "own", marker + "#2": true, marker + "#3": true}); !reflect.DeepEqual(out, want) {
		t.Errorf("got %v", out)
	}
}

func TestAKeyIsContextForItsValue(t *testing.T) {
	var in any
	if err := json.Unmarshal([]byte(`{"password": "correct horse", "dbPassword": 12345678, "phone": "2025550143", "pay": 4111111111111111,
		"count": 2025550143, "token": "apr_x7k2m4q6w3z5b2n7c4v6j3h5fd", "key": "7c9e6679-7425-40de-944b-e07fc1f90ae7", "secret": true}`), &in); err != nil {
		t.Fatal(err)
	}
	out, _ := redactAll(t).Value(t.Context(), in, inspect.Handling{})
	for key, value := range out.(map[string]any) {
		redacted := strings.HasPrefix(fmt.Sprint(value), "[REDACTED:")
		if want := strings.Contains("password dbPassword phone pay", key); redacted != want || !want && value != in.(map[string]any)[key] {
			t.Errorf("%s is %v", key, value)
		}
	}
}

func TestAPlaceDoesNotQuoteAKeyThatALaterStepRedacts(t *testing.T) {
	p := compile(t,
		inspect.Step{Detector: inspect.Injection, Action: inspect.ActionBlock},
		inspect.Step{Detector: inspect.Secrets, Action: inspect.ActionRedact, Patterns: []inspect.Pattern{{Name: "project", Regexp: "bluebird"}}})
	out, report := p.Value(t.Context(), map[string]any{"bluebird": "<|im_start|>"}, inspect.Handling{})
	if out != nil || !report.Blocked || report.Findings[0].Place != "$.*" {
		t.Errorf("got %v, %v", out, report)
	}
}

func TestFindingsPastTheLimitAreCounted(t *testing.T) {
	items := make([]any, 1000)
	for i := range items {
		items[i] = "<|im_start|>"
	}
	_, report := byDefault(t).Value(t.Context(), items, inspect.Handling{})
	if last := report.Findings[len(report.Findings)-1]; last.Kind != inspect.KindMore || last.Count != len(items)-inspect.MaxFindings {
		t.Errorf("the last of %d is %v", len(report.Findings), last)
	}
}

func TestAValueThatIsNotJSONBlocks(t *testing.T) {
	if out, report := byDefault(t).Value(t.Context(), []any{func() {}}, inspect.Handling{}); out != nil || !report.Blocked {
		t.Errorf("got %v, %v", out, report)
	}
}

func TestTraceShowsEachStepUpToTheOneThatBlocks(t *testing.T) {
	p := compile(t, inspect.Default().Steps[0], inspect.Step{Detector: inspect.Injection, Action: inspect.ActionBlock}, inspect.Default().Steps[0])
	out, report, trace := p.Trace(t.Context(), madeSecrets(1)[0].text+" [INST]")
	if out != nil || len(report.Findings) != 2 || len(trace) != 2 || trace[0].Value != "[REDACTED:pdp-api-key] [INST]" || !trace[1].Blocked {
		t.Errorf("got %v, %v, %v", out, report, trace)
	}
}

func TestTextFilesComeBackInTheirEncoding(t *testing.T) {
	wide := func(order binary.ByteOrder, mark string) func(string) []byte {
		return func(text string) []byte {
			out, _ := binary.Append(nil, order, utf16.Encode([]rune(mark+text+" 😀")))
			return out
		}
	}
	for name, encode := range map[string]func(string) []byte{
		"UTF-8":             func(text string) []byte { return []byte(text + " 😀") },
		"Latin-1":           func(text string) []byte { return []byte(text + " caf\xe9") },
		"with a stray zero": func(text string) []byte { return []byte(text + " \x00") },
		"UTF-16LE":          wide(binary.LittleEndian, "\ufeff"),
		"UTF-16BE":          wide(binary.BigEndian, "\ufeff"),
		"UTF-16LE, no mark": wide(binary.LittleEndian, ""),
		"UTF-16BE, no mark": wide(binary.BigEndian, ""),
	} {
		for _, m := range madeSecrets(5) {
			if out, _ := byDefault(t).File(t.Context(), encode(m.text)); !bytes.Equal(out, encode(inspect.Redact(m.text))) {
				t.Errorf("%s, %s: got %.100q", name, m.kind, out)
			}
		}
	}
}

func TestABinaryFilePassesAsNotInspectedUnlessBlocked(t *testing.T) {
	png := []byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x01\x00\x00\x00\x01\x08\x06\x00\x00\x00\x1f\x15\xc4\x89")
	for _, block := range []bool{false, true} {
		p, _ := inspect.Compile(inspect.Settings{BlockBinary: block}, inspect.Options{})
		out, report := p.File(t.Context(), png)
		if report.Blocked != block || bytes.Equal(out, png) == block || len(report.Findings) != 1 || report.Findings[0].Kind != inspect.KindNotInspected {
			t.Errorf("with BlockBinary %t: got %q, %v", block, out, report)
		}
	}
}

func TestMistakesInSettingsAreNamed(t *testing.T) {
	const flag = inspect.ActionFlag
	for want, step := range map[string]inspect.Step{
		"use secrets, personal_data": {Detector: "pii", Action: flag},
		"use redact, block or flag":  {Detector: inspect.Secrets},
		"only the http detector":     {Detector: inspect.Secrets, Action: flag, URL: "https://example.com"},
		"RE2":                        {Detector: inspect.Secrets, Action: flag, Patterns: []inspect.Pattern{{Name: "a", Regexp: "(?=a)"}}},
		"matches an empty text":      {Detector: inspect.Secrets, Action: flag, Patterns: []inspect.Pattern{{Name: "a", Regexp: "a*"}}},
		"needs a name":               {Detector: inspect.Secrets, Action: flag, Patterns: []inspect.Pattern{{Regexp: "a"}}},
		"not a kind":                 {Detector: inspect.PersonalData, Action: flag, Kinds: []string{"name"}},
		"not a region":               {Detector: inspect.PersonalData, Action: flag, Regions: []string{"UK"}},
		"deployment's secret":        {Detector: inspect.PersonalData, Action: inspect.ActionRedact},
		"needs a url":                {Detector: inspect.HTTP, Action: flag},
	} {
		if _, err := inspect.Compile(inspect.Settings{Steps: []inspect.Step{step}}, inspect.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
