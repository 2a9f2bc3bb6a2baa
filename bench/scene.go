package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentpdp/agentpdp/bench/load"
)

// peerGOGC favours the peers: it is much faster than Go's default, which they ship with.
const peerGOGC = "800"

// driver measures rows, one at a time.
type driver struct {
	options
	binaries map[engine]string
}

// scene is one row's folder, processes and connections. Each row has new ones, so none inherits a heap or a log.
type scene struct {
	*driver
	row row
	dir string
	// stops end the processes.
	stops []func()

	server *process
	// address is where pdp or the reverse proxy listens.
	address string
	dial    load.Dialer
	// gateway, unless nil, is that section of pdp's configuration.
	gateway object
	// key and approverKey are pdp's API keys. decisionLog is where a peer records its decisions.
	key, approverKey, decisionLog string
	// sent counts the calls so far.
	sent int
}

func (d *driver) measure(ctx context.Context, r row) (result, error) {
	res := result{Name: r.name, row: r}
	dir, err := os.MkdirTemp("", "pdp-bench-")
	if err != nil {
		return res, err
	}
	defer os.RemoveAll(dir)
	s := &scene{driver: d, row: r, dir: dir}
	defer s.stop()
	// A server that hangs fails its row.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute+d.WarmUp+4*time.Duration(d.Repeats)*d.Duration)
	defer cancel()
	if err := r.measure(s, ctx, &res); err != nil {
		return res, err
	}
	res.PeakMiB, err = s.server.peakMiB()
	return res, err
}

func (s *scene) stop() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
	s.stops = nil
}

// write puts files in the scene's folder, each by a rename.
func (s *scene) write(files map[string][]byte) error {
	for name, content := range files {
		path, partial := filepath.Join(s.dir, name), filepath.Join(s.dir, ".partial")
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(partial, content, 0o600)); err != nil {
			return err
		}
		if err := os.Rename(partial, path); err != nil {
			return err
		}
	}
	return nil
}

// serve starts the row's server with these files.
func (s *scene) serve(files map[string][]byte, env []string, args ...string) (err error) {
	if err := s.write(files); err != nil {
		return err
	}
	if s.GOGC != "" || s.row.engine != pdp {
		env = append(env, "GOGC="+cmp.Or(s.GOGC, peerGOGC))
	}
	s.server, err = s.launch(s.serverCPU, env, append([]string{s.binaries[s.row.engine]}, args...)...)
	return err
}
