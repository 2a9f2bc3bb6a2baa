package inspect_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/inspect"
)

func serve(t *testing.T, handler http.HandlerFunc) inspect.Step {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return inspect.Step{Detector: inspect.HTTP, Action: inspect.ActionFlag, URL: server.URL + "/private-path", Bearer: "private-word", Timeout: time.Minute}
}

func service(t *testing.T, answer string) inspect.Step {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) })
}

func TestTheDocumentedExchangeWorks(t *testing.T) {
	page, err := os.ReadFile("../../docs/inspection.md")
	if err != nil {
		t.Fatal(err)
	}
	question := regexp.MustCompile(`(?m)^\{"texts".*`).FindString(string(page))
	answer := regexp.MustCompile(`(?m)^\{"findings".*`).FindString(string(page))
	step := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != question || r.Header.Get("Authorization") != "Bearer private-word" {
			t.Errorf("the service got %s", body)
		}
		fmt.Fprint(w, answer)
	})
	step.Action = inspect.ActionRedact
	out, report := compile(t, step).Value(t.Context(), map[string]any{"note": "Café plan: Bluebird"}, inspect.Handling{})
	if fmt.Sprint(out) != "map[note:Café plan: [REDACTED:codename]]" || report.Findings[0].Place != "$.note" {
		t.Errorf("got %v, %v", out, report)
	}
}

func TestAServiceSeesAStreamWhole(t *testing.T) {
	step := service(t, `{"findings": [{"index": 0, "kind": "rude"}]}`)
	step.Action = inspect.ActionRedact
	if out, _ := streamed(t, compile(t, step), "one two three", func() int { return 2 }); out != "[REDACTED:rude]" {
		t.Errorf("got %q", out)
	}
}

type panicking struct{}

func (panicking) RoundTrip(*http.Request) (*http.Response, error) { panic("private text") }

func TestADetectorThatFailsBlocksEvenIfItOnlyFlags(t *testing.T) {
	slow := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	slow.Timeout = 20 * time.Millisecond
	clean := service(t, `{"findings": []}`)
	panics, _ := inspect.Compile(inspect.Settings{Steps: []inspect.Step{clean}}, inspect.Options{Transport: panicking{}})
	if out, report := compile(t, clean).Text(t.Context(), "text"); out != "text" || report.Blocked {
		t.Fatalf("a sound service gave %q, %v", out, report)
	}
	for name, p := range map[string]*inspect.Pipeline{
		"timeout":      compile(t, slow),
		"panic":        panics,
		"status":       compile(t, serve(t, http.NotFound)),
		"redirect":     compile(t, serve(t, http.RedirectHandler(clean.URL, http.StatusTemporaryRedirect).ServeHTTP)),
		"hang-up":      compile(t, serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })),
		"not JSON":     compile(t, service(t, "private text")),
		"no list":      compile(t, service(t, `{}`)),
		"too long":     compile(t, service(t, `{"findings": []}`+strings.Repeat(" ", 1<<20))),
		"bad index":    compile(t, service(t, `{"findings": [{"index": 1, "kind": "a"}]}`)),
		"bad kind":     compile(t, service(t, `{"findings": [{"index": 0, "kind": "private text"}]}`)),
		"past the end": compile(t, service(t, `{"findings": [{"index": 0, "kind": "a", "start": 0, "end": 99}]}`)),
	} {
		whole, first := p.Text(t.Context(), "private text")
		parts, second := streamed(t, p, "private text", func() int { return 8 })
		for _, report := range []inspect.Report{first, second} {
			if whole+parts != "" || !report.Blocked || report.Findings[0].Kind != inspect.KindFailed || strings.Contains(report.Err.Error(), "private") {
				t.Errorf("%s: got %q, %q, %v", name, whole, parts, report)
			}
		}
	}
}
