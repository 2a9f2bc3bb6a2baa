package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
)

// installed returns a path among the real MCP servers and clients.
func installed(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../gateway/realmcp/testdata/node_modules", path))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func find(t *testing.T, pattern, text string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no match for %s in:\n%s", pattern, text)
	}
	return match[len(match)-1]
}

func TestFiveDocumentedCommandsGiveAGovernedFilesystemServer(t *testing.T) {
	const page = "docs/gateway-start.md"
	blocks := codeBlocks(t, page, "sh")
	commands := strings.Split(strings.TrimSpace(blocks[0]+blocks[1]), "\n")
	if len(commands) > 5 {
		t.Fatalf("the quick start has %d commands", len(commands))
	}
	// This npx runs the copy that is installed, where the real one would ask the registry.
	bin := t.TempDir()
	npx := fmt.Sprintf("#!/bin/sh\nshift\npackage=$1\nshift\nexec node %s/\"$package\"/dist/index.js \"$@\"\n", shellQuote(installed(t, ".")))
	if err := os.WriteFile(filepath.Join(bin, "npx"), []byte(npx), 0o700); err != nil {
		t.Fatal(err)
	}
	dir, address := t.TempDir(), unusedAddress(t)
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("PDP_URL", "http://"+address)

	var key, out string
	for _, line := range commands {
		switch line {
		case "pdp init":
			key = find(t, `APPROVER_KEY=(\S+)`, run(t, dir, line+" --listen "+address))
		case "pdp serve":
			defer startServer(t, dir, line, "http://"+address).stop(syscall.SIGTERM)
		default:
			out = run(t, dir, strings.ReplaceAll(line, "YOUR_APPROVER_KEY", key))
		}
	}
	entry := strings.NewReplacer(defaultListen, address, "YOUR_TOKEN", find(t, `(?m)^\S+$`, out)).Replace(codeBlocks(t, page, "json")[0])
	call := func(tool, arguments string) string {
		cmd := exec.CommandContext(t.Context(), "node", "--input-type=module", "--eval", apptest.File(t, "internal/cli/testdata/client.mjs"))
		cmd.Dir = installed(t, "..")
		cmd.Env = append(os.Environ(), "MCP_ENTRY="+entry, fmt.Sprintf(`MCP_CALL={"name": %q, "arguments": %s}`, tool, arguments))
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", tool, err, out)
		}
		return string(out)
	}
	note := filepath.Join(dir, "files", "note.txt")
	write := fmt.Sprintf(`{"path": %q, "content": "approved text"}`, note)
	approval := find(t, `/approvals/([\w-]+)`, call("fs_write_file", write))
	if _, err := os.Stat(note); err == nil {
		t.Fatal("the file was written with no approval")
	}
	run(t, dir, "PDP_KEY="+key+" pdp approvals approve "+approval)
	find(t, "Successfully wrote", call("fs_write_file", write))
	find(t, "approved text", call("fs_read_text_file", fmt.Sprintf(`{"path": %q}`, note)))
	find(t, "Access denied", call("fs_read_text_file", fmt.Sprintf(`{"path": %q}`, filepath.Join(dir, configFile))))

	out = run(t, dir, strings.ReplaceAll(strings.Join(blocks[2:], ""), "YOUR_APPROVER_KEY", key))
	find(t, `(?s)No tool of fs is new.*fs +mcp +\d+ +0 `, out)
	run(t, dir, "pdp check --strict policy && pdp test policy")
}

func TestThePolicyForARealServerPassesAStrictCheck(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, "pdp init")
	for name, script := range map[string]string{"all": "@modelcontextprotocol/server-everything/dist/index.js", "web": "@playwright/mcp/cli.js"} {
		run(t, dir, "pdp gateway add --write --name "+name+" -- node "+shellQuote(installed(t, script)))
		if text := run(t, dir, "cat policy/"+name+".yaml"); strings.Count(text, "        arguments:") != strings.Count(text, "collection: true") {
			t.Errorf("a tool has no schema:\n%s", text)
		}
	}
	run(t, dir, "pdp check --strict policy")
}
