package inspect

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// File inspects a file's bytes, and does not change them. Text in UTF-8 or UTF-16 comes back in its own encoding.
// Anything else gets a KindNotInspected finding, and passes unless the pipeline blocks binary files.
func (p *Pipeline) File(ctx context.Context, content []byte) ([]byte, Report) {
	return p.file(ctx, content, false)
}

func (p *Pipeline) file(ctx context.Context, content []byte, inArguments bool) ([]byte, Report) {
	text, order, ok := decodeFile(content)
	if !ok {
		finding := Finding{Detector: Files, Kind: KindNotInspected, Action: ActionFlag, Count: 1}
		if p.blockBinary {
			finding.Action, content = ActionBlock, nil
		}
		return content, Report{Blocked: p.blockBinary, Findings: []Finding{finding}}
	}
	out, report := p.text(ctx, text, inArguments)
	switch {
	case report.Blocked:
		return nil, report
	case out == text:
		return content, report
	case order == nil:
		return []byte(out), report
	}
	encoded, _ := binary.Append(nil, order, utf16.Encode([]rune(out))) // A []uint16 always encodes.
	return encoded, report
}

// FileText returns a file's text as File reads it, and whether it is text.
func FileText(content []byte) (string, bool) {
	text, _, ok := decodeFile(content)
	return text, ok
}

// decodeFile returns a file's text, and the byte order if it is in UTF-16. A byte order mark stays in the text.
func decodeFile(content []byte) (text string, order binary.ByteOrder, ok bool) {
	if order = utf16Order(content); order == nil {
		text = string(content)
	} else {
		units := make([]uint16, len(content)/2)
		_, _ = binary.Decode(content, order, units) // There are bytes enough.
		text = string(utf16.Decode(units))
	}
	return text, order, isText(text)
}

// utf16Order goes by the byte order mark, or else by the zero bytes that Latin text has on one side of each unit.
func utf16Order(content []byte) binary.ByteOrder {
	var zeros [2]int
	head := content[:min(len(content), 4096)]
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch {
	case bytes.HasPrefix(head, []byte{0xff, 0xfe}), zeros[1] > len(head)/4 && zeros[1] > 8*zeros[0]:
		return binary.LittleEndian
	case bytes.HasPrefix(head, []byte{0xfe, 0xff}), zeros[0] > len(head)/4 && zeros[0] > 8*zeros[1]:
		return binary.BigEndian
	}
	return nil
}

// isText allows for a few stray bytes, and for the accents of Latin-1, so that they do not exempt a file from
// inspection. A PDF may have as few, but its text is compressed, and redaction would break its offsets.
func isText(text string) bool {
	controls, malformed := 0, 0
	for _, r := range text {
		if r == utf8.RuneError {
			malformed++
		} else if r < ' ' && !slices.Contains([]rune{'\t', '\n', '\v', '\f', '\r', '\b', 0x1b}, r) {
			controls++
		}
	}
	isPDF := len(text) > 5 && text[:5] == "%PDF-" && malformed > 0
	return !isPDF && controls <= (len(text)+80)/100 && malformed <= len(text)/5
}
