package upstream

import (
	"bytes"
	"encoding/json"
	"io"
	"mime"
	"net/http"
)

// jsonToEventStream turns plain JSON, where a stream was asked for, into a stream of that one event. Agents refuse a stream that
// way, and the SDK's client for A2A 0.3 would read it as no answer.
type jsonToEventStream struct{ next http.RoundTripper }

// RoundTrip implements http.RoundTripper. next must bound the answer.
func (t jsonToEventStream) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := t.next.RoundTrip(req)
	if err != nil || res.StatusCode != http.StatusOK || req.Header.Get("Accept") != "text/event-stream" {
		return res, err
	}
	if kind, _, _ := mime.ParseMediaType(res.Header.Get("Content-Type")); kind != "application/json" {
		return res, nil
	}
	answer, err := io.ReadAll(res.Body)
	_ = res.Body.Close()
	if err != nil {
		return nil, err
	}
	event := bytes.NewBufferString("data: ")
	if json.Compact(event, answer) == nil {
		answer = append(event.Bytes(), "\n\n"...)
	}
	res.Body = io.NopCloser(bytes.NewReader(answer))
	return res, nil
}
