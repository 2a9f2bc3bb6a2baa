package schema

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// checkFormats has the compiler check `format`, which the drafts since 2019 leave unchecked by default. Under those
// drafts, times and durations may also have the wider forms of ISO 8601 that Pydantic and Zod send.
func checkFormats(compiler *jsonschema.Compiler, doc any) {
	compiler.AssertFormat()
	root, _ := doc.(map[string]any)
	if draft, _ := root["$schema"].(string); strings.Contains(draft, "/draft-0") {
		return
	}
	for name, fits := range map[string]func(string) bool{"date-time": isDateTime, "time": isoTime.MatchString, "duration": isDuration} {
		compiler.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(value any) error {
			if text, ok := value.(string); ok && !fits(text) {
				return errors.New("it is not in the form of ISO 8601")
			}
			return nil
		}})
	}
}

var (
	isoTime     = regexp.MustCompile(`^([01]\d|2[0-3]):[0-5]\d(:([0-5]\d|60)(\.\d+)?)?([zZ]|[+-]([01]\d|2[0-3]):[0-5]\d)?$`)
	isoDuration = regexp.MustCompile(`^-?P(\d+Y)?(\d+M)?(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?$`)
)

func isDateTime(text string) bool {
	day, clock, _ := strings.Cut(strings.ToUpper(text), "T")
	_, err := time.Parse(time.DateOnly, day)
	return err == nil && isoTime.MatchString(clock)
}

func isDuration(text string) bool {
	return isoDuration.MatchString(text) && !strings.HasSuffix(text, "P") && !strings.HasSuffix(text, "T")
}
