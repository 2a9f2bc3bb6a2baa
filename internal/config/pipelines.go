package config

import (
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// binaryFiles is written like a step, and sets what becomes of a file that is not text.
const binaryFiles = "binary_files"

const rewriteArguments = "rewrite_arguments"

var (
	pipelineName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)
	detectors    = []string{string(inspect.Secrets), string(inspect.PersonalData), string(inspect.Injection), string(inspect.HTTP), binaryFiles}
	stepOptions  = map[string][]string{
		string(inspect.Secrets):      {"patterns", rewriteArguments},
		string(inspect.PersonalData): {"kinds", "regions", rewriteArguments},
		string(inspect.Injection):    {rewriteArguments},
		string(inspect.HTTP):         {"url", "timeout", "bearer_file", "plaintext", rewriteArguments},
	}
)

func (r *reader) pipelines(n *yamldoc.Node) map[string]inspect.Settings {
	all := map[string]inspect.Settings{inspect.DefaultName: inspect.Default()}
	for _, f := range r.Entries(n) {
		if !pipelineName.MatchString(f.Name) {
			r.Errorf(f.Pos, "a pipeline's name is a letter and up to 63 more letters, digits, _ and -")
		}
		var settings inspect.Settings
		if f.Value.Kind != yamldoc.List {
			r.Errorf(f.Pos, "a pipeline is a list of steps, such as `- secrets: redact`; to inspect nothing, write []")
		} else {
			for _, item := range f.Value.Items {
				r.step(item, &settings)
			}
		}
		all[f.Name] = settings
	}
	r.pipelineNames = slices.Sorted(maps.Keys(all))
	return all
}

// pipelineName reads a reference to a pipeline.
func (r *reader) pipelineName(n *yamldoc.Node) string {
	name := r.String(n)
	if name == "" {
		return inspect.DefaultName
	}
	if !slices.Contains(r.pipelineNames, name) {
		r.Errorf(n.Pos, "there is no such pipeline%s", yamldoc.Suggest(name, r.pipelineNames))
	}
	return name
}

// step reads `detector: action`, with the detector's options beside it.
func (r *reader) step(n *yamldoc.Node, settings *inspect.Settings) {
	named := slices.DeleteFunc(slices.Clone(n.Fields), func(f yamldoc.Field) bool { return !slices.Contains(detectors, f.Name) })
	if len(named) == 0 {
		r.Errorf(n.Pos, "a step is a detector and its action, such as `secrets: redact`; the detectors are %s", strings.Join(detectors, ", "))
		return
	}
	if len(named) > 1 {
		r.Errorf(named[1].Pos, "a step has one detector; start another with `-`")
		return
	}
	detector, before := named[0].Name, r.Count()
	entry := r.Keys(n, "a step of "+detector, append([]string{detector}, stepOptions[detector]...)...)
	step := inspect.Step{Detector: inspect.Detector(detector), Action: inspect.Action(r.String(entry.Get(detector)))}
	switch action := step.Action; {
	case action == "" || action == inspect.ActionBlock || action == inspect.ActionFlag:
	case detector == binaryFiles:
		r.Errorf(named[0].Value.Pos, "expected block or flag")
	case action != inspect.ActionRedact:
		r.Errorf(named[0].Value.Pos, "expected redact, block or flag")
	}
	if detector == binaryFiles {
		settings.BlockBinary = settings.BlockBinary || step.Action == inspect.ActionBlock
		return
	}
	step.RewriteArguments = r.Bool(entry.Get(rewriteArguments))
	r.findOptions(entry, &step)
	if step.Detector == inspect.HTTP {
		r.Require(n, "a step of http", "url")
		step.URL = r.detectorURL(entry.Get("url"), r.Bool(entry.Get("plaintext")))
		step.Timeout, step.Bearer = r.Duration(entry.Get("timeout")), r.detectorBearer(entry.Get("bearer_file"))
	}
	if r.Count() == before {
		r.checkStep(n.Pos, step)
	}
	settings.Steps = append(settings.Steps, step)
}

// findOptions reads what a step looks for. Each is tried in a step of its own, so that its mistake has its line.
func (r *reader) findOptions(entry *yamldoc.Node, step *inspect.Step) {
	for _, f := range r.Entries(entry.Get("patterns")) {
		pattern := inspect.Pattern{Name: f.Name, Regexp: r.String(f.Value)}
		if step.Patterns = append(step.Patterns, pattern); pattern.Regexp != "" {
			r.checkStep(f.Pos, inspect.Step{Detector: inspect.Secrets, Action: inspect.ActionFlag, Patterns: []inspect.Pattern{pattern}})
		}
	}
	for _, item := range r.List(entry.Get("kinds")) {
		kind := r.String(item)
		if step.Kinds = append(step.Kinds, kind); kind != "" && !slices.Contains(inspect.PersonalKinds(), kind) {
			r.Errorf(item.Pos, "expected one of %s", strings.Join(inspect.PersonalKinds(), ", "))
		}
	}
	for _, item := range r.List(entry.Get("regions")) {
		region := r.String(item)
		if step.Regions = append(step.Regions, region); region != "" {
			r.checkStep(item.Pos, inspect.Step{Detector: inspect.PersonalData, Action: inspect.ActionFlag, Regions: []string{region}})
		}
	}
}

func (r *reader) checkStep(pos yamldoc.Pos, step inspect.Step) {
	if err := step.Validate(); err != nil {
		why, _, _ := strings.Cut(err.Error(), ": `") // What follows quotes a pattern, which can hold a secret.
		r.Errorf(pos, "%s", why)
	}
}

func (r *reader) detectorURL(n *yamldoc.Node, plaintext bool) string {
	before := r.Count()
	text := r.upstreamURL(n, true)
	if u, err := url.Parse(text); err == nil && r.Count() == before && u.Scheme == "http" && !plaintext && !isLoopback(u.Hostname()) {
		r.Errorf(n.Pos, "what is inspected would travel to this address unencrypted; use https, or set `plaintext: true` if the network encrypts it")
	}
	return text
}

func (r *reader) detectorBearer(n *yamldoc.Node) string {
	path := r.input(n)
	if path == "" {
		return ""
	}
	text, err := readSecretFile(path)
	bearer := strings.TrimSpace(text)
	if err != nil {
		r.Errorf(n.Pos, "this file cannot be read: %v", err)
	} else if bearer == "" || strings.ContainsFunc(bearer, unicode.IsControl) {
		r.Errorf(n.Pos, "this file must hold a token, on one line")
	}
	return bearer
}

// readSecretFile leaves the path out of its error, since the secret itself may have been written in its place.
func readSecretFile(path string) (string, error) {
	text, err := yamldoc.ReadFile(path)
	if err == nil {
		text, err = yamldoc.Decode(text)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return string(text), err
}
