//go:build unix

package mcpclient

import (
	"os/exec"
	"syscall"
)

// inOwnGroup lets a launcher such as npx be stopped along with the server that it starts. It also keeps a Ctrl-C that
// is meant for pdp from ending calls that pdp is still draining.
func inOwnGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func askGroupToStop(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }

func killGroup(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
