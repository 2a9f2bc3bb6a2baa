package realmcp

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
)

type toolCall struct {
	tool      string
	arguments object
}

// exchange is what a call made the server receive, and what the client got.
type exchange struct {
	requests []object
	result   object
}

// withoutEnvelope leaves out what 2026-07-28 adds to every result.
func withoutEnvelope(result object) object {
	result = maps.Clone(result)
	for _, key := range []string{"resultType", "ttlMs", "cacheScope"} {
		delete(result, key)
	}
	if meta, ok := result["_meta"].(object); ok {
		if delete(meta, "io.modelcontextprotocol/serverInfo"); len(meta) == 0 {
			delete(result, "_meta")
		}
	}
	return result
}

func (s server) play(t *testing.T, conn *connection, calls []toolCall) (all []exchange) {
	t.Helper()
	for _, call := range calls {
		before := len(s.received(t, "tools/call"))
		e := exchange{result: withoutEnvelope(conn.ask("tools/call", object{
			"name": conn.prefix + call.tool, "arguments": call.arguments, "_meta": object{"example.com/turn": "seven"},
		}))}
		for _, m := range s.received(t, "tools/call")[before:] {
			e.requests = append(e.requests, m.Params)
		}
		all = append(all, e)
	}
	return all
}

// compare makes the calls directly and then through the gateway, each time after reset. Each of the server's tools must
// be among the calls or among the others.
func (s stage) compare(t *testing.T, c client, reset func(), calls []toolCall, others ...string) {
	direct, governed := s.direct(t, c), s.connect(t, c)
	published := governed.tools()
	for name, tool := range direct.tools() {
		if slices.Contains(others, name) {
			continue
		}
		if !slices.ContainsFunc(calls, func(call toolCall) bool { return call.tool == name }) {
			t.Errorf("no call compares %s", name)
		}
		if tool["name"] = governed.prefix + name; c.modern {
			delete(tool, "execution") // 2026-07-28 has no such member, and its clients drop it.
			delete(published[governed.prefix+name], "execution")
		}
		wantEqual(t, "the definition of "+name, published[governed.prefix+name], tool)
	}
	reset()
	want := s.play(t, direct, calls)
	reset()
	for i, got := range s.play(t, governed, calls) {
		if len(want[i].requests) != 1 {
			t.Fatalf("the direct call of %s was recorded %d times", calls[i].tool, len(want[i].requests))
		}
		wantEqual(t, "the requests for "+calls[i].tool, got.requests, want[i].requests)
		wantEqual(t, "the result of "+calls[i].tool, got.result, want[i].result)
	}
}

const awkwardText = "<a href=\"x\">&amp;</a> \\ \t é 日本語 😀 \u2028 \x00"

func TestTheFilesystemServerIsCalledAsItIsDirectly(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	work := filepath.Join(root, "work")
	in := func(name string) string { return filepath.Join(work, name) }
	apptest.Write(t, filepath.Join(root, "untouched"), "Its times never change.")
	reset := func() {
		must(t, os.RemoveAll(work))
		apptest.Write(t, in("notes.txt"), "one\ntwo\nthree\n")
		apptest.Write(t, in("dot.png"), "\x89PNG\r\n\x1a\n"+strings.Repeat("\x00\xff\x7f", 200))
		apptest.Write(t, in("page.json"), `{"paginationToken": "b2Zmc2V0PTQwJmxpbWl0PTIwJng9OTkx", "fileKey": "Zk3hQ9xPbT7mLw2RvYc8Ne", "key_algorithm": "EC_secp384r1"}`)
	}
	s := filesystem(t, root).behindGateway(t, "")
	eachClient(t, func(t *testing.T, c client) {
		s.compare(t, c, reset, []toolCall{
			{"list_allowed_directories", object{}},
			{"read_file", object{"path": in("notes.txt")}},
			{"read_text_file", object{"path": in("notes.txt"), "head": 2}},
			{"read_text_file", object{"path": in("page.json")}},
			{"read_text_file", object{"path": in("missing.txt")}},
			{"read_media_file", object{"path": in("dot.png")}},
			{"write_file", object{"path": in("new.txt"), "content": awkwardText}},
			{"read_multiple_files", object{"paths": []string{in("notes.txt"), in("new.txt")}}},
			// This call and the three listings leave out arguments that have defaults.
			{"edit_file", object{"path": in("notes.txt"), "edits": []object{{"oldText": "two", "newText": "2"}}}},
			{"create_directory", object{"path": in("folder")}},
			{"move_file", object{"source": in("new.txt"), "destination": in("folder/moved.txt")}},
			{"list_directory", object{"path": work}},
			{"list_directory_with_sizes", object{"path": work}},
			{"directory_tree", object{"path": work}},
			{"search_files", object{"path": work, "pattern": "**/*.txt"}},
			{"get_file_info", object{"path": filepath.Join(root, "untouched")}},
		})
	})
}

func TestTheEverythingServerIsCalledAsItIsDirectly(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport string) {
		s := everything(t, transport).behindGateway(t, allParts)
		eachClient(t, func(t *testing.T, c client) {
			s.compare(t, c, func() {}, []toolCall{
				{"echo", object{"message": awkwardText}},
				{"get-annotated-message", object{"messageType": "error"}},
				{"get-annotated-message", object{"messageType": "success", "includeImage": true}},
				{"get-resource-links", object{}},
				{"get-structured-content", object{"location": "Chicago"}},
				{"get-sum", object{"a": 0.1, "b": -2e-7}},
				{"get-tiny-image", object{}},
				{"gzip-file-as-resource", object{"name": "a.gz", "data": "data:text/plain,hello", "outputType": "resource"}},
				{"gzip-file-as-resource", object{"name": "b.gz", "data": "data:text/plain,hello"}},
				{"trigger-long-running-operation", object{"duration": 0.01, "steps": 1}},
				{"trigger-elicitation-request", object{}},
				{"trigger-sampling-request", object{"prompt": "What is six times seven?"}},
			},
				// These answer with the time, a random id or the process's environment, or need MCP's tasks.
				"get-env", "get-resource-reference", "toggle-simulated-logging", "toggle-subscriber-updates",
				"trigger-url-elicitation", "simulate-research-query")
		})
	})
}
