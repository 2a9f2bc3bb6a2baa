package cli

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/audit/report"
)

const repository = "../.."

func codeBlocks(t *testing.T, page, language string) []string {
	var blocks []string
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(apptest.File(t, page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestTheExampleForToolsLoadsAndPassesItsTests(t *testing.T) {
	run(t, filepath.Join(repository, "examples/tools"), "pdp check --strict . && pdp test .")
}

// On a page that has a policy, the YAML blocks together are one policy folder, with its tests.
func TestPoliciesInTheDocsLoadAndPassTheirTests(t *testing.T) {
	pages, err := filepath.Glob(repository + "/docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for _, page := range append(pages, repository+"/README.md") {
		page = strings.TrimPrefix(page, repository+"/")
		blocks := codeBlocks(t, page, "yaml")
		if !regexp.MustCompile(`(?m)^version: 1`).MatchString(strings.Join(blocks, "")) {
			continue
		}
		checked++
		dir, line := t.TempDir(), "pdp check --strict ."
		for i, block := range blocks {
			name := fmt.Sprintf("block%02d.yaml", i+1)
			if regexp.MustCompile(`(?m)^tests:`).MatchString(block) {
				name, line = fmt.Sprintf("block%02d_test.yaml", i+1), "pdp check --strict . && pdp test ."
			}
			apptest.Write(t, filepath.Join(dir, name), block)
		}
		t.Run(page, func(t *testing.T) { run(t, dir, line) })
	}
	if checked < 2 {
		t.Errorf("found policies on %d pages", checked)
	}
}

func TestCommandsInTheDocsRun(t *testing.T) {
	for _, page := range []string{"README.md", "docs/cli.md"} {
		t.Run(page, func(t *testing.T) {
			dir, address := t.TempDir(), unusedAddress(t)
			script := strings.NewReplacer("\\\n", "", "go run ./cmd/pdp", "pdp").Replace(strings.Join(codeBlocks(t, page, "sh"), ""))
			if script == "" {
				t.Fatal("no commands")
			}
			for line := range strings.Lines(script) {
				line, _, _ = strings.Cut(strings.TrimSpace(line), " #")
				runDocumented(t, dir, address, line)
			}
		})
	}
}

// runDocumented runs a line as it stands, but on a port of the test's own, and without building or testing again.
func runDocumented(t *testing.T, dir, address, line string) {
	switch {
	case strings.HasPrefix(line, "make "):
		run(t, repository, "make --dry-run "+strings.TrimPrefix(line, "make "))
	case strings.HasPrefix(line, "go install "):
		run(t, repository, "test -f "+strings.TrimSpace(strings.TrimPrefix(line, "go install "))+"/main.go")
	case strings.HasPrefix(line, "pdp init"):
		run(t, dir, line+" --listen "+address)
	case strings.HasPrefix(line, "pdp demo"):
		run(t, dir, line+" --once --listen "+address)
	case strings.HasPrefix(line, "pdp serve"):
		startServer(t, dir, line, "http://"+address).stop(syscall.SIGTERM)
	default:
		run(t, dir, line)
	}
}

func TestEveryCommandAndFlagIsDocumented(t *testing.T) {
	page := apptest.File(t, "docs/cli.md")
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if !strings.Contains(page, cmd.CommandPath()) {
			t.Errorf("docs/cli.md lacks %s", cmd.CommandPath())
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if !strings.Contains(page, "--"+flag.Name) {
				t.Errorf("docs/cli.md lacks --%s of %s", flag.Name, cmd.CommandPath())
			}
		})
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRoot(nil))
}

func TestEveryReasonIsDocumented(t *testing.T) {
	page := apptest.File(t, "docs/policy.md")
	for code := range pdpv1.ReasonCode_name {
		if name := report.ReasonName(pdpv1.ReasonCode(code)); code != 0 && !strings.Contains(page, "`"+name+"`") {
			t.Errorf("docs/policy.md lacks %s", name)
		}
	}
}

func TestGoInTheDocsComesFromTheExamples(t *testing.T) {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	examples := squeeze(apptest.File(t, "clients/go/example_test.go") + apptest.File(t, "examples/agents/go/main.go"))
	blocks := codeBlocks(t, "docs/go.md", "go")
	if len(blocks) == 0 {
		t.Fatal("no Go in docs/go.md")
	}
	for _, block := range blocks {
		if !strings.Contains(examples, squeeze(block)) {
			t.Errorf("this is in neither clients/go/example_test.go nor the example agent:\n%s", block)
		}
	}
}
