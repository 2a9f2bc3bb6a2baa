package sdktest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAProgramThatUsesTheSDKGetsFewModules(t *testing.T) {
	const module = "github.com/agentpdp/agentpdp"
	for path, most := range map[string]int{"clients/go": 30, "clients/go/pdphttp": 30, "clients/go/pdpmcp": 30, "clients/go/pdpa2a": 30} {
		dir := t.TempDir()
		for name, text := range map[string]string{
			"go.mod":  fmt.Sprintf("module program\ngo 1.26.0\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, must(filepath.Abs("../.."))),
			"main.go": fmt.Sprintf("package main\nimport _ %q\n", module+"/"+path),
		} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		tidy := exec.Command("go", "mod", "tidy")
		tidy.Dir, tidy.Env = dir, append(os.Environ(), "GOPROXY=off", "GOSUMDB=off", "GOWORK=off")
		if output, err := tidy.CombinedOutput(); err != nil {
			t.Fatalf("%v; if a module is missing from the cache, run go mod tidy in the repository first:\n%s", err, output)
		}
		sums, modules := string(must(os.ReadFile(filepath.Join(dir, "go.sum")))), map[string]bool{}
		for line := range strings.Lines(sums) {
			modules[strings.Fields(line)[0]] = true
		}
		t.Logf("%s: %d modules", path, len(modules))
		if len(modules) > most {
			t.Errorf("%s brings more than %d modules:\n%s", path, most, sums)
		}
	}
}
