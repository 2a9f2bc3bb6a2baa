package inspect

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// walk takes a JSON text through a pipeline token by token. It builds no tree, and keeps only what it will replace.
type walk struct {
	ctx      context.Context
	pipeline *Pipeline
	how      Handling
	// first says that this is the first pass, which also looks at files and markers.
	first bool
	// foundKeys are the keys that have a finding, which a place must not quote.
	foundKeys map[string]bool

	// The rest belongs to one pass. reports has one for each step, and other is for files and markers.
	steps   []step
	reports []Report
	other   Report
	// running is the detector to blame for a panic.
	running Detector
	// levels are the objects and lists that are open, below one that stands for the whole text.
	levels []level
	edits  []edit
	// An HTTP step reads the text twice: to gather its question, and then to apply the answers in the same order.
	gathering bool
	question  []string
	answers   [][]scan.Match
}

// level is an open object or list, and the member or item of it that is being read.
type level struct {
	isObject, inValue bool
	// key is the member's key, or in a list the nearest key above.
	key   string
	index int
	shape *schema.Shape
	// sensitive says that all of the object or list is sensitive.
	sensitive bool
	// isMedia, isOther and hasURI tell, once an object has been read, whether its base64 members are files.
	isMedia, isOther, hasURI bool
	maybeFiles               []token
	// markedKeys hold a marker, so redaction may have made them alike.
	markedKeys []markedKey
}

// token is a key, a string or a number, and where it stands in the JSON text.
type token struct {
	start, end      int
	text, under     string
	isKey, isNumber bool
	sensitive       bool
}

type markedKey struct {
	token
	redacted string
}

// edit replaces a token with a string, or with the number 0.
type edit struct {
	start, end int
	text       string
	zero       bool
}

// reader is what a pass needs and the next can use again.
type reader struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	levels  [8]level
}

var (
	readers = sync.Pool{New: func() any { return new(reader) }}
	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

	errNotJSON = errors.New("the value is not JSON, or is nested more than 10,000 deep")
)

// pass applies some steps to every text in raw. Its report ends with the first step that blocked.
func (w *walk) pass(raw []byte, steps []step) (out []byte, report Report) {
	w.steps, w.reports, w.other, w.edits, w.running = steps, make([]Report, len(steps)), Report{}, nil, Files
	defer blockOnPanic(&w.running, &report)
	var err error
	if len(steps) == 1 && steps[0].service != nil {
		err = w.ask(raw)
	}
	if err == nil {
		err = w.read(raw)
	}
	if err != nil {
		report.fail(w.running, err)
		return nil, report
	}
	for i := 0; i < len(steps) && !report.Blocked; i++ {
		report.Merge("", w.reports[i])
	}
	if report.Merge("", w.other); report.Blocked {
		return nil, report
	}
	return w.apply(raw), report
}

func (w *walk) ask(raw []byte) (err error) {
	w.gathering, w.question = true, nil
	err = w.read(raw)
	if w.gathering = false; err != nil || len(w.question) == 0 {
		return err
	}
	w.running = HTTP
	if w.answers, err = w.steps[0].service.Find(w.ctx, w.question); err != nil {
		return fmt.Errorf("the http detector failed: %w", err)
	}
	return nil
}

func (w *walk) read(raw []byte) error {
	r := readers.Get().(*reader)
	defer func() {
		r.input, r.levels = bytes.Buffer{}, [8]level{}
		r.decoder.Reset(&r.input)
		readers.Put(r)
	}()
	r.input = *bytes.NewBuffer(raw) // The decoder reads a bytes.Buffer in place.
	r.decoder.Reset(&r.input, lenient...)
	w.levels = append(r.levels[:0], level{})

	for count := 0; count == 0 || len(w.levels) > 1; count++ {
		if count%1024 == 0 && w.ctx.Err() != nil {
			if len(w.steps) > 0 {
				w.running = w.steps[0].detector
			}
			return w.ctx.Err()
		}
		start := int(r.decoder.InputOffset())
		next, err := r.decoder.ReadToken()
		if err != nil {
			w.running = Files
			return errNotJSON
		}
		end := int(r.decoder.InputOffset())
		for raw[start] <= ' ' || raw[start] == ',' || raw[start] == ':' {
			start++
		}
		w.take(next.Kind(), raw[start:end], start)
	}
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		w.running = Files
		return errNotJSON
	}
	return nil
}

// take handles the next token, which is written as source at an offset.
func (w *walk) take(kind jsontext.Kind, source []byte, start int) {
	at := &w.levels[len(w.levels)-1]
	t := token{start: start, end: start + len(source), under: at.key, sensitive: at.sensitive}
	switch {
	case kind == '}' || kind == ']':
		w.finish(at)
		w.levels = w.levels[:len(w.levels)-1]
		at = &w.levels[len(w.levels)-1]
	case at.isObject && !at.inValue:
		t.text, t.under, t.isKey = unquote(source), "", true
		at.key, at.inValue = t.text, true
		w.inspect(&t)
		return
	default:
		shape := at.shape.Item()
		if len(w.levels) == 1 {
			shape = w.how.Shape
		} else if at.isObject {
			shape = at.shape.Field(at.key)
		}
		t.sensitive = t.sensitive || shape.Is(schema.Sensitive)
		switch kind {
		case '{', '[':
			w.levels = append(w.levels, level{isObject: kind == '{', key: at.key, shape: shape, sensitive: t.sensitive})
			return
		case '"':
			if t.text = unquote(source); !w.how.Files || !at.isObject || !at.notes(t) {
				w.inspect(&t)
			}
		case '0':
			if t.text, t.isNumber = wholeDigits(view(source)), true; len(t.text) >= 4 {
				w.inspect(&t)
			}
		}
	}
	at.inValue, at.index = false, at.index+1
}

// notes takes what a string member says about its object. It reports whether the member may be a file, which cannot be
// known before the object ends.
func (l *level) notes(t token) bool {
	switch l.key {
	case "type":
		media := t.text == "image" || t.text == "audio" || t.text == "blob"
		l.isMedia, l.isOther = l.isMedia || media, l.isOther || !media
	case "uri":
		l.hasURI = true
	case "data", "blob":
		l.maybeFiles = append(l.maybeFiles, t)
		return true
	}
	return false
}

// finish does what had to wait for the end of an object.
func (w *walk) finish(at *level) {
	for _, t := range at.maybeFiles {
		at.key = t.under
		isFile := t.under == "data" && at.isMedia && !at.isOther || t.under == "blob" && at.hasURI
		if !isFile || !w.file(t) {
			w.inspect(&t)
		}
	}
	if len(at.markedKeys) == 0 {
		return
	}
	// A key that was not redacted keeps its name. seen has how often each name has been wanted.
	seen := map[string]int{}
	for _, key := range at.markedKeys {
		if key.redacted == key.text {
			seen[key.text] = 1
		}
	}
	for _, key := range at.markedKeys {
		if name := key.redacted; name != key.text {
			for seen[name] > 0 {
				seen[key.redacted]++
				name = key.redacted + "#" + strconv.Itoa(seen[key.redacted])
			}
			seen[name] = 1
			w.edits = append(w.edits, edit{start: key.start, end: key.end, text: name})
		}
	}
}

// file takes a base64 string through the whole pipeline as a file. It reports false if the string is not base64.
func (w *walk) file(t token) bool {
	content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(t.text, "=\r\n"))
	if err != nil || !w.first || w.gathering {
		return err == nil
	}
	passed, report := w.pipeline.file(w.ctx, content, w.how.Arguments)
	if len(report.Findings) > 0 {
		w.other.Merge(w.place(&w.other, &t), report)
	}
	if report.Redacted() {
		w.edits = append(w.edits, edit{start: t.start, end: t.end, text: base64.StdEncoding.EncodeToString(passed)})
	}
	return true
}

// inspect takes one text through the steps of the pass.
func (w *walk) inspect(t *token) {
	if w.gathering {
		if !t.sensitive {
			w.question = append(w.question, t.text)
		}
		return
	}
	if w.first && w.how.Arguments && w.pipeline.holdsMarker(t.text) {
		w.other.add(Finding{Detector: Markers, Kind: KindMarker, Action: ActionBlock, Place: w.place(&w.other, t), Count: 1})
	}
	text := t.text
	for i := range w.steps {
		s := &w.steps[i]
		var matches []scan.Match
		switch w.running = s.detector; {
		case t.sensitive && s.detector != Injection:
		case s.service != nil:
			matches, w.answers = w.answers[0], w.answers[1:]
		default:
			matches = s.find(s.rules(), t.under, text)
		}
		if len(matches) == 0 {
			continue
		}
		if t.isKey {
			if w.foundKeys == nil {
				w.foundKeys = map[string]bool{}
			}
			w.foundKeys[t.text] = true
		}
		text = s.redact(text, 0, s.record(&w.reports[i], matches, w.place(&w.reports[i], t), w.how.Arguments))
	}
	switch at := &w.levels[len(w.levels)-1]; {
	case t.isKey && strings.Contains(text, markerStart):
		at.markedKeys = append(at.markedKeys, markedKey{*t, text})
	case text != t.text:
		w.edits = append(w.edits, edit{start: t.start, end: t.end, text: text, zero: t.isNumber && w.how.KeepTypes})
	}
}

// apply returns raw with the edits made.
func (w *walk) apply(raw []byte) []byte {
	if len(w.edits) == 0 {
		return raw
	}
	slices.SortFunc(w.edits, func(a, b edit) int { return a.start - b.start })
	// The last term leaves room for markers that are longer than what they replace.
	out, done := make([]byte, 0, len(raw)+len(raw)/16+32*len(w.edits)), 0
	for _, e := range w.edits {
		if out = append(out, raw[done:e.start]...); e.zero {
			out = append(out, '0')
		} else {
			out, _ = jsontext.AppendQuote(out, e.text) // It replaces malformed UTF-8, which is all that its error says.
		}
		done = e.end
	}
	return append(out, raw[done:]...)
}

// unquote returns the text of a valid JSON string.
func unquote(source []byte) string {
	if bytes.IndexByte(source, '\\') < 0 {
		return view(source[1 : len(source)-1])
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(source)), source) // It replaces malformed UTF-8, as above.
	return view(text)
}

// view reads bytes as a string without copying them. They must not change while the string is in use, and nothing that
// an inspection returns may hold the string.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// wholeDigits writes out a JSON number, such as 4.2e3, if it is whole. Otherwise it returns "".
func wholeDigits(number string) string {
	if !strings.ContainsAny(number, ".eE") {
		return number
	}
	if f, err := strconv.ParseFloat(number, 64); err == nil && f > -1e18 && f < 1e18 && f == float64(int64(f)) {
		return strconv.FormatInt(int64(f), 10)
	}
	return ""
}
