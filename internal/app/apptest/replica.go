package apptest

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// Replica is one server of a deployment.
type Replica struct {
	*Deployment
	// URL changes at a restart, so clients must then be made anew.
	URL, GRPCURL string
	ConfigFile   string
	// Log is what the replica has logged since it last started. It is printed if the test fails.
	Log *Log
	// Process is nil unless the replica was started by Launch.
	Process *os.Process

	run func(*Replica)
	// interrupt asks the replica to stop, and wait returns once it has. Both may be called again.
	interrupt func()
	wait      func() error
}

// Start runs one more replica in this process.
func (d *Deployment) Start() *Replica {
	d.tb.Helper()
	return d.add((*Replica).runHere)
}

// Launch runs one more replica as `pdp serve`, in a process of its own.
func (d *Deployment) Launch() *Replica {
	d.tb.Helper()
	if d.options.Clock != nil {
		d.tb.Fatal("the binary cannot be given a clock")
	}
	return d.add((*Replica).runBinary)
}

func (d *Deployment) add(run func(*Replica)) *Replica {
	d.tb.Helper()
	r := &Replica{Deployment: d, ConfigFile: d.NewConfig(), run: run, interrupt: func() {}, wait: func() error { return nil }}
	d.tb.Cleanup(func() {
		if err := r.Stop(); err != nil {
			d.tb.Errorf("stop the replica: %v", err)
		}
		if d.tb.Failed() {
			d.tb.Logf("the log of %s:\n%s", filepath.Base(r.ConfigFile), r.Log)
		}
	})
	r.Restart()
	return r
}

func (r *Replica) runHere() {
	r.tb.Helper()
	options := app.Options{ConfigPath: r.ConfigFile, Wall: r.options.Wall, Log: slog.New(slog.NewTextHandler(r.Log, nil))}
	if r.options.Clock != nil {
		options.Now = r.options.Clock.Now
	}
	ctx, stop := context.WithCancel(context.Background())
	r.interrupt = stop
	running, err := app.Start(ctx, options)
	check(r.tb, err)
	r.URL, r.GRPCURL, r.wait = running.URL(), running.GRPCURL(), running.Wait
}

var listening = regexp.MustCompile(`msg=listening url=(\S+) grpc_url=(\S+) `)

func (r *Replica) runBinary() {
	r.tb.Helper()
	cmd := exec.CommandContext(context.Background(), Binary(r.tb), "serve", "--config", r.ConfigFile)
	cmd.Stdout, cmd.Stderr = r.Log, r.Log
	check(r.tb, cmd.Start())
	exited, exit := context.WithCancel(context.Background())
	r.Process = cmd.Process
	r.interrupt = sync.OnceFunc(func() { _ = cmd.Process.Signal(syscall.SIGTERM) }) // It may have ended already.
	r.wait = sync.OnceValue(func() error {
		defer exit()
		return cmd.Wait()
	})
	go func(wait func() error) { _ = wait() }(r.wait)
	testwait.For(r.tb, "pdp to listen", func() bool { return exited.Err() != nil || listening.MatchString(r.Log.String()) })
	match := listening.FindStringSubmatch(r.Log.String())
	if match == nil {
		r.tb.Fatal("pdp did not start")
		return
	}
	r.URL, r.GRPCURL = match[1], match[2]
}

// Interrupt begins a graceful stop, and does not wait for it.
func (r *Replica) Interrupt() { r.interrupt() }

// Stop stops the replica gracefully, if it is running, and returns how it ended.
func (r *Replica) Stop() error {
	r.interrupt()
	return r.wait()
}

// Kill ends a replica started by Launch with SIGKILL.
func (r *Replica) Kill() {
	r.tb.Helper()
	if r.Process == nil {
		r.tb.Fatal("only a replica started by Launch can be killed")
	}
	check(r.tb, r.Process.Kill())
	_ = r.wait() // It reports the signal.
	r.wait = func() error { return nil }
}

// Restart stops the replica if it is running, and starts it on the same files.
func (r *Replica) Restart() {
	r.tb.Helper()
	check(r.tb, r.Stop())
	r.Log = &Log{tb: r.tb}
	r.run(r)
}

// built is the outcome of this test binary's one build of pdp.
var built struct {
	sync.Once
	output []byte
	err    error
}

// Binary builds pdp, once, and returns its path. The file is kept, so that the next run need not link it again.
func Binary(tb testing.TB) string {
	tb.Helper()
	// Packages are tested in parallel, so each has its own.
	path := Path(tb, ".tools/test/"+filepath.Base(os.Args[0])+"/pdp")
	built.Do(func() {
		build := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-o", path, Path(tb, "cmd/pdp"))
		built.output, built.err = build.CombinedOutput()
	})
	if built.err != nil {
		tb.Fatalf("build pdp: %v\n%s", built.err, built.output)
	}
	return path
}

// Log is a replica's log, in slog's text form. It is safe for concurrent use.
type Log struct {
	tb   testing.TB
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits until the log contains text.
func (l *Log) Await(text string) {
	l.tb.Helper()
	testwait.For(l.tb, "the log to say "+text, func() bool { return strings.Contains(l.String(), text) })
}
