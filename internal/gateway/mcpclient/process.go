package mcpclient

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/agentpdp/agentpdp/internal/gateway/mcpwire"
)

// Command says how a stdio server is started.
type Command struct {
	// Args is the program and its arguments. No shell reads them.
	Args []string
	// Env is the process's environment. Of pdp's own environment, only PATH is passed on.
	Env map[string]string
	// Dir is the working directory.
	Dir string
	// Shared has all callers use one process.
	Shared bool
	// MaxProcesses bounds the callers' processes on one replica. Zero means DefaultMaxProcesses.
	MaxProcesses int
}

// DefaultMaxProcesses is how many callers of one stdio server a replica serves at once, unless it is configured.
const DefaultMaxProcesses = 32

// exitGrace is how long a process has to exit once its input is closed, and again once it has been asked to stop.
const exitGrace = time.Second

// process is a running stdio server. It lasts as long as its session.
type process struct {
	input *os.File
	// writing is held while a message is written, so that two are never mixed.
	writing chan struct{}
	// gone is closed once the process has exited.
	gone chan struct{}
}

// startProcess starts a session's process, and the goroutine that reads from it.
func startProcess(session *Session) error {
	config := session.server.config.Load()
	cmd := exec.Command(config.Command.Args[0], config.Command.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = config.Command.Dir, []string{"PATH=" + os.Getenv("PATH")}, exitGrace
	for name, value := range config.Command.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	inOwnGroup(cmd)
	// The pipes are not those of exec.Cmd, whose Wait would close them before a last answer had been read.
	stdin, input, inputErr := os.Pipe()
	output, stdout, outputErr := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	diagnostics := new(tail)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, diagnostics
	err := errors.Join(inputErr, outputErr)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_, _ = input.Close(), output.Close()
		return &Error{Message: "the upstream's program cannot be started", Cause: err, NotRun: true}
	}
	p := &process{input: input, writing: make(chan struct{}, 1), gone: make(chan struct{})}
	session.process = p
	supervise := func() { p.supervise(session, cmd, output, diagnostics) }
	if !session.server.goUnlessClosed(supervise) {
		supervise() // The session's life has ended with the Server's, so this stops the process.
		return errStopped
	}
	return nil
}

// supervise reads the process's output. It ends the session when the process exits, and the process when the session
// ends.
func (p *process) supervise(session *Session, cmd *exec.Cmd, output io.ReadCloser, diagnostics *tail) {
	defer close(p.gone)
	defer output.Close()
	config := session.server.config.Load()
	exited, drained := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState says how it ended.
	}()
	go func(output io.ReadCloser) {
		defer close(drained)
		if config.Output != nil {
			output = config.Output(output)
		}
		readLines(session, output, config.MaxBytes)
	}(output)
	waitFor := func(done <-chan struct{}) bool {
		select {
		case <-done:
			return true
		case <-time.After(exitGrace):
			return false
		}
	}
	select {
	case <-session.life.Done():
	case <-drained:
	case <-exited:
		waitFor(drained)
	}
	_ = p.input.Close()
	if !waitFor(exited) {
		askGroupToStop(cmd)
		waitFor(exited)
	}
	killGroup(cmd) // This also ends what the process started and left behind, such as a browser.
	<-exited
	if session.life.Err() == nil {
		cause := fmt.Errorf("its process ended (%s), having written: %s", cmd.ProcessState, diagnostics)
		session.end(&Error{Message: "the upstream's process ended before it answered", Cause: cause})
	}
}

// readLines gives the session each message, until the output ends. A line that is not a message is skipped, as some
// servers print a banner.
func readLines(session *Session, output io.Reader, maxBytes int) {
	lines := bufio.NewReaderSize(output, 64<<10)
	for {
		line, size, err := readLine(lines, maxBytes)
		if err != nil {
			return
		}
		if size > maxBytes {
			session.failAll(&Error{Message: fmt.Sprintf("an answer of the upstream's is longer than the limit of %d bytes", maxBytes)})
		} else if message, err := mcpwire.ParseMessage(line); err == nil {
			session.receive(message, nil)
		}
	}
}

// readLine returns the next line and its size. A line past the limit is read and not kept.
func readLine(lines *bufio.Reader, maxBytes int) (line []byte, size int, err error) {
	var parts [][]byte
	for {
		part, err := lines.ReadSlice('\n')
		size += len(part)
		if size > maxBytes {
			parts, part = nil, nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.Join(append(parts, part), nil), size, err
		}
		parts = append(parts, bytes.Clone(part))
	}
}

// failAll fails the calls under way, for an answer that could have been for any of them.
func (s *Session) failAll(err error) {
	s.mu.Lock()
	var calls []*Exchange
	for _, call := range s.calls {
		if !call.listens {
			calls = append(calls, call)
		}
	}
	s.mu.Unlock()
	for _, call := range calls {
		call.finish(nil, err)
	}
}

// write sends one message. Once it has begun it goes on until the process reads it or ends, because half a message
// would spoil the next.
func (p *process) write(ctx context.Context, message *mcpwire.Message) error {
	select {
	case p.writing <- struct{}{}:
	case <-ctx.Done():
		return &Error{Message: "the upstream's process does not read its input", Cause: ctx.Err(), NotRun: true}
	}
	_, err := p.input.Write(message.Line())
	<-p.writing
	if err != nil {
		<-p.gone // The session's cause then says how the process ended.
	}
	return nil
}

// tail keeps the end of what a process writes to its standard error. It may be read only once cmd.Wait has returned.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const most = 2 << 10
	t.text = append(t.text, p...)
	if excess := len(t.text) - most; excess > 0 {
		// Drop whole lines, since a secret that has been cut would no longer be recognised and redacted.
		_, rest, _ := bytes.Cut(t.text[excess:], []byte("\n"))
		t.text = append(t.text[:0], rest...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	return strings.Join(strings.Fields(string(t.text)), " ")
}
