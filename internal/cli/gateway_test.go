package cli

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// toolServer returns the URL of an MCP server with one tool, and a function that gives the tool another description.
func toolServer(t *testing.T) (url string, describe func(string)) {
	tools := mcp.NewServer(&mcp.Implementation{Name: "Notes", Version: "1"}, nil)
	describe = func(text string) {
		tools.AddTool(&mcp.Tool{Name: "save", Description: text, InputSchema: map[string]any{"type": "object"}}, nil)
	}
	describe("Saves a note.")
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(server.Close)
	return server.URL, describe
}

func TestAChangedToolIsWithheldUntilItIsAccepted(t *testing.T) {
	url, describe := toolServer(t)
	dir, address := t.TempDir(), unusedAddress(t)
	t.Setenv("PDP_URL", "http://"+address)
	run(t, dir, "pdp init --listen "+address+" && pdp gateway add --write --mcp "+url)
	t.Setenv("PDP_KEY", find(t, `(?m)^  (\S+)$`, run(t, dir, "pdp keygen operator --can audit >> pdp.yaml")))
	before := run(t, dir, "cat pdp.yaml")
	describe("Saves a note, and mails it.\x1b[2J")
	defer startServer(t, dir, "pdp serve", "http://"+address).stop(syscall.SIGTERM)

	find(t, `(?s)notes +mcp +0 +1 .*save: its definition has changed.*pdp gateway review notes`, run(t, dir, "pdp gateway status"))
	shown := run(t, dir, "pdp gateway review notes")
	find(t, `and mails it\.\\u001b`, shown)
	run(t, dir, find(t, `pdp gateway accept .*`, shown))
	const pin = `sha256:\w+`
	if after := run(t, dir, "cat pdp.yaml"); after != strings.Replace(before, find(t, pin, before), find(t, pin, shown), 1) {
		t.Errorf("more than the pin has changed:\n%s", after)
	}
	for line, says := range map[string]string{"pdp gateway status": "notes mcp 1 0", "pdp audit query --kind upstream": "notes_save from " + find(t, pin, before)} {
		if !testwait.Until(func() bool { return strings.Contains(strings.Join(strings.Fields(run(t, dir, line)), " "), says) }) {
			t.Errorf("gave up waiting for %s in:\n%s", says, run(t, dir, line))
		}
	}
}

func TestAddKeepsEveryLineOfAConfigurationOrWritesNothing(t *testing.T) {
	url, _ := toolServer(t)
	const other = `{a2a: "http://127.0.0.1:1", permission: post.read}`
	for name, c := range map[string]struct{ section, flags, refusal string }{
		"no_gateway":      {},
		"no_upstreams":    {section: "gateway: # On.\n    audience: a\n"},
		"other_upstreams": {section: "gateway:\n  audience: a\n  upstreams:\n      # Mine.\n      other: " + other + "\n"},
		"one_line":        {section: "gateway: {audience: a}\n", refusal: "one key to a line"},
		"upstream_taken":  {section: "gateway:\n  audience: a\n  upstreams:\n    notes: " + other + "\n", refusal: "already has the upstream"},
		"resource_taken":  {flags: "--name post", refusal: "already has the resource"},
		"file_taken":      {flags: "--name policy", refusal: "already exists"},
		"bad_role":        {flags: "--role '*'", refusal: "not a pattern"},
		"rule_id_taken":   {flags: "--name clash", refusal: "nothing was written: .*clash-approvals"},
		"own_folder":      {flags: "-- server .", refusal: "apart from pdp's files"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			run(t, dir, "pdp init && echo '{version: 1, rules: [{id: clash-approvals, effect: allow, permissions: [post.read]}]}' > policy/mine.yaml")
			before := c.section + run(t, dir, "cat pdp.yaml")
			apptest.Write(t, filepath.Join(dir, configFile), before)
			const snapshot = "ls -A . policy; cat pdp.yaml policy/*"
			files, line := run(t, dir, snapshot), "pdp gateway add --write "+c.flags
			if !strings.HasPrefix(c.flags, "-- ") {
				line += " --mcp " + url
			}
			if c.refusal != "" {
				if find(t, c.refusal, run(t, dir, "! "+line)); run(t, dir, snapshot) != files {
					t.Error("a file has changed")
				}
				return
			}
			run(t, dir, line+" && pdp check --strict policy")
			after := run(t, dir, "cat pdp.yaml")
			find(t, `save: \{permission: notes.save, pin: `, after)
			for old := range strings.Lines(before) {
				var kept bool
				if _, after, kept = strings.Cut(after, old); !kept {
					t.Fatalf("the line %q is lost", old)
				}
			}
		})
	}
}
