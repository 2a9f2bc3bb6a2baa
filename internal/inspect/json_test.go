package inspect_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
	"github.com/agentpdp/agentpdp/internal/secret"
)

const (
	githubToken  = "gh" + "p_qzvjxy77UkycM8qDHkiXi5TCxtWzphTnTRte"
	githubMarker = "[REDACTED" + ":github-pat]"
)

var asArguments = inspect.Handling{Arguments: true}

func findings(report inspect.Report) string {
	var all []string
	for _, f := range report.Findings {
		all = append(all, fmt.Sprintf("%s %s %s", f.Action, f.Kind, f.Place))
	}
	return strings.Join(all, "; ")
}

func TestOnlyTheAffectedStringsOfJSONChange(t *testing.T) {
	for _, frame := range []string{
		` { "z" : 9223372036854775807 , "a":[1.50, -0, 1E400, "\u00e9\/\ud800"],` + "\n" + `"note": "§" } `,
		`{"a": "§", "a": "fine", "a": ["§"]}`,
		`{"§": {"b": "x §"}}`,
		"[\"\xff\", \"§\"]",
		`"§"`,
	} {
		want := strings.ReplaceAll(frame, "§", githubMarker)
		for _, written := range []string{githubToken, `\u0067` + githubToken[1:]} {
			if got, _ := byDefault(t).JSON(t.Context(), []byte(strings.ReplaceAll(frame, "§", written)), inspect.Handling{}); string(got) != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		clean := []byte(frame)
		if got, _ := byDefault(t).JSON(t.Context(), clean, asArguments); len(got) != len(clean) || &got[0] != &clean[0] {
			t.Errorf("%s was copied, as %s", frame, got)
		}
	}
}

func TestARedactedNumberCanStayANumber(t *testing.T) {
	got, report := redactAll(t).JSON(t.Context(), []byte(`{"card":4111111111111111,"again":4.111111111111111e15}`), inspect.Handling{KeepTypes: true})
	if string(got) != `{"card":0,"again":0}` || findings(report) != "redact card $.card; redact card $.again" {
		t.Errorf("got %s and %s", got, findings(report))
	}
}

func TestArgumentsPassWholeOrNotAtAll(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"a": [{"b": "` + githubToken + `"}]}`:                             "block github-pat $.a[0].b",
		`{"password": "use ` + githubToken + `"}`:                           "block github-pat $.password",
		`{"c": "password: ` + githubToken + `"}`:                            "block github-pat $.c",
		`{"c": "postgres://app:` + `s3cr3tPw@db/orders"}`:                   "block url-credentials $.c",
		`{"c": "DB_PASSWORD=swordfish"}`:                                    "flag password $.c",
		`{"apiKey": "swordfish"}`:                                           "flag credential-field $.apiKey",
		`{"c": "DATADOG_ID=` + `704db8f1c39d77d8004f4b2744c4a644f0e1b2c3"}`: "flag datadog-access-token $.c",
	} {
		got, report := byDefault(t).JSON(t.Context(), []byte(arguments), asArguments)
		if blocks := strings.HasPrefix(want, "block"); findings(report) != want || report.Blocked != blocks || !blocks && string(got) != arguments {
			t.Errorf("%s: got %s and %q, want %q", arguments, got, findings(report), want)
		}
		rewriting := compile(t, inspect.Step{Detector: inspect.Secrets, Action: inspect.ActionRedact, RewriteArguments: true})
		if got, _ := rewriting.JSON(t.Context(), []byte(arguments), asArguments); !bytes.Contains(got, []byte("[REDACTED:")) {
			t.Errorf("%s was rewritten as %s", arguments, got)
		}
	}
}

func TestOrdinaryDataUnderNamesLikeKeyAndTokenIsNeverChangedOrBlocked(t *testing.T) {
	const opaque = "RFNwdAIAAQAAACpHcm91cF9jYzEz7kQ2Y5Yy1lOWNi"
	signed := "ey" + "JhbGciOiJIUzI1NiJ9.ey" + "JvZmZzZXQiOjEwMCwicSI6ImEifQ." + opaque
	blocking := compile(t, inspect.Step{Detector: inspect.Secrets, Action: inspect.ActionBlock})
	for _, data := range []string{
		`[{"key": "ctrl+shift+down", "command": "editor.action.copyLinesDownAction"}]`,
		`{"paginationToken": "§", "NextToken": "§", "next_page_token": "§", "ContinuationToken": "§", "startAfterToken": "§"}`,
		`{"@odata.nextLink": "https://graph.microsoft.com/v1.0/users?$top=5&$skiptoken=§", "delta": "?$deltatoken=§"}`,
		`{"clientRequestToken": "§", "ClientToken": "§", "fileKey": "§", "key": "§"}`,
		`{"key_algorithm": "EC_secp384r1", "yaml": "key_algorithm: EC_secp384r1"}`,
		`{"nextPageToken": "` + signed + `", "cursor": "` + signed + `"}`,
		`{"readme": "Set postgres://user:pass@localhost/db and AKIAIOSFODNN7EXAMPLE"}`,
		`{"env": "FIGMA_FILE_KEY=§ NEXT_TOKEN=§"}`,
		`{"image": "iVBORw0KGgo/EAAAb3Jk9QzL0pX7mN2vB5cT8yU1iO4aS6dF+AAAA"}`,
	} {
		data = strings.ReplaceAll(data, "§", opaque)
		quoted, _ := json.Marshal(data)
		for _, raw := range [][]byte{[]byte(data), quoted} {
			for _, p := range []*inspect.Pipeline{byDefault(t), blocking} {
				for _, how := range []inspect.Handling{{}, asArguments} {
					if got, report := p.JSON(t.Context(), raw, how); !bytes.Equal(got, raw) {
						t.Errorf("%s became %s: %s", raw, got, findings(report))
					}
				}
			}
		}
	}
}

func TestTheTailOfAUUIDIsNoIBAN(t *testing.T) {
	for text, isIBAN := range map[string]bool{"bc40f51a-ad09-4305-a1ee-d0f53313d80f": false, "IBAN-DE89370400440532013000": true} {
		if got, _ := redactAll(t).Text(t.Context(), text); (got != text) != isIBAN {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestAMarkerThatWeWroteIsRefusedInArguments(t *testing.T) {
	ticket := inspect.Step{Detector: inspect.Secrets, Action: inspect.ActionRedact, Patterns: []inspect.Pattern{{Name: "ticket", Regexp: `TCK-\d+`}}}
	people := inspect.Step{Detector: inspect.PersonalData, Action: inspect.ActionRedact}
	p, err := inspect.Compile(inspect.Default(), inspect.Options{
		Secrets: secret.NewRing(secret.Secret{1}), Others: map[string]inspect.Settings{"other": {Steps: []inspect.Step{ticket, people}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	refused := func(text string) bool {
		_, report := p.Value(t.Context(), map[string]any{"content": "A=1\nB=x" + text + "y"}, asArguments)
		return slices.ContainsFunc(report.Findings, func(f inspect.Finding) bool { return f.Kind == inspect.KindMarker && f.Place == "$.content" })
	}
	for _, hidden := range []string{githubToken, "DB_PASSWORD=swordfish", "TCK-1", "ana@acme-mail.com"} {
		marker, _ := compile(t, ticket, people).Text(t.Context(), hidden)
		for _, escapes := range [][]string{nil, {"[", `\u005b`, "]", `\u005D`}, {"[", "%5B", ":", "%3A", "]", "%5D"}, {"[", `\[`, "]", `\]`}} {
			if text := strings.NewReplacer(escapes...).Replace(marker); !refused(text) {
				t.Errorf("%s passed", text)
			}
		}
	}
	for _, text := range []string{"[REDACTED]", `"[REDACTED:" + kind + "]"`, "[REDACTED:%s]", "[REDACTED:kind]", "[REDACTED:email:…]", "[REDACTED:email]", "REDACTED:password]"} {
		if refused(text) {
			t.Errorf("%s was refused", text)
		}
	}
}

func TestASensitiveArgumentPassesUnseenButNotAsAMarker(t *testing.T) {
	how := inspect.Handling{Arguments: true, Shape: &schema.Shape{Fields: map[string]*schema.Shape{
		"logins": {Items: &schema.Shape{Fields: map[string]*schema.Shape{"with": {Marks: schema.Sensitive}}}},
	}}}
	for arguments, want := range map[string]string{
		`{"logins": [{"with": "§"}, {"with": {"§": ["§"]}}]}`: "",
		`{"logins": [{"with": "§", "note": "§"}]}`:            "block github-pat $.logins[0].note",
		`{"with": "§"}`: "block github-pat $.with",
		`{"logins": [{"with": "` + githubMarker + `"}]}`: "block marker $.logins[0].with",
	} {
		if _, report := byDefault(t).JSON(t.Context(), []byte(strings.ReplaceAll(arguments, "§", githubToken)), how); findings(report) != want {
			t.Errorf("%s: got %q, want %q", arguments, findings(report), want)
		}
	}
}

func TestBase64ContentIsReadAsAFile(t *testing.T) {
	const awsKey = "AK" + "IAQZ7JXY2VKYCM3QDH"
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	image := "iVBORw0KGgoAAAAA/" + awsKey + "/AAAAAAAAA"
	for _, c := range []struct{ frame, before, after, findings string }{
		{`{"data": "§", "type": "image"}`, image, image, "flag not_inspected $.data"},
		{`{"blob": "§", "uri": "file:///a"}`, encode("a " + githubToken), encode("a " + githubMarker), "redact github-pat $.blob"},
		{`{"data": "§"}`, awsKey, "[REDACTED" + ":aws-access-token]", "redact aws-access-token $.data"},
		{`{"type": "image", "type": "text", "data": "§"}`, awsKey, "[REDACTED" + ":aws-access-token]", "redact aws-access-token $.data"},
		{`{"type": "image", "data": "§"}`, githubToken, githubMarker, "redact github-pat $.data"},
	} {
		got, report := byDefault(t).JSON(t.Context(), []byte(strings.Replace(c.frame, "§", c.before, 1)), inspect.Handling{Files: true})
		if string(got) != strings.Replace(c.frame, "§", c.after, 1) || findings(report) != c.findings {
			t.Errorf("%s: got %s and %q", c.frame, got, findings(report))
		}
	}
}

// largeValues have about 3 MB each.
func largeValues() map[string][]byte {
	long, _ := json.Marshal(map[string]string{"content": repeatTo(prose, 3<<20)})
	redacted, _ := json.Marshal(map[string]string{"content": repeatTo(prose, 3<<20) + " " + githubToken})
	rows := []byte("[")
	for i := range 100_000 {
		rows = fmt.Appendf(rows, `{"id":%d,"key":"row-%d"},`, i, i)
	}
	return map[string][]byte{"string": long, "redacted": redacted, "rows": append(rows[:len(rows)-1], ']')}
}

func TestALargeValueIsInspectedInLittleMoreThanItsOwnSize(t *testing.T) {
	p := byDefault(t)
	for name, raw := range largeValues() {
		var before, after runtime.MemStats
		p.Text(t.Context(), prose+githubToken+` key="row-1"`)
		runtime.ReadMemStats(&before)
		_, report := p.JSON(t.Context(), raw, inspect.Handling{Files: true})
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; report.Blocked || used > uint64(4*len(raw)) {
			t.Errorf("%s: %d bytes took %d, with %s", name, len(raw), used, findings(report))
		}
	}
}

// FuzzJSON compares the walk with encoding/json, and with the inspection of each string alone.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{``, ` `, `{} {}`, `[1,]`, `{"a":`, `[[],{"a":{}},"` + githubToken + `",12345]`, `{"` + githubToken + `":1,"` + githubMarker + `":2}`} {
		f.Add([]byte(seed))
	}
	p := byDefault(f)
	f.Fuzz(func(t *testing.T, raw []byte) {
		out, report := p.JSON(t.Context(), raw, inspect.Handling{})
		if report.Blocked == json.Valid(raw) || report.Blocked == json.Valid(out) || !report.Blocked && !report.Redacted() && !bytes.Equal(out, raw) {
			t.Fatalf("got %q and %v", out, report)
		}
		decoder := json.NewDecoder(bytes.NewReader(raw))
		for token, err := decoder.Token(); err == nil && !report.Blocked; token, err = decoder.Token() {
			text, _ := token.(string)
			if _, alone := p.Text(t.Context(), text); alone.Redacted() && !report.Redacted() && strings.Contains(text, githubToken) {
				t.Fatalf("%q was missed", text)
			}
		}
	})
}

func BenchmarkJSON(b *testing.B) {
	p := byDefault(b)
	b.Run("small call", func(b *testing.B) {
		arguments := []byte(`{"path":"/srv/notes/plan.md","head":20}`)
		result := []byte(`{"content":[{"type":"text","text":"The key result is that you should not ignore the survey."}],"isError":false}`)
		b.ReportAllocs()
		for b.Loop() {
			p.JSON(b.Context(), arguments, asArguments)
			p.JSON(b.Context(), result, inspect.Handling{Files: true})
		}
	})
	for name, raw := range largeValues() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(raw)))
			for b.Loop() {
				p.JSON(b.Context(), raw, inspect.Handling{Files: true})
			}
		})
	}
}
