package mcpwire

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"time"
)

// Events reads a stream of server-sent events. The reader that it is given must bound the size of an event.
type Events struct {
	lines *bufio.Reader
	// LastID and Retry are what the server has said about resuming the stream.
	LastID string
	Retry  time.Duration
}

// NewEvents returns a reader of the events in stream.
func NewEvents(stream io.Reader) *Events { return &Events{lines: bufio.NewReader(stream)} }

// Next returns the data of the next message event that has any. The caller may keep it. An event that the stream ends
// in the middle of is dropped, as the standard requires.
func (e *Events) Next() ([]byte, error) {
	var data []byte
	id, isMessage := e.LastID, true
	for {
		line, err := e.lines.ReadBytes('\n')
		if err != nil {
			return nil, err
		}
		line = bytes.TrimPrefix(bytes.TrimRight(line, "\r\n"), []byte("\uFEFF"))
		if len(line) == 0 {
			e.LastID = id
			if isMessage && len(bytes.TrimSpace(data)) > 0 {
				return data, nil
			}
			data, isMessage = nil, true
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if data == nil {
				data = value
			} else {
				data = append(append(data, '\n'), value...)
			}
		case "event":
			isMessage = len(value) == 0 || string(value) == "message"
		case "id":
			id = string(value)
		case "retry":
			if milliseconds, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				e.Retry = time.Duration(milliseconds) * time.Millisecond
			}
		}
	}
}
