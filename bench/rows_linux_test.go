package main

import (
	"os"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
)

func TestMain(m *testing.M) {
	serveIfAsked()
	os.Exit(m.Run())
}

// briefly returns a driver that makes the least of runs, on any core, and the rows that match.
func briefly(t *testing.T, pattern string) (*driver, []row) {
	o, err := parse([]string{
		"--no-peers", "--rows", pattern, "--duration=10ms", "--warm-up=0s", "--repeats=2", "--requests=64", "--rate=1000",
		"--server-cpu=", "--load-cpu=",
	})
	must(t, err)
	rows, err := o.chosen()
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	return &driver{options: o, binaries: map[engine]string{pdp: apptest.Binary(t), reverseProxy: self}}, rows
}

func TestEachSortOfRowIsMeasured(t *testing.T) {
	d, rows := briefly(t, `^pdp/|^token/grpc|rule-each/10$|load/500$|^budget/embedded/64|^approval/redis/1|^gateway/|^large/(call/string|result/objects)`)
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			r.shape.Kinds = 5
			res, err := d.measure(t.Context(), r)
			must(t, err)
			measured := res.PerSecond > 0 || res.LoadSeconds > 0 || res.ExtraMiB > 0 || res.Reload != nil && res.Reload.Calls > 0 && res.Reload.Failed == 0
			if !measured || res.PeakMiB == 0 || (res.P99 > 0) != (r.rival == opaSingle) {
				t.Errorf("got %+v", res)
			}
		})
	}
}

func TestAServerThatAnswersWronglyIsNotMeasured(t *testing.T) {
	d, rows := briefly(t, `^pdp/proto$`)
	rows[0].wire.granted = func([]byte) ([]bool, error) { return []bool{true}, nil }
	if _, err := d.measure(t.Context(), rows[0]); err == nil || !strings.Contains(err.Error(), "[true], not [false]") {
		t.Errorf("got %v", err)
	}
}
