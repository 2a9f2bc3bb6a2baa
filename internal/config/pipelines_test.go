package config_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/agentpdp/agentpdp/internal/inspect"
)

func TestPipelinesAreReadInOrderBesideTheDefault(t *testing.T) {
	dir := withFiles(t, t.TempDir(), map[string]string{"token": "t0ken\n"})
	got := mustLoad(t, dir, minimal+`pipelines:
  open: []
  strict:
    - {secrets: block, patterns: {ticket: 'TCK-\d+'}}
    - {personal_data: redact, kinds: [phone], regions: [GB], rewrite_arguments: true}
    - {http: flag, url: "https://model.example/check", timeout: 1s, bearer_file: token}
    - binary_files: block`).Pipelines
	want := map[string]inspect.Settings{"default": inspect.Default(), "open": {}, "strict": {BlockBinary: true, Steps: []inspect.Step{
		{Detector: "secrets", Action: "block", Patterns: []inspect.Pattern{{Name: "ticket", Regexp: `TCK-\d+`}}},
		{Detector: "personal_data", Action: "redact", Kinds: []string{"phone"}, Regions: []string{"GB"}, RewriteArguments: true},
		{Detector: "http", Action: "flag", URL: "https://model.example/check", Timeout: time.Second, Bearer: "t0ken"},
	}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if got := mustLoad(t, dir, minimal+"pipelines: {default: [personal_data: redact]}").Pipelines; len(got["default"].Steps) != 1 {
		t.Errorf("the default was not replaced: %+v", got)
	}
}

func TestAPipelinesMistakeIsOnItsLine(t *testing.T) {
	const step = "pipelines:\n  a:\n    - injection: flag\n    - "
	for text, says := range map[string]string{
		"pipelines:\n  a:":                                                  "a list of steps",
		"pipelines:\n  a b: []":                                             "a pipeline's name",
		step + "secrets":                                                    "a detector and its action",
		step + "secret: redact":                                             "the detectors are",
		step + "{secrets: flag, rewrite_arguments: true}":                   "only a step that redacts",
		step + "secrets:":                                                   "secrets",
		step + "secrets: canary":                                            "redact, block or flag",
		step + "binary_files: redact":                                       "block or flag",
		step + "secrets: block\n      injection: flag":                      "one detector",
		step + "secrets: block\n      kinds: [email]":                       "kinds",
		step + "secrets: block\n      patterns:\n        a: 'canary('":      "pattern",
		step + "personal_data: flag\n      kinds: [canary]":                 "email",
		step + "personal_data: flag\n      regions: [ZZ]":                   "region",
		step + "http: block":                                                `needs "url"`,
		step + "http: block\n      url: http://a.example/canary":            "unencrypted",
		step + "{http: block, url: https://a.example, bearer_file: canary}": "cannot be read",
		"pipelines: {strict: []}\ngateway:\n  audience: a\n  upstreams:\n    u:\n      a2a: https://a.example\n      permission: a.b\n      pipeline: strikt": "strict",
	} {
		_, err := load(t, t.TempDir(), minimal+text)
		line := fmt.Sprintf(":%d:", strings.Count(minimal+text, "\n")+1)
		if got := fmt.Sprint(err); !strings.Contains(got, line) || !strings.Contains(got, says) || strings.Contains(got, "\n") || strings.Contains(got, "canary") {
			t.Errorf("%s\ngot %s\nwant %s at %s", text, got, says, line)
		}
	}
}
