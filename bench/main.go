// Command bench measures pdp beside OPA and Cerbos: each server on one core, with decision logging on, and the load on
// another. Its main figure is the server's CPU time for a decision. It measures the gateway beside
// Go's reverse proxy in the same way. It needs Linux, taskset and two cores; npm for Cerbos; and redis-server for
// the rows on Redis. Run it in the repository, with `make bench`.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

// options are the flags. Those that bear on the figures are in the JSON report.
type options struct {
	Duration   time.Duration `json:"duration_ns"`
	WarmUp     time.Duration `json:"warm_up_ns"`
	Repeats    int           `json:"repeats"`
	Seed       uint64        `json:"seed"`
	Kinds      int           `json:"kinds"`
	Requests   int           `json:"requests"`
	Rate       float64       `json:"rate"`
	GOGC       string        `json:"gogc"`
	Front      string        `json:"front"`
	ProfileDir string        `json:"profile_dir,omitempty"`

	rows, chart, pdp, serverCPU, loadCPU string
	noPeers, json, list                  bool
}

func parse(args []string) (o options, err error) {
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&o.rows, "rows", "", "measure only the rows whose names match this `REGEXP`")
	flags.BoolVar(&o.list, "list", false, "print the rows' names, and measure nothing")
	flags.BoolVar(&o.noPeers, "no-peers", false, "leave out OPA and Cerbos")
	flags.DurationVar(&o.Duration, "duration", 1500*time.Millisecond, "the length of one run")
	flags.DurationVar(&o.WarmUp, "warm-up", 500*time.Millisecond, "the load before the first run")
	flags.IntVar(&o.Repeats, "repeats", 3, "the runs of which the median is taken")
	flags.Uint64Var(&o.Seed, "seed", 1, "chooses the requests")
	flags.IntVar(&o.Requests, "requests", 4096, "distinct requests; a sixteenth as many batches")
	flags.IntVar(&o.Kinds, "kinds", 5, "resource kinds in the opa, cerbos, pdp and token rows")
	flags.Float64Var(&o.Rate, "rate", 0, "calls a second offered for p50 and p99 (default half of opa/single's peak)")
	flags.StringVar(&o.GOGC, "gogc", "", "GOGC for every server (default "+peerGOGC+" for the others, and unset for pdp)")
	flags.StringVar(&o.Front, "front", "grpc", "grpc or proto: how the kinds, roles, reload, budget and approval rows call")
	flags.BoolVar(&o.json, "json", false, "print JSON in place of the tables")
	flags.StringVar(&o.chart, "chart", "", "write an SVG chart to this `FILE`")
	flags.StringVar(&o.ProfileDir, "profile", "", "write pdp's CPU profile under each row's load into this `DIR`")
	flags.StringVar(&o.pdp, "pdp", "", "measure this `BINARY` in place of a new build")
	flags.StringVar(&o.serverCPU, "server-cpu", "0", "the server's `CORE`")
	flags.StringVar(&o.loadCPU, "load-cpu", "1", "the `CORE` of the load, and of Redis")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; choose rows with --rows", flags.Arg(0))
	case o.Duration <= 0 || o.Repeats < 1 || o.Requests < 1 || o.Rate < 0:
		return o, errors.New("--duration, --repeats, --requests and --rate must be above zero")
	case o.Kinds < 2:
		return o, errors.New("--kinds must be at least 2")
	case o.Front != "grpc" && o.Front != "proto":
		return o, errors.New("--front must be grpc or proto")
	case o.ProfileDir != "" && o.pdp != "":
		return o, errors.New("--profile runs the driver's own copy of the server, so it cannot go with --pdp")
	}
	return o, nil
}

func (o options) chosen() ([]row, error) {
	pattern, err := regexp.Compile(o.rows)
	if err != nil {
		return nil, fmt.Errorf("--rows: %w", err)
	}
	peer := func(r row) bool { return r.engine == opa || r.engine == cerbos }
	rows := slices.DeleteFunc(allRows(o), func(r row) bool { return !pattern.MatchString(r.name) || o.noPeers && peer(r) })
	if len(rows) == 0 {
		return nil, errors.New("no row is chosen; see --list")
	}
	return rows, nil
}

// serveIfAsked runs this program as one of the servers that it measures, and exits, if the environment says so.
func serveIfAsked() {
	if profile := os.Getenv(profileVariable); profile != "" {
		os.Exit(serveProfiled(profile))
	}
	if upstream := os.Getenv(proxyVariable); upstream != "" {
		os.Exit(serveReverseProxy(upstream, os.Args[1]))
	}
}

func main() {
	serveIfAsked()
	if err := run(os.Args[1:]); err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	rows, err := o.chosen()
	if err != nil {
		return err
	}
	if o.list {
		for _, r := range rows {
			fmt.Println(r.name)
		}
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	d := &driver{options: o}
	if d.binaries, err = install(ctx, o, rows); err != nil {
		return err
	}
	if err := execute(ctx, nil, "taskset", "-a", "-p", "-c", o.loadCPU, fmt.Sprint(os.Getpid())); err != nil {
		return err
	}
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(800)

	// A row that fails does not cost the others their figures.
	var results []result
	var failures error
	for _, r := range rows {
		fmt.Fprintln(os.Stderr, "measuring", r.name)
		res, err := d.measure(ctx, r)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", r.name, err))
			continue
		}
		if r.name == opaSingle && d.Rate == 0 {
			d.Rate = res.PerSecond / 2
		}
		results = append(results, res)
	}
	rep := newReport(d.options, results)
	if o.json {
		failures = errors.Join(failures, json.NewEncoder(os.Stdout).Encode(rep))
	} else {
		failures = errors.Join(failures, rep.print(os.Stdout))
	}
	if o.chart != "" {
		failures = errors.Join(failures, os.WriteFile(o.chart, chart(rep.Rows), 0o644))
	}
	return failures
}
