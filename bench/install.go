package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	opaModule     = "github.com/open-policy-agent/opa"
	opaVersion    = "v1.22.4"
	cerbosVersion = "0.51.0"
)

// install puts the servers that the rows need under .tools, and returns where each is.
func install(ctx context.Context, o options, rows []row) (map[engine]string, error) {
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return nil, fmt.Errorf("find the repository: %w", err)
	}
	root := strings.TrimSpace(string(module))
	tools, binaries := filepath.Join(root, ".tools"), map[engine]string{}
	for _, r := range rows {
		switch {
		case binaries[r.engine] != "":
		case r.engine == opa:
			binaries[opa], err = installOPA(ctx, filepath.Join(tools, "bin"))
		case r.engine == cerbos:
			binaries[cerbos], err = installCerbos(ctx, filepath.Join(tools, "cerbos-"+cerbosVersion))
		case r.engine == reverseProxy:
			binaries[reverseProxy], err = os.Executable()
		case o.pdp != "":
			binaries[pdp], err = filepath.Abs(o.pdp)
		case o.ProfileDir != "":
			binaries[pdp], err = os.Executable()
		default:
			binaries[pdp] = filepath.Join(tools, "bench", "pdp")
			err = execute(ctx, nil, "go", "build", "-C", root, "-o", binaries[pdp], "./cmd/pdp")
		}
		if err != nil {
			return nil, err
		}
	}
	return binaries, nil
}

func installOPA(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "opa")
	if info, err := buildinfo.ReadFile(binary); err == nil && info.Main.Version == opaVersion {
		return binary, nil
	}
	fmt.Fprintln(os.Stderr, "installing OPA", opaVersion)
	return binary, execute(ctx, []string{"GOBIN=" + dir}, "go", "install", opaModule+"@"+opaVersion)
}

// installCerbos returns the server itself: the package's own command is a Node process in front of it.
func installCerbos(ctx context.Context, dir string) (string, error) {
	name := "cerbos-linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	binary := filepath.Join(dir, "node_modules", "@cerbos", name, name)
	if _, err := os.Stat(binary); err != nil {
		fmt.Fprintln(os.Stderr, "installing Cerbos", cerbosVersion)
		err := execute(ctx, nil, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund", "cerbos@"+cerbosVersion)
		if err != nil {
			return "", err
		}
	}
	return binary, os.Chmod(binary, 0o755)
}

// execute runs a command to its end, with env added to the driver's environment.
func execute(ctx context.Context, env []string, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
