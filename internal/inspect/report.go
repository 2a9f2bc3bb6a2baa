package inspect

import "slices"

// Kinds of finding that are about the inspection, not about something in the text.
const (
	// KindFailed means that the detector failed, panicked or ran out of time. Its action is always ActionBlock.
	KindFailed = "failed"
	// KindNotInspected is a file that is not text.
	KindNotInspected = "not_inspected"
	// KindMarker is a marker that stood for something redacted, and has come back in arguments.
	KindMarker = "marker"
	// KindMore stands for the findings past MaxFindings.
	KindMore = "more"
)

// MaxFindings is how many findings a report lists before it counts the rest as KindMore, by detector and action.
const MaxFindings = 64

// Finding says what was found and where. It holds nothing of the value, so it is safe to store and to show.
type Finding struct {
	Detector Detector
	// Kind is such as "github-pat", "email" or "instruction_override".
	Kind   string
	Action Action
	// Place is empty for a text, a file or a stream. In a JSON value it is a path such as "$.users[2].note", and ends
	// in "~" if the finding is in the key itself. A key that has a finding or is not a plain name is written "*".
	Place string
	// Count is how many were found there.
	Count int
}

// Report is the outcome of an inspection.
type Report struct {
	// Blocked means that nothing may be passed on. The content returned with the report is then empty.
	Blocked  bool
	Findings []Finding
	// Err is why a detector failed, for the operator's log. It holds no inspected text, URL or credential.
	Err error
}

// Redacted reports whether anything was replaced.
func (r *Report) Redacted() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Action == ActionRedact })
}

// Merge adds the report of another part of the same message, with place put before each of its places.
func (r *Report) Merge(place string, part Report) {
	r.Blocked = r.Blocked || part.Blocked
	if r.Err == nil {
		r.Err = part.Err
	}
	for _, f := range part.Findings {
		if f.Place != "" && f.Place[0] == '$' && place != "" {
			f.Place = f.Place[1:]
		}
		f.Place = place + f.Place
		r.add(f)
	}
}

func (r *Report) add(f Finding) {
	r.Blocked = r.Blocked || f.Action == ActionBlock
	if r.count(f) {
		return
	}
	if len(r.Findings) >= MaxFindings && f.Kind != KindFailed {
		if f.Kind, f.Place = KindMore, ""; r.count(f) {
			return
		}
	}
	r.Findings = append(r.Findings, f)
}

// count adds f to a finding that differs only in its count, if there is one.
func (r *Report) count(f Finding) bool {
	for i, known := range r.Findings {
		if known.Count = f.Count; known == f {
			r.Findings[i].Count += f.Count
			return true
		}
	}
	return false
}

func (r *Report) fail(detector Detector, err error) {
	r.add(Finding{Detector: detector, Kind: KindFailed, Action: ActionBlock, Count: 1})
	r.Err = err
}

// StepTrace is what one step did.
type StepTrace struct {
	Detector Detector
	Action   Action
	// Report holds this step's findings alone.
	Report
	// Value is the value as the step left it, or nil if it blocked. It may hold what a later step removes.
	Value any
}
