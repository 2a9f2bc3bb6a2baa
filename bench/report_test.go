package main

import (
	"encoding/xml"
	"strings"
	"testing"
	"time"
)

func reportOf(figures map[string]result) report {
	var results []result
	for _, r := range allRows(options{}) {
		if res, ok := figures[r.name]; ok {
			res.Name, res.row = r.name, r
			results = append(results, res)
		}
	}
	return newReport(options{}, results)
}

func TestFiguresAreSetBesideTheirTargets(t *testing.T) {
	var text strings.Builder
	must(t, reportOf(map[string]result{
		opaSingle: {CPU: 160, P99: 1000}, "pdp/grpc": {CPU: 40, P99: 400}, "token/grpc": {CPU: 44},
		"kinds/5": {CPU: 40}, "kinds/5000": {CPU: 50}, "pdp/proto-batch": {CPU: 10},
		baseline: {CPU: 80}, "gateway/session": {CPU: 200}, "gateway/stateless": {CPU: 280}, "large/call/string": {ExtraMiB: 30},
	}).print(&text))
	for _, want := range []string{
		"MISSED: 4.00x OPA (at least 5x); met: p99 0.40 of OPA's", "met: CPU +10% on pdp/grpc", "MISSED: CPU +25% on kinds/5",
		"met: CPU 2.50x the reverse proxy's", "MISSED: CPU 3.50x the reverse proxy's", "MISSED: 30.0 MiB more, 10.5x its size",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
	if strings.Contains(text.String(), "at least 3x") {
		t.Errorf("a batch was judged without OPA's:\n%s", &text)
	}
}

func TestTheChartsBarsAreToScale(t *testing.T) {
	var svg struct {
		Rects []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	must(t, xml.Unmarshal(chart(reportOf(map[string]result{opaSingle: {CPU: 160}, "pdp/grpc": {CPU: 40}, "kinds/5": {CPU: 9}}).Rows), &svg))
	if len(svg.Rects) != 3 || svg.Rects[2].Width != 4*svg.Rects[1].Width {
		t.Errorf("want a page and two bars, one four times the other; got %v", svg.Rects)
	}
}

func TestCPUTimeIsUserAndSystem(t *testing.T) {
	got, err := parseCPU([]byte("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 120 30 5 5 20 0 1"))
	if err != nil || got != 1500*time.Millisecond {
		t.Errorf("got %v, %v", got, err)
	}
}
