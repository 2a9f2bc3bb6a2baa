package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// tick is the unit of the times in /proc/PID/stat.
const tick = 10 * time.Millisecond

// process is a server that the driver started.
type process struct {
	pid   int
	input io.Writer
	// output is the file that takes all that it prints.
	output string
	began  time.Time
	exited chan struct{}
}

// launch starts a command in the scene's folder, on one core, with no environment but env. It ends with the scene.
func (s *scene) launch(core string, env []string, command ...string) (*process, error) {
	p := &process{output: filepath.Join(s.dir, filepath.Base(command[0])+".out"), exited: make(chan struct{})}
	output, err := os.Create(p.output)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if core != "" {
		command = append([]string{"taskset", "-c", core}, command...)
	}
	ctx, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env = s.dir, append(env, "PATH="+os.Getenv("PATH"), "HOME="+s.dir)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	if p.input, err = cmd.StdinPipe(); err == nil {
		p.began = time.Now()
		err = cmd.Start()
	}
	if err != nil {
		stop()
		return nil, err
	}
	p.pid = cmd.Process.Pid
	go func() {
		_ = cmd.Wait() // An early end shows as failed calls.
		close(p.exited)
	}()
	s.stops = append(s.stops, func() {
		stop()
		<-p.exited
	})
	return p, nil
}

// await returns once ready says so, or with what the process printed if it never does.
func (p *process) await(ctx context.Context, ready func() bool) error {
	for !ready() {
		select {
		case <-time.After(2 * time.Millisecond):
			continue
		case <-p.exited:
		case <-ctx.Done():
		}
		return fmt.Errorf("the server did not start: %.2000s", p.printed())
	}
	return nil
}

func (p *process) awaitPort(ctx context.Context, address string) error {
	return p.await(ctx, func() bool {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func (p *process) printed() []byte {
	text, _ := os.ReadFile(p.output)
	return text
}

// cpu returns the user and system time of all of the process's threads.
func (p *process) cpu() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.pid))
	if err != nil {
		return 0, err
	}
	return parseCPU(stat)
}

func parseCPU(stat []byte) (time.Duration, error) {
	// The second field is the command's name, which may hold spaces and brackets.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 13 {
		return 0, fmt.Errorf("no CPU times in %q", stat)
	}
	user, userErr := strconv.Atoi(fields[11])
	system, systemErr := strconv.Atoi(fields[12])
	return time.Duration(user+system) * tick, errors.Join(userErr, systemErr)
}

// cpuAtRest is cpu once the process has gone quiet, so that work put off until after the answer is counted too.
func (p *process) cpuAtRest() (time.Duration, error) {
	last, err := p.cpu()
	for limit := time.Now().Add(5 * time.Second); err == nil && time.Now().Before(limit); {
		time.Sleep(4 * tick)
		before := last
		if last, err = p.cpu(); last == before {
			break
		}
	}
	return last, err
}

// peakMiB returns the most memory that the process has had resident, mapped files included.
func (p *process) peakMiB() (float64, error) { return p.memoryMiB("VmHWM") }

// memoryMiB returns one of the sizes in /proc/PID/status.
func (p *process) memoryMiB(field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}

// freeAddresses returns loopback addresses for servers that cannot choose their own.
func freeAddresses(ctx context.Context, count int) (addresses []string, err error) {
	for range count {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
