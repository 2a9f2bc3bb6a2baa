package cli

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/agentpdp/agentpdp/internal/testwait"
)

// process is a shell line running in the background, with its output in a file.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output string
}

func shell(t *testing.T, dir, line string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", line)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "TMPDIR="+dir)
	return cmd
}

func run(t *testing.T, dir, line string) string {
	t.Helper()
	out, err := shell(t, dir, line).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
	return string(out)
}

func start(t *testing.T, dir, line string) *process {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd := shell(t, dir, "exec "+line)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return &process{t: t, cmd: cmd, output: output.Name()}
}

// startServer is start for a line that serves at url, and returns once that is ready.
func startServer(t *testing.T, dir, line, url string) *process {
	t.Helper()
	server := start(t, dir, line)
	if err := awaitReady(url); err != nil {
		t.Fatal(err)
	}
	return server
}

// await returns the first match of the pattern in the output, once there is one.
func (p *process) await(pattern string) string {
	p.t.Helper()
	var text, match []byte
	if !testwait.Until(func() bool {
		text, _ = os.ReadFile(p.output)
		match = regexp.MustCompile("(?m)" + pattern).Find(text)
		return match != nil
	}) {
		p.t.Fatalf("gave up waiting for %s in:\n%s", pattern, text)
	}
	return string(match)
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

// stop checks that the signal ends the process cleanly.
func (p *process) stop(signal os.Signal) {
	p.t.Helper()
	p.signal(signal)
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("%v:\n%s", err, p.await("(?s).*"))
	}
}

func TestDemoPrintsLinesThatWorkEvenWhenItsPortIsTaken(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	dir := t.TempDir()
	demo := start(t, dir, "pdp demo --listen "+taken.Addr().String())
	demo.await("^Serving on")

	var answer struct {
		Decision struct {
			Outcome      string
			Alternatives []string
		}
	}
	out := run(t, dir, demo.await("^curl .*"))
	if err := json.Unmarshal([]byte(out), &answer); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if d := answer.Decision; d.Outcome != "OUTCOME_DENIED" || strings.Join(d.Alternatives, " ") != "post.read" {
		t.Errorf("curl got %s", out)
	}
	if out := run(t, dir, demo.await("^PDP_URL=.*")); !strings.Contains(out, " used ") {
		t.Errorf("the list lacks the used approval:\n%s", out)
	}

	demo.stop(os.Interrupt)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("the demo left %v behind", left)
	}
}

func TestDemoPrintsACommandThatWorksWhenNotInstalled(t *testing.T) {
	dir := t.TempDir()
	demo := start(t, dir, `env PATH=/nowhere "$(command -v pdp)" demo --listen `+unusedAddress(t))
	demo.await("^Serving on")
	if out := run(t, dir, "PATH=/nowhere; "+demo.await("^PDP_URL=.*")); !strings.Contains(out, " used ") {
		t.Errorf("the list lacks the used approval:\n%s", out)
	}
	demo.stop(os.Interrupt)
}

func TestServeReloadsOnHangupAndStopsOnTerminate(t *testing.T) {
	dir, address := t.TempDir(), unusedAddress(t)
	keys := regexp.MustCompile(`_KEY=(\S+)`).FindAllStringSubmatch(run(t, dir, "pdp init --listen "+address), -1)
	server := startServer(t, dir, "pdp serve --log-level debug", "http://"+address)

	// No file has changed, so only the signal can cause this.
	server.signal(syscall.SIGHUP)
	server.await("reloaded")
	if err := awaitReady("http://" + address); err != nil {
		t.Fatal(err)
	}
	server.stop(syscall.SIGTERM)
	for _, key := range keys {
		if strings.Contains(server.await("(?s).*"), key[1]) {
			t.Error("a key is in the log")
		}
	}
}
