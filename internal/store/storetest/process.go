package storetest

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/agentpdp/agentpdp/internal/testwait"
)

// patience bounds every wait for a condition. It is generous, as only a failing test uses it up.
const patience = 30 * time.Second

// Server is one redis-server process on loopback. It is killed when the test ends.
type Server struct {
	tb            testing.TB
	dir           string
	port, busPort string
	args          []string
	process       *exec.Cmd
	exited        chan struct{}
}

// StartServer starts one server with these lines of redis.conf and these arguments. The lines come from a function, as
// they may name the server's ports.
func StartServer(tb testing.TB, config func(*Server) []string, args ...string) *Server {
	tb.Helper()
	s := &Server{tb: tb, dir: tb.TempDir(), args: args}
	tb.Cleanup(s.Kill)
	// Another process can take a free port before the server does.
	for range 3 {
		s.port, s.busPort = FreePort(tb), FreePort(tb)
		lines := append([]string{"bind 127.0.0.1", "port " + s.port, "logfile redis.log"}, config(s)...)
		if err := os.WriteFile(filepath.Join(s.dir, "redis.conf"), []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
			tb.Fatal(err)
		}
		if s.start() {
			return s
		}
	}
	tb.Fatalf("redis-server did not start:\n%s", s.log())
	return nil
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(tb testing.TB) string {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

// start reports whether the server came up. It asks the log, as whoever answers on the port may be another.
func (s *Server) start() bool {
	s.tb.Helper()
	logged := len(s.log())
	process := exec.CommandContext(context.Background(), "redis-server", append([]string{"./redis.conf"}, s.args...)...) //nolint:gosec // The arguments are this package's.
	process.Dir = s.dir
	output, err := os.OpenFile(filepath.Join(s.dir, "redis.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		s.tb.Fatal(err)
	}
	defer func() { _ = output.Close() }()
	process.Stdout, process.Stderr = output, output
	if err := process.Start(); err != nil {
		s.tb.Fatalf("these tests need redis-server 7 or later on PATH: %v", err)
	}
	exited := make(chan struct{})
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	testwait.For(s.tb, "redis-server to start", func() bool {
		log := s.log()[logged:]
		return !s.running() || strings.Contains(log, "Ready to accept connections") || strings.Contains(log, "+monitor")
	})
	return s.running()
}

func (s *Server) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

func (s *Server) log() string {
	log, _ := os.ReadFile(filepath.Join(s.dir, "redis.log"))
	return string(log)
}

// Addr returns host:port.
func (s *Server) Addr() string { return "127.0.0.1:" + s.port }

// BusPort returns a second port that was free, for a cluster node's bus.
func (s *Server) BusPort() string { return s.busPort }

// Kill ends the server with SIGKILL, if it is running.
func (s *Server) Kill() {
	if s.running() {
		_ = s.process.Process.Kill()
		<-s.exited
	}
}

// Restart kills the server if it is running, and starts it on the same port and files.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Kill()
	// For a moment the port may be the local end of some other connection.
	testwait.For(s.tb, "redis-server to restart", s.start)
}

// Pause stops the server with SIGSTOP: connections stay open, and nothing answers.
func (s *Server) Pause() { s.signal("-STOP") }

// Resume undoes Pause.
func (s *Server) Resume() { s.signal("-CONT") }

// signal uses kill(1), as package syscall lacks these signals on some systems.
func (s *Server) signal(name string) {
	s.tb.Helper()
	if !s.running() {
		return
	}
	script := "kill " + name + " " + strconv.Itoa(s.process.Process.Pid)
	if output, err := exec.CommandContext(context.Background(), "sh", "-c", script).CombinedOutput(); err != nil { //nolint:gosec // A fixed signal and a child's id.
		s.tb.Fatalf("%s: %v: %s", script, err, output)
	}
}

// Do runs one command on a connection of its own, and fails the test on an error.
func (s *Server) Do(args ...any) any {
	s.tb.Helper()
	client := goredis.NewClient(&goredis.Options{Addr: s.Addr(), Protocol: 2, ReadTimeout: patience})
	defer func() { _ = client.Close() }()
	reply, err := client.Do(context.Background(), args...).Result()
	if err != nil {
		s.tb.Fatalf("%v: %v", args, err)
	}
	return reply
}

// await waits until the text that a command returns contains want.
func (s *Server) await(want string, command ...any) {
	s.tb.Helper()
	testwait.For(s.tb, want, func() bool {
		text, _ := s.Do(command...).(string)
		return strings.Contains(text, want)
	})
}
