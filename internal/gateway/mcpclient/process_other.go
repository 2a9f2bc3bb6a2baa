//go:build !unix

package mcpclient

import "os/exec"

// These systems have no process groups, and no way to ask a process to stop but closing its input.

func inOwnGroup(*exec.Cmd) {}

func askGroupToStop(*exec.Cmd) {}

func killGroup(cmd *exec.Cmd) { _ = cmd.Process.Kill() }
