// Package remote asks an operator's HTTP service what it finds in texts. docs/inspection.md has the contract.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
)

const maxAnswer = 1 << 20

var kindName = scan.Lazy(`^[a-z][a-z0-9_.-]{0,39}$`)

// IsKind reports whether a service could give a finding this kind.
func IsKind(kind string) bool { return kindName().MatchString(kind) }

// Detector is one service.
type Detector struct {
	url, bearer string
	timeout     time.Duration
	client      http.Client
}

// New checks a service's settings. A nil transport means the default.
func New(address, bearer string, timeout time.Duration, transport http.RoundTripper) (*Detector, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the http detector needs a url that starts with https:// or http://")
	case u.User != nil:
		return nil, errors.New("the url holds a credential; give it as a bearer token")
	case timeout <= 0:
		return nil, errors.New("the timeout must be positive")
	case strings.ContainsFunc(bearer, unicode.IsControl):
		return nil, errors.New("the bearer token holds a line break or another control character")
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Detector{url: address, bearer: bearer, timeout: timeout, client: http.Client{Transport: transport, CheckRedirect: noRedirects}}, nil
}

type finding struct {
	Index *int   `json:"index"`
	Kind  string `json:"kind"`
	Start *int   `json:"start"`
	End   *int   `json:"end"`
}

// Find returns the matches in each text, from one call. Its errors hold nothing of the URL, the texts or the answer.
func (d *Detector) Find(ctx context.Context, texts []string) ([][]scan.Match, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	body, err := d.post(ctx, texts)
	if err != nil {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("the service had %s to answer: %w", d.timeout, ctx.Err())
		}
		return nil, err
	}
	var answer struct {
		Findings []finding `json:"findings"`
	}
	// A missing list is not an empty one: some other service may be answering.
	if json.Unmarshal(body, &answer) != nil || answer.Findings == nil {
		return nil, errors.New(`the answer is not a JSON object with a list of "findings"`)
	}
	return locate(answer.Findings, texts)
}

func (d *Detector) post(ctx context.Context, texts []string) ([]byte, error) {
	question, _ := json.Marshal(map[string][]string{"texts": texts}) // Strings always encode.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url, bytes.NewReader(question))
	if err != nil {
		return nil, errors.New("the url is malformed")
	}
	req.Header.Set("Content-Type", "application/json")
	if d.bearer != "" {
		req.Header.Set("Authorization", "Bearer "+d.bearer)
	}
	res, err := d.client.Do(req)
	if err != nil {
		return nil, errors.New("the service could not be reached, or its certificate is not trusted")
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the service answered %d", res.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(res.Body, maxAnswer+1))
	if err != nil || len(body) > maxAnswer {
		return nil, errors.New("the answer was cut off, or is over 1 MiB")
	}
	return body, nil
}

// locate turns findings, whose offsets count code points, into matches, whose offsets count bytes.
func locate(findings []finding, texts []string) ([][]scan.Match, error) {
	matches := make([][]scan.Match, len(texts))
	for n, f := range findings {
		if f.Index == nil || *f.Index < 0 || *f.Index >= len(texts) || !kindName().MatchString(f.Kind) {
			return nil, fmt.Errorf("finding %d needs the index of a text, and a kind of up to 40 lower-case letters, digits, '_', '.' and '-'", n)
		}
		m := scan.Match{Kind: f.Kind, End: -1}
		if cmp.Or(f.Start, f.End) != nil {
			if f.Start == nil || f.End == nil || *f.Start < 0 || *f.End <= *f.Start {
				return nil, fmt.Errorf("finding %d needs a start and a greater end, or neither", n)
			}
			m.Start, m.End = *f.Start, *f.End
		}
		matches[*f.Index] = append(matches[*f.Index], m)
	}
	for i, found := range matches {
		if len(found) == 0 {
			continue
		}
		var offsets []int32
		for offset := range texts[i] {
			offsets = append(offsets, int32(offset))
		}
		offsets = append(offsets, int32(len(texts[i])))
		for j, m := range found {
			if m.End >= len(offsets) {
				return nil, fmt.Errorf("a finding ends past text %d; count in code points", i)
			}
			if m.End < 0 {
				m.End = len(offsets) - 1
			}
			found[j].Start, found[j].End = int(offsets[m.Start]), int(offsets[m.End])
		}
		matches[i] = scan.Join(found)
	}
	return matches, nil
}
