package inspect

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// DefaultName is the name of the built-in pipeline.
const DefaultName = "default"

// Detector names what a step looks for.
type Detector string

// The detectors.
const (
	Secrets      Detector = "secrets"
	PersonalData Detector = "personal_data"
	Injection    Detector = "injection"
	HTTP         Detector = "http"
	// Files is no step. It is the Detector of a finding about a file or a value that could not be read.
	Files Detector = "files"
	// Markers is no step either. It is the Detector of a KindMarker finding.
	Markers Detector = "markers"
)

// Action is what a step does with what it finds.
type Action string

// The actions.
const (
	ActionRedact Action = "redact" // Replace it with a marker.
	ActionBlock  Action = "block"  // Let nothing through.
	ActionFlag   Action = "flag"   // Let it through, with a finding.
)

// Settings describe a pipeline.
type Settings struct {
	// Steps run in order, each on what the one before left. With none, everything passes.
	Steps []Step
	// BlockBinary blocks a file that is not text. Otherwise it passes, with a KindNotInspected finding.
	BlockBinary bool
}

// Step is one detector and its action. The fields from Patterns on each belong to one detector, and are an error on
// another.
type Step struct {
	Detector Detector
	Action   Action
	// RewriteArguments lets a step that redacts do so in arguments, which it would otherwise block.
	RewriteArguments bool

	// Patterns are the operator's own secrets, for Secrets.
	Patterns []Pattern
	// Kinds are what PersonalData looks for, out of PersonalKinds. Empty means all.
	Kinds []string
	// Regions are the countries, such as "GB", whose phone numbers PersonalData finds without a country code. Empty
	// means "US".
	Regions []string

	// URL is where HTTP posts the texts.
	URL string
	// Timeout limits one call to URL. Zero means DefaultTimeout.
	Timeout time.Duration
	// Bearer, if set, is sent to URL as a bearer token.
	Bearer string
}

// DefaultTimeout is how long an HTTP detector has to answer, unless its step says otherwise.
const DefaultTimeout = 2 * time.Second

// Pattern is a kind of secret that an operator describes.
type Pattern struct {
	// Name is the Kind of its findings: up to 64 letters, digits, '_', '.' and '-'.
	Name string
	// Regexp is in RE2 syntax. The secret is its group named "secret", or else the whole match.
	Regexp string
}

// Default returns the settings of the built-in pipeline: redact secrets, flag injection.
func Default() Settings {
	return Settings{Steps: []Step{{Detector: Secrets, Action: ActionRedact}, {Detector: Injection, Action: ActionFlag}}}
}

// Validate returns the first mistake in the step, worded for the operator.
func (s Step) Validate() error {
	_, err := compileStep(s, Options{})
	return err
}

func (s Step) checkFields() error {
	if !slices.Contains([]Action{ActionRedact, ActionBlock, ActionFlag}, s.Action) {
		return fmt.Errorf("the action is %q; use redact, block or flag", s.Action)
	}
	if s.RewriteArguments && s.Action != ActionRedact {
		return errors.New("only a step that redacts takes rewrite_arguments")
	}
	for _, field := range []struct {
		name  string
		set   bool
		owner Detector
	}{
		{"patterns", len(s.Patterns) > 0, Secrets},
		{"kinds", len(s.Kinds) > 0, PersonalData},
		{"regions", len(s.Regions) > 0, PersonalData},
		{"a url", s.URL != "", HTTP},
		{"a timeout", s.Timeout != 0, HTTP},
		{"a credential", s.Bearer != "", HTTP},
	} {
		if field.set && s.Detector != field.owner {
			return fmt.Errorf("only the %s detector takes %s", field.owner, field.name)
		}
	}
	return nil
}
